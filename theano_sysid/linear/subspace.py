"""N4SID with canonical-variate weights."""

import numpy as np
from scipy.linalg import solve_triangular

from .hankel import hankel_factor, triangular_factor, window_count
from .statespace import NOISE_FLOOR, Records, StateSpace, floored, with_wide_prior


class Subspace:
    """The part of N4SID that all orders share.

    Future outputs are projected on the past, along future inputs. The leading singular vectors
    of that projection, weighted by its error, define the state as a function of the past.

    Parameters
    ----------
    u, y : sequence of ndarray, shape (samples, channels)
        Whitened records.
    horizon : int
        Block rows in the past, and in the future.

    Attributes
    ----------
    singular_values : ndarray, shape (horizon * outputs,)
        The ratio of signal to noise that each further state brings, in falling order.
    significant_order : int
        How many of them stand above what noise alone would give.
    """

    def __init__(self, u: Records, y: Records, horizon: int) -> None:
        m, p = u[0].shape[1], y[0].shape[1]
        past, windows = horizon * (m + p), window_count(y, 2 * horizon)
        if horizon < 1:
            raise ValueError(f"the horizon must be at least 1, not {horizon}")
        if windows <= 2 * past:
            least = 2 * past + 2 * horizon
            raise ValueError(f"a horizon of {horizon} needs a record of at least {least} samples")
        self.horizon, self._inputs, self._outputs = horizon, m, p
        self._mean, self._factor = hankel_factor(u, y, 2 * horizon)

        future = np.arange(past, 2 * past).reshape(horizon, m + p)
        columns = np.r_[future[:, :m].ravel(), :past, future[:, m:].ravel()]
        triangle = triangular_factor(self._factor[:, columns])[horizon * m :, horizon * m :]
        weighted = solve_triangular(triangle[past:, past:], triangle[:past, past:].T, trans="T")
        _, self.singular_values, directions = np.linalg.svd(weighted, full_matrices=False)
        state_map = solve_triangular(triangle[:past, :past], directions.T)
        # Whitening by a triangle keeps the first states of every order the same.
        spread = triangular_factor(self._factor[:, :past] @ state_map)
        self._state_map = solve_triangular(spread, state_map.T, trans="T").T

        correlations = self.singular_values / np.hypot(1, self.singular_values)
        chance = (np.sqrt(past) + np.sqrt(horizon * p)) / np.sqrt(windows + past)
        self.significant_order = int(np.sum(correlations > chance))

    def model(self, order: int, feedthrough: bool = True) -> StateSpace:
        """Return the model with ``order`` white states; without feedthrough, ``D`` is zero."""
        if not 1 <= order <= len(self.singular_values):
            raise ValueError(
                f"the order must be from 1 to {len(self.singular_values)} "
                f"with a horizon of {self.horizon}, not {order}"
            )
        m, p, n, past = self._inputs, self._outputs, order, len(self._state_map)
        # Each column of `picks` takes one of [x, u, x⁺, y] out of a window.
        picks = np.zeros((2 * past, 2 * n + m + p))
        picks[:past, :n] = picks[m + p : past + m + p, n + m : -p] = self._state_map[:, :n]
        picks[past : past + m, n : n + m] = np.eye(m)
        picks[past + m : past + m + p, -p:] = np.eye(p)
        regressors, targets = np.hsplit(self._factor @ picks, [n + m])
        weights = np.linalg.lstsq(regressors, targets, rcond=1e-9)[0]
        if not feedthrough:
            weights[:n, n:] = np.linalg.lstsq(regressors[:, :n], targets[:, n:], rcond=None)[0]
            weights[n:, n:] = 0.0
        residuals = targets - regressors @ weights
        noise = residuals.T @ residuals

        x_mean, u_mean, next_mean, y_mean = np.split(self._mean @ picks, [n, n + m, 2 * n + m])
        (A, B), (C, D) = (np.hsplit(rows, [n]) for rows in np.vsplit(weights.T, [n]))
        b, d = next_mean - x_mean - B @ u_mean, y_mean - D @ u_mean
        Q, R = floored(noise[:n, :n], NOISE_FLOOR), floored(noise[n:, n:], NOISE_FLOOR)
        return with_wide_prior(StateSpace(A, B, C, D, b, d, Q, R, np.zeros(n), np.eye(n)))


def n4sid(u: Records, y: Records, order: int, horizon: int) -> StateSpace:
    """Identify a model of the given order from whitened records. See `Subspace`."""
    return Subspace(u, y, horizon).model(order)
