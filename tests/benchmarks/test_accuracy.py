import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return lambda name: importlib.import_module(f"benchmarks.{name}")


@pytest.fixture
def drives(module, tmp_path):
    """The drives' exam, from a file in which each value tells its column and row."""
    starts = {"u11": 1000, "u12": 2000, "z11": 3000, "z12": 4000}
    (tmp_path / "ced").mkdir()
    frame = pd.DataFrame({name: start + np.arange(500) for name, start in starts.items()})
    frame.to_csv(tmp_path / "ced" / "DATAUNIF.csv", index=False)
    return module("accuracy.sets").load("drives", tmp_path)


def test_a_method_is_given_only_the_first_test_outputs(drives):
    exam, _ = drives
    np.testing.assert_array_equal(exam.y[:, 0], np.r_[3000:3400, 4000:4400])
    np.testing.assert_array_equal(
        exam.test_y[np.isfinite(exam.test_y)], np.r_[3400:3410, 4400:4410]
    )
    np.testing.assert_array_equal(exam.split(exam.test_u)[1][:, 0], range(2400, 2500))


def test_the_score_starts_after_them_and_shows_divergence(module, drives):
    exam, truth = drives
    predicted = truth.astype(float)
    predicted[:10], predicted[10], predicted[150] = np.nan, predicted[10] + 3, np.nan
    assert module("accuracy.sets").score(exam, truth, predicted) == pytest.approx(
        [0.1**0.5, np.inf]
    )


def test_the_interval_score_is_the_width_plus_the_misses(module, drives):
    exam, truth = drives
    interval = truth[..., None] + np.array([-1.0, 2.0])
    interval[20] += 10
    spread = np.r_[truth[10:100], truth[110:]].std()
    assert module("accuracy.sets").score_interval(exam, truth, interval) == pytest.approx(
        [179 / 180, (3 + 40 * 9 / 180) / spread]
    )


def test_missing_data_name_their_source(module, tmp_path):
    with pytest.raises(module("harness").BenchmarkError, match=r"dryer.dat is missing.*DaISy"):
        module("accuracy.sets").load("dryer", tmp_path)


def test_runs_are_resumed_and_failures_reported(module, drives, tmp_path, monkeypatch):
    runs, tables, (exam, truth) = module("accuracy.runs"), module("accuracy.tables"), drives
    calls, others = [], [*runs.SIDES["ours"][1:], "deepSI", "jax-sysid"]

    def call(task, arguments):
        name = task.name.split()[0]
        calls.append((name, arguments.get("seconds")))
        if name == "deepSI":
            raise runs.BenchmarkError("out of memory")
        error = np.nan if name == "jax-sysid" else 1 + arguments["seed"]
        seconds = np.array([[60.0, 12.0, 24.0][arguments["seed"]]])
        return {"seconds": seconds, "predicted": [truth + error]}

    monkeypatch.setattr(runs, "call", call)
    runs.run_set(exam, truth, tmp_path, 3, others, None)
    assert calls[4:] == [("ours", pytest.approx(4.8)), ("deepSI", 24), ("jax-sysid", 24)]
    runs.forget(tmp_path, "drives", "ours")
    runs.run_set(exam, truth, tmp_path, 3, others, None)
    assert calls[7:] == calls[:5]

    saved = runs.saved_runs(tmp_path)
    cells = tables.medians(saved).splitlines()[-1].split(" | ")
    assert (cells[2], cells[7]) == ("2.00 / 2.00 (24 s)", "failed")
    scores = {row.method: row.rmse for row in tables.rows(saved)}
    assert (scores["deepSI"], scores["jax-sysid"]) == ("failed", "diverged")
    assert (
        "deepSI: failed" in module("accuracy.figure").error_against_time(saved).axes[0].get_xlabel()
    )


def test_a_peer_is_scored_by_its_best_checkpoint_so_far(module):
    checkpoints = module("peers.checkpoints")
    kept = [checkpoints.Checkpoint(*one) for one in [(2, 5, "a"), (3, 1, "b"), (8, 2, "c")]]
    assert checkpoints.best_over_time(kept) == [(2, "a"), (4, "b"), (8, "b")]
