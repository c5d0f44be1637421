"""What a set of records can support, and how much of it a search reads."""

import math

import numpy as np

from .hankel import window_count
from .statespace import Records

MAX_ORDER = 64
LOW_ORDER = 12
SEARCH_SAMPLES = 24_000

_HORIZONS = (4, 10, 24, 64)
_WINDOW_ENTRIES = 520
_EXCITATION_LAGS = 32
_PIECES = 4
# A short record costs as much time as this many samples.
_RECORD_COST = 200


def sample_count(y: Records) -> int:
    """Count the samples of all records."""
    return sum(map(len, y))


def subset(u: Records, y: Records, samples: int) -> tuple[Records, Records]:
    """Return evenly spread pieces of the records that add up to about ``samples``, at most."""
    measured = [i for i, record in enumerate(y) if not np.isnan(record).all()]
    u, y = [u[i] for i in measured], [y[i] for i in measured]
    if sum(max(len(record), _RECORD_COST) for record in y) > samples:
        length = samples // _PIECES
        pieces = [
            piece
            for inputs, outputs in zip(u, y, strict=True)
            for parts in [math.ceil(len(outputs) / length)]
            for piece in zip(*(np.array_split(s, parts) for s in (inputs, outputs)), strict=True)
            if not np.isnan(piece[1]).all()
        ]
        # Evenly spread in time, so that long records are not outnumbered by short ones.
        ends = np.cumsum([len(outputs) for _, outputs in pieces])
        typical = sum(len(o) * max(len(o), _RECORD_COST) for _, o in pieces) / ends[-1]
        count = max(round(samples / typical), 1)
        chosen = np.unique(np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count))
        u, y = zip(*(pieces[i] for i in chosen), strict=True)
    return u, y


def affordable(samples: int, order: int) -> int:
    """Cut a budget of samples, down to a third, for the cost of a high order."""
    return int(samples * np.clip((LOW_ORDER / order) ** 2, 1 / 3, 1))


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
    if lags < 4:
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
    powers = np.linalg.eigvalsh(np.cov(np.vstack(list(views)), rowvar=False))
    return int(np.sum(powers > max(1e-5 * powers[-1], 1e-20)))
