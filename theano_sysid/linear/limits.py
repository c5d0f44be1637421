"""What a set of records can support, and how much of it a search reads."""

import math

import numpy as np

from .hankel import window_count
from .statespace import Records

MAX_ORDER = 64
# Each sample of delay is a state of the finished model.
MAX_DELAY = 1000

_HORIZONS = (4, 10, 24, 64)
_WINDOW_ENTRIES = 520
_EXCITATION_LAGS = 32


def horizons(u: Records, y: Records, order: int | None) -> list[int]:
    """Return the N4SID horizons to try. Refuse records that are too short for the order."""
    outputs = y[0].shape[1]
    channels = u[0].shape[1] + outputs
    longest = sum(window_count(y, 2 * h) > 3 * h * channels for h in range(1, MAX_ORDER + 1))
    needed = math.ceil((order or 1) / outputs)
    if longest < needed:
        subject, limit = "a linear model", ""
        if longest:
            subject, limit = f"order {order}", f", which support order {longest * outputs} at most"
        raise ValueError(
            f"{subject} needs at least {needed * (3 * channels + 2)} training samples in one "
            f"record, but the longest has {max(map(len, y))}{limit}"
        )
    longest = min(longest, max(_WINDOW_ENTRIES // (2 * channels), 2 * needed))
    return sorted({max(min(h, longest), needed) for h in _HORIZONS})


def excited_order(u: Records) -> int | None:
    """Return the highest order that the input can identify, or None if it sets no limit.

    A sum of k sines has a Hankel matrix of rank 2k, and pins down k poles and k zeros.
    """
    record = max(u, key=len)
    lags = min(_EXCITATION_LAGS, len(record) // 4)
    # Steps and pulses hold every frequency, however few of them there are.
    if lags < 4 or (np.mean(np.diff(record, axis=0) == 0, axis=0) > 0.5).any():
        return None
    # An oversampled input only shows its richness at widely spaced lags.
    strides = {1, max(len(record) // (16 * lags), 1), max(len(record) // (2 * lags), 1)}
    ranks = (_hankel_rank(u, i, lags, k) for i in range(record.shape[1]) for k in strides)
    rank = max(ranks, default=0)
    return max(rank // 2, 1) if 0 < rank < lags // 2 else None


def _hankel_rank(u: Records, channel: int, lags: int, stride: int) -> int:
    span = (lags - 1) * stride + 1
    views = (
        np.lib.stride_tricks.sliding_window_view(record[:, channel], span)[:, ::stride]
        for record in u
        if len(record) >= span
    )
    # Each record's own level is no frequency.
    centred = np.vstack([view - view.mean(axis=0) for view in views])
    powers = np.linalg.eigvalsh(centred.T @ centred / len(centred))
    return int(np.sum(powers > max(1e-5 * powers[-1], 1e-20)))
