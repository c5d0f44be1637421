"""Random graphs on every CPU kernel and in exported source, against Aesara's own results."""

import ctypes
import os
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

from theano_sysid.compiler.c_printer import print_c
from theano_sysid.compiler.cpu.bptt import CpuTrainer
from theano_sysid.compiler.cpu.linearizer import Linearizer
from theano_sysid.compiler.cpu.propagation import Errors
from theano_sysid.compiler.cpu.runner import CpuRunner
from theano_sysid.compiler.cpu.sensitivities import Sensitivities
from theano_sysid.compiler.layout import FlatWeights
from theano_sysid.compiler.lowering import lower
from theano_sysid.compiler.numpy_printer import print_numpy
from theano_sysid.compiler.reference import AesaraTrainer
from theano_sysid.compiler.translation import UnsupportedGraph
from theano_sysid.graphs.loop import scan
from theano_sysid.graphs.losses import prediction_loop
from theano_sysid.graphs.symbolic import aesara, at, function
from theano_sysid.graphs.updates import RMSPROP
from theano_sysid.optimise.objective import Objective
from theano_sysid.optimise.samples import Samples

# For a wider search, set RANDOM_GRAPHS to the number of graphs.
SEEDS = range(4, 4 + int(os.environ.get("RANDOM_GRAPHS", 1)))
DESCENT = RMSPROP._replace(step=lambda rate, w, g: [w - rate * g], slots=())
STEPS = 5


def gradient(loop, weights, table):
    """Of the mean output over one window from zero, by one step of descent."""
    trainer = CpuTrainer(loop, DESCENT, [weights], [table], 1, len(table))
    trainer.advance(np.zeros((1, 1, 1, 1), int), False, rate=1.0)
    return trainer.flat.pack(weights) - trainer.flat.pack(trainer.weights()[0])


def reference(loop, weights, u, y, x0):
    """The outputs, and the gradient of their mean by the first states and the weights."""
    inputs = [*loop.initial_states, *loop.weights.values(), *loop.sequences.values()]
    grads = aesara.grad(loop.output.mean(), inputs[:-2], disconnected_inputs="ignore")
    run = function(inputs, [loop.output, *grads])
    states = np.split(x0[:, None], np.cumsum(loop.state_sizes)[:-1])
    output, *grads = run(*states, *weights.values(), u[..., None], y[..., None])
    return output[..., 0], np.concatenate([grad.ravel() for grad in grads])


def exported_runs(program, weights, u, y, size, folder):
    module = {"np": np}
    exec(print_numpy(program, weights), module)
    state, outputs = np.zeros(size), np.empty(y.shape)
    for t in range(len(y)):
        state, outputs[t] = module["advance"](state, u[t], y[t])
    yield outputs
    if shutil.which("cc"):
        source = print_c(program, weights).replace("static void advance", "void advance")
        (folder / "step.c").write_text("#include <math.h>\n" + source)
        command = "cc -std=c99 -Wall -Werror -shared -fPIC step.c -o step.so -lm"
        subprocess.run(command.split(), cwd=folder, check=True)
        advance, state = ctypes.CDLL(str(folder / "step.so")).advance, np.zeros(size)
        outputs = np.empty(y.shape)
        for rows in zip(u, y, outputs, strict=True):
            advance(*(ctypes.c_void_p(each.ctypes.data) for each in (state, *rows)))
        yield outputs


@pytest.mark.parametrize("seed", SEEDS)
def test_values_and_derivatives(tangle, seed, tmp_path):
    loop, rng = prediction_loop(tangle(seed), "float64"), np.random.default_rng(seed)
    flat, n = FlatWeights(loop.shapes), sum(loop.state_sizes)
    w, (u, y) = rng.normal(0, 0.5, flat.size), rng.normal(size=(2, STEPS, 2))
    weights, x0 = flat.unpack(w), np.zeros(n)
    outputs, expected = reference(loop, weights, u, y, x0)
    close = {"rtol": 1e-7, "atol": 1e-8}

    runner = CpuRunner(loop, weights)
    assert_allclose(runner.run(u[None], y[None]).output[0], outputs, **close)
    for run in exported_runs(lower(loop), weights, u, y, n, tmp_path):
        assert_allclose(run, outputs, **close)
    assert_allclose(gradient(loop, weights, np.hstack([u, y])), expected[n:], **close)

    samples = Samples.of([u], [y])
    runs = Objective.of(samples, samples.records, fed=True).runs
    plain = Errors(y, np.zeros(y.shape, int), np.ones(1), np.ones((1, 1)))
    model = Sensitivities(loop, w, np.arange(len(w)), n)
    jacobian = model.jacobian(w, runs, x0[None], plain)
    assert_allclose(jacobian[..., :-1].mean(axis=(0, 1)), expected, **close)

    if seed == SEEDS[0]:
        x = rng.normal(size=n)
        by_state = model.step(w, x[None], u[:1])[1][0, :, :n]
        assert_allclose(Linearizer(loop, weights)(x, u[0], y[0] * np.nan)[:, :n], by_state, **close)


def test_a_weight_of_one_number_gathers_the_gradient_of_every_row():
    def body(p, _, x):
        return [], at.square(p.gain * x)

    loop = scan(body, dtype="float64", shapes={"gain": (1,)}, streams=[{"x": 2}])
    x, weights = np.array([[1.0, 3.0]]), {"gain": np.array([2.0])}
    assert gradient(loop, weights, x) == pytest.approx(2 * 2.0 * np.mean(x**2))
    trainer = AesaraTrainer(loop, DESCENT, [weights], [x], 1, 1)
    trainer.advance(np.zeros((1, 1, 1, 1), int), False, rate=1.0)
    assert trainer.weights()[0]["gain"] == pytest.approx(2.0 - 20.0)


@pytest.mark.parametrize(
    ("body", "message"),
    [(lambda x: x * x[1:2], "not declared as one row"), (lambda x: x * x.sum(), "Sum")],
)
def test_what_would_be_silently_wrong_is_refused(body, message):
    loop = scan(lambda p, _, x: ([], body(x)), dtype="float64", shapes={}, streams=[{"x": 3}])
    with pytest.raises(UnsupportedGraph, match=message):
        lower(loop)
