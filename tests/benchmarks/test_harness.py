import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

# A task that needs no compiler: the impulse response of the matrices that it is given.
MATRICES = {"A": np.array([[0.5]]), "B": np.array([[2.0]]), "C": np.array([[3.0]])}


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("benchmarks.harness")


@pytest.fixture
def task(harness):
    return harness.Task("ours", "answers:identified", Path(sys.executable), {})


def test_arrays_travel_to_a_task_and_back(harness, task):
    response = harness.call(task, MATRICES)["impulse response"]
    np.testing.assert_allclose(response.ravel(), 6 * 0.5 ** np.arange(50))


def test_a_failed_task_is_reported_with_its_cause(harness, task):
    with pytest.raises(harness.BenchmarkError, match=r"missing .* 'C'"):
        harness.call(task, {"A": MATRICES["A"], "B": MATRICES["B"]})


@pytest.mark.parametrize("found", [{"y": [1, 1.01]}, {"y": [1, np.nan]}, {"y": [1]}, {}])
def test_results_that_differ_fail_the_run(harness, found):
    expected = {"y": np.ones(2)}
    harness.check_agreement("peer", expected, {"y": np.ones(2) + 1e-4}, 1e-3)
    with pytest.raises(harness.BenchmarkError, match="peer"):
        harness.check_agreement("peer", expected, found, 1e-3)


def test_saved_rows_replace_only_their_own(harness, tmp_path):
    rows, path = importlib.import_module("benchmarks.rows"), tmp_path / "speed.csv"
    path.write_text("processor,case,value,unit,limit\na,fit,1,s,\na,read,2,s,\nb,fit,3,s,\n")
    rows.save_rows(path, "a", [rows.Figure("fit", 4.0, "s")], whole=False)
    assert path.read_text().split()[1:] == ["a,fit,4,s,", "a,read,2,s,", "b,fit,3,s,"]
    rows.save_rows(path, "a", [rows.Figure("fit", 5.0, "s")], whole=True)
    assert path.read_text().split()[1:] == ["a,fit,5,s,", "b,fit,3,s,"]
