"""Process models, against plants that are simulated on a grid twenty times as fine."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import theano_sysid as ts

DT, FINER = 0.5, 20


def path(u, gain, denominator, dead_time):
    fine = np.r_[np.zeros(round(dead_time / DT * FINER)), np.repeat(u - u[0], FINER)]
    b, a, _ = signal.cont2discrete(([gain], denominator), DT / FINER)
    return signal.lfilter(b[0], a, fine)[: FINER * len(u) : FINER]


def fitted(u, y, method="process", **options):
    return ts.fit(ts.Dataset(u, y, dt=DT), method, progress=False, **options)


def assert_found(model, truth):
    assert list(model.parameters) == list(truth)
    for name, value in truth.items():
        found = model.parameters[name]
        assert abs(found.value - value) < 3.5 * found.error < 0.3 * abs(value), name


def test_a_short_step_test_wins_unasked(tmp_path):
    u = 20 + 5.0 * (np.arange(120) >= 8)
    clean = 50 + path(u, 2, [10, 1], 3.2)
    model = fitted(u, clean + np.random.default_rng(0).normal(0, 0.1, 120), "auto")
    assert model.method == "process"
    assert_found(model, {"gain": 2, "time_constant": 10, "dead_time": 3.2})
    model.save(tmp_path / "step.h5")
    run = ts.load(tmp_path / "step.h5").simulate(u, at_rest=True)
    assert_allclose(run[:, 0], clean, atol=0.1)


@pytest.mark.parametrize(
    ("denominator", "truth"),
    [
        ([12, 8, 1], {"gain": -3, "time_constant": 6, "time_constant_2": 2}),
        ([2, 1, 0], {"integrator_gain": -3, "time_constant": 2}),
    ],
)
def test_the_form_is_found(denominator, truth):
    rng = np.random.default_rng(1)
    u = np.repeat(rng.normal(size=30), 16)
    y = path(u, -3, denominator, 4.35) + rng.normal(0, 0.03, len(u))
    assert_found(fitted(u, y), truth | {"dead_time": 4.35})


def test_each_pair_has_its_own_dead_time():
    rng = np.random.default_rng(2)
    u = np.repeat(rng.normal(size=20), 25)
    clean = np.c_[path(u, 4, [8, 1], 0.8), path(u, -1, [3, 1], 9.1)]
    model = fitted(u, clean + rng.normal(0, 0.02, clean.shape), order=1)
    found = {name: each.value for name, each in model.parameters.items() if "dead" in name}
    assert found == pytest.approx({"y1/u1 dead_time": 0.8, "y2/u1 dead_time": 9.1}, abs=0.05)
    assert_allclose(model.simulate(u, at_rest=True), clean, atol=0.03)
    assert_allclose([model.gain, model.dead_times], [[[4], [-1]], [[0.8], [9.1]]], atol=0.05)
    s, system = 0.2j, model.to_control(continuous=True).system
    expected = 4 * np.exp(-0.8 * s) / (8 * s + 1), -np.exp(-9.1 * s) / (3 * s + 1)
    assert_allclose(system(s)[:, 0], expected, rtol=0.02)


def test_what_it_cannot_model_is_refused():
    u, y = np.random.default_rng(0).normal(size=(2, 100))
    with pytest.raises(ValueError, match="each path: 1 or 2"):
        fitted(u, y, order=3)
