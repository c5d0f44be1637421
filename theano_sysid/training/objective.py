"""What a residual model is trained on: windows that set the state, then run free."""

from typing import NamedTuple

import numpy as np

from .windows import FED, FREE, RecordTable

_LEAST_FED = 8


class Rhythm(NamedTuple):
    """So many free steps, then so many that are fed their measurement, over and over."""

    free: int
    fed: int

    @classmethod
    def of_forecasts(cls, horizon: int | None) -> "Rhythm":
        """Forecasts of `horizon` steps; for None, one free run."""
        return cls(horizon, max(horizon, _LEAST_FED)) if horizon else cls(1, 0)

    def is_free(self, step: np.ndarray) -> np.ndarray:
        """Steps before 0 are fed."""
        return (step >= 0) & (step % sum(self) < self.free)


class Objective(NamedTuple):
    """`warm` measurements that set the state, then `length` scored steps in some rhythm."""

    warm: int
    length: int
    rhythm: Rhythm = Rhythm.of_forecasts(None)

    @property
    def steps(self) -> int:
        return self.warm + self.length

    def plan(self) -> np.ndarray:
        """Rows of [coin, scored]. A window that starts at row i has a warm-up of `warm` − i."""
        step = np.arange(-self.warm, self.steps)
        # Scoring the end of the warm-up keeps the observer a stable one-step predictor.
        return np.c_[np.where(self.rhythm.is_free(step), FREE, FED), step >= -self.warm // 3]

    def covering(self, table: RecordTable, least: int, most: int) -> np.ndarray:
        """Starts, (2, windows), of evenly spread windows that score every sample about equally.

        There are more where `least` asks for overlap, and fewer where `most` forbids them all.
        """
        spans = np.maximum(table.lengths - self.steps, 0)
        usable = table.lengths > self.warm
        density = max(1.0, least * self.length / (table.lengths[usable] - self.warm).sum())
        counts = usable * np.ceil(spans * density / self.length + 1).astype(int)
        rows = np.concatenate(
            [
                first + np.linspace(0, span, count).astype(int)
                for first, span, count in zip(table.firsts, spans, counts, strict=True)
            ]
        )
        if len(rows) > most:
            rows = rows[np.linspace(0, len(rows) - 1, most).astype(int)]
        return np.stack([rows, np.arange(len(rows)) % 3 * (self.warm // 4)])
