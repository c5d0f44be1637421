"""Records laid end to end, and the windows that a loss is summed over."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .scores import UNSCORED


def warm_up(length: np.ndarray | int) -> np.ndarray:
    """How many samples at the start of a window of this length only set the state."""
    return np.clip(length // 8, np.minimum(4, length // 2), UNSCORED)


@dataclass(frozen=True, eq=False)
class Samples:
    """Whitened records. Record i holds the rows from ``bounds[i]`` up to ``bounds[i + 1]``.

    Windows are arrays with a row (first, end) for each; none crosses a bound.
    """

    u: np.ndarray
    y: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, u: Sequence[np.ndarray], y: Sequence[np.ndarray]) -> "Samples":
        bounds = np.cumsum([0, *map(len, y)])
        return cls(np.concatenate(u, dtype=float), np.concatenate(y, dtype=float), bounds)

    @property
    def records(self) -> np.ndarray:
        """A window for each record."""
        return np.column_stack([self.bounds[:-1], self.bounds[1:]])

    @property
    def longest(self) -> int:
        return int(np.diff(self.bounds).max())

    def cut(self, windows: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The inputs and the outputs of each window."""
        return [self.u[a:b] for a, b in windows], [self.y[a:b] for a, b in windows]

    def delayed(self, delays: Sequence[int]) -> "Samples":
        """With each input later by so many samples, and constant before its record."""
        firsts = np.repeat(self.bounds[:-1], np.diff(self.bounds))[:, None]
        rows = np.maximum(np.arange(len(self.u))[:, None] - np.array(delays, int), firsts)
        return Samples(np.take_along_axis(self.u, rows, axis=0), self.y, self.bounds)


def lengths_of(windows: np.ndarray) -> np.ndarray:
    return windows[:, 1] - windows[:, 0]


def ages_in(windows: np.ndarray) -> np.ndarray:
    """For each sample of the windows, end to end, how many of its window came before it."""
    lengths = lengths_of(windows)
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def is_settled(windows: np.ndarray) -> np.ndarray:
    """For each sample of the windows, whether the warm-up is over."""
    lengths = lengths_of(windows)
    return ages_in(windows) >= np.repeat(warm_up(lengths).clip(1), lengths)


def rows_of(windows: np.ndarray) -> np.ndarray:
    return np.repeat(windows[:, 0], lengths_of(windows)) + ages_in(windows)


def shortened(windows: np.ndarray, most: float) -> np.ndarray:
    """Each window in equal parts of at most `most` samples."""
    edges = (np.linspace(a, b, int(np.ceil((b - a) / most)) + 1).astype(int) for a, b in windows)
    return np.array([part for each in edges for part in pairwise(each)])
