"""Many records of one length, as `simulate` takes them: (records, samples, channels)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.dataset import as_signal, check_samples


def is_batch(values: Any) -> bool:
    """Whether it is an array with three axes, or a list of tables."""
    if isinstance(values, list | tuple):
        return bool(values) and np.ndim(values[0]) == 2
    return getattr(values, "ndim", 0) == 3


def as_batch(values: Any, what: str, names: Sequence[str], missing: bool = False) -> np.ndarray:
    """Check each record as `as_signal` does, and return them as one float64 array."""
    check_samples(sum(map(len, values)), f"{what}, over all its records,")
    is_plain = type(values) is np.ndarray and values.dtype.kind in "iuf"
    if is_plain and values.shape[2] == len(names) and np.isfinite(values).all():
        return np.asarray(values, np.float64)
    records = [as_signal(each, f"{what}[{i}]", names, missing) for i, each in enumerate(values)]
    if len(lengths := sorted({len(record) for record in records})) > 1:
        raise ValueError(
            f"the records of {what} have from {lengths[0]} to {lengths[-1]} samples; "
            "give them one length, or simulate them one at a time"
        )
    return np.array(records) if records else np.empty((0, 0, len(names)))


def first_outputs(y_init: Any, names: Sequence[str], records: int, samples: int) -> np.ndarray:
    """`y_init` for each of the records of an input. One table serves them all."""
    if is_batch(y_init):
        start = as_batch(y_init, "y_init", names, missing=True)
        if len(start) != records:
            raise ValueError(f"y_init has {len(start)} records but u has {records}")
    elif y_init is not None and np.size(y_init):
        start = as_signal(y_init, "y_init", names, missing=True)[None]
    else:
        start = np.empty((1, 0, len(names)))
    if start.shape[1] > samples:
        raise ValueError(f"y_init has {start.shape[1]} samples, more than the {samples} of u")
    return np.broadcast_to(start, (records, *start.shape[1:]))
