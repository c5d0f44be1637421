"""The colour of a model's errors."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

# The least mean square of a whitened error. It bounds the likelihood of noise-free data.
ROUNDING = 1e-18
# Each lag is a state of the finished model, so many outputs share them.
MOST_LAGS, _MOST_STATES = 12, 48
_SAMPLES_A_LAG, _MOST_ROWS = 20, 20_000


class Noise(NamedTuple):
    """An autoregression for each output: ``Σₖ taps[i, k] error[t − k, i]`` is white.

    `variances` are those of that sum, and `marginals` those of the errors themselves.
    """

    taps: np.ndarray
    variances: np.ndarray
    marginals: np.ndarray

    @property
    def parameters(self) -> int:
        return int(np.count_nonzero(self.taps[:, 1:]))

    def whitened(self, errors: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """NaN where an error's past is not known."""
        each = [np.convolve(e, taps)[: len(e)] for e, taps in zip(errors.T, self.taps, strict=True)]
        return np.where(ages[:, None] >= self.taps.shape[1] - 1, np.transpose(each), np.nan)

    def deviance(self, errors: np.ndarray, ages: np.ndarray) -> float:
        """−2 log likelihood. An error whose past is not known counts as a lone draw."""
        measured = ~np.isnan(errors)
        complete = has_past(measured, ages, self.taps.shape[1] - 1)
        alone = (errors**2 / self.marginals + np.log(self.marginals))[measured & ~complete]
        return float(complete.sum(axis=0) @ (1 + np.log(self.variances)) + alone.sum())


def fit_noise(errors: np.ndarray, ages: np.ndarray, lags: int = MOST_LAGS) -> Noise:
    """Least squares, with as many of the `lags` as Schwarz's criterion picks.

    `errors` is NaN if unmeasured. `ages` counts the samples since the start of each one's window.
    """
    outputs = errors.shape[1]
    most = min(lags, _MOST_STATES // outputs, ages.max() // _SAMPLES_A_LAG)
    taps, variances = np.zeros((outputs, most + 1)), np.empty(outputs)
    for i, channel in enumerate(errors.T):
        whitening, variances[i] = _autoregression(channel, ages, most)
        taps[i, : len(whitening)] = whitening
    # From the autoregression's own samples, so that wild first errors are not taken for noise.
    late = np.where((ages >= most)[:, None], errors, np.nan)
    marginals = np.fmax(np.nansum(late**2, axis=0) / np.isfinite(late).sum(axis=0), variances)
    return Noise(taps[:, : np.flatnonzero(taps.any(axis=0))[-1] + 1].copy(), variances, marginals)


def has_past(measured: np.ndarray, ages: np.ndarray, lags: int) -> np.ndarray:
    """Which samples are measured, as are the `lags` before them in their window."""
    complete = (measured.T & (ages >= lags)).T
    for lag in range(1, lags + 1):
        complete[lag:] &= measured[:-lag]
    return complete


def _autoregression(errors: np.ndarray, ages: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    measured = ~np.isnan(errors)
    if not measured.any():
        return np.ones(1), 1.0
    # Long lags must not cost most of the samples, where measurements have gaps.
    while 2 * (complete := has_past(measured, ages, most)).sum() < measured.sum():
        most -= 1
    rows = np.flatnonzero(complete[most:])
    past = sliding_window_view(errors, most + 1)[rows[:: len(rows) // _MOST_ROWS + 1]]
    # The latest lag first and the present sample last, so that one factor serves every order.
    gram = (past.T @ past)[np.ix_(*[np.r_[most - 1 : -1 : -1, most]] * 2)] / len(past)
    if not np.isfinite(gram).all():
        return np.ones(1), np.inf
    factor = np.linalg.cholesky(gram + (ROUNDING + 1e-12 * gram.max()) * np.eye(most + 1))
    variances = np.cumsum(factor[-1, ::-1] ** 2)[::-1]
    lags = int(np.argmin(len(past) * np.log(variances) + np.log(len(past)) * np.arange(most + 1)))
    weights = np.linalg.solve(factor[:lags, :lags].T, factor[-1, :lags])
    return np.r_[1, -weights], variances[lags]


def correlation_length(errors: np.ndarray) -> np.ndarray:
    """How many errors of each output are worth one independent one: Σ autocorrelation²."""
    measured = ~np.isnan(errors)
    filled = np.where(measured, errors, 0).clip(-1e30, 1e30)
    power = np.abs(fft.rfft(filled, fft.next_fast_len(len(filled), True), axis=0)) ** 2
    # By Parseval's theorem. A periodogram's square is twice that of the spectrum, on average.
    ratio = np.mean(power**2, axis=0) / (2 * power.mean(axis=0) ** 2 + 1e-300)
    return np.maximum(ratio, 1)
