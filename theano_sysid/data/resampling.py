"""Signals on another grid. Inputs are held; outputs are never made up across a gap."""

from __future__ import annotations

import numpy as np

# An output is interpolated between readings that are closer than this many samples.
_BRIDGED = 1.8
# The low-pass filter: its half-length in new samples, and its cut-off over the new Nyquist rate.
_REACH, _CUTOFF = 16, 0.88


def held(positions: np.ndarray, u: np.ndarray, samples: int) -> np.ndarray:
    """Inputs at samples 0, 1, ..., from rows at rising `positions`.

    A sample has the value in force half-way to the next one, so that no change is late on average.
    """
    rows = np.searchsorted(positions, np.arange(samples) + 0.5) - 1
    return u[np.maximum(rows, 0)]


def interpolated(positions: np.ndarray, y: np.ndarray, samples: int) -> np.ndarray:
    """Outputs at samples 0, 1, ...; NaN far from any reading. At one position, the last counts."""
    grid, result = np.arange(samples), np.full((samples, y.shape[1]), np.nan)
    for values, column in zip(y.T, result.T, strict=True):
        rows = np.flatnonzero(~np.isnan(values))
        rows = rows[np.diff(positions[rows], append=np.inf) > 0]
        if len(rows):
            before, after = _distances(positions[rows], grid)
            near = (np.minimum(before, after) <= 0.5) | (before + after < _BRIDGED)
            column[near] = np.interp(grid[near], positions[rows], values[rows])
    return result


def resampled_length(samples: int, ratio: float) -> int:
    """How many samples cover the same time at `ratio` times the sample time."""
    return int((samples - 1) / ratio + 1e-9) + 1


def resampled(u: np.ndarray, y: np.ndarray, ratio: float) -> tuple[np.ndarray, np.ndarray]:
    """One experiment at `ratio` times its sample time."""
    samples, rows = resampled_length(len(y), ratio), np.arange(len(y))
    if ratio < 1:
        return held(rows / ratio, u, samples), interpolated(rows / ratio, y, samples)
    at = np.arange(samples) * ratio
    new_u, new_y = np.empty((samples, u.shape[1])), np.full((samples, y.shape[1]), np.nan)
    for values, column in zip(u.T, new_u.T, strict=True):
        # An input stands for the whole interval over which it is held, so it is read mid-way.
        column[:] = _low_passed(np.pad(values, _margin(ratio), "edge"), ratio, at + (ratio - 1) / 2)
    for values, column in zip(y.T, new_y.T, strict=True):
        if len(measured := rows[~np.isnan(values)]):
            bridged = np.interp(rows, measured, values[measured])
            padded = np.pad(bridged, _margin(ratio), "reflect", reflect_type="odd")
            near = np.minimum(*_distances(measured, at)) <= ratio / 2
            column[near] = _low_passed(padded, ratio, at[near])
    return new_u, new_y


def _distances(positions: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each point of the grid is from the positions before it and after it."""
    ends = np.r_[-np.inf, positions, np.inf]
    after = np.searchsorted(ends, grid)
    return grid - ends[after - 1], ends[after] - grid


def _margin(ratio: float) -> int:
    return int(np.ceil((_REACH + 1) * ratio))


def _low_passed(padded: np.ndarray, ratio: float, at: np.ndarray) -> np.ndarray:
    """A padded signal without what the new rate would alias, and with no delay."""
    from scipy import ndimage, signal  # slow to import

    taps = signal.firwin(2 * int(_REACH * ratio) + 1, _CUTOFF / ratio, window=("kaiser", 5.0))
    # Without its offset, a constant stays exactly constant.
    smooth = signal.oaconvolve(padded - padded[0], taps, "same")
    return padded[0] + ndimage.map_coordinates(smooth, [at + _margin(ratio)], mode="nearest")
