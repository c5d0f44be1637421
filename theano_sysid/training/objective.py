"""What a residual model is trained on: windows that set the state, then run free."""

from typing import NamedTuple

import numpy as np

from .windows import FED, FREE, RecordTable

_LEAST_FED = 8


def forecast_period(horizon: int) -> int:
    """Forecasts of `horizon` steps begin this often; measurements are fed between them."""
    return horizon + max(horizon, _LEAST_FED)


class Objective(NamedTuple):
    """`warm` unscored measurements, then `length` scored steps.

    These run free; with a `horizon` they are forecasts of that length and fed steps in turn, and
    with 0 they are all fed.
    """

    warm: int
    length: int
    horizon: int | None = None

    @property
    def steps(self) -> int:
        return self.warm + self.length

    def plan(self) -> np.ndarray:
        """Rows of [coin, scored]. A window that starts at row i has `warm` − i unscored steps."""
        step = np.arange(-self.warm, self.steps)
        free = step >= 0
        if self.horizon is not None:
            free &= step % forecast_period(self.horizon) < self.horizon
        # Scoring the end of the warm-up keeps the observer a stable one-step predictor.
        return np.c_[np.where(free, FREE, FED), step >= -self.warm // 3]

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
