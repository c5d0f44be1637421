"""The hardening spring whose parameters every side estimates. Needs NumPy alone."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .worker import Arrays

NAMES = "m", "c", "k", "k3"
TRUE, DT = np.array([2.0, 3.0, 30.0, 60.0]), 0.02
# Near enough for one free run to converge, which is all that the peers do.
GUESS = TRUE * [1.5, 1.5, 1 / 1.5, 1 / 1.5]


def rates(x: Sequence[Any], u: Any, p: Sequence[Any]) -> tuple[Any, Any]:
    return x[1], (u - p[1] * x[1] - p[2] * x[0] - p[3] * x[0] ** 3) / p[0]


def runge_kutta(f: Callable[[Any], Any], x: Any) -> Any:
    k1 = f(x)
    k2 = f(x + DT / 2 * k1)
    k3 = f(x + DT / 2 * k2)
    return x + DT / 6 * (k1 + 2 * k2 + 2 * k3 + f(x + DT * k3))


def record(samples: int) -> Arrays:
    """The input is held for ten samples at a time."""
    rng = np.random.default_rng(0)
    u, x, y = np.repeat(rng.normal(0, 10, samples // 10), 10), np.array([0.2, 0.0]), []
    for force in u:
        y.append(x[0])
        x = runge_kutta(lambda x, force=force: np.array(rates(x, force, TRUE)), x)
    return {"u": u, "y": y + rng.normal(0, 0.01, samples)}


def estimated(errors: Callable, jacobian: Any, y: np.ndarray, **options: Any) -> Arrays:
    """By MINPACK. The unknowns are the parameters over their guesses, and the first state."""
    from scipy.optimize import least_squares

    start = np.r_[np.ones(len(GUESS)), y[0], 0]
    # About where ours stops.
    found = least_squares(errors, start, jacobian, method="lm", ftol=1e-5, **options)
    return {"parameters over the true ones": found.x[: len(GUESS)] * GUESS / TRUE}
