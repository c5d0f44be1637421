"""Standard errors, against the scatter of the estimates over many records."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import theano_sysid as ts
from theano_sysid.data.whitening import Whitening
from theano_sysid.equations.estimates import with_error
from theano_sysid.equations.tracing import trace
from theano_sysid.families.family import Known, Units
from theano_sysid.families.physical.candidate import PhysicalCandidate
from theano_sysid.families.physical.family import PhysicalFamily
from theano_sysid.optimise.covariance import covariance
from theano_sysid.optimise.samples import Samples
from theano_sysid.select.problem import pose

RECORDS, LENGTH, TRUE = 150, 500, np.array([0.8, 0.5])
LAG = ts.Equations(
    step=lambda x, u, p: p.a * x[0] + p.b * u[0],
    outputs=lambda x, u, p: x[0],
    states=["x"],
    parameters={"a": 0.7, "b": 0.4},
)


@pytest.mark.parametrize("loss", ["output error", "Box–Jenkins"])
def test_95_percent_intervals_hold_the_truth_under_coloured_noise(loss):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.normal(size=LENGTH // 10), 10)[:, None]
    clean = lfilter([0, TRUE[1]], [1, -TRUE[0]], u, axis=0)
    units = Units(Whitening(*np.array([[0.0], [1.0]] * 2)), None, ("u",), ("y",))
    known = Known(equations=trace(LAG, ["u"], ["y"]))
    problem = pose(Samples.of([u], [clean]), None, known, units, 0, "cpu", lambda: False).problem
    misses = []
    for noise in lfilter([0.05], [1, -0.9], rng.normal(size=(RECORDS, 2 * LENGTH)))[:, LENGTH:]:
        noisy = replace(problem, measured=Samples.of([u], [clean + noise[:, None]]))
        guess = replace(PhysicalCandidate.guessed(noisy), loss=loss)
        family = PhysicalFamily(noisy, [], True)
        found, posterior, point = family.trained(guess, noisy.measured.records, 30, None)
        errors = np.sqrt(covariance(posterior, point).matrix.diagonal())
        misses.append((found.values - TRUE) / (errors * found.network.weights["theta_scale"]))
    assert 0.91 < np.mean(np.abs(misses) < 1.96) < 0.98


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (146.53, 2.14, "146.5 +/- 2.1"),
        (49294.2, 304, "49290 +/- 300"),
        (-0.0001, 0.023, "0.000 +/- 0.023"),
        (1.6123e7, 2.1e5, "1.612e+07 +/- 2.1e+05"),
    ],
)
def test_no_digit_is_printed_past_the_error(value, error, text):
    assert with_error(value, error) == text
