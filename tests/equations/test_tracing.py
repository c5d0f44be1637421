"""What may be written in equations, and what is said of the rest."""

import math

import numpy as np
import pytest

import theano_sysid as ts
from theano_sysid.compiler.cpu.runner import CpuRunner
from theano_sysid.equations.tracing import trace
from theano_sysid.graphs.loop import scan
from theano_sysid.graphs.symbolic import aesara, at, function
from theano_sysid.graphs.trace import FUNCTIONS, Trace

M = ts.math


def traced(rates, states=("a", "b")):
    equations = ts.Equations(rates, lambda x, u, p: [x[0]], list(states), {"k": 2.0})
    return trace(equations, ["volt"], ["speed"])


def everything(x, u, p):
    (a, b), k = x, p.k if hasattr(p, "k") else p[0]
    terms = [getattr(M, name)(a) for name in ("sqrt", "exp", "expm1", "log", "log1p", "sigmoid")]
    terms += [f(b) for f in (M.sin, np.cos, M.tan, M.arcsin, M.arccos, M.arctan, M.sinh, M.cosh)]
    terms += [M.tanh(b), M.sign(b), abs(b), M.softplus(b), M.arctan2(a, b), M.clip(k, b, a)]
    terms += [a**k, b**3, a**-2, a**0.5, 2**b, -a / k, np.hypot(a, b), np.maximum(b, u[0])]
    terms += [M.where((a > b) & (a != 1) | (b >= 2), a, k), np.where(a <= b, 1, 2.5)]
    vector = np.array([[1.0, 2.0], [3.0, 4.0]]) @ np.sin(x) * k + M.maximum(x, 0)
    return sum(i * term for i, term in enumerate(terms, 1)), vector.sum()


def test_compiled_equations_give_what_the_function_gives_for_numbers():
    dynamics = traced(everything).dynamics
    assert {step[0] for step in dynamics.steps} == {*FUNCTIONS, "number"}
    loop = scan(
        lambda p, _, x, u: ([], dynamics(x, u, p.theta)),
        dtype="float64", shapes={"theta": (1,)}, streams=[{"x": 2, "u": 1}],
    )  # fmt: skip
    x, u = np.array([0.7, -0.3]), np.array([0.2])
    found = CpuRunner(loop, {"theta": np.array([2.0])}).run(x[None, None], u[None, None])
    np.testing.assert_allclose(found.output[0, 0], everything(x, u, [2.0]), rtol=1e-13)


@pytest.mark.parametrize(
    ("rate", "a"),
    [
        (lambda a, k: k * M.sqrt(M.maximum(a, 0)), -1.0),
        (lambda a, k: M.where(a > 0, k * M.log(a), 0), -1.0),
        (lambda a, k: abs(a) ** k, 0.0),
    ],
)
def test_a_guarded_function_has_finite_derivatives(rate, a):
    dynamics = traced(lambda x, u, p: [rate(x[0], p.k)], "a").dynamics
    x, theta = at.dmatrix(), at.tensor(dtype="float64", shape=(None, 1))
    slopes = aesara.grad(dynamics(x, x, theta).sum(), [x, theta])
    with np.errstate(all="ignore"):
        found = function([x, theta], slopes)([[a]], [[2.0]])
    assert np.ravel(found).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        (lambda x, u, p: [x[1], 1 if x[0] > 0 else 2], r"test_tracing.py, line \d+.*math.where"),
        (lambda x, u, p: [x[1], max(x[0], 0)], "ts.math.minimum and maximum"),
        (lambda x, u, p: [x[1], math.sin(x[0])], "math module.*ts.math"),
        (lambda x, u, p: np.array([x[1], x[0]], float), "array of floats"),
        (lambda x, u, p: [x[1], np.interp(x[0], [0, 1], [0, 2])], "interp cannot be traced"),
        (lambda x, u, p: [x[1], np.floor(x[0])], "floor cannot be traced"),
        (lambda x, u, p: [x[1]], "returns 1 values.*each state.*a, b"),
        (lambda x, u, p: [x[1], p.mass], "no parameter 'mass', only k"),
        (lambda x, u, p: [x[1], u[1]], r"IndexError.*u = \(volt\)"),
        (lambda x, u, p: None, "returns nothing"),
    ],
)
def test_what_cannot_be_traced_is_explained(rates, message):
    with pytest.raises(ValueError, match=message):
        traced(rates)


@pytest.mark.parametrize(
    "step", [("exec", 0), ("sin", 3), ("sin", "0"), ("sin", 0, 0), ("number", "1"), ("sin", -1)]
)
def test_a_trace_holds_only_known_operations(step):
    with pytest.raises(ValueError, match="known operations"):
        Trace((1, 1, 1), (step,), (3,))


def test_a_guess_outside_its_bounds_is_refused():
    with pytest.raises(ValueError, match="outside its bounds"):
        ts.Parameter(-1, low=0)
