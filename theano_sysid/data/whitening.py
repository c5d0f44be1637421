"""Shift and scale each channel to zero mean and unit variance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .dataset import Dataset

_BLOCK = 1 << 18
# A channel that varies by no more than this share of its size holds only rounding error.
_ROUNDING = 4 * np.finfo(np.float64).eps


class Whitening(NamedTuple):
    """Mean and standard deviation of each channel, in float64."""

    u_mean: np.ndarray
    u_scale: np.ndarray
    y_mean: np.ndarray
    y_scale: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset) -> Whitening:
        """The statistics of all measured samples, over all experiments.

        Raises
        ------
        ValueError
            If a channel is constant or never measured.
        """
        return cls(
            *_statistics(dataset.u, dataset.input_names, "input"),
            *_statistics(dataset.y, dataset.output_names, "output"),
        )

    def inputs(self, u: np.ndarray) -> np.ndarray:
        """Whiten inputs of shape ``(..., inputs)``."""
        return (u - self.u_mean) / self.u_scale

    def outputs(self, y: np.ndarray) -> np.ndarray:
        """Whiten outputs of shape ``(..., outputs)``; NaN stays NaN."""
        return (y - self.y_mean) / self.y_scale

    def restore(self, y: np.ndarray) -> np.ndarray:
        """Take whitened outputs back to the user's units."""
        return y * self.y_scale + self.y_mean

    def apply(self, dataset: Dataset) -> Dataset:
        """Whiten every experiment."""
        return dataset.with_records(
            [self.inputs(u) for u in dataset.u], [self.outputs(y) for y in dataset.y]
        )


def _statistics(
    records: Sequence[np.ndarray], names: Sequence[str], side: str
) -> tuple[np.ndarray, np.ndarray]:
    mean, scale = np.empty(len(names)), np.empty(len(names))
    for channel, name in enumerate(names):
        mean[channel], scale[channel] = _moments(records, channel, f"{side} {name!r}")
    return mean, scale


def _moments(records: Sequence[np.ndarray], channel: int, label: str) -> tuple[float, float]:
    extents = [(len(x), x.min(), x.max()) for x in _measured(records, channel)]
    if not extents:
        raise ValueError(f"{label} is never measured: all its samples are missing")
    counts, lows, highs = zip(*extents, strict=True)
    count, low, high = sum(counts), min(lows), max(highs)
    span = high - low
    if span <= _ROUNDING * max(abs(low), abs(high)):
        step = ", or include samples from before its step" * label.startswith("input")
        raise ValueError(f"{label} is constant at {low:g}, so it tells nothing; leave it out{step}")
    # Sums run over values mapped to [0, 1]: no offset cancels, and no square overflows.
    mean = sum(((x - low) / span).sum() for x in _measured(records, channel)) / count
    squares = sum((((x - low) / span - mean) ** 2).sum() for x in _measured(records, channel))
    return low + span * mean, span * np.sqrt(squares / count)


def _measured(records: Sequence[np.ndarray], channel: int) -> Iterator[np.ndarray]:
    """The measured values of one channel, in blocks that are never empty."""
    for record in records:
        for start in range(0, len(record), _BLOCK):
            block = record[start : start + _BLOCK, channel]
            block = block[~np.isnan(block)]
            if len(block):
                yield block
