import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from theano_sysid.linear import em_step, kalman, log_likelihood, n4sid


def likelihoods(model, u, y, count):
    values = []
    for _ in range(count):
        model, value = em_step(model, u, y)
        values.append(value)
    return np.array(values)


def regress(second_moment, targets):
    """Return the coefficients and residual covariance of the last variables on the others."""
    zz, ez = second_moment[:-targets, :-targets], second_moment[-targets:, :-targets]
    weights = ez @ np.linalg.inv(zz)
    return weights, second_moment[-targets:, -targets:] - weights @ ez.T


@pytest.mark.parametrize("entries", [2**20, 16 * 6], ids=["one block", "many blocks"])
def test_step_matches_regression_on_the_dense_posterior(plants, monkeypatch, entries):
    monkeypatch.setattr(kalman, "_BLOCK_ENTRIES", entries)
    model = plants.model(2, 1, 2)
    u, y = plants.record(plants.model(2, 1, 2), 70)
    x, V, density = plants.posterior(model, u, y)
    transition = np.c_[x[:-1], u[:-1], np.ones(69), x[1:]]
    moment = transition.T @ transition
    for t in range(69):
        moment[np.ix_([0, 1, 4, 5], [0, 1, 4, 5])] += V[t : t + 2, :, t : t + 2].reshape(4, 4)
    F, Q = regress(moment / 69, 2)
    sensor = np.c_[x, u, np.ones(70), y]
    moment = sensor.T @ sensor
    moment[:2, :2] += np.einsum("titj->ij", V)
    G, R = regress(moment / 70, 2)

    new, value = em_step(model, [u], [y])
    assert value == pytest.approx(density)
    assert_allclose(np.c_[new.A, new.B, new.b, new.Q], np.c_[F, Q], atol=1e-6)
    assert_allclose(np.c_[new.C, new.D, new.d, new.R], np.c_[G, R], atol=1e-6)
    assert_allclose(np.c_[new.x0, new.P0], np.c_[x[0], V[0, :, 0]], atol=1e-6)


@pytest.mark.parametrize(("m", "missing"), [(2, 0.0), (1, 0.5), (0, 0.0)])
def test_likelihood_rises_past_that_of_the_plant(plants, m, missing):
    plant = plants.model(3, m, 2)
    u, y = zip(*(plants.record(plant, n, missing) for n in (1, 80, 300)), strict=True)
    values = likelihoods(n4sid(u, y, 3, 5), u, y, 150)
    assert np.diff(values).min() > 0
    assert values[-1] > log_likelihood(plant, u, y)


def test_likelihood_never_falls_for_a_noise_free_plant_at_too_high_an_order(plants):
    u = plants.rng.standard_normal((500, 1))
    y = lfilter([0, 0.3], [1, -1.5, 0.7], u, axis=0)
    values = likelihoods(n4sid([u], [y], 8, 12), [u], [y], 100)
    assert np.isfinite(values).all()
    assert np.diff(values).min() > -1e-9 * abs(values[-1])


@pytest.mark.parametrize(("hold", "names"), [("feedthrough", "D"), ("dynamics", "ABCDbd")])
def test_held_parameters_stay(plants, hold, names):
    model = plants.model(2, 1, 1)
    u, y = plants.record(plants.model(2, 1, 1), 100)
    new, before = em_step(model, [u], [y], hold=hold)
    assert log_likelihood(new, [u], [y]) > before
    for name in names:
        assert_array_equal(getattr(new, name), getattr(model, name))
