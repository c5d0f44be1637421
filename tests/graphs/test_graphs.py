"""The graphs, through plain Aesara, against the equations written out in NumPy."""

import numpy as np
import pytest
from scipy.special import expit

from theano_sysid.compiler.reference import AesaraRunner, AesaraTrainer, forward_function
from theano_sysid.graphs import pretraining
from theano_sysid.graphs.gated import Gru, Lstm
from theano_sysid.graphs.losses import prediction_loop, window_loop
from theano_sysid.graphs.residual import RESTART, Residual
from theano_sysid.graphs.rnn import Rnn
from theano_sysid.graphs.symbolic import aesara, ancestors, building, name_of
from theano_sysid.graphs.updates import RMSPROP, update_loop

RNN = Rnn(2, 3, 4)


def draw(shapes, rng):
    return {name: 0.4 * rng.normal(size=shape) for name, shape in shapes.items()}


def record(rng, steps=7):
    y = rng.normal(size=(steps, 3))
    y[rng.random(y.shape) < 0.4] = np.nan
    return rng.normal(size=(steps, 2)), y


def test_rnn_follows_equations_1_and_2():
    rng = np.random.default_rng(0)
    w, (u, y) = draw(RNN.shapes, rng), record(rng)
    s, expected = np.zeros(4), []
    for u_t, y_t in zip(u, y, strict=True):
        expected.append(w["C"] @ np.tanh(w["W_h"] @ s + w["b_h"]) + w["d"])
        fed = np.where(np.isnan(y_t), expected[-1], y_t)
        s = np.tanh(w["W_s"] @ s + w["W_u"] @ u_t + w["W_y"] @ fed + w["b_s"])
    found = AesaraRunner(prediction_loop(RNN, "float64"), w).run(u[None], y[None])
    np.testing.assert_allclose(found.output[0], expected, rtol=1e-12)
    np.testing.assert_allclose(found.final_states[0], s, rtol=1e-12)


@pytest.mark.parametrize("cell", [Gru, Lstm])
def test_gated_cells_follow_their_equations(cell):
    rng = np.random.default_rng(0)
    model = cell(2, 3, 4)
    w, (u, y) = draw(model.shapes, rng), record(rng)
    s, c, expected = np.zeros(4), np.zeros(4), []

    def drive(gate, *signals):
        matrix = np.hstack([w[f"W_{name}_{gate}"] for name in "suy"])
        return matrix @ np.concatenate(signals) + w[f"b_s_{gate}"]

    for u_t, y_t in zip(u, y, strict=True):
        expected.append(w["C"] @ np.tanh(w["W_h"] @ s + w["b_h"]) + w["d"])
        x = u_t, np.where(np.isnan(y_t), expected[-1], y_t)
        if cell is Gru:
            r, z = (expit(drive(gate, s, *x)) for gate in "rz")
            s = z * s + (1 - z) * np.tanh(drive("n", r * s, *x))
        else:
            i, f, o, n = (drive(gate, s, *x) for gate in "ifon")
            c = expit(f + 1) * c + expit(i) * np.tanh(n)
            s = expit(o) * np.tanh(c)
    found = AesaraRunner(prediction_loop(model, "float64"), w).run(u[None], y[None])
    np.testing.assert_allclose(found.output[0], expected, rtol=1e-12)


def test_residual_follows_its_equations():
    rng = np.random.default_rng(1)
    model = Residual(2, 3, 4, 5, 6)
    w, (u, y) = draw(model.shapes, rng), record(rng)
    w["skip"] = np.array([RESTART, 0.0, 2.0])
    x, count, expected = np.zeros(4), np.zeros(3), []
    for u_t, y_t in zip(u, y, strict=True):
        h = np.tanh(w["W_x"] @ x + w["W_u"] @ u_t + w["c"])
        expected.append(w["C"] @ x + w["D"] @ u_t + w["V_y"] @ (h + h * (w["G"] @ x)) + w["d"])
        e = np.nan_to_num(y_t - expected[-1])
        gain = w["K"] + w["K_start"] * np.clip(1 - w["fade"] @ count, 0, None) @ w["spread"]
        steered = w["K_h"] @ (h * np.tanh(w["W_e"] @ e))
        x = w["A"] @ x + w["B"] @ u_t + w["V_x"] @ h + w["b"] + gain @ e + steered
        count = np.where(np.isnan(y_t), [0, count[1], count[2] and count[2] + 2], count + 1)
    found = AesaraRunner(prediction_loop(model, "float64"), w).run(u[None], y[None])
    np.testing.assert_allclose(found.output[0], expected, rtol=1e-10)


def test_bptt_and_rmsprop_against_finite_differences():
    rng = np.random.default_rng(2)
    loop, w = window_loop(RNN, "float64"), draw(RNN.shapes, rng)
    (u, y), coin = record(rng), rng.random((7, 1))
    tables = [np.hstack([u, y]), np.hstack([coin, np.ones((7, 1))])]
    trainer = AesaraTrainer(loop, RMSPROP, [w], tables, batch=1, steps=7)
    runner_loop, fed = prediction_loop(RNN, "float64"), np.where(coin < 0.5, y, np.nan)

    def loss(flat):
        y_hat = AesaraRunner(runner_loop, trainer.flat.unpack(flat)).run(u[None], fed[None]).output
        return np.nansum((y_hat - y) ** 2) / y.size

    flat, square = trainer.flat.pack(w), 0
    for _ in range(2):
        g = np.array([(loss(flat + d) - loss(flat - d)) / 2e-6 for d in 1e-6 * np.eye(len(flat))])
        found = trainer.advance(np.zeros((1, 1, 2, 1), int), False, rate=0.01, epsilon=0.5)
        assert found[0, 0] == pytest.approx(loss(flat))
        square = 0.9 * square + 0.1 * g**2
        flat = flat - 0.01 * g / np.sqrt(square + 1e-6)
        np.testing.assert_allclose(trainer.flat.pack(trainer.weights()[0]), flat, atol=1e-7)


@pytest.mark.parametrize("causal", [False, True])
def test_only_the_literal_encoder_sees_future_inputs(causal):
    rng = np.random.default_rng(3)
    coder = pretraining.Autoencoder(RNN, 2, causal)
    w = [value.astype("f4") for value in draw(coder.shapes, rng).values()]
    past, future_u, future_y = (rng.normal(size=(1, n, 1)).astype("f4") for n in (10, 4, 6))
    encode = forward_function(pretraining.encoding_loop(coder))
    one, other = (encode(*w, past, inputs, future_y)[0] for inputs in (future_u, -future_u))
    assert np.array_equal(one, other) == causal


@building()
def test_nothing_widens_to_float64():
    coder = pretraining.Autoencoder(RNN, 2, False)
    for loop in [
        window_loop(RNN, "float32"),
        pretraining.representation_loop(coder),
        pretraining.dynamics_loop(RNN),
        pretraining.observation_loop(RNN),
        update_loop(RMSPROP, 5, "float32"),
    ]:
        grads = aesara.grad(loop.output.mean(), list(loop.weights.values())) if loop.weights else []
        scans = [
            v.owner.op
            for v in ancestors([loop.output, *grads])
            if v.owner and name_of(v.owner.op) == "Scan"
        ]
        inner = [v for scan in scans for v in ancestors(scan.inner_outputs)]
        assert inner
        assert "float64" not in {v.dtype for v in [*inner, *grads]}
