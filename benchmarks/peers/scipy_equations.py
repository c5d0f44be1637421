"""`least_squares` over `solve_ivp`, restarted only where the held input jumps."""

import time
from itertools import pairwise

import numpy as np
from scipy.integrate import solve_ivp

from ..oscillator import DT, GUESS, estimated, rates
from ..worker import Arrays


def estimate(u: np.ndarray, y: np.ndarray) -> Arrays:
    edges = np.r_[0, np.flatnonzero(np.diff(u)) + 1, len(u)]

    def errors(z: np.ndarray) -> np.ndarray:
        p, x, y_hat = (z[:-2] * GUESS).tolist(), z[-2:], np.empty(len(y))
        for first, end in pairwise(edges):
            times = DT * np.arange(end - first + 1)
            run = solve_ivp(
                lambda _, x, force: rates(x, force, p),
                times[[0, -1]], x, t_eval=times, args=(u[first],), rtol=1e-5, atol=1e-7,
            ).y  # fmt: skip
            y_hat[first:end], x = run[0, :-1], run[:, -1]
        return y_hat - y

    start = time.process_time()
    return {**estimated(errors, "2-point", y), "seconds": time.process_time() - start}
