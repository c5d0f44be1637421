"""A free run through `scan` and its `jacfwd`, both jitted, under MINPACK."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..oscillator import GUESS, estimated, rates, runge_kutta
from ..worker import Work, fastest

jax.config.update("jax_enable_x64", True)


def estimate(u: np.ndarray, y: np.ndarray) -> Work:
    def build(unroll: int) -> Work:
        def errors(z: Any) -> Any:
            p = z[:-2] * GUESS

            def advance(x: Any, force: Any) -> tuple[Any, Any]:
                return runge_kutta(lambda x: jnp.stack(rates(x, force, p)), x), x[0]

            return jax.lax.scan(advance, z[-2:], u, unroll=unroll)[1] - y

        values, slopes = jax.jit(errors), jax.jit(jax.jacfwd(errors))
        return Work(
            lambda: estimated(lambda z: np.array(values(z)), lambda z: np.array(slopes(z)), y),
            f"jacfwd through scan, unrolled {unroll}",
        )

    return build(fastest((1, 4), build))
