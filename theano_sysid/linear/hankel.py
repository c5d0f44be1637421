"""The triangular factor of a block Hankel matrix, which is never held whole."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .statespace import Records, with_ones

_BLOCK_ROWS = 2048
# The factor is that of data with white noise of this deviation, so it is always invertible.
_RIDGE = 1e-11
# Least variance that the other columns may leave unexplained for a Gram matrix to resolve it.
_GRAM_RESOLUTION = 1e-9
_FILL_LAGS = 30
_FILL_ROWS = 20_000


def window_count(y: Records, length: int) -> int:
    """Count the windows of ``length`` samples that cross no join between records."""
    return sum(max(len(record) - length + 1, 0) for record in y)


def triangular_factor(matrix: np.ndarray) -> np.ndarray:
    """Return the ``R`` of a QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def hankel_factor(u: Records, y: Records, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of the windows ``[u₀, y₀, u₁, y₁, …]``, and ``F`` with covariance ``F'F``."""
    signals = _complete_signals(u, y, length)
    gram = np.asarray(sum(block.T @ block for block in _windows(signals, length)))
    count = gram[0, 0]
    gram /= count
    if np.linalg.eigvalsh(gram)[0] > _GRAM_RESOLUTION * gram[1:, 1:].diagonal().max():
        factor = np.linalg.cholesky(gram).T
    else:
        # Squaring lost half the digits, which noise-free and oversampled data need.
        factor = _RIDGE * np.sqrt(count) * np.eye(len(gram))
        for block in _windows(signals, length):
            factor = triangular_factor(np.vstack([factor, block]))
        factor /= np.sqrt(count)
    return gram[0, 1:], factor[1:, 1:]


def _windows(signals: Records, length: int) -> Iterator[np.ndarray]:
    """Yield blocks whose rows are a one, then a window of a signal."""
    for signal in signals:
        if len(signal) < length:
            continue
        channels = signal.shape[1]
        windows = sliding_window_view(signal.ravel(), length * channels)[::channels]
        for start in range(0, len(windows), _BLOCK_ROWS):
            part = windows[start : start + _BLOCK_ROWS]
            yield np.column_stack([np.ones(len(part)), part])


def _complete_signals(u: Records, y: Records, length: int) -> list[np.ndarray]:
    """Return ``[u, y]`` without gaps: cut at them if enough is left, or else filled in."""
    signals = [np.hstack(record, dtype=float) for record in zip(u, y, strict=True)]
    if not any(np.isnan(record).any() for record in y):
        return signals
    stretches = [part for signal in signals for part in _stretches(signal, length)]
    left = window_count(stretches, length)
    if left >= max(4 * length * signals[0].shape[1], window_count(y, length) / 4):
        return stretches
    gaps = np.sum([np.isnan(signal).sum(axis=0) for signal in signals], axis=0)
    complete = gaps == 0
    for channel in np.argsort(gaps, kind="stable")[complete.sum() :]:
        _fill(signals, channel, complete)
    return signals


def _stretches(signal: np.ndarray, length: int) -> list[np.ndarray]:
    edges = np.r_[-1, np.flatnonzero(np.isnan(signal).any(axis=1)), len(signal)]
    return [signal[edges[i] + 1 : edges[i + 1]] for i in np.flatnonzero(np.diff(edges) > length)]


def _fill(signals: Records, channel: int, complete: np.ndarray) -> None:
    """Fill a channel by regression on the complete ones, plus its interpolated residual.

    Interpolation alone would hide fast dynamics, and show its own smoothness as extra states.
    """
    measured = [np.flatnonzero(~np.isnan(signal[:, channel])) for signal in signals]
    count = sum(map(len, measured))
    lags = int(np.clip(count // (5 * complete.sum() + 1), 1, _FILL_LAGS))
    padded = [np.pad(signal[:, complete], [(lags - 1, 0), (0, 0)]) for signal in signals]
    pasts = [sliding_window_view(signal, lags, axis=0) for signal in padded]
    picks = [rows[:: count // _FILL_ROWS + 1] for rows in measured]
    regressors = np.concatenate([past[rows] for past, rows in zip(pasts, picks, strict=True)])
    target = np.concatenate([s[rows, channel] for s, rows in zip(signals, picks, strict=True)])
    design = with_ones(regressors.reshape(len(target), lags * complete.sum()))
    weights = np.linalg.lstsq(design, target, rcond=1e-3)[0]
    for signal, past, rows in zip(signals, pasts, measured, strict=True):
        guess = np.einsum("tcl,cl->t", past, weights[:-1].reshape(-1, lags)) + weights[-1]
        if len(rows):
            guess += np.interp(np.arange(len(guess)), rows, signal[rows, channel] - guess[rows])
        signal[:, channel] = guess
