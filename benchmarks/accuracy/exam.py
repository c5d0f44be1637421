"""What a method is given, and what it hands back. NumPy alone, for the peers' environment."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..worker import Arrays


class Exam(NamedTuple):
    """The training records and the test inputs, each end to end.

    A free run gets only the first `n` outputs of each test, and the rest are NaN. A forecast of
    `horizon` samples gets them all, and must use none later than that before its own row.
    """

    name: str
    dt: float  # 0 if unknown
    n: int
    horizon: int  # 0 for a free run
    u: np.ndarray
    y: np.ndarray
    lengths: np.ndarray
    test_u: np.ndarray
    test_y: np.ndarray
    test_lengths: np.ndarray

    @property
    def records(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The inputs and the outputs of each training record."""
        edges = np.cumsum(self.lengths)[:-1]
        return np.split(self.u, edges), np.split(self.y, edges)

    def split(self, joined: np.ndarray) -> list[np.ndarray]:
        """One array for each test."""
        return np.split(joined, np.cumsum(self.test_lengths)[:-1])

    def run(self, predict: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """``predict(u, the outputs that it may see)`` for all tests, end to end."""
        tests = zip(self.split(self.test_u), self.split(self.test_y), strict=True)
        return np.concatenate([predict(u, y if self.horizon else y[: self.n]) for u, y in tests])

    def answer(
        self,
        predict: Callable[[Any, np.ndarray, np.ndarray], np.ndarray],
        models: Sequence[tuple[float, Any]],
    ) -> Arrays:
        """The predictions, ``predict(model, u, y)``, of models, and the seconds that each took."""
        runs = [self.run(partial(predict, model)) for _, model in models]
        return {"seconds": [seconds for seconds, _ in models], "predicted": runs}
