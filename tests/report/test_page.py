import base64
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import theano_sysid as ts
from theano_sysid.data.experiment import Options
from theano_sysid.data.read import read_log
from theano_sysid.report.evaluation import Evaluation
from theano_sysid.report.page import write_report


@pytest.fixture
def report(tmp_path):
    """Writes a report; gives the page, and the text in its figures."""

    def report(evaluation, **title):
        write_report(evaluation, tmp_path / "report.html", **title)
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        figures = re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', page)
        assert len(figures) == page.count("src=") and "href" not in page
        trees = [ElementTree.fromstring(base64.b64decode(figure)) for figure in figures]
        return page, [text for tree in trees for text in tree.itertext()]

    return report


def test_names_stay_text(model, data, report):
    name = r"<b>$\x$ & 速度"
    odd = replace(model, input_names=("$a$\x01",), output_names=(name,))
    page, texts = report(Evaluation(odd, data), title="<i>")
    assert "<b>$" not in page and "<i>" not in page and "&lt;b&gt;$" in page
    assert name in texts and "correlation with $a$ " in texts
    assert all(f'alt="{plot}"' in page for plot in ("Poles", "Bode plot", "Singular values"))


def test_long_experiments_with_missing_outputs_give_a_small_page(model, data, report):
    u, y = np.tile(data.u[0], (150, 1)), np.tile(data.y[0], (150, 1))
    y[::3] = np.nan
    page, _ = report(Evaluation(model, data.with_records([u, u[:300], u[:9]], [y, y[:300], y[:9]])))
    assert len(page) < 1_200_000 and "in 3 experiments" in page and "nothing of 1" in page


def test_a_diverging_run_is_said_and_drawn(model, data, report):
    weights = model.network.weights | {"A": 5 * model.network.weights["A"]}
    unstable = replace(model, network=model.network._replace(weights=weights))
    page, texts = report(Evaluation(unstable, data))
    assert "diverges" in page and "100" in texts


@pytest.mark.filterwarnings("ignore:On held-out data")
def test_no_input_and_an_output_that_was_never_measured(data, report):
    y = np.hstack([data.y[0], data.u[0]])[:300]
    model = ts.fit(ts.Dataset(None, y), "n4sid-em", 2, progress=False)
    y[:, 1] = np.nan
    page, _ = report(Evaluation(model, ts.Dataset(None, y)))
    assert "is not measured" in page and "8-step prediction" in page and "Bode" not in page


def test_inputs_dates_responses_and_checks(model, tmp_path, report):
    table = pd.read_csv(Path(__file__).parents[2] / "examples" / "rig_test.csv")
    table["time"] = pd.date_range("2024-02-29 13:45", periods=len(table), freq="20ms")
    table[["time", "volt", "speed"]].to_csv(tmp_path / "dated.csv", index=False)
    log = read_log([tmp_path / "dated.csv"], ["volt"], ["speed"], Options())
    page, texts = report(Evaluation(model, log.data, dates=log.dates))
    assert "volt" in texts and any("2024-Feb-29 13:45" in text for text in texts)
    assert {"A step of 1 in volt", "measured", "coherence"} <= set(texts)
    assert page.count('class="check good"') == 3
    wrong = log.data.with_records(log.data.u, [3 * y for y in log.data.y])
    assert report(Evaluation(model, wrong))[0].count('class="check poor"') == 3
