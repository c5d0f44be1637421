"""ARX: each output as a regression on past outputs and on inputs."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from .statespace import Records, with_ones

_MOST_LAGS, _MOST_COLUMNS, _ROWS_A_COLUMN = 32, 200, 5
# Keeps the Gram matrix of noise-free or oversampled signals invertible.
RIDGE = 1e-12


class Arx(NamedTuple):
    """``y[t] = Σₖ a[k] y[t − 1 − k] + Σₖ b[k] u[t − 1 − k] + D u[t] + d + e[t]``.

    `errors` holds e for each record, from sample ``len(a)`` on.
    """

    a: np.ndarray
    b: np.ndarray
    D: np.ndarray
    d: np.ndarray
    errors: list[np.ndarray]

    @property
    def companion(self) -> np.ndarray:
        """The matrix A of the observer form, whose first states are the outputs."""
        lags, outputs, _ = self.a.shape
        A = np.eye(lags * outputs, k=outputs)
        A[:, :outputs] = self.a.reshape(-1, outputs)
        return A


def fit_arx(u: Records, y: Records, feedthrough: bool = True, most: int = _MOST_LAGS) -> Arx:
    """Least squares on records without gaps, with the lags that Schwarz's criterion picks."""
    m, p = u[0].shape[1], y[0].shape[1]
    most = min(most, affordable_lags(y, m + p))
    records = [(np.hstack(pair), len(pair[1])) for pair in zip(y, u, strict=True)]

    def design(signals: np.ndarray, lags: int) -> np.ndarray:
        return np.hstack(
            [with_ones(signals[lags:, p:] * feedthrough), past(signals, lags), signals[lags:, :p]]
        )

    table = np.vstack([design(signals, most) for signals, n in records if n > most])
    factor, count = cholesky(table), len(table)
    # The leading columns of one triangular factor serve every smaller number of lags.
    sizes = m + 1 + (m + p) * np.arange(1, most + 1)
    misfits = [np.log(np.sum(factor[-p:, size:] ** 2, axis=1)).sum() for size in sizes]
    lags = 1 + int(np.argmin(count * np.array(misfits) + p * sizes * np.log(count)))
    size = sizes[lags - 1]
    weights = solve_triangular(factor[:size, :size].T, factor[-p:, :size].T)
    errors = [design(s, lags) @ np.vstack([-weights, np.eye(p)]) for s, n in records if n > lags]
    by_lag = weights[m + 1 :].reshape(lags, m + p, p).transpose(0, 2, 1)
    return Arx(by_lag[:, :, :p], by_lag[:, :, p:], weights[:m].T, weights[m], errors)


def affordable_lags(y: Records, channels: int) -> int:
    """The most lags of so many channels that the records support."""
    by_rows = sum(map(len, y)) // (_ROWS_A_COLUMN * channels)
    return max(min(_MOST_LAGS, _MOST_COLUMNS // channels, by_rows, max(map(len, y)) // 4), 1)


def past(signals: np.ndarray, lags: int) -> np.ndarray:
    """For each sample from `lags` on, the samples before it, the latest first."""
    return np.hstack([signals[lags - k : len(signals) - k] for k in range(1, lags + 1)])


def cholesky(table: np.ndarray) -> np.ndarray:
    """The lower factor of the mean products of a table's columns."""
    gram = table.T @ table / len(table)
    return np.linalg.cholesky(gram + RIDGE * max(gram.max(), 1) * np.eye(len(gram)))


def bridged(y: np.ndarray) -> np.ndarray:
    """Straight lines across missing outputs: good enough for a start, or a first look."""
    filled, times = np.nan_to_num(y), np.arange(len(y))
    for channel, measured in zip(filled.T, ~np.isnan(y).T, strict=True):
        if measured.any() and not measured.all():
            channel[:] = np.interp(times, times[measured], channel[measured])
    return filled
