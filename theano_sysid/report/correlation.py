"""Correlations over several experiments with missing samples."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

LEVEL = 0.99
_SIGMAS = NormalDist().inv_cdf((1 + LEVEL) / 2)

Signal = Sequence[np.ndarray]


class Correlation(NamedTuple):
    """Values by lag, NaN where no pair was measured. By chance, 99% lie within ± `band`."""

    lags: np.ndarray
    values: np.ndarray
    band: np.ndarray

    @property
    def excess(self) -> float:
        """The largest value, in bands."""
        return float(np.nan_to_num(np.abs(self.values) / self.band).max())


def autocorrelation(signal: Signal, most: int) -> Correlation:
    """At lags 1 to `most`, for one vector an experiment; the band is that of white noise."""
    lags, joined = np.arange(1, most + 1), _standardised(signal, most)
    values, pairs = _mean_products(joined, joined, lags)
    return Correlation(lags, values, _SIGMAS / np.sqrt(pairs))


def cross_correlation(later: Signal, earlier: Signal, most: int) -> Correlation:
    """Of ``later[t + lag]`` with ``earlier[t]``, at lags from −`most` to `most`.

    The band is that of independent signals, each with its own colour (Bartlett's formula).
    """
    lags = np.arange(-most, most + 1)
    a, b = _standardised(later, most), _standardised(earlier, most)
    values, pairs = _mean_products(a, b, lags)
    colours = [_mean_products(x, x, lags[lags > 0])[0] for x in (a, b)]
    # A truncated sum can fall below zero; the floor keeps the band open.
    variance = max(1 + 2 * np.nansum(colours[0] * colours[1]), 0.1)
    return Correlation(lags, values, _SIGMAS * np.sqrt(variance / pairs))


def _standardised(signal: Signal, gap: int) -> np.ndarray:
    """The experiments end to end, parted by so many NaN that no pair spans a join."""
    parted = np.concatenate([np.append(part, np.full(gap, np.nan)) for part in signal])
    known = parted[np.isfinite(parted)]
    if not len(known) or known.min() == known.max():
        return np.full(len(parted), np.nan)
    # The squares of a diverging run would overflow, and its errors would pass for white.
    size = np.abs(known).max()
    return (parted / size - np.mean(known / size)) / np.std(known / size)


def _mean_products(a: np.ndarray, b: np.ndarray, lags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a[t + lag]·b[t] where both are known, and the number of such pairs."""

    def sums(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.array([x[k:] @ y[: len(y) - k] if k >= 0 else x[:k] @ y[-k:] for k in lags])

    pairs = sums(np.isfinite(a).astype(float), np.isfinite(b).astype(float))
    pairs[pairs == 0] = np.nan
    return sums(*(np.where(np.isfinite(x), x, 0) for x in (a, b))) / pairs, pairs
