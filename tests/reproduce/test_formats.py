"""Files of every format version open whole. Release 0.1.0 wrote those of version 1."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from theano_sysid.reproduce.results import SystemResults
from theano_sysid.reproduce.systems import load_records

import theano_sysid as ts

FIXTURES = Path(__file__).parent / "fixtures"


def test_records_of_format_1():
    written = np.arange(72.0).reshape(3, 3, 2, 4, 1)
    *splits, dt = load_records(FIXTURES / "records_format_1.h5")
    np.testing.assert_array_equal(splits, written)
    data = ts.read(FIXTURES / "records_format_1.h5", group="test")
    np.testing.assert_array_equal([data.u, data.y], written[2, :2])
    assert dt == data.dt == 0.05


@pytest.mark.parametrize("version", [1, 2])
def test_results_of_each_format(version):
    ramp = np.arange(4.0)[:, None]
    rnn = {
        "seeds": [0, 1], "filtering_loss": [0, 1], "inference_loss": [2, 3], "total_loss": [4, 5],
        "diverged": [False, True], "models": ["a", "b"], "shown_seed": 1,
        "loss_by_sample": ramp[:, 0], "example_prediction": ramp + 1,
        "weights": {"C": np.eye(2)}, "curves": {"updates": [0, 1, 2]},
    }  # fmt: skip
    provenance = {
        "settings": {"seeds": 2}, "versions": {"numpy": "1"}, "backend": "cpu", "device": "cpu",
        "workers": 2, "wall_seconds": 1.5, "jobs": 9, "reused_jobs": 0,
    }  # fmt: skip
    written = {
        "system": "linear_msd", "title": "Spring", "inputs": ["force (N)"],
        "outputs": ["position (m)"], "dt": 0.1, "test_mean_square": 2, "noise_floor": [0.5] * 3,
        "whitening": np.ones((2, 2)), "example_u": ramp + 2, "example_y": ramp + 3,
        "methods": {"rnn": rnn}, "provenance": provenance,
    }  # fmt: skip
    results = SystemResults.load(FIXTURES / f"results_format_{version}.h5")
    np.testing.assert_equal(asdict(results), written)
