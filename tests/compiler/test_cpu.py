"""The fused CPU kernels against the same graphs through `aesara.function`."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from theano_sysid.compiler.cpu import bptt, gradients, printer, runner, simd
from theano_sysid.compiler.cpu.bptt import CpuTrainer
from theano_sysid.compiler.cpu.runner import CpuRunner
from theano_sysid.compiler.lowering import lower
from theano_sysid.compiler.reference import AesaraRunner, AesaraTrainer
from theano_sysid.compiler.translation import UnsupportedGraph
from theano_sysid.graphs import pretraining
from theano_sysid.graphs.loop import scan
from theano_sysid.graphs.losses import prediction_loop, window_loop
from theano_sysid.graphs.residual import Residual
from theano_sysid.graphs.rnn import Rnn
from theano_sysid.graphs.symbolic import at
from theano_sysid.graphs.updates import RMSPROP

ODD = Rnn(3, 2, 13)


def draw(loop, rng):
    return {
        name: (0.7 * rng.normal(size=shape) / np.sqrt(max(shape[-1], 4))).astype(loop.dtype)
        for name, shape in loop.shapes.items()
    }


def tables(loop, rng, rows=60):
    def column(name, width):
        values = rng.random((rows, width)) if name == "coin" else rng.normal(size=(rows, width))
        if name == "y" and loop.state_sizes:
            values[rng.random(values.shape) < 0.2] = np.nan
        return values

    return [np.hstack([column(*item) for item in stream.items()]) for stream in loop.streams]


def assert_trainers_agree(loop, batch, steps, seed=0, updates=3):
    rng = np.random.default_rng(seed)
    start, data = [draw(loop, rng), draw(loop, rng)], tables(loop, rng)
    starts = rng.integers(60 - steps + 1, size=(2, updates, len(data), batch))
    carry = rng.random((2, updates, batch)) < 0.7
    results = []
    for kind in CpuTrainer, AesaraTrainer:
        trainer = kind(loop, RMSPROP, start, data, batch, steps)
        losses = [
            trainer.advance(starts[:, part], carry[:, part], rate=1e-3, epsilon=0.6)
            for part in (slice(1), slice(1, None))
        ]
        moves = [
            trainer.flat.pack(after) - trainer.flat.pack(before)
            for after, before in zip(trainer.weights(), start, strict=True)
        ]
        results.append((np.hstack(losses), np.array(moves)))
    (losses, moves), (expected_losses, expected_moves) = results
    np.testing.assert_allclose(losses, expected_losses, rtol=2e-5)
    assert np.abs(expected_moves).max() > 1e-3
    np.testing.assert_allclose(moves, expected_moves, atol=2e-6)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(batch=st.integers(1, 70), steps=st.integers(1, 13), seed=st.integers(0, 99))
def test_training_at_any_batch_and_window(batch, steps, seed):
    assert_trainers_agree(window_loop(ODD, "float32"), batch, steps, seed)


@pytest.mark.parametrize("rnn", [Rnn(1, 1, 32), Rnn(0, 1, 1), Rnn(2, 9, 37)])
def test_training_at_other_sizes(rnn):
    assert_trainers_agree(window_loop(rnn, "float32"), 64, 50 if rnn.state == 32 else 4)


def test_pretraining():
    coder = pretraining.Autoencoder(ODD, 2, causal=True)
    for loop in pretraining.representation_loop(coder), pretraining.dynamics_loop(ODD):
        assert_trainers_agree(loop, 19, 1)


@pytest.fixture(params=[(64, 32), (32, 16), (16, 32)], ids=["AVX-512", "AVX2", "NEON"])
def any_processor(request, monkeypatch):
    """Kernels are tiled for it, and LLVM fits their vectors to the registers that there are."""
    vector_bytes, registers = request.param
    machine = simd.machine()._replace(vector_bytes=vector_bytes, registers=registers)
    for module in bptt, gradients, printer, simd:
        monkeypatch.setattr(module, "machine", lambda: machine)
    for module, name in [
        (bptt, "_TrainingKernel"), (runner, "_RunningKernel"), (runner, "_BatchKernel")
    ]:  # fmt: skip
        monkeypatch.setattr(module, name, getattr(module, name).__wrapped__)


@cache
def gradient(kind):
    """RMSprop hides a gradient's size; a plain step shows it."""
    descent = RMSPROP._replace(step=lambda rate, w, g: [w - rate * g], slots=())
    loop, rng = window_loop(ODD, "float32"), np.random.default_rng(0)
    w, data, starts = draw(loop, rng), tables(loop, rng), rng.integers(10, size=(1, 1, 2, 21))
    trainer = kind(loop, descent, [w], data, 21, 50)
    trainer.advance(starts, False, rate=1.0, epsilon=0.5)
    return trainer.flat.pack(w) - trainer.flat.pack(trainer.weights()[0])


def test_gradients_themselves(any_processor):
    found, expected = gradient.__wrapped__(CpuTrainer), gradient(AesaraTrainer)
    assert np.linalg.norm(found - expected) < 1e-5 * np.linalg.norm(expected)


def test_free_runs_side_by_side_and_one_by_one(any_processor, monkeypatch):
    monkeypatch.setattr(runner, "_MANY_STEPS", 0)
    loop, rng = prediction_loop(Residual(2, 1, 5, 9, 2), "float64"), np.random.default_rng(2)
    w, states = draw(loop, rng), rng.random((11, 6))
    u, first_y = rng.normal(size=(11, 9, 2)), rng.normal(size=(11, 3, 1))
    expected = AesaraRunner(loop, w).run_free(u, first_y, states)
    for records in 11, 2:
        found = CpuRunner(loop, w).run_free(u[:records], first_y[:records], states[:records])
        np.testing.assert_allclose(found, expected[:records], atol=1e-13)


@pytest.mark.parametrize(
    ("model", "dtype"),
    [
        (ODD, "float32"),
        (Rnn(1, 1, 150), "float32"),
        (Residual(2, 3, 5, 9, 6), "float64"),
        (Residual(0, 1, 2, 0, 3), "float64"),
    ],
)
def test_prediction(model, dtype):
    loop, rng = prediction_loop(model, dtype), np.random.default_rng(1)
    w = draw(loop, rng)
    u, y = np.split(tables(loop, rng)[0].reshape(3, 20, -1), [model.inputs], axis=2)
    states = rng.random((3, sum(model.state_sizes)))
    found, expected = (
        kind(loop, w).run(u, y, states=states, keep_path=True) for kind in (CpuRunner, AesaraRunner)
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tanh_is_accurate_and_passes_nan_on(dtype):
    loop = scan(lambda p, _, x: ([], at.tanh(x)), dtype=dtype, shapes={}, streams=[{"x": 1}])
    x = np.r_[np.linspace(-25, 25, 20001), np.geomspace(1e-30, 1, 99), np.inf, -np.inf, np.nan]
    x = x.astype(dtype)
    found = CpuRunner(loop, {}).run(x[None, :, None]).output.ravel()
    np.testing.assert_allclose(found, np.tanh(x.astype(float)), rtol=4 * np.finfo(dtype).eps)


def test_denormals_are_flushed_inside_a_kernel_alone():
    loop = scan(lambda p, _, x: ([], x * x), dtype="float32", shapes={}, streams=[{"x": 1}])
    small = np.full((1, 1, 1), 1e-20, "f4")
    found = CpuRunner(loop, {}).run(small).output
    assert (small * small).item() > 0
    assert found.item() == 0


def test_an_unknown_operation_is_refused_by_name():
    loop = scan(lambda p, _, x: ([], at.erf(x)), dtype="float32", shapes={}, streams=[{"x": 2}])
    with pytest.raises(UnsupportedGraph, match="erf"):
        lower(loop)


def test_a_window_outside_its_table_is_refused():
    loop, rng = window_loop(ODD, "float32"), np.random.default_rng(0)
    trainer = CpuTrainer(loop, RMSPROP, [draw(loop, rng)], tables(loop, rng), 1, 10)
    with pytest.raises(ValueError, match="leaves its table"):
        trainer.advance(np.full((1, 1, 2, 1), 51), False, rate=0, epsilon=0)
