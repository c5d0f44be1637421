"""Plants that integrate: a servo, a tank's level and a battery's charge."""

import numpy as np
import pytest
from scipy.signal import lfilter

import theano_sysid as ts
from theano_sysid.optimise.samples import Samples
from theano_sysid.select.pilot import find_drift

pytestmark = pytest.mark.filterwarnings("ignore::theano_sysid.ExtrapolationWarning")


def levels(rng, samples, hold):
    return rng.uniform(-1, 1, samples)[np.arange(samples) // hold]


def drift_in(u, y):
    u, y = ([((each - each.mean()) / np.nanstd(each))[:, None]] for each in (u, y))
    return find_drift(Samples.of(u, y)).std()


def servo(rng, samples=3000, dt=0.004):
    """A mass with dry friction under position control, read by a fine encoder."""
    speeds = lfilter(np.ones(40) / 40, 1, 0.12 * levels(rng, samples, 150))
    reference = np.cumsum(speeds - speeds.mean()) * dt
    position = speed = last = 0.0
    u, y = np.empty((2, samples))
    for t in range(samples):
        y[t] = np.round(position, 6)
        u[t], last = 80 * (30 * (reference[t] - y[t]) - (y[t] - last) / dt), y[t]
        for _ in range(4):
            speed += dt / 4 * (u[t] - 3 * speed - 0.25 * np.tanh(speed / 1e-3))
            position += dt / 4 * speed
    return u, y


def test_a_servo_with_dry_friction():
    rng = np.random.default_rng(0)
    model = ts.fit(ts.Dataset(*servo(rng)), "residual", progress=False)
    u, y = servo(rng)
    assert model.summary.kind == "integrating"
    assert np.sqrt(np.mean((model.simulate(u, y[:20])[:, 0] - y) ** 2)) < 0.1 * y.std()


def test_a_wandering_load_on_a_tank_is_no_drift_of_its_sensor():
    for rng in map(np.random.default_rng, range(30)):
        reference, noise = levels(rng, 3000, 300), rng.normal(0, 0.01, 3000)
        load = lfilter([0.002], [1, -0.995], rng.normal(size=3000))
        (u, y), level = np.empty((2, 3000)), 0.0
        for t in range(3000):
            y[t] = level + noise[t]
            u[t] = np.clip(1.5 * (reference[t] - y[t]), -1, 1)
            level += 0.01 * (u[t] - load[t])
        assert drift_in(u, y) == 0


def test_a_discharge_is_no_drift_either():
    for rng in map(np.random.default_rng, range(10)):
        current = 1 + 2 * levels(rng, 4000, 20)
        voltage = 4 - np.cumsum(current) / 5000 - 0.05 * current + rng.normal(0, 0.03, 4000)
        assert drift_in(current, voltage) == 0
        # The same fall, where the current does not cause it.
        assert drift_in(current, voltage + np.cumsum(current - 1) / 5000) > 0.8
