"""What goes wrong for people who identify systems, through `fit`."""

import _thread

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import theano_sysid as ts
from theano_sysid.optimise import threads
from theano_sysid.select import watch

pytestmark = pytest.mark.filterwarnings("ignore::theano_sysid.ExtrapolationWarning")


def fit(u, y, method="auto", **options):
    return ts.fit(ts.Dataset(u, y), method, progress=False, **options)


def free_run_error(model, u, y):
    return np.sqrt(np.mean((model.simulate(u, y[:50]) - y.reshape(len(y), -1))[50:] ** 2, axis=0))


@pytest.mark.usefixtures("brief")
def test_a_seed_fixes_the_model_whatever_the_container_or_the_cores(plant, method, monkeypatch):
    u, y = (np.round(100 * signal) for signal in plant(140, 0))
    u.flags.writeable = y.flags.writeable = False
    monkeypatch.setattr(threads, "cpu_count", lambda: 3)
    first = fit(u, y, method, seed=3)
    monkeypatch.setattr(threads, "cpu_count", lambda: 1)
    second = fit(u.astype(int).tolist(), pd.Series(y), method, seed=3)
    np.testing.assert_array_equal(first.simulate(u), second.simulate(u[:, None]))


def test_two_outputs_far_apart_in_scale_and_one_mostly_missing(plant, method):
    def record(seed):
        u, y = plant(1500, seed)
        return u, np.c_[1e-9 * y, 1e6 * lfilter([0, 0.4], [1, -0.8], u)]

    (u, y), test = record(0), record(1)
    y[np.r_[True, np.random.default_rng(0).random(1499) < 0.9], 1] = np.nan
    assert (free_run_error(fit(u, y, method), *test) < 0.25 * test[1].std(axis=0)).all()


def test_no_input(method):
    y = lfilter([1], [1, -1.6, 0.9], np.random.default_rng(0).normal(size=1600))
    model = fit(None, y[:1000], method)
    assert np.std((model.predict(None, y[1000:])[:, 0] - y[1000:])[20:]) < 1.35
    assert np.isfinite(model.simulate(500, y[:20])).all()
    assert model.stepper().step(y=1.0).shape == (1,)


@pytest.mark.usefixtures("brief")
def test_a_slow_pole_in_a_short_noisy_record_stays_bounded(method):
    rng = np.random.default_rng(0)
    u = rng.normal(size=200)
    model = fit(u, lfilter([0, 0.05], [1, -0.999], u) + 0.1 * rng.normal(size=200), method)
    assert np.abs(model.simulate(rng.normal(size=100_000))).max() < 50


@pytest.mark.parametrize("method", ["n4sid-em", "residual"])
def test_an_unstable_plant_under_feedback_is_not_forced_stable(method):
    rng, x = np.random.default_rng(0), 0.0
    u, y = np.zeros((2, 1000))
    for t in range(1000):
        y[t] = x + 0.02 * rng.normal()
        u[t] = rng.normal() - 0.5 * y[t]
        x = 1.05 * x + u[t]
    model = fit(u, y, method)
    assert "unstable" in str(model.summary) and model.summary.horizon
    assert np.abs(model.linearize().poles).max() == pytest.approx(1.05, abs=0.02)
    assert np.std((model.predict(u, y, 5)[:, 0] - y)[50:]) < 0.1


def test_a_noise_free_plant_at_too_high_an_order(plant, method):
    model = fit(*plant(600, 0, noise=0), method, order=8)
    assert free_run_error(model, *plant(500, 1, noise=0)) < (0.3 if method == "rnn" else 0.01)


@pytest.mark.parametrize("method", ["gru", "lstm"])
def test_a_gated_network_learns_and_is_the_same_from_its_file(plant, method, tmp_path):
    model, (u, y) = fit(*plant(1000, 0), method, order=4), plant(500, 1)
    assert model.method == method and free_run_error(model, u, y) < 0.1
    model.save(tmp_path / "model.h5")
    np.testing.assert_array_equal(ts.load(tmp_path / "model.h5").simulate(u), model.simulate(u))


def test_auto_keeps_the_linear_model_of_a_linear_plant_and_shows_the_order():
    rng = np.random.default_rng(0)
    u = rng.normal(size=1000)
    y = lfilter([0, 1, -0.2], np.poly([0.8 + 0.4j, 0.8 - 0.4j, -0.6]), u) + 0.1 * rng.normal(
        size=1000
    )
    summary = fit(u, y).summary
    assert (summary.method, summary.order) == ("n4sid-em", 3)
    assert set(summary.candidates) == {"n4sid-em", "residual"}
    assert summary.singular_values[2] > 5 * summary.singular_values[3]


@pytest.mark.parametrize(("samples", "delay"), [(1000, 0), (6000, 20)])
def test_auto_learns_a_saturating_plant_down_to_its_noise(samples, delay):
    def record(seed):
        rng = np.random.default_rng(seed)
        u = rng.normal(size=samples)
        y = np.tanh(lfilter([*[0] * delay, 0, 0.3, 0.15], [1, -1.5, 0.7], u))
        return u, y + 0.02 * rng.normal(size=samples)

    model = fit(*record(0))
    assert model.method == "residual"
    assert ("dead time" in model.summary.description) == bool(delay)
    assert free_run_error(model, *record(1)) < 0.03
    assert np.abs(model.predict(*(4 * signal for signal in record(2)))).max() < 100


def test_an_integrator_behind_a_dead_zone():
    def record(seed):
        rng = np.random.default_rng(seed)
        u = lfilter([0.6], [1, -0.8], rng.normal(size=5000))
        speed = lfilter([0, 0.01], [1, -0.9], u - np.tanh(2 * u) / 2)
        return u, np.cumsum(speed) + 0.01 * rng.normal(size=5000)

    data, test = record(0), record(1)
    linear, auto = (free_run_error(fit(*data, method), *test) for method in ("n4sid-em", "auto"))
    assert auto < 0.3 * linear


@pytest.mark.parametrize("method", ["n4sid-em", "residual"])
def test_measurements_that_go_missing_only_in_use_do_no_harm(method):
    rng = np.random.default_rng(0)
    u = rng.normal(size=6000)
    y = lfilter([0, 0.1], [1, -1.9, 0.98], u + 0.3 * rng.normal(size=6000))
    model, u, y = fit(u[:3000], y[:3000], method), u[3000:], y[3000:]
    for gappy in (
        np.where(rng.random(3000) < 0.5, y, np.nan),
        *(np.where(np.arange(3000) % k == 0, y, np.nan) for k in range(2, 40)),
    ):
        error = np.std((model.predict(u, gappy)[:, 0] - y)[200:])
        assert error < 1.2 * free_run_error(model, u, y)


def test_auto_does_not_mistake_slow_disturbances_for_a_nonlinearity():
    rng = np.random.default_rng(0)
    u, disturbance = rng.normal(size=(2, 4500))
    y = lfilter([0, 0.1], [1, -1.93, 0.94], u + 0.7 * disturbance)
    assert fit(u, y).method == "n4sid-em"


@pytest.mark.parametrize("at", [20, 150, 420])
def test_a_single_step_is_learned(plant, at):
    u = 1.0 * (np.arange(500) >= at)
    noise = 0.01 * np.random.default_rng(0).normal(size=500)
    model = fit(u, lfilter([0, 0.2, 0.1], [1, -1.5, 0.7], u) + noise)
    assert free_run_error(model, *plant(500, 1)) < 0.2


def test_channels_that_are_there_for_part_of_the_record(plant):
    u, y = plant(600, 0)
    late, early = (
        np.where(np.arange(600) < 490, np.nan, y),
        np.where(np.arange(600) < 300, y, np.nan),
    )
    for outputs in np.c_[y, late], np.c_[y, early], early:
        test = plant(500, 1)
        model = fit(u, outputs, "n4sid-em")
        expected = np.tile(test[1][:, None], len(model.output_names))
        assert (free_run_error(model, test[0], expected) < 0.05).all()


@pytest.mark.usefixtures("brief")
def test_scraps_among_long_experiments_only_train(plant, method):
    u, y = zip(*(plant(n, i) for i, n in enumerate([300] * 3 + [2] * 200 + [1])), strict=True)
    model = fit(list(u), list(y), method)
    assert free_run_error(model, *plant(500, 999)) < (0.15 if method == "rnn" else 0.05)


def test_one_sine_is_said_to_excite_too_little():
    u = np.sin(0.3 * np.arange(600))
    y = lfilter([0, 1], [1, -0.7], u) + 0.01 * np.random.default_rng(0).normal(size=600)
    assert "supports order 1" in str(fit(u, y, "n4sid-em", order=4).summary)


def test_a_useless_model_is_not_returned_in_silence(capsys):
    data = ts.Dataset(*np.random.default_rng(0).normal(size=(2, 500)))
    with pytest.warns(ts.PoorFitWarning, match="better than predicting the mean"):
        ts.fit(data, "n4sid-em", progress=False)
    ts.fit(data, "n4sid-em")
    assert "better than predicting the mean" in capsys.readouterr().err


@pytest.mark.usefixtures("brief")
def test_the_least_length(plant, method):
    with pytest.raises(ValueError, match="at least 30 samples"):
        fit(*plant(15, 0), method)
    assert np.isfinite(fit(*plant(30, 0), method).simulate(np.zeros(99))).all()


@pytest.mark.parametrize("samples", [500, 5000])
def test_a_time_limit_keeps_a_model(plant, method, samples):
    model = fit(*plant(samples, 0), method, time_limit=1e-6)
    assert model.summary.stopped
    assert np.isfinite(model.simulate(np.zeros(99))).all()


def test_ctrl_c_keeps_the_best_model_so_far(plant, monkeypatch):
    def interrupt_once(self, name, until):
        if name == "residual":
            monkeypatch.undo()
            _thread.interrupt_main()
            assert self._stopped.wait(30)

    monkeypatch.setattr(watch.Watch, "phase", interrupt_once)
    model = fit(*plant(1000, 0))
    assert model.summary.stopped
    assert free_run_error(model, *plant(500, 1)) < 0.04


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "narx"}, "choose from auto"),
        ({"order": 10**6}, "past the limit"),
        ({"order": 2.5}, "whole number"),
        ({"seed": -1}, "seed"),
        ({"time_limit": 0}, "time_limit"),
        ({"delay": [1, 2]}, "there are 1 inputs"),
        ({"delay": 1.5}, "whole number"),
        ({"delay": 5000}, "past the limit"),
        ({"stable": "yes"}, "True, False or None"),
        ({"validation": [1, 2]}, "must be a Dataset"),
        ({"device": "tpu"}, "cpu, cuda"),
    ],
)
def test_bad_options(plant, options, message):
    with pytest.raises(ValueError, match=message):
        fit(*plant(100, 0), **options)


def test_a_time_limit_that_is_not_needed_changes_nothing(plant):
    u, y = plant(400, 0)
    free, limited = fit(u, y), fit(u, y, time_limit=600)
    assert not limited.summary.stopped
    np.testing.assert_array_equal(free.simulate(u), limited.simulate(u))


def test_a_nonlinear_joint_among_many_modes(half_effort):
    poles = np.exp(np.linspace(0.2, 1.2, 6) * (1j - 0.03))
    drive, sensor, joint = np.random.default_rng(5).choice([-1.0, 1.0], (3, 6))

    def record(seed):
        rng = np.random.default_rng(seed)
        u, y, z = rng.normal(size=3000), np.zeros(3000), np.zeros(6, complex)
        for t in range(3000):
            y[t] = sensor @ z.imag
            z = poles * z + 0.2 * (drive * u[t] - 0.3 * joint * np.tanh(joint @ z.imag))
        return u, y + 0.01 * rng.normal(size=3000)

    linear, auto = (free_run_error(fit(*record(0), m), *record(1)) for m in ("n4sid-em", "auto"))
    assert auto < 0.3 * linear


def test_dry_friction_behind_an_integrator():
    def record(seed):
        rng = np.random.default_rng(seed)
        u, y, speed = lfilter([0.35], [1, -0.95], rng.normal(size=2000)), np.zeros(2000), 0.0
        for t in range(1999):
            speed += 0.03 * (u[t] - speed - 0.5 * np.tanh(speed / 0.03))
            y[t + 1] = y[t] + speed
        return u, y + 0.01 * rng.normal(size=2000)

    linear, auto = (free_run_error(fit(*record(0), m), *record(1)) for m in ("n4sid-em", "auto"))
    assert auto < 0.1 * linear


def test_a_short_noisy_record_gets_no_model_that_only_interpolates_it():
    def record(rng, samples):
        u = rng.uniform(-1, 1, (samples, 2))[np.arange(samples) // 6]
        y = lfilter([0, 0.3], [1, -1.5, 0.7], u[:, 0]) + lfilter([0, 0.2], [1, -0.9], u[:, 1])
        return u, y + lfilter([0.1], [1, -0.7], rng.normal(size=samples))

    for rng in map(np.random.default_rng, range(4)):
        model = fit(*record(rng, 120), "n4sid-em")
        # The noise alone leaves 0.14.
        assert free_run_error(model, *record(rng, 1000)) < 0.3
