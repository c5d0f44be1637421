"""Levenberg–Marquardt, the jackknife and the noise model, against independent calculations."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.signal import lfilter

from theano_sysid.compiler.cpu.runner import CpuRunner
from theano_sysid.compiler.layout import FlatWeights
from theano_sysid.graphs.losses import prediction_loop
from theano_sysid.optimise.jackknife import jackknife
from theano_sysid.optimise.marquardt import minimise
from theano_sysid.optimise.networks import averaged, blank, delayed, padded
from theano_sysid.optimise.noise import correlation_length, fit_noise
from theano_sysid.optimise.objective import Objective
from theano_sysid.optimise.posterior import Parameters, Point, Posterior
from theano_sysid.optimise.samples import Samples

ARCHITECTURE = padded(blank(1, 1, 1, 0)).architecture
FLAT = FlatWeights(ARCHITECTURE.shapes)
A, B, C = (FLAT.slices[name].start for name in "ABC")
LENGTH = 400


def lag(u, pole, gain, x0):
    return lfilter([0, gain], [1, -pole], u) + x0 * pole ** np.arange(len(u))


def fitted(u, y, start="free", folds=None, **changes):
    """A first-order model of several records, with hardly any prior."""
    samples = Samples.of(u[..., None], y[..., None])
    w, free = np.zeros(FLAT.size), np.array([A, B])
    w[[A, B, C]] = 0.5, 0.5, 1
    parameters = replace(
        Parameters(ARCHITECTURE, 1, free, w[free], np.full(2, 1e-9), start), **changes
    )
    posterior = Posterior(parameters, Objective.of(samples, samples.records, False, folds=folds), w)
    point = Point(w, np.zeros((len(u), 1)))
    for _ in range(3):
        point, _ = minimise(posterior, point, 50, lambda: False)
    return posterior, point


@pytest.fixture
def records():
    u, noise = np.random.default_rng(0).normal(size=(2, 2, LENGTH))
    return u, np.array([lag(u[0], 0.9, 0.3, 1.0), lag(u[1], 0.9, 0.3, -0.5)]) + 0.1 * noise


@pytest.mark.parametrize("start", ["free", "common", "rest"])
def test_marquardt_finds_what_scipy_finds_for_each_kind_of_start(records, start):
    u, y = records

    def errors(z):
        x0 = {"free": z[2:], "common": [z[2]] * 2, "rest": z[1] * u[:, 0] / (1 - z[0])}[start]
        return np.concatenate([lag(u[i], z[0], z[1], x0[i]) - y[i] for i in (0, 1)])

    _, point = fitted(u, y, start)
    assert_allclose(point.w[[A, B]], least_squares(errors, [0.8, 0.2, 0, 0]).x[:2], atol=2e-4)


def test_marquardt_finds_the_best_gain_at_the_bound_of_a_pole(records):
    u, y = records
    _, point = fitted(u, y, bounded=np.array([[A]]), radius=0.8)
    best = least_squares(
        lambda z: np.concatenate([lag(u[i], 0.8, z[0], z[1 + i]) - y[i] for i in (0, 1)]), [1, 0, 0]
    )
    assert_allclose(point.w[[A, B]], [0.8, best.x[0]], atol=1e-3)


def test_the_jackknife_gives_what_a_refit_without_each_fold_gives(records):
    u, y = records
    folds = np.where(np.arange(2 * LENGTH) % LENGTH < 20, -1, np.arange(2 * LENGTH) // 200)
    posterior, point = fitted(u, y, folds=folds)
    shifts, determined = jackknife(posterior, point, 4)
    refits = [fitted(u, np.where(folds.reshape(2, -1) == k, np.nan, y))[1].w for k in range(4)]
    expected = (refits - point.w)[:, [A, B]]
    assert_allclose([s.w[[A, B]] for s in shifts], expected, atol=0.1 * np.abs(expected).max())
    assert determined[[A, B]] == pytest.approx([1, 1]) and determined.sum() == pytest.approx(2)


def test_the_noise_model_finds_each_outputs_own_colour():
    white = np.random.default_rng(0).normal(size=(20_000, 2))
    errors = np.c_[lfilter([1], [1, -1.2, 0.5], white[:, 0]), 3 * white[:, 1]]
    errors[::50, 0] = np.nan
    noise = fit_noise(errors, np.arange(20_000))
    assert_allclose(noise.taps, [[1, -1.2, 0.5], [1, 0, 0]], atol=0.02)
    assert_allclose(noise.variances, [1, 9], rtol=0.05)


def test_the_correlation_length_of_a_first_order_process():
    errors = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(100_000, 1)), axis=0)
    assert correlation_length(errors) == pytest.approx((1 + 0.81) / (1 - 0.81), rel=0.1)


def test_ensembles_and_delay_lines_do_what_they_stand_for(make_model):
    def run(network, u):
        runner = CpuRunner(prediction_loop(network.architecture, "float64"), network.weights)
        return runner.run(u, y).output

    members = [make_model(kind).network for kind in ("residual", "linear")]
    u, y = np.random.default_rng(0).normal(size=(2, 1, 40, 2))
    y[:, 20:] = np.nan
    shifted = u.copy()
    shifted[0, :, 1] = np.r_[[u[0, 0, 1]] * 3, u[0, :-3, 1]]
    expected = np.mean([run(member, shifted) for member in members], axis=0)
    assert_allclose(run(delayed(averaged(members), [0, 3]), u), expected, atol=1e-12)
