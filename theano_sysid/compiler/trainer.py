"""What every back end's trainer offers: many gradient updates a call, for several models."""

from collections.abc import Sequence

import numpy as np

from ..graphs.loop import Loop, Weights
from ..graphs.updates import Rule
from .layout import FlatWeights


class Trainer:
    """Minimises the mean of a loop's output over windows cut from tables.

    Parameters
    ----------
    loop, rule
        The graphs of the loss and of the update.
    weights
        The start of each model.
    tables
        One for each stream of the loop, shared by the models: a row for each sample, with the
        stream's sequences side by side.
    batch, steps
        The number of windows in an update, and their length.
    """

    def __init__(
        self,
        loop: Loop,
        rule: Rule,
        weights: Sequence[Weights],
        tables: Sequence[np.ndarray],
        batch: int,
        steps: int,
    ) -> None:
        self.loop, self.rule, self.batch, self.steps = loop, rule, batch, steps
        self.flat = FlatWeights(loop.shapes)
        self.scalars = ["rate", *loop.scalars]
        self.tables = as_tables(loop, tables)
        self.models = len(weights)
        start = np.zeros((self.models, 1 + len(rule.slots), self.flat.size), loop.dtype)
        start[:, 0] = [self.flat.pack(model) for model in weights]
        self._prepare(start)

    def advance(
        self, starts: np.ndarray, carry: np.ndarray | bool, **scalars: np.ndarray | float
    ) -> np.ndarray:
        """Run updates, and return the loss before each, shaped (models, updates).

        Parameters
        ----------
        starts : (models, updates, streams, batch)
            The first row of each window in each table.
        carry : (models, updates, batch)
            Where true, a window starts from the state that its forerunner ended in, with no
            gradient through it; elsewhere from zero.
        scalars : (updates,)
            The `rate`, and each scalar of the loop.
        """
        models, updates = self.models, starts.shape[1]
        if starts.shape != (models, updates, len(self.tables), self.batch):
            raise ValueError(f"window starts of shape {starts.shape} do not fit this trainer")
        schedule = np.empty((updates, len(self.scalars)), self.loop.dtype)
        for column, name in enumerate(self.scalars):
            schedule[:, column] = scalars[name]
        carried = np.ascontiguousarray(np.broadcast_to(carry, (models, updates, self.batch)), "i8")
        return self._advance(checked_starts(starts, self.steps, self.tables), carried, schedule)

    def weights(self) -> list[Weights]:
        """A copy of each model's present weights."""
        return [self.flat.unpack(flat) for flat in self._flat_weights()]

    def _prepare(self, start: np.ndarray) -> None:
        """Take the weights and slots, shaped (models, 1 + slots, size)."""
        raise NotImplementedError

    def _advance(self, starts: np.ndarray, carry: np.ndarray, schedule: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _flat_weights(self) -> np.ndarray:
        raise NotImplementedError


def as_tables(loop: Loop, tables: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The tables as kernels read them."""
    for table, stream in zip(tables, loop.streams, strict=True):
        if table.shape[1:] != (sum(stream.values()),):
            raise ValueError(f"a table of shape {table.shape} does not hold {dict(stream)}")
    return [np.ascontiguousarray(table, loop.dtype) for table in tables]


def checked_starts(starts: np.ndarray, steps: int, tables: Sequence[np.ndarray]) -> np.ndarray:
    """Window starts, shaped (..., streams, windows), as kernels read them: without a check."""
    for stream, table in enumerate(tables):
        rows = starts[..., stream, :]
        if rows.size and not 0 <= rows.min() <= rows.max() <= len(table) - steps:
            raise ValueError(f"a window of {steps} steps leaves its table of {len(table)} rows")
    return np.ascontiguousarray(starts, np.int64)
