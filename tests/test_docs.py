"""The examples in the README and the docs run, in order, as from the root of a fresh clone."""

import pickle
import re
import shlex
import shutil
from pathlib import Path

import pytest

import theano_sysid as ts
from theano_sysid.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            yield block
        elif language == "sh":
            commands = (shlex.split(line, comments=True) for line in block.splitlines())
            yield from (words[1:] for words in commands if words[:1] == ["theano-sysid"])


@pytest.fixture(scope="module")
def shared_fits():
    """Many pages begin with the same fit, which is made once."""
    fit, models = ts.fit, {}

    def fit_once(data, method="auto", *arguments, progress=True, **options):
        if not isinstance(method, str):
            return fit(data, method, *arguments, progress=progress, **options)
        key = pickle.dumps((repr(data), data.u, data.y, method, arguments, options))
        if key not in models:
            models[key] = fit(data, method, *arguments, progress=progress, **options)
        return models[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ts, "fit", fit_once)
        yield


@pytest.mark.usefixtures("shared_fits")
@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "results", tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(example, names)
        else:
            assert main(example) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
