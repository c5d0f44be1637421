"""Fits of one pair of equations, since each new pair is compiled."""

import re
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import theano_sysid as ts
from theano_sysid.cli import main
from theano_sysid.control.export import export

TRUE, DT = {"m": 2.0, "c": 3.0, "k": 30.0, "gain": 1.0}, 0.02
SOURCE = """
import theano_sysid as ts

def rates(x, u, p):
    position, speed = x
    return speed, (p.gain * u[0] - p.c * speed - p.k * position) / p.m

def spring(hold=None, **guesses):
    guesses = {"m": 6.0, "c": 1.0, "k": 10.0, "gain": ts.Parameter(1, fixed=True)} | guesses
    return ts.Equations(rates, lambda x, u, p: [x[0]], ["position", "speed"], guesses, hold=hold)

plant = spring()
"""
exec(SOURCE, plant := {})
spring = plant["spring"]


def response(u, x0=(0, 0), smooth=False, **changes):
    """By SciPy's exact discretisation."""
    p = SimpleNamespace(**TRUE | changes)
    system = [[0, 1], [-p.k / p.m, -p.c / p.m]], [[0], [1 / p.m]], [[1, 0]], 0
    return signal.lsim(system, u, DT * np.arange(len(u)), x0, interp=smooth)[1]


def record(rng, samples=400, **options):
    u = np.repeat(rng.normal(0, 10, samples // 5), 5)
    return u, response(u, **options) + rng.normal(0, 0.003, samples)


def fitted(u, y, equations, **options):
    return ts.fit(ts.Dataset(u, y, dt=DT), method=equations, progress=False, **options)


def misses(model, **changes):
    """In standard errors."""
    found = model.parameters
    return np.array([(found[k].value - (TRUE | changes)[k]) / found[k].error for k in "mck"])


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    return fitted(
        *map(list, zip(record(rng, x0=(0.5, 0)), record(rng, x0=(0, -2)), strict=True)), spring()
    )


def test_parameters_and_first_states_from_rough_guesses(model):
    assert np.abs(misses(model)).max() < 3
    assert 0 < model.parameters["k"].error < 0.1 and model.parameters["gain"][:2] == (1, 0)
    assert model.parameters.correlation("m", "k") > 0.5
    assert_allclose(list(model.summary.first_states.values()), [[0.5, 0], [0, -2]], atol=0.02)
    assert "input held" in str(model.summary) and "gain = 1 (fixed)" in str(model.summary)


def test_a_smooth_input_is_found():
    u, y = record(np.random.default_rng(1), smooth=True)
    model = fitted(u, y, spring())
    assert "input smooth" in str(model.summary) and np.abs(misses(model)).max() < 3
    assert np.std(model.simulate(u, y[:50])[50:, 0] - y[50:]) < 0.004


def test_it_is_an_ordinary_model(model, tmp_path):
    u, y = record(np.random.default_rng(2), x0=(0.3, 1))
    model.save(tmp_path / "spring.h5")
    opened = ts.load(tmp_path / "spring.h5")
    assert opened.parameters == model.parameters
    y_hat = opened.predict(u, y)
    assert np.std(y_hat[50:, 0] - y[50:]) < 0.004
    low, high = opened.simulate_interval(u, y[:50])
    assert np.mean(((low[:, 0] < y) & (y < high[:, 0]))[50:]) > 0.9 and np.median(high - low) < 0.03
    module = runpy.run_path(export(opened, "numpy", tmp_path)[0])
    assert_allclose(
        module["simulate"](u[:, None], y[:50, None]), opened.simulate(u, y[:50]), atol=1e-9
    )
    poles = np.log(opened.linearize().poles) / DT
    assert_allclose(np.sort_complex(poles), np.sort_complex(np.roots([2, 3, 30])), rtol=0.01)


def test_parameters_that_cannot_be_told_apart_are_named():
    model = fitted(*record(np.random.default_rng(3)), spring(True, gain=2.0))
    assert all(np.isinf(each.error) for each in model.parameters.values())
    assert "cannot tell m, c, k and gain apart" in str(model.summary)
    assert "m = not determined" in str(model.summary)


def test_a_bound_holds():
    model = fitted(*record(np.random.default_rng(3)), spring(True, c=ts.Parameter(1, high=2.97)))
    assert model.parameters["c"].value == 2.97 and "c ended on its bound" in str(model.summary)
    assert model.parameters["k"].value == pytest.approx(30, rel=0.03)


def test_an_unstable_plant_under_feedback():
    rng, x, u, y = np.random.default_rng(4), np.zeros(2), np.zeros(600), np.zeros(600)
    A, B, *_ = signal.cont2discrete(
        (np.array([[0, 1], [15, -1.5]]), np.c_[[0, 0.5]], np.eye(2), 0), DT
    )
    for t, push in enumerate(np.repeat(rng.normal(0, 10, 40), 15)):
        y[t] = x[0] + rng.normal(0, 0.001)
        u[t] = push - 100 * y[t] - 10 * (y[t] - y[t - 1]) / DT
        x = A @ x + B[:, 0] * u[t]
    model = fitted(u, y, spring(True, k=-90.0))
    assert model.summary.kind == "unstable" and np.abs(misses(model, k=-30)).max() < 3


def test_a_nan_at_the_first_guess_names_its_cause():
    with pytest.raises(
        ValueError, match=r"first guess: divide\(.*, 0\) is .*inf \(<string>, line 6"
    ):
        fitted(*record(np.random.default_rng(0)), spring(m=0.0))


def test_the_command_line(tmp_path, capsys):
    (tmp_path / "plant.py").write_text(SOURCE)
    table = np.c_[DT * np.arange(400), np.transpose(record(np.random.default_rng(0)))]
    np.savetxt(tmp_path / "log.csv", table, delimiter=",", header="time,force,x", comments="")
    command = f"fit {tmp_path}/log.csv --inputs force --outputs x -o {tmp_path}/m.h5 --equations"
    assert main([*command.split(), f"{tmp_path}/plant.py:plant"]) == 0
    assert "  k = " in capsys.readouterr().out
    assert main([*command.split(), f"{tmp_path}/plant.py:sprig"]) != 0
    assert "no Equations named 'sprig'; it has plant" in capsys.readouterr().err


def test_continuous_time_is_that_of_the_equations():
    model = fitted(*record(np.random.default_rng(1), smooth=True), spring(False))
    m, c, k, _ = (each.value for each in model.parameters.values())
    s, system = 1j * np.geomspace(0.1, 100, 9), model.to_control(continuous=True).system
    assert_allclose(system(s), 1 / (m * s**2 + c * s + k), rtol=1e-4)
    _, _, low, high = model.step_response()
    assert low[-1] < response(np.ones(len(low)))[-1] < high[-1] < 1.02 * low[-1]


def test_a_network_adds_what_the_equations_miss():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.normal(size=(2, 100)), 4, axis=1)
    y = signal.lfilter([0, 0.5], [1, -0.8], np.tanh(2 * u)) + rng.normal(0, 0.02, u.shape)
    lag = ts.Equations(
        None,
        lambda x, u, p: x[0],
        ["x"],
        {"a": 0.3, "b": 1},
        step=lambda x, u, p: p.a * x[0] + p.b * u[0],
    )
    model = fitted(u[0], y[0], lag, residual=True)
    assert re.search(r"network removes [89]\d% of the held-out RMSE", str(model.summary))
    assert np.std(model.simulate(u[1])[30:, 0] - y[1, 30:]) < 0.05
