"""Ordinary experiments, as engineers make them, and what a default fit must make of them."""

import numpy as np
import pytest
from scipy.signal import cont2discrete, lfilter

import theano_sysid as ts
from theano_sysid.model.intervals import Coverage
from theano_sysid.optimise.samples import Samples

pytestmark = pytest.mark.filterwarnings("ignore::theano_sysid.ExtrapolationWarning")


@pytest.fixture(params=["auto", "n4sid-em"])
def fit(request):
    return lambda u, y, **known: ts.fit(ts.Dataset(u, y), request.param, progress=False, **known)


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


def first_order(u, gain=1.0, tau=12.0, delay=1):
    pole = np.exp(-1 / tau)
    return gain * (1 - pole) * lfilter(np.eye(delay + 1)[-1], [1, -pole], u)


def resonance(u, period, damping):
    omega = 2 * np.pi / period
    (top,), bottom, _ = cont2discrete(([omega**2], [1, 2 * damping * omega, omega**2]), 1)
    return lfilter(top, bottom, u)


def levels(rng, samples, hold):
    return rng.uniform(-1, 1, samples)[np.arange(samples) // hold]


def noisy(rng, y, size):
    return y + rng.normal(0, size, np.shape(y))


def miss(model, u, expected, u_rest=0.0, y_rest=0.0):
    """The relative error of its answer to `u`, after 80 measured samples at rest."""
    u = np.reshape(u, (len(u), -1))
    run = model.simulate(np.pad(u, [(80, 0), (0, 0)]) + u_rest, np.full(80, y_rest))
    return np.linalg.norm(run[80:, 0] - y_rest - expected) / np.linalg.norm(expected)


def under_control(rng, reference, proportional, integral):
    """A lag of gain 3 with a slow disturbance."""
    disturbance = lfilter([0.05], [1, -0.96], rng.normal(size=len(reference)))
    u, y, x, total = np.zeros(len(reference)), np.zeros(len(reference)), 0.0, 0.0
    for t, wanted in enumerate(reference):
        y[t] = x + disturbance[t]
        total += wanted - y[t]
        u[t] = proportional * (wanted - y[t]) + integral * total
        x += (3 * u[t] - x) * (1 - np.exp(-1 / 15))
    return u, y


def test_under_feedback_the_plant_is_learned_and_not_the_controller(fit, rng):
    model = fit(*under_control(rng, levels(rng, 3000, 250), 0.9, 0.05))
    assert miss(model, np.ones(100), first_order(np.ones(100), 3, 15)) < 0.1
    assert "feedback" in str(model.summary)


@pytest.mark.parametrize("integral", [0, 0.05])
def test_a_loop_that_nothing_excites_is_refused(fit, rng, integral):
    with pytest.raises(ValueError, match=r"feedback.*set-point moves"):
        fit(*under_control(rng, np.zeros(1000), 0.9, integral))


def test_noise_free_feedthrough_is_no_loop(fit, rng):
    for u in rng.normal(size=400), levels(rng, 400, 10):
        assert fit(u, 2 * u + first_order(u)).linear.D.item() == pytest.approx(2)


def test_a_step_just_after_the_log_begins(fit, rng):
    u = 30.0 * (np.arange(500) >= 4)
    model = fit(u, noisy(rng, 18 + first_order(u, 0.5, 80, 9), 0.1))
    assert miss(model, u[10:], first_order(u[10:], 0.5, 80, 9), y_rest=18) < 0.05


def test_runs_from_rest_that_each_hold_one_level(fit, rng):
    runs, u = [np.full(100, level) for level in (2.0, 3.0, 5.0, 6.0)], levels(rng, 300, 30)
    model = fit(runs, [noisy(rng, resonance(run, 18, 0.3), 0.01) for run in runs])
    assert miss(model, u, resonance(u, 18, 0.3), 4, 4) < 0.1


@pytest.mark.parametrize(
    ("rows", "value"),
    [([300], 9999), ([0, 500, 501, 999], -85), (np.r_[400:430], -127), (np.r_[400:650], None)],
)
def test_bad_readings_are_set_aside(fit, rng, rows, value):
    u = levels(rng, 1000, 40)
    y = noisy(rng, 20 + first_order(u, 2), 0.05)
    y[rows] = value or y[rows[0]]
    model = fit(u, y)
    assert miss(model, u, first_order(u, 2), y_rest=20) < 0.03
    assert f"Set aside {len(rows)} of the readings" in str(model.summary)


def test_a_plants_own_spikes_jumps_and_limits_are_kept(rng):
    u = np.r_[np.zeros(20), levels(rng, 1480, 60)]
    spiky = noisy(rng, first_order(u) + 5 * lfilter([0, 1, -1], 1, u), 0.01)
    jumpy = noisy(rng, 3 * lfilter([0, 1], 1, u), 0.01)
    clipped = noisy(rng, first_order(u), 0.01).clip(-0.5, 0.4)
    for y in spiky, jumpy, clipped:
        assert "Set aside" not in str(ts.fit(ts.Dataset(u, y), "n4sid-em", progress=False).summary)


def test_inputs_that_moved_together_get_no_opposite_gains(fit, rng):
    u = noisy(rng, np.tile(levels(rng, 1200, 25)[:, None], 2), 2e-3)
    model = fit(u, noisy(rng, first_order(u.sum(axis=1)), 0.1))
    apart = np.c_[levels(rng, 500, 25), levels(rng, 500, 25)]
    assert miss(model, apart, first_order(apart.sum(axis=1))) < 0.1
    widths = [np.ptp(model.simulate_interval(each), axis=0).mean() for each in (u, apart)]
    assert widths[1] > 3 * widths[0]


def test_an_input_that_hardly_moved_gets_no_effect(fit, rng):
    u = np.c_[levels(rng, 1200, 25), rng.normal(7, 1e-5, 1200)]
    model = fit(u, noisy(rng, first_order(u[:, 0]), 0.05))
    later = np.c_[levels(rng, 500, 25), 0.2 * levels(rng, 500, 40)]
    assert miss(model, later, first_order(later[:, 0]), np.array([0, 7])) < 0.05
    assert "'u2' showed no effect" in str(model.summary)


def test_modes_far_slower_than_the_sampling(fit, rng):
    def plant(u):
        return resonance(u, 1500, 0.25) + 0.4 * resonance(u, 200, 0.06)

    u, later = levels(rng, 20_000, 70), levels(rng, 6000, 70)
    assert miss(fit(u, noisy(rng, plant(u), 0.04)), later, plant(later)) < 0.03


def test_a_log_in_which_the_machine_works_once(fit, rng):
    u, later = np.zeros(30_000), levels(rng, 500, 8)
    u[21_000:21_800] = levels(rng, 800, 8)
    model = fit(u, noisy(rng, resonance(u, 24, 0.2), 0.02))
    assert miss(model, later, resonance(later, 24, 0.2)) < 0.03


def test_one_blow_of_a_hammer(fit, rng):
    u = np.zeros(2048)
    u[8:11] = 40, 90, 30
    y = resonance(u, 37, 0.015) + resonance(u, 11, 0.025)
    assert miss(fit(noisy(rng, u, 0.01), noisy(rng, y, 0.05)), u[:600], y[:600]) < 0.05


def test_each_input_has_a_dead_time_of_its_own(fit, rng):
    def plant(u):
        return first_order(u[:, 0], 2, 10, 120) - first_order(u[:, 1], 1, 10, 30)

    u, later = (np.c_[levels(rng, n, 20), levels(rng, n, 17)] for n in (2500, 800))
    model = fit(u, noisy(rng, plant(u), 0.05))
    assert model.order <= 3 and model.summary.delays == pytest.approx([119, 29], abs=2)
    assert miss(model, later, plant(later)) < 0.05


def test_a_drifting_zero_is_not_learned_as_a_ramp(fit, rng):
    u, later = levels(rng, 2000, 15), levels(rng, 5000, 15)
    model = fit(u, noisy(rng, first_order(u, 1, 6) + np.linspace(0.8, -0.6, 2000), 0.02))
    assert miss(model, later, first_order(later, 1, 6)) < 0.1
    assert "drift" in str(model.summary)


def test_intervals_under_slow_noise(fit, rng):
    shares = []
    for _ in range(6):
        u = levels(rng, 6000, 15)
        y = first_order(u, 1, 6) + lfilter([0.03], [1, -0.99], rng.normal(size=6000))
        low, high = fit(u[:800], y[:800]).simulate_interval(u[800:], y[800:850])
        shares.append(np.mean((low[:, 0] <= y[800:]) & (y[800:] <= high[:, 0])))
    assert 0.88 <= np.mean(shares) <= 0.995


def test_intervals_follow_errors_that_grow_with_the_signal(rng):
    def record(samples):
        loud = np.arange(samples) // 300 % 2 == 1
        u = rng.normal(size=samples) * np.where(loud, 1, 0.1)
        return u, noisy(rng, resonance(u * rng.normal(1, 0.2, samples), 12, 0.2), 0.002), loud

    model = ts.fit(ts.Dataset(*record(3000)[:2]), "n4sid-em", progress=False)
    u, y, loud = record(6000)
    low, high = np.squeeze(model.simulate_interval(u, y[:50]))
    inside = (low <= y) & (y <= high)
    assert 0.9 < inside[loud].mean() < 0.99 and inside[~loud].mean() > 0.9
    assert np.median((high - low)[~loud]) < np.median((high - low)[loud]) / 3


def test_many_channels(fit, rng):
    mixing = rng.normal(size=(2, 16, 3))

    def plant(u):
        modes = [first_order(x, 1, 4 * k + 2) for k, x in enumerate((u @ mixing[0]).T)]
        return np.transpose(modes) @ mixing[1].T

    u, later = rng.normal(size=(1500, 16)), rng.normal(size=(300, 16))
    run = fit(u, noisy(rng, plant(u), 0.1)).simulate(later, plant(later)[:30])
    assert np.std((run - plant(later))[30:]) < 0.05 * plant(later).std()


@pytest.mark.usefixtures("brief")
def test_what_the_user_knows_is_obeyed(fit, rng):
    u = levels(rng, 600, 10)
    y = noisy(rng, 0.3 * u + np.cumsum(u) / 50, 0.01)
    model = fit(u, y, delay=3, feedthrough=False, stable=True, at_rest=False)
    impulse = model.simulate(np.eye(30)[20]) - model.simulate(np.zeros(30))
    assert np.flatnonzero(impulse)[0] == 24
    assert np.abs(model.linearize(0.0).poles).max() < 1


def test_a_network_that_must_be_stable_comes_to_rest_however_slowly():
    rng = np.random.default_rng(1)
    u = levels(rng, 600, 10)
    data = ts.Dataset(u, noisy(rng, 0.3 * u + np.cumsum(u) / 50, 0.01))
    known = {"delay": 3, "feedthrough": False, "stable": True, "at_rest": False}
    model = ts.fit(data, "residual", progress=False, **known)
    assert all(np.abs(model.linearize(held).poles).max() < 1 for held in (-0.7, 0.0, 0.7))


def test_validation_records_score_the_model_and_do_not_train_it(fit, rng):
    u, other = levels(rng, 800, 10), levels(rng, 800, 10)
    held = ts.Dataset(other, noisy(rng, first_order(other), 0.3))
    model = fit(u, noisy(rng, first_order(u), 0.01), validation=held)
    assert model.summary.held_out_rmse == pytest.approx([0.3], rel=0.1)
    assert miss(model, other, first_order(other)) < 0.01


def test_the_reported_error_is_that_of_new_records(rng):
    scores = []
    for _ in range(8):
        u = levels(rng, 3300, 5)
        y = resonance(u, 20, 0.3) + lfilter([0.1], [1, -0.7], rng.normal(size=3300))
        model = ts.fit(ts.Dataset(u[:300], y[:300]), "n4sid-em", progress=False)
        (said,), (margin,) = model.summary.held_out_rmse, model.summary.held_out_error
        scores.append((model.score(ts.Dataset(u[300:], y[300:]))["y1"].rmse - said) / margin)
    assert abs(np.mean(scores)) < 1 and 0.3 < np.std(scores) < 2


def test_a_pendulums_filter_reaches_its_reported_error_from_any_start(rng, half_effort):
    u, y, speed, angle = 0.012 * levels(rng, 3000, 12), np.zeros(3000), 0.0, 2.0
    for t in range(3000):
        y[t] = angle
        speed += u[t] - 0.04 * np.sin(angle) - 0.025 * speed
        angle += speed
    y = noisy(rng, y, 0.002)
    model = ts.fit(ts.Dataset(u, y), "residual", horizon=5, progress=False)
    (said,) = model.summary.held_out_rmse
    assert model.summary.horizon == 5 and said < 0.01
    for first in range(0, 2700, 150):
        data = ts.Dataset(u[first : first + 300], y[first : first + 300])
        assert model.score(data) == model.score(data, horizon=5)
        assert model.score(data)["y1"].rmse < 2 * said


def slow_and_slightly_curved(rng, samples):
    u = np.column_stack([levels(rng, samples, hold) for hold in (70, 90, 110)])
    y = sum(first_order(each, 1, tau) for each, tau in zip(u.T, (20, 60, 150), strict=True))
    return u, noisy(rng, y + 0.1 * y**2, 0.01)


def test_the_misfit_of_a_slow_plant_is_not_learned_as_undamped_modes():
    for rng in map(np.random.default_rng, range(6)):
        model = ts.fit(ts.Dataset(*slow_and_slightly_curved(rng, 550)), "n4sid-em", progress=False)
        assert np.abs(model.linearize().poles).max() < 1 - 1 / 550


def test_intervals_widen_where_familiar_inputs_lead_to_new_levels(rng):
    u = np.sign(levels(rng, 3000, 5))
    data = ts.Dataset(u, noisy(rng, first_order(u, tau=60), 0.005))
    model = ts.fit(data, "n4sid-em", progress=False)
    held = np.ones(400)
    free, fed = (
        np.subtract(*interval[::-1])[:, 0]
        for interval in (
            model.simulate_interval(held, first_order(held, tau=60)[:10]),
            model.predict_interval(held, first_order(held, tau=60), 1),
        )
    )
    assert free[-1] > 5 * free[20]
    assert fed[-1] < 1.5 * fed[20]


def test_a_measurement_takes_out_only_the_doubt_that_came_before_it(rng):
    u = rng.uniform(-1, 1, (500, 1))
    coverage = Coverage.of(Samples.of([u], [u]), np.zeros((0, 1)), 0, False)
    coverage = coverage._replace(memory=np.array([40.0]))
    new, zero = np.full((100, 1), 5.0), np.zeros((100, 1))
    never_measured = coverage.variances(new, zero, zero + 1000)
    # The doubt builds up anew from the measurement, as it did from the first sample.
    measured_at_59 = coverage.variances(new, zero, (np.arange(100)[:, None] - 59).clip(1))
    assert never_measured[0] > 0
    np.testing.assert_allclose(measured_at_59[60:], never_measured[:40])
