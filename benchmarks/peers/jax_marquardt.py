"""The normal equations of a residual model's free run in JAX, in the fastest of three forms."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from ..worker import Arrays, Work, fastest

jax.config.update("jax_enable_x64", True)


def normal_equations(u: np.ndarray, y: np.ndarray, **weights: np.ndarray) -> Work:
    # A list, so that the weights keep the order in which they were given.
    theta, unravel = ravel_pytree(list(weights.values()))
    order = len(weights["A"])

    def step(theta: Any, x: Any, u: Any) -> Any:
        """The next state and the output, end to end."""
        p = dict(zip(weights, unravel(theta), strict=True))
        h = jnp.tanh(p["W_x"] @ x + p["W_u"] @ u + p["c"])
        following = p["A"] @ x + p["B"] @ u + p["V_x"] @ h + p["b"]
        return jnp.concatenate([following, p["C"] @ x + p["D"] @ u + p["V_y"] @ h + p["d"]])

    def run(theta: Any) -> tuple[Any, Any]:
        def advance(x: Any, u: Any) -> tuple[Any, Any]:
            result = step(theta, x, u)
            return result[:order], (x, result[order:])

        return jax.lax.scan(advance, jnp.zeros(order), u)[1]

    def propagate(S: Any, jacobians: tuple[Any, Any]) -> tuple[Any, Any]:
        total = jacobians[0] + jacobians[1] @ S
        return total[:order], total[order:]

    local, start = jax.jacrev(step, (0, 1)), jnp.zeros((order, len(theta)))
    forms = {
        "jacfwd through scan": lambda theta: jax.jacfwd(lambda t: run(t)[1])(theta),
        "sensitivities, step by step": lambda theta: jax.lax.scan(
            lambda S, point: propagate(S, local(theta, *point)), start, (run(theta)[0], u)
        )[1],
        "sensitivities, Jacobians by vmap": lambda theta: jax.lax.scan(
            propagate, start, jax.vmap(local, (None, 0, 0))(theta, run(theta)[0], u)
        )[1],
    }

    def build(form: str) -> Work:
        @jax.jit
        def sums(theta: Any) -> tuple[Any, Any]:
            J = forms[form](theta).reshape(-1, len(theta))
            return J.T @ J, J.T @ (run(theta)[1] - y).ravel()

        def once() -> Arrays:
            return dict(zip(("JtJ", "Jtr"), map(np.asarray, sums(theta)), strict=True))

        return Work(once, form)

    return build(fastest(forms, build))
