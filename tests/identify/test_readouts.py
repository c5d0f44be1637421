"""Gains, modes and responses, against the transfer functions that the models were made from."""

import re
from dataclasses import replace

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import theano_sysid as ts
from theano_sysid.model.description import described
from theano_sysid.optimise.networks import delayed

DT, OMEGA = 0.1, 2 * np.pi * 0.8
RESONANT = [3 * OMEGA**2], np.polymul([2, 1], [1, 2 * 0.1 * OMEGA, OMEGA**2])


@pytest.fixture
def sampled(linear_model):
    def build(ratio, delay=0):
        model = linear_model(*signal.cont2discrete(signal.tf2ss(*ratio), DT)[:4])
        return replace(model, network=delayed(model.network, [delay]))

    return build


def test_gain_dead_time_and_modes(sampled):
    model = sampled(RESONANT, delay=7)
    assert_allclose([model.gain, model.dead_times], [[[3]], [[0.7]]])
    lag, swing = model.modes
    assert_allclose([lag[:3], swing[:3]], [[2, 0, 1], [1 / (0.1 * OMEGA), 0.8, 0.1]])
    assert described(model).summary.dynamics[1:] == [
        "  gain 3 y0 per u0, dead time 0.7 s",
        "  time constant 2 s",
        "  mode at 0.8 Hz, damping ratio 0.1",
    ]


def test_an_integrator(sampled):
    model = sampled(([-2], [1, 1, 0]))
    assert model.gain == -np.inf
    assert [mode.time_constant for mode in model.modes] == pytest.approx([np.inf, 1])


def test_responses(sampled):
    model = sampled(RESONANT, delay=7)
    time, response, *_ = model.step_response()
    assert_allclose(response[7:, 0, 0], signal.step(RESONANT, T=time[:-7])[1], atol=1e-9)
    assert not response[:8].any() and response[-1] == pytest.approx(3, rel=0.01)
    hertz, response, *_ = model.frequency_response()
    z = np.exp(2j * np.pi * hertz * DT)
    assert_allclose(response[:, 0, 0], model.to_control().system(z), rtol=1e-6)


def test_continuous_time(sampled, linear_model):
    s = 1j * np.geomspace(0.01, 6, 20)
    system = sampled(RESONANT, delay=7).to_control(continuous=True).system
    assert_allclose(system(s), control.tf(*RESONANT)(s) * np.exp(-0.7 * s), rtol=1e-3)
    # These poles have no real logarithm.
    odd = linear_model(np.diag([0.9, -0.5, 0]), np.ones((3, 1)), [[1, 0.3, 0.2]])
    system = odd.to_scipy(continuous=True).system
    assert system.dt is None and system.poles.real.max() == pytest.approx(np.log(0.9) / DT)
    assert signal.step(system, T=[0, 100])[1][-1] == pytest.approx(odd.gain.item())


def test_a_network_at_an_operating_point(make_model):
    model = make_model("residual")
    u, move = model.whitening.u_mean + 0.3, np.array([1e-5, 0])
    before, after = (model.simulate(np.tile(v, (40, 1)), at_rest=True) for v in (u, u + move))
    assert_allclose(model.at(u).gain[:, 0], (after - before)[0] / 1e-5, rtol=1e-3)
    stepped = model.simulate(np.vstack([u, np.tile(u + move, (39, 1))]), at_rest=True)
    response = model.at(u).step_response(39).response[:, :, 0]
    assert_allclose(response, (stepped - before)[1:] / 1e-5, rtol=1e-3, atol=1e-4)


def test_bands_hold_the_plant():
    rng, (b, a) = np.random.default_rng(0), ([0, 0.3], [1, -0.8])
    u = rng.normal(size=600)
    data = ts.Dataset(u, signal.lfilter(b, a, u) + rng.normal(0, 0.2, 600), dt=DT)
    model = ts.fit(data, "n4sid-em", 1, progress=False)
    assert abs(model.gain - 1.5) < 3 * model.at().gain_error < 0.2
    assert re.search(r"gain 1\.\d+ \+/- 0\.0\d+ y1 per u1", str(model.summary))
    time, _, low, high = model.step_response()
    truth = signal.lfilter(b, a, np.ones(len(time)))
    assert np.all((low[:, 0, 0] <= truth) & (truth <= high[:, 0, 0])) and (high - low).max() < 0.4
    for found in model.frequency_response(), ts.frequency_response(data):
        truth = signal.freqz(b, a, found.frequency, fs=1 / DT)[1]
        assert np.mean(np.abs(found.response[:, 0, 0] - truth) < found.radius[:, 0, 0]) > 0.85
        assert np.median(found.radius) < 0.2


def test_the_measured_response_of_correlated_inputs():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(8000, 2)) @ [[1, 0.7], [0, 0.7]]
    filters = ([0, 1], [1, -0.5]), ([2, -1], [1])
    y = sum(signal.lfilter(*each, v) for each, v in zip(filters, u.T, strict=True))
    found = ts.frequency_response(ts.Dataset(u, np.c_[y, rng.normal(size=8000)]), segment=200)
    truth = [signal.freqz(*each, found.frequency, fs=1)[1] for each in filters]
    assert_allclose(found.response[:, 0], np.transpose(truth), atol=0.05)
    assert found.coherence[:, 0].min() > 0.99 and found.coherence[:, 1].mean() < 0.05


def test_the_measured_response_of_three_blows():
    rng, (b, a) = np.random.default_rng(0), ([0, 0.1], [1, -1.98 * np.cos(0.4), 0.99**2])
    u = [force * np.exp(-((np.arange(2000) - 20) ** 2) / 2) for force in (1, 2, 1.5)]
    y = [signal.lfilter(b, a, each) + rng.normal(0, 1e-4, 2000) for each in u]
    found = ts.frequency_response(ts.Dataset(u, y))
    excited = found.frequency < 0.15
    truth = signal.freqz(b, a, found.frequency[excited], fs=1)[1]
    assert_allclose(found.response[excited, 0, 0][10:], truth[10:], rtol=0.05)
    assert np.median(found.coherence[excited]) > 0.999
