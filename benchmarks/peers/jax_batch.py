"""Free runs of a residual model along many records, through `jax.vmap`, in float64 as ours are."""

from functools import cache, partial
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..worker import Work, fastest

jax.config.update("jax_enable_x64", True)


@partial(jax.jit, static_argnums=0)
def _simulate(form: tuple[bool, bool, int], p: dict[str, jax.Array], u: jax.Array) -> jax.Array:
    """`fused` writes products as sums, which XLA merges with their neighbours."""
    records_last, fused, unroll = form

    def times(name: str, x: jax.Array) -> jax.Array:
        return sum(p[name][:, k] * x[k] for k in range(len(x))) if fused else p[name] @ x

    def step(x: jax.Array, u: jax.Array) -> tuple[jax.Array, jax.Array]:
        following = times("A", x) + times("B", u) + p["b"]
        y = times("C", x) + times("D", u) + p["d"]
        if len(p["c"]):
            h = jnp.tanh(times("W_x", x) + times("W_u", u) + p["c"])
            following, y = following + times("V_x", h), y + times("V_y", h * (1 + times("G", x)))
        return following, y

    if records_last:
        x = jnp.zeros((len(p["b"]), len(u)))
        y = jax.lax.scan(jax.vmap(step, 1, 1), x, u.transpose(1, 2, 0), unroll=unroll)[1]
        return y.transpose(2, 0, 1)
    return jax.vmap(lambda u: jax.lax.scan(step, jnp.zeros(len(p["b"])), u, unroll=unroll)[1])(u)


def simulate(u: np.ndarray, **weights: Any) -> Work:
    arguments = jax.device_put((weights, u))

    @cache
    def work(form: tuple[bool, bool, int]) -> Work:
        name = f"records {'last' if form[0] else 'first'}, {'fused, ' * form[1]}unroll {form[2]}"
        return Work(lambda: {"y": np.asarray(_simulate(form, *arguments))}, name)

    *layout, _ = fastest(product((False, True), (False, True), [1]), work)
    return work(fastest([(*layout, unroll) for unroll in (1, 4)], work))
