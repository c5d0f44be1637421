"""Several networks trained side by side in JAX, through `vmap`, on the card."""

import time
from typing import Any

import jax
import numpy as np

from ..worker import Arrays
from . import jax_rnn
from .jax_rnn import Form


def train(
    rows: np.ndarray, plan: np.ndarray, starts: np.ndarray, carry: np.ndarray,
    rate: np.ndarray, epsilon: np.ndarray, steps: int, seconds: float, **weights: Any,
) -> Arrays:  # fmt: skip
    """The losses in full float32, and the time of the fastest form that `seconds` suffice to try.

    Weights, `starts` and `carry` have the seed first. The timed forms may use TensorFloat-32.
    """
    deadline = time.perf_counter() + seconds
    learners = jax.vmap(lambda one: jax_rnn.start(one, carry.shape[-1]))(weights)
    arguments = jax.device_put((learners, rows, plan, starts, carry, rate, epsilon))

    def compiled(form: Form) -> Any:
        return jax.jit(jax.vmap(jax_rnn.make_train(steps, form), (0, None, None, 0, 0, None, None)))

    def timed(function: Any) -> float:
        start = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        return time.perf_counter() - start

    with jax.default_matmul_precision("highest"):
        _, losses = compiled(Form())(*arguments)
    times: dict[Form, float] = {}
    for unroll, fused, windows_last in np.ndindex(3, 2, 2):
        form = Form(bool(windows_last), min((10, 1, steps)[unroll], steps), not fused)
        function = compiled(form)
        times[form] = min(timed(function) for _ in range(3))
        if time.perf_counter() > deadline:
            break
    best = min(times, key=times.__getitem__)
    return {
        "losses": np.asarray(losses),
        "seconds": times[best],
        "form": f"{best}, the best of {len(times)} tried",
        "platform": jax.default_backend(),
    }
