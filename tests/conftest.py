"""Models of every kind, with weights set by hand so that no test waits for a fit."""

import signal
from dataclasses import fields, replace

import numpy as np
import pytest

from theano_sysid import Model
from theano_sysid.data.whitening import Whitening
from theano_sysid.graphs.architecture import Network
from theano_sysid.graphs.residual import Residual
from theano_sysid.graphs.rnn import Rnn
from theano_sysid.model.summary import Summary
from theano_sysid.optimise import threads
from theano_sysid.optimise.networks import averaged, delayed
from theano_sysid.select import search


@pytest.fixture(scope="session", autouse=True)
def frugal():
    """The same search on a fraction of its budget, in one thread: other tests have the cores."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "cpu_count", lambda: 1)
        patch.setattr(search, "EFFORT", search.Effort(scale=0.25))
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def wrap(network, method, whitening=None):
    m, p = network.architecture.inputs, network.architecture.outputs
    if whitening is None:
        whitening = Whitening(
            np.arange(m) + 3.0, np.arange(m) + 0.5, 100.0 - np.arange(p), 20.0 ** np.arange(p)
        )
    summary = replace(Summary(*[None] * len(fields(Summary))), method=method, kind="stable")
    names = [tuple(f"{side}{i}" for i in range(n)) for side, n in [("u", m), ("y", p)]]
    input_range = whitening.u_mean + whitening.u_scale * [[-50.0], [50.0]]
    return Model(network, whitening, *names, 0.1, input_range, None, summary)


def random_residual(inputs, outputs, hidden, rng):
    architecture = Residual(inputs, outputs, 3, hidden, outputs)
    weights = {name: 0.1 * rng.normal(size=shape) for name, shape in architecture.shapes.items()}
    weights["A"] += 0.6 * np.eye(3)
    weights["C"] += np.eye(outputs, 3)
    for name in ("B", "W_x", "W_u"):
        weights[name] *= 4
    weights.update(spread=np.eye(outputs), fade=np.eye(outputs) / 10, keep=np.ones(outputs))
    return Network(architecture, weights)


def random_model(kind, inputs=2, outputs=2):
    """A model of the named kind, or around a given network."""
    rng = np.random.default_rng(0)
    if isinstance(kind, Network):
        return wrap(kind, "physical")
    if kind == "rnn":
        rnn = Rnn(inputs, outputs, 5)
        weights = {name: 0.25 * rng.normal(size=shape) for name, shape in rnn.shapes.items()}
        return wrap(Network(rnn, weights), "rnn")
    if kind == "linear":
        return wrap(random_residual(inputs, outputs, 0, rng), "n4sid-em")
    if kind == "delayed":
        return wrap(delayed(random_residual(inputs, outputs, 0, rng), [2, 3][:inputs]), "n4sid-em")
    members = [
        random_residual(inputs, outputs, 4, rng) for _ in range(1 + 2 * (kind != "residual"))
    ]
    return wrap(averaged(members), "residual")


@pytest.fixture(params=["linear", "rnn", "residual", "ensemble", "delayed"])
def kind(request):
    return request.param


@pytest.fixture
def make_model():
    return random_model


@pytest.fixture
def linear_model():
    def build(A, B, C, D=0, K=0):
        (n, m), p = np.shape(B), len(C)
        architecture = Residual(m, p, n, 0, 0)
        given = {"A": A, "B": B, "C": C, "D": D, "K": K}
        weights = {
            name: np.zeros(shape) + given.get(name, 0)
            for name, shape in architecture.shapes.items()
        }
        plain = Whitening(np.zeros(m), np.ones(m), np.zeros(p), np.ones(p))
        return wrap(Network(architecture, weights), "n4sid-em", plain)

    return build
