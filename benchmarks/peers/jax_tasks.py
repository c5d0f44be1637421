"""Training and free run in JAX, each in the fastest form that a search finds."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..answers import trained
from ..worker import Arrays, Work, fastest
from . import jax_rnn
from .jax_rnn import Form


def _search(build: Callable[[Form], Callable[[], Arrays]]) -> Work:
    """Choose the layout and the products first, then how far to unroll them."""

    @cache
    def work(form: Form) -> Work:
        layout = "windows last" if form.windows_last else "windows first"
        return Work(build(form), f"{layout}, {'fused, ' * form.fused}unroll {form.unroll}")

    both = False, True
    form = fastest([Form(last, 1, fused) for last in both for fused in both], work)
    return work(fastest([form._replace(unroll=unroll) for unroll in (1, 2, 5, 10)], work))


def train(
    rows: np.ndarray, plan: np.ndarray, starts: np.ndarray, carry: np.ndarray,
    rate: np.ndarray, epsilon: np.ndarray, steps: int, **weights: Any,
) -> Work:  # fmt: skip
    learner = jax_rnn.start(weights, carry.shape[1])
    arguments = jax.device_put((learner, rows, plan, starts, carry, rate, epsilon))

    def run(compiled: Any) -> Arrays:
        end, losses = compiled(*arguments)
        return trained(losses, weights, end.weights)

    return _search(lambda form: partial(run, jax.jit(jax_rnn.make_train(steps, form))))


def free_run(u: np.ndarray, **weights: Any) -> Work:
    arguments = jax.device_put((weights, u))

    @partial(jax.jit, static_argnums=0)
    def simulate(form: Form, p: jax_rnn.Weights, u: jax.Array) -> jax.Array:
        s = jnp.zeros(len(p["W_s"]))
        if form.windows_last:
            s, u = s[:, None], u[..., None]
        # Nothing is fed, and XLA is told so.
        step = partial(jax_rnn.step, form, jax_rnn.stacked(p), y=0.0, fed=False)
        return jax.lax.scan(step, s, u, unroll=form.unroll)[1].reshape(len(u), -1)

    return _search(lambda form: lambda: {"y": np.asarray(simulate(form, *arguments))})
