import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm
from scipy.signal import lfilter

from theano_sysid.linear import em_step, fit_linear, kalman_predict, refit, smooth

SECOND_ORDER = [0, 1], [1, -1.5, 0.7]
THIRD_ORDER = [0, 1, 0.5, 0.3], np.poly([0.8, 0.6 + 0.5j, 0.6 - 0.5j])


def experiment(plant, samples, noise, seed=0):
    """Return a white input, and the whitened output with and without noise."""
    rng = np.random.default_rng(seed)
    u = rng.standard_normal((samples, 1))
    clean = lfilter(*plant, u, axis=0)
    clean = (clean - clean.mean()) / clean.std()
    return u, clean + noise * rng.standard_normal(clean.shape), clean


def fit(u, y, **options):
    cut = len(y) * 4 // 5
    return fit_linear([u[:cut]], [y[:cut]], [u[cut:]], [y[cut:]], **options)


def free_run_error(model, u, y, clean, start=100):
    y_init = np.where(np.arange(len(y))[:, None] < start, y, np.nan)
    return np.sqrt(np.mean((kalman_predict(model, u, y_init) - clean)[start:] ** 2, axis=0))


def test_mass_spring_damper_reaches_the_noise_floor():
    rng = np.random.default_rng(0)
    step = expm(0.05 * np.array([[0, 1, 0], [-4, -0.4, 4], [0, 0, 0]]))
    u = np.repeat(rng.standard_normal((24, 100, 1)), 10, axis=1)
    x, y = rng.standard_normal((24, 2)), rng.laplace(0, np.sqrt(0.016 / 2), u.shape)
    for t in range(1000):
        y[:, t] += x[:, :1]
        x = np.c_[x, u[:, t]] @ step[:2].T
    model = fit_linear(list(u[:10]), list(y[:10]), list(u[10:14]), list(y[10:14])).model
    assert_allclose(np.poly(model.A), np.poly(step[:2, :2]), atol=2e-4)
    half = np.where(np.arange(1000)[:, None] < 500, y, np.nan)
    squares = np.array([(kalman_predict(model, u[i], half[i]) - y[i]) ** 2 for i in range(14, 24)])
    assert squares[:, 50:500].mean() < 1.1 * 0.016
    assert squares[:, 500:].mean() < 1.1 * 0.016


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("samples", [150, 1000])
def test_order_three_is_found_with_its_evidence(samples, seed):
    result = fit(*experiment(THIRD_ORDER, samples, 0.05, seed)[:2])
    assert (result.model.order, result.kind, result.notes) == (3, "stable", ())
    assert result.order_scores[2] > 2 * result.order_scores[3]
    assert result.curve[-1] < 1.2 * result.order_scores[3]


def test_states_are_white():
    u, y, _ = experiment(THIRD_ORDER, 1000, 0.1)
    x = smooth(refit(fit(u, y), [u], [y]), u, y)
    assert_allclose(x.T @ x / len(x), np.eye(3), atol=0.05)


def test_lightly_damped_modes():
    poles = np.exp(np.linspace(0.2, 2.6, 10) * (1j - 0.01))
    u, noise = np.random.default_rng(0).standard_normal((2, 1500, 1))
    clean = sum(lfilter([0, 1], [1, -pole], u, axis=0).imag for pole in poles)
    clean /= clean.std()
    y = clean + 0.05 * noise
    model = fit(u, y).model
    assert model.order == 20
    assert free_run_error(model, u, y, clean, start=200) < 0.02


def test_dead_time():
    u, y, clean = experiment(([0] * 40 + [1], [1, -0.9]), 1000, 0.05)
    assert free_run_error(fit(u, y).model, u, y, clean) < 0.025


def test_experiments_of_several_lengths_and_channels(plants):
    plant = plants.model(4, 3, 2)
    plant = plant._replace(Q=0.01 * plant.Q, R=0.1 * plant.R, P0=100 * plant.P0)
    u, y = zip(*(plants.record(plant, n) for n in (5, 80, 300, 1000, 300)), strict=True)
    model = fit_linear(u[:4], y[:4], u[4:], y[4:]).model
    assert_allclose(np.poly(model.A), np.poly(plant.A), atol=0.02)


def test_second_output_mostly_missing():
    u, first, first_clean = experiment(SECOND_ORDER, 2000, 0.05)
    _, second, second_clean = experiment(([0, 1], [1, -0.7]), 2000, 0.05)
    second[np.random.default_rng(1).random(2000) < 0.9] = second[0] = np.nan
    y, clean = np.c_[first, second], np.c_[first_clean, second_clean]
    assert np.all(free_run_error(fit(u, y).model, u, y, clean) < [0.01, 0.025])


@pytest.mark.parametrize("order", [None, 8])
def test_noise_free_plant(order):
    u, y, _ = experiment(SECOND_ORDER, 500, 0.0)
    model = refit(fit(u, y, order=order), [u], [y])
    assert model.order == (order or 2)
    assert free_run_error(model, u, y, y) < 1e-6


def test_time_series_without_input():
    _, y, _ = experiment(SECOND_ORDER, 3000, 0.1)
    model = fit(np.empty((3000, 0)), y).model
    assert_allclose(np.poly(model.A), SECOND_ORDER[1], atol=0.05)


def test_integrator_keeps_its_exact_pole():
    u, y, clean = experiment(([0, 1], np.poly([1, 0.8])), 2000, 0.02)
    result = fit(u, y)
    model = refit(result, [u], [y])
    assert result.kind == "integrating"
    assert_allclose(np.sort(model.poles), [0.8, 1], atol=0.01)
    assert model.poles.max() == pytest.approx(1, abs=1e-12)
    assert free_run_error(model, u, y, clean) < 0.006


@pytest.mark.parametrize("seed", range(5))
def test_slow_pole_in_a_short_noisy_record_stays_stable(seed):
    u, y, _ = experiment(([0, 1], [1, -0.999]), 200, 0.2, seed)
    assert np.abs(refit(fit(u, y), [u], [y]).poles).max() < 1


@pytest.mark.parametrize("noise", [0.02, 0.5])
def test_unstable_plant_under_feedback(noise):
    reference, w, y = np.random.default_rng(0).standard_normal((3, 2000, 1))
    u, x = reference.copy(), 0.0
    for t in range(2000):
        y[t] = x + noise * y[t]
        u[t] -= 0.5 * y[t]
        x = 1.05 * x + u[t] + noise * w[t]
    result = fit(u, y)
    assert result.kind == "unstable"
    assert "unstable" in result.notes[0]
    assert_allclose(refit(result, [u], [y]).poles, [1.05], atol=0.002 + 0.05 * noise)


@pytest.mark.parametrize(("sines", "order"), [(1, 4), (1, None), (2, 4)])
def test_few_sines_cap_the_order(sines, order):
    u = np.sin(np.outer(np.arange(1000), [0.2, 0.9][:sines])).sum(axis=1, keepdims=True)
    noise = experiment(([1], [1, 0]), 1000, 0)[1]
    result = fit(u, 0.2 * lfilter(*SECOND_ORDER, u, axis=0) + 0.01 * noise, order=order)
    assert result.model.order == sines
    assert "excites too little" in result.notes[0]
    assert f"supports order {sines}" in result.notes[0]


def test_slow_and_step_inputs_are_not_called_poor():
    white, _, _ = experiment(SECOND_ORDER, 3000, 0)
    for u in lfilter([1e-3], np.poly([0.98] * 3), white, axis=0), np.arange(3000)[:, None] > 900:
        u = (u - u.mean()) / u.std()
        assert fit(u, 0.2 * lfilter(*SECOND_ORDER, u, axis=0) + 0.01 * white[::-1]).notes == ()


def test_read_only_arrays_give_identical_models():
    u, y, _ = experiment(SECOND_ORDER, 300, 0.1)
    y[::7] = np.nan
    u.flags.writeable = y.flags.writeable = False
    for first, second in zip(fit(u, y).model, fit(u, y).model, strict=True):
        assert_array_equal(first, second)


def test_fifteen_samples_fit_and_fewer_state_the_least_length():
    u, y, _ = experiment(([0, 1], [1, -0.5]), 15, 0.01)
    assert_allclose(fit(u, y).model.poles, [0.5], atol=0.05)
    with pytest.raises(ValueError, match="at least 8 training samples"):
        fit(u[:9], y[:9])


@pytest.mark.parametrize(
    ("order", "message"), [(10**6, "from 1 to 64"), (0, "from 1 to 64"), (40, "order 10 at most")]
)
def test_absurd_order_is_refused(order, message):
    with pytest.raises(ValueError, match=message):
        fit(*experiment(SECOND_ORDER, 100, 0.1)[:2], order=order)


@pytest.mark.parametrize("polls", [0, 10, 60])
def test_stopping_returns_the_best_so_far(polls):
    u, y, clean = experiment(THIRD_ORDER, 1000, 0.05)
    counter = itertools.count()
    result = fit(u, y, stop=lambda: next(counter) >= polls)
    assert next(counter) < polls + 60
    assert free_run_error(result.model, u, y, clean) < 0.1
    assert refit(result, [u], [y], lambda: True) is result.model


def test_refit_learns_from_more_data():
    u, y, clean = experiment(THIRD_ORDER, 4000, 0.2)
    result = fit(u[:200], y[:200], order=3)
    before = free_run_error(result.model, u, y, clean)
    assert free_run_error(refit(result, [u], [y]), u, y, clean) < 0.5 * before


def test_long_record_needs_little_memory_on_each_core():
    u, y, clean = experiment(THIRD_ORDER, 400_000, 0.1)
    tracemalloc.start()
    model = fit(u, y).model
    em_step(model, [u], [y])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert free_run_error(model, u, y, clean) < 1e-3
