import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from theano_sysid.reproduce import publish
from theano_sysid.reproduce.figures.style import save_figure
from theano_sysid.reproduce.figures.system import system_figure
from theano_sysid.reproduce.paper import (
    AUTO,
    LINEAR,
    PAPER_LOSSES,
    PAPER_METHODS,
    PLAIN_LINEAR,
    PRETRAINED,
    RNN,
    SYSTEM_NAMES,
)
from theano_sysid.reproduce.results import Extra, Grid

REDRAW = """
import sys
from theano_sysid.reproduce.cli import main
assert main(["figures", "--out", sys.argv[1]]) == 0
assert not {"aesara", "numba"} & set(sys.modules)
"""


def made_up_regimes(provenance):
    """The paper's own tables in one regime; in the other, networks a hundred times better."""
    paper = np.array([[*rows.values(), rows[LINEAR]] for rows in PAPER_LOSSES.values()])
    losses = np.stack([paper * np.c_[[1, 0.01, 0.01, 2]], paper * np.c_[[1, 1, 1, 2]]])
    labels = {
        "point": ["budget=large rate=1", "budget=small rate=1"],
        "system": list(SYSTEM_NAMES),
        "method": [*PAPER_METHODS, PLAIN_LINEAR],
    }
    return Grid(labels, losses[:, :, :, None].repeat(3, axis=3), provenance)


@pytest.fixture
def save_extras(study_folder, made_up):
    def save(test_mean_square):
        study = {name: made_up(name) for name in SYSTEM_NAMES}
        about = dict.fromkeys(study, test_mean_square), study["mdof_msd"].provenance
        sheet = {name: results.methods for name, results in study.items()}
        Extra({"state=8": sheet, "state=16": sheet}, *about).save(study_folder / "sweep.h5")
        auto = {name: {AUTO: methods[RNN]} for name, methods in sheet.items()}
        Extra({"defaults": auto}, *about).save(study_folder / "auto.h5")
        arm = sheet["mdof_msd"]
        more = {RNN: arm[PRETRAINED], PRETRAINED: arm[RNN]}
        Extra({"defaults": {"mdof_msd": more}}, *about).save(study_folder / "repetitions.h5")
        made_up_regimes(about[1]).save(study_folder / "regimes.h5")

    return save


def test_redrawing_writes_everything_without_aesara_or_numba(study_folder, save_extras):
    save_extras(test_mean_square=2.0)
    subprocess.run([sys.executable, "-c", REDRAW, study_folder], check=True)
    figures = [f"figure_{n:02}" for n in range(1, 13)] + ["sweep", "regimes"]
    expected = {f"{name}.{suffix}" for name in figures for suffix in ("png", "pdf")}
    expected |= {f"table_{n}.{suffix}" for n in (1, 2, 3) for suffix in ("md", "csv", "tex")}
    written = {path.name for path in study_folder.iterdir() if path.suffix != ".h5"}
    assert written == expected | {"README.md", "sweep.csv", "regimes.csv"}
    report = (study_folder / "README.md").read_text(encoding="utf-8")
    assert all(f"]({name}.png)" in report for name in figures)
    assert report.count("| Automatic choice‡ |") == 3
    assert report.index("`state=8` | holds") < report.index("`state=16` | holds")
    assert report.count("| `budget=small rate=1 baseline=refitted` | 1 |") == 3
    assert (
        "It holds in 1 of 4 regimes, all with `budget=small` and `rate=1` and `baseline=ref"
        in report
    )
    # The further repetitions, in which the two networks changed places, decide.
    assert "| Pretraining never hurts (by more than 10%) | **fails** | On the MDOF system" in report
    assert len((study_folder / "regimes.csv").read_text().splitlines()) == 1 + 4 * 3
    assert "not the standard study.** It was run with `seeds=5`" in report


def test_extras_from_other_records_are_left_out(study_folder, save_extras, monkeypatch):
    save_extras(test_mean_square=2.1)
    monkeypatch.setattr(publish, "save_figure", lambda *_: None)
    publish.publish(study_folder)
    report = (study_folder / "README.md").read_text(encoding="utf-8")
    assert "`auto.h5` is left out" in report
    assert "Automatic choice" not in report


def test_results_of_different_runs_are_not_mixed(study_folder, made_up):
    results = made_up("mdof_msd")
    other = replace(results.provenance, settings={"seeds": 4})
    replace(results, provenance=other).save(study_folder / "mdof_msd.h5")
    with pytest.raises(ValueError, match="different runs"):
        publish.publish(study_folder)


@pytest.mark.filterwarnings("error")
def test_a_figure_with_three_outputs_and_a_diverged_seed_is_the_same_each_time(tmp_path, made_up):
    results = made_up("cart_pole", outputs=3)
    results.methods[RNN].curves["validation_curve"][0, 1:] = np.nan
    results.methods[RNN].example_prediction[150:] = np.nan
    for name in "ab":
        save_figure(system_figure, tmp_path / name, results)
    for suffix in ("png", "pdf"):
        assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()
    assert b"CreationDate" not in (tmp_path / "a.pdf").read_bytes()
