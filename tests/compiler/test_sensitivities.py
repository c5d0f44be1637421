"""The Gauss–Newton sums, against finite differences of plain runs."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from theano_sysid.compiler.cpu.propagation import Errors
from theano_sysid.compiler.cpu.runner import CpuRunner
from theano_sysid.compiler.cpu.sensitivities import Sensitivities
from theano_sysid.compiler.cpu.simd import machine
from theano_sysid.compiler.layout import FlatWeights
from theano_sysid.graphs.losses import prediction_loop
from theano_sysid.graphs.residual import Residual
from theano_sysid.optimise.objective import Objective
from theano_sysid.optimise.samples import Samples

MODEL = Residual(2, 2, 5, 3, 4)
FLAT = FlatWeights(MODEL.shapes)
LENGTH = 61


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("fed", "horizon", "taps"), [(False, 1, [1, -0.8, 0.3]), (True, 1, [1]), (True, 4, [1])]
)
def test_sums_against_finite_differences(fed, horizon, taps, sparse):
    rng, loop = np.random.default_rng(0), prediction_loop(MODEL, "float64")
    u, y = rng.normal(size=(2, 1, LENGTH, 2))
    w = rng.normal(0, 0.2, FLAT.size) * (rng.random(FLAT.size) < (0.3 if sparse else 1))
    w[FLAT.slices["fade"]] = 0.1
    free = np.arange(FLAT.slices["fade"].start)[:: 1 + 4 * sparse]
    x0, lags = rng.normal(size=(1, 5)), len(taps) - 1

    def errors(z):
        moved = w.copy()
        moved[free] += z[5:]
        runner = CpuRunner(loop, FLAT.unpack(moved))
        first = np.r_[x0[0] + z[:5], 0, 0]
        run = runner.run(u, y if fed else y * np.nan, states=first, keep_path=True)
        parts = [lfilter(taps, 1, (run.output - y)[0], axis=0)[lags:]]
        for t in range(LENGTH * (horizon > 1)):
            rows = np.s_[:, t : t + horizon]
            forecast = runner.run(u[rows], y[rows] * np.nan, states=run.path[:, t]).output
            parts.append((forecast - y[rows])[0])
        return (np.concatenate(parts) * [1, 3]).ravel()

    steps = 1e-6 * np.eye(5 + len(free))
    J = np.array([(errors(d) - errors(-d)) / 2e-6 for d in steps] + [errors(0 * steps[0])])
    expected = J @ J.T

    samples = Samples.of(u, y)
    objective = Objective.of(samples, samples.records, fed, horizon, folds=np.arange(LENGTH) // 25)
    classes = np.where(objective.ages[:, None] < lags, -1, [0, 1])
    weighting = Errors(objective.target, classes, np.array([1.0, 3.0]), np.array([taps] * 2, float))
    model = Sensitivities(loop, w, free, 5)
    sums = model.sums(w, objective.runs, x0, weighting, objective.piece_folds)
    assert len(sums.weights) == 3
    tolerance = {"atol": 1e-7 * expected.max(), "rtol": 1e-6}
    assert_allclose(sums.weights.sum(axis=0), expected[5:, 5:], **tolerance)
    assert_allclose(sums.states.sum(axis=0), expected[:5, :5], **tolerance)
    assert_allclose(sums.mixed.sum(axis=0), expected[:5, 5:], **tolerance)


@pytest.mark.skipif(machine().vector_bytes == 16, reason="the tests above have run so")
def test_with_128_bit_vectors_as_on_arm():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
