"""Aesara against PyTensor. OTHER_PYTHON names an interpreter that has the one that this lacks."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import theano_sysid as ts
from theano_sysid.compiler.cpu.linearizer import Linearizer
from theano_sysid.compiler.lowering import differentiate
from theano_sysid.equations.tracing import trace
from theano_sysid.graphs import pretraining
from theano_sysid.graphs.architecture import Network
from theano_sysid.graphs.gated import CELLS
from theano_sysid.graphs.losses import prediction_loop, window_loop
from theano_sysid.graphs.physical import Physical
from theano_sysid.graphs.rnn import Rnn
from theano_sysid.graphs.symbolic import LIBRARY
from theano_sysid.model.intervals import LEVELS, ErrorTable

OTHER = os.environ.get("OTHER_PYTHON")


def study_derivatives():
    """As programs: where these are equal, so are the kernels and all that they compute."""
    rnn = Rnn(1, 1, 32)
    loops = [window_loop(cell(1, 1, 32), "float32") for cell in CELLS.values()]
    loops += [pretraining.dynamics_loop(rnn), pretraining.observation_loop(rnn)]
    loops += [pretraining.representation_loop(pretraining.Autoencoder(rnn, 20, False))]
    return repr([differentiate(loop) for loop in loops])


def answers(path):
    """A saved model's predictions, and the Jacobian of its step."""
    model, rng = ts.load(path), np.random.default_rng(0)
    architecture, weights = model.network
    u, y = rng.normal(size=(2, 20, 2))
    state = rng.normal(size=sum(architecture.state_sizes))
    jacobian = Linearizer(prediction_loop(architecture, "float64"), weights)(state, u[0], y[0])
    return np.r_[model.predict(u, y).ravel(), jacobian.ravel()]


def physical_network():
    def rates(x, u, p):
        drag = p.k * ts.math.where(x[1] > 0, x[1] ** 2, -abs(x[1]))
        return x[1], u[0] * ts.math.sign(u[1]) - ts.math.sin(x[0]) - ts.math.clip(drag, -3, 3)

    equations = ts.Equations(rates, lambda x, u, p: x, ["angle", "speed"], {"k": 2.0})
    traced = trace(equations, ["a", "b"], ["c", "d"])
    architecture = Physical(2, 2, 2, 0, 0, traced.dynamics, traced.measurement, traced.limits, 1)
    rng, shapes = np.random.default_rng(0), architecture.shapes
    return Network(architecture, {name: rng.uniform(0.1, 0.4, shapes[name]) for name in shapes})


@pytest.mark.skipif(not OTHER, reason="OTHER_PYTHON is not set")
def test_both_give_the_same_derivatives_and_open_each_others_models(make_model, tmp_path):
    errors = ErrorTable(np.array([1]), np.ones((1, len(LEVELS), 2)))
    for number, kind in enumerate(["rnn", "ensemble", "delayed", physical_network()]):
        replace(make_model(kind), errors=errors).save(tmp_path / f"{number}.h5")
    paths = list(tmp_path.iterdir())
    subprocess.run([OTHER, __file__, *paths], check=True)

    assert (tmp_path / "library").read_text() != LIBRARY
    assert (tmp_path / "derivatives").read_text() == study_derivatives()
    for path in paths:
        theirs = np.load(path.with_suffix(".npy"))
        for file in path, path.with_suffix(".saved_again"):
            np.testing.assert_allclose(answers(file), theirs, 1e-10, 1e-12, equal_nan=False)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        np.save(path.with_suffix(".npy"), answers(path))
        ts.load(path).save(path.with_suffix(".saved_again"))
    path.with_name("library").write_text(LIBRARY)
    path.with_name("derivatives").write_text(study_derivatives())
