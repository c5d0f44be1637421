"""Records laid out as one table, and the windows that training cuts from it."""

from typing import NamedTuple

import numpy as np

from ..data.dataset import Dataset
from .scores import UNSCORED, hide_second_half, mean_square

_COINS = 2**16
_TOUR_WINDOWS = 40_000
_SHORT_WALK = 6
# A coin of -1 is below any epsilon, and one of 2 is above it.
FED, FREE = -1.0, 2.0


class RecordTable:
    """Rows of [u, y]. Unmeasured rows follow each record, so no window reaches the next one."""

    def __init__(self, data: Dataset, padding: int, dtype: str) -> None:
        self.lengths = np.array([len(y) for y in data.y])
        self.firsts = np.cumsum([0, *(self.lengths[:-1] + padding)])
        size = self.firsts[-1] + self.lengths[-1] + padding
        self.rows = np.zeros((size, data.inputs + data.outputs), dtype)
        self.rows[:, data.inputs :] = np.nan
        for first, u, y in zip(self.firsts, data.u, data.y, strict=True):
            self.rows[first : first + len(y)] = np.hstack([u, y])


class Walks:
    """Consecutive windows for truncated BPTT, with coins for scheduled sampling.

    Each window of the batch walks through a record from a random offset, carrying its state, and
    then moves to another. A walk's first window only warms the state up: it is fed every
    measurement and is not scored. With `cold_starts`, walks are short and most of that window is
    scored, which teaches a network to find its state quickly.
    """

    def __init__(
        self,
        table: RecordTable,
        window: int,
        batch: int,
        rng: np.random.Generator,
        cold_starts: bool = False,
    ) -> None:
        self.window, self.rng = window, rng
        # Scraps that end before anything is scored would only crowd the batch.
        usable = np.flatnonzero(table.lengths >= min(window // 5 + 1, table.lengths.max()))
        passes = -(-_TOUR_WINDOWS * window // int(table.lengths[usable].sum()))
        records = rng.permutation(np.tile(usable, passes))
        lengths = table.lengths[records]
        offsets = rng.integers(np.clip(lengths - 2 * window, 1, window))
        counts = -(-(lengths - offsets) // window)
        place = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        self.tour = np.repeat(table.firsts[records] + offsets, counts) + place * window
        self.carry = (place % _SHORT_WALK if cold_starts else place) > 0
        self.positions = rng.integers(len(self.tour), size=batch)
        self.begun = False
        # Evenly spread values, shuffled: the share below epsilon is epsilon, however small.
        coins = (rng.permutation(_COINS) + 0.5) / _COINS
        scored = cold_starts & (np.arange(window) >= window // 5)
        self.plan = np.r_[np.c_[np.full(window, FED), scored], np.c_[coins, np.ones(_COINS)]]

    def take(self, updates: int) -> tuple[np.ndarray, np.ndarray]:
        """Starts in the table and in `plan`, (updates, 2, batch), and where to carry the state."""
        stops = (self.positions + np.arange(updates + 1)[:, None]) % len(self.tour)
        stops, self.positions = stops[:-1], stops[-1]
        carry = self.carry[stops]
        carry[0] &= self.begun
        self.begun = True
        coins = self.rng.integers(self.window, _COINS + 1, size=stops.shape)
        return np.stack([self.tour[stops], coins * carry], axis=1), carry


class Trial(NamedTuple):
    """Held-out windows, (windows, steps, channels): what a model is fed, and what it must hit.

    `fed` is NaN where the model runs free, and `target` where it is not scored.
    """

    u: np.ndarray
    fed: np.ndarray
    target: np.ndarray

    @classmethod
    def of_halves(cls, data: Dataset) -> "Trial":
        """The paper's total loss, on records of one length."""
        y = np.stack(data.y)
        target = y.copy()
        target[:, :UNSCORED] = np.nan
        return cls(np.stack(data.u), hide_second_half(y), target)

    def loss(self, y_hat: np.ndarray) -> float:
        """The mean squared error; infinite for a run that overflowed."""
        loss = mean_square(self.target, y_hat)
        return loss if np.isfinite(loss) else np.inf
