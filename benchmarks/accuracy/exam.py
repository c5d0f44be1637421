"""What a method is given, and what it hands back. NumPy alone, for the peers' environment."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..worker import Arrays


class Exam(NamedTuple):
    """The training records and the test inputs. Of each test's outputs it holds only the first."""

    name: str
    dt: float  # 0 if unknown
    u: np.ndarray  # (records, samples, inputs)
    y: np.ndarray  # (records, samples, outputs)
    test_u: np.ndarray  # the tests end to end: (samples, inputs)
    test_lengths: np.ndarray
    test_y: np.ndarray  # (tests, n, outputs)

    def split(self, joined: np.ndarray) -> list[np.ndarray]:
        """One array for each test."""
        return np.split(joined, np.cumsum(self.test_lengths)[:-1])

    def answer(
        self,
        simulate: Callable[[Any, np.ndarray, np.ndarray], np.ndarray],
        models: Sequence[tuple[float, Any]],
    ) -> Arrays:
        """The free runs, ``simulate(model, u, first y)``, of models and the seconds each took."""
        tests = list(zip(self.split(self.test_u), self.test_y, strict=True))
        runs = [np.concatenate([simulate(model, u, y) for u, y in tests]) for _, model in models]
        return {"seconds": [seconds for seconds, _ in models], "predicted": runs}
