"""The paper's network, the gated ones, and their training loop in JAX. Imports nothing of ours."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ..answers import GRU, LSTM, gates_of

Weights = dict[str, Array]


class Form(NamedTuple):
    """Ways to write the same arithmetic. Which is fastest depends on the sizes and the device.

    `windows_last` lays a signal out as (rows, windows), not (windows, rows). `unroll` goes to
    the scan over time. `fused` takes both products with the state in one, and writes the
    products with thin matrices as sums, which XLA merges with their neighbours.
    """

    windows_last: bool = False
    unroll: int = 1
    fused: bool = False


class Learner(NamedTuple):
    """What passes from update to update. `states` is (batch, state) in every form."""

    weights: Weights
    squares: Weights
    states: Array


def start(weights: Weights, batch: int) -> Learner:
    """A learner before its first update."""
    size = len(weights["W_h"]) * (2 if gates_of(weights) == LSTM else 1)
    states = jnp.zeros((batch, size), weights["W_h"].dtype)
    return Learner(weights, jax.tree.map(jnp.zeros_like, weights), states)


def stacked(p: Weights) -> Weights:
    """The weights as `step` takes them: the gates' in one, and all that act on the state in one."""
    if gates := gates_of(p):
        # A GRU's new state multiplies the state only after its reset.
        p = p | {
            name: jnp.concatenate([p[f"{name}_{gate}"] for gate in gates])
            for name in ("W_s", "W_u", "W_y", "b_s")
        }
        if gates == GRU:
            p["W_s"] = p["W_s"][: 2 * len(p["W_h"])]
    return p | {"W_hs": jnp.concatenate([p["W_h"], p["W_s"]])}


def step(
    form: Form, p: Weights, s: Array, u: Array, y: ArrayLike, fed: ArrayLike
) -> tuple[Array, Array]:
    """Equations (2) and (1): the next state, and the prediction made before `y` is seen."""
    axis = 0 if form.windows_last else -1

    def times(matrix: Array, x: Array) -> Array:
        return matrix @ x if form.windows_last else x @ matrix.T

    def thin(name: str, x: Array) -> Array:
        if not form.fused:
            return times(p[name], x)
        if form.windows_last:
            return (p[name][:, :, None] * x).sum(1)
        return (p[name] * x[..., None, :]).sum(-1)

    def bias(name: str) -> Array:
        return p[name][:, None] if form.windows_last else p[name]

    gates, size = gates_of(p), len(p["W_h"])
    if gates == LSTM:
        s, cell = jnp.split(s, 2, axis)
    if form.fused:
        hidden, kept = jnp.split(times(p["W_hs"], s), [size], axis)
    else:
        hidden, kept = times(p["W_h"], s), times(p["W_s"], s)
    y_hat = thin("C", jnp.tanh(hidden + bias("b_h"))) + bias("d")
    driven = thin("W_u", u) + thin("W_y", jnp.where(fed, y, y_hat))
    if gates == GRU:
        driven, for_new = jnp.split(driven + bias("b_s"), [2 * size], axis)
        reset, update = jnp.split(jax.nn.sigmoid(kept + driven), 2, axis)
        new = jnp.tanh(times(p["W_s_n"], reset * s) + for_new)
        return new + update * (s - new), y_hat
    if gates == LSTM:
        admit, forget, emit, new = jnp.split(kept + driven + bias("b_s"), 4, axis)
        cell = jax.nn.sigmoid(forget + 1) * cell + jax.nn.sigmoid(admit) * jnp.tanh(new)
        return jnp.concatenate([jax.nn.sigmoid(emit) * jnp.tanh(cell), cell], axis), y_hat
    return jnp.tanh(kept + driven + bias("b_s")), y_hat


def run(form: Form, p: Weights, s: Array, u: Array, y: Array, fed: Array) -> tuple[Array, Array]:
    """The final state and all predictions, along sequences with time first."""
    p = stacked(p)
    return jax.lax.scan(lambda s, x: step(form, p, s, *x), s, (u, y, fed), unroll=form.unroll)


def make_train(steps: int, form: Form = Form()) -> Callable[..., tuple[Learner, Array]]:  # noqa: B008
    """The counterpart of `Trainer.advance` for one model: a pure function, to `jit` or `vmap`.

    Returns
    -------
    ``train(learner, rows, plan, starts, carry, rate, epsilon) -> (learner, losses)``
        `rows` is the table of [u, y] and `plan` that of [coin, scored]. `starts` is
        (updates, 2, batch) and `carry` (updates, batch); `rate`, `epsilon` and the losses are
        (updates,). Over seeds, ``in_axes=(0, None, None, 0, 0, None, None)``.
    """
    rows_axis = 1 if form.windows_last else 2

    def cut(table: Array, starts: Array) -> Array:
        windows = jax.vmap(lambda first: jax.lax.dynamic_slice_in_dim(table, first, steps))(starts)
        return windows.transpose((1, 2, 0) if form.windows_last else (1, 0, 2))

    def loss(p: Weights, s: Array, data: Array, plan: Array, epsilon: Array) -> tuple[Array, Array]:
        u, y = jnp.split(data, [data.shape[rows_axis] - len(p["d"])], rows_axis)
        coin, scored = jnp.split(plan, 2, rows_axis)
        observed = ~jnp.isnan(y)
        y = jnp.where(observed, y, 0)
        s, y_hat = run(form, p, s.T if form.windows_last else s, u, y, observed & (coin < epsilon))
        return jnp.mean((scored * observed * (y_hat - y)) ** 2), s.T if form.windows_last else s

    def update(
        rows: Array, plan: Array, learner: Learner, schedule: tuple[Array, ...]
    ) -> tuple[Learner, Array]:
        starts, carry, rate, epsilon = schedule
        s = jnp.where(carry[:, None], learner.states, 0)
        (value, s), gradients = jax.value_and_grad(loss, has_aux=True)(
            learner.weights, s, cut(rows, starts[0]), cut(plan, starts[1]), epsilon
        )
        squares = jax.tree.map(lambda r, g: 0.9 * r + 0.1 * g * g, learner.squares, gradients)
        weights = jax.tree.map(
            lambda w, g, r: w - rate * g / jnp.sqrt(r + 1e-6), learner.weights, gradients, squares
        )
        return Learner(weights, squares, s), value

    def train(
        learner: Learner, rows: Array, plan: Array, *schedule: Array
    ) -> tuple[Learner, Array]:
        return jax.lax.scan(partial(update, rows, plan), learner, schedule)

    return train
