import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from theano_sysid.reproduce.control import animation
from theano_sysid.reproduce.control.experiment import MODEL_FILE
from theano_sysid.reproduce.control.publish import publish_control
from theano_sysid.reproduce.control.results import FILE, SAMPLES, ControlResults
from theano_sysid.reproduce.control.task import Trial, run_trial

import theano_sysid as ts

RESULTS = Path(__file__).parents[3] / "results"


@pytest.mark.parametrize(
    ("field", "sample", "value", "succeeds"),
    [
        ("angle", 399, 3.0, True),
        ("angle", 400, -0.21, False),
        ("angle", 499, np.nan, False),
        ("position", 10, 2.39, True),
        ("position", 10, -2.41, False),
    ],
)
def test_success_is_upright_at_the_end_and_always_on_the_track(field, sample, value, succeeds):
    trial = Trial(*np.zeros((3, SAMPLES)))
    getattr(trial, field)[sample] = value
    assert trial.succeeded == succeeds


def test_the_stored_model_swings_the_pole_up_on_a_new_seed():
    trial = run_trial(ts.load(RESULTS / MODEL_FILE), seed=12345)
    assert abs(trial.angle[0]) > 3
    assert np.abs(trial.force).max() <= 10
    assert trial.succeeded


def test_everything_is_redrawn_from_the_hdf5_files(tmp_path, made_up, monkeypatch):
    monkeypatch.setattr(animation, "_SAMPLES_A_FRAME", 100)
    assert publish_control(tmp_path) == []
    results = ControlResults.load(RESULTS / FILE)
    found = replace(results.methods["residual"], succeeded=np.arange(50) < 7)
    replace(results, methods={"residual": found}).save(tmp_path / FILE)
    made_up("cart_pole", outputs=3).save(tmp_path / "cart_pole.h5")

    report = "\n".join(publish_control(tmp_path))
    with (tmp_path / "control.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows == [{"method": "residual", "successes": "7", "trials": "50"}]
    assert "7 of 50" in report
    assert "Table 4: cart_pole (beyond the paper)" in report
    for name in ("figure_13.png", "figure_14.png", "figure_15.png", "swing_up.gif"):
        assert f"({name})" in report
        assert (tmp_path / name).stat().st_size > 1000
    with Image.open(tmp_path / "swing_up.gif") as gif:
        assert gif.n_frames == 5
