"""A plain GRU in JAX: 32 units, Adam for 3,000 updates, and the best weights on held-out data.

It reads the first outputs of a window beside the inputs, to set its state, and then runs free.
"""

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..accuracy.exam import Exam
from ..worker import Arrays

_UNITS, _UPDATES, _BATCH, _RATE = 32, 3000, 32, 5e-3
_WINDOW, _LEAD, _CHECK_EVERY, _HELD_OUT = 200, 50, 100, 0.15


def sit(seed: int, seconds: float, **arrays: Any) -> Arrays:
    exam, start, rng = Exam(**arrays), time.perf_counter(), np.random.default_rng(seed)
    u_mean, u_scale, y_mean, y_scale = (
        f(s, axis=0) for s in (exam.u, exam.y) for f in (np.mean, np.std)
    )
    u, y = np.float32((exam.u - u_mean) / u_scale), np.float32((exam.y - y_mean) / y_scale)
    lead, ends = min(exam.n, _LEAD), np.cumsum(exam.lengths)
    cuts = ends - (_HELD_OUT * exam.lengths).astype(int)
    firsts = ends - exam.lengths
    window = min(_WINDOW, (cuts - firsts).min() // 2)
    starts = np.concatenate([np.arange(a, b - window) for a, b in zip(firsts, cuts, strict=True)])
    held = (cuts - lead)[:, None] + np.arange(lead + (ends - cuts).min())

    def loss(weights: dict, u: Any, y: Any) -> Any:
        return jnp.mean((jax.vmap(_run, (None, 0, 0))(weights, u, y[:, :lead]) - y)[:, lead:] ** 2)

    optimiser = optax.chain(
        optax.clip_by_global_norm(1.0), optax.adam(optax.cosine_decay_schedule(_RATE, _UPDATES))
    )

    @jax.jit
    def update(weights: dict, state: Any, u: Any, y: Any) -> tuple[dict, Any]:
        change, state = optimiser.update(jax.grad(loss)(weights, u, y), state)
        return optax.apply_updates(weights, change), state

    weights = _start(rng, u.shape[1], y.shape[1])
    state, checked, judge = optimiser.init(weights), [], jax.jit(loss)
    for number in range(1, _UPDATES + 1):
        rows = rng.choice(starts, _BATCH)[:, None] + np.arange(window)
        weights, state = update(weights, state, u[rows], y[rows])
        if number % _CHECK_EVERY == 0:
            checked.append((np.nan_to_num(judge(weights, u[held], y[held]), nan=np.inf), weights))

    def simulate(weights: dict, u: np.ndarray, first_y: np.ndarray) -> np.ndarray:
        run = jax.jit(_run)(weights, (u - u_mean) / u_scale, (first_y - y_mean) / y_scale)
        return np.array(run) * y_scale + y_mean

    best = min(checked, key=lambda check: check[0])[1]
    return exam.answer(simulate, [(time.perf_counter() - start, best)])


def _start(rng: np.random.Generator, inputs: int, outputs: int) -> dict:
    shapes = {
        "W": (inputs + outputs + 1, 3 * _UNITS),
        "R": (_UNITS, 3 * _UNITS),
        "C": (_UNITS, outputs),
    }
    weights = {name: rng.uniform(-1, 1, shape) / _UNITS**0.5 for name, shape in shapes.items()}
    zeros = {"b": np.zeros(3 * _UNITS), "d": np.zeros(outputs)}
    return jax.tree.map(np.float32, weights | zeros)


def _run(weights: dict, u: Any, first_y: Any) -> Any:
    seen = jnp.pad(jnp.c_[first_y, jnp.ones(len(first_y))], [(0, len(u) - len(first_y)), (0, 0)])

    def step(h: Any, drive: Any) -> tuple[Any, Any]:
        (r, z, n), (r_h, z_h, n_h) = jnp.split(drive, 3), jnp.split(h @ weights["R"], 3)
        keep = jax.nn.sigmoid(z + z_h)
        h = keep * h + (1 - keep) * jnp.tanh(n + jax.nn.sigmoid(r + r_h) * n_h)
        return h, h

    states = jax.lax.scan(step, jnp.zeros(_UNITS), jnp.c_[u, seen] @ weights["W"] + weights["b"])[1]
    return states @ weights["C"] + weights["d"]
