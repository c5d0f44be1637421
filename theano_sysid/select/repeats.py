"""Inputs that repeat: periodic ones, and experiments that were run again."""

import numpy as np
from scipy import fft

from ..optimise.samples import Samples

# Two stretches of input are the same if they differ by less than this share of their variance.
_MISMATCH = 0.1
# A shorter period cannot be cut into folds.
_SHORTEST_PERIOD = 64


def first_seen(samples: Samples) -> np.ndarray:
    """For each row, the first at which the inputs ran the same course; mostly the row itself.

    What a model gets wrong repeats with the input, so it could be learned from the other repeats.
    """
    rows, originals = np.arange(len(samples.u)), dict[int, list[tuple[int, np.ndarray]]]()
    for first, end in samples.records:
        u = samples.u[first:end] - samples.u[first:end].mean(axis=0)
        alike = originals.setdefault(len(u), [])
        for start, other in alike:
            if np.sum((u - other) ** 2) < _MISMATCH * np.sum(u**2 + other**2):
                rows[first:end] = rows[start : start + len(u)]
                break
        else:
            alike.append((first, u))
            rows[first:end] = first + np.arange(len(u)) % _period(u)
    return rows


def _period(u: np.ndarray) -> int:
    """The first lag at which the signals match again, or else their length (as in YIN)."""
    mismatch = _mismatches(u)
    matches = (mismatch < _MISMATCH) & (np.maximum.accumulate(mismatch) > 1)
    if not matches.any():
        return len(u)
    first = int(matches.argmax())
    period = first + int(mismatch[first : 3 * first // 2].argmin())
    return period if period >= _SHORTEST_PERIOD else len(u)


def _mismatches(u: np.ndarray) -> np.ndarray:
    """Σ |u[t] − u[t − lag]|² over the energy of both, for lags that leave a third in common."""
    size, lags = fft.next_fast_len(2 * len(u), True), np.arange(2 * len(u) // 3)
    power = sum((np.abs(fft.rfft(each, size)) ** 2 for each in u.T), np.zeros(size // 2 + 1))
    energy = np.append(0, np.sum(u**2, axis=1)).cumsum()
    both = energy[len(u) - lags] + energy[-1] - energy[lags]
    return 1 - 2 * fft.irfft(power, size)[lags] / (both + 1e-9 * energy[-1] + 1e-300)
