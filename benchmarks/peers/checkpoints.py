"""A peer's clock, and its models as judged on held-out training data."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

_SHARES_SCORED = (1 / 8, 1 / 4, 1 / 2)
_MOST_CHECKS = 200
# Training goes on for this many times as long as a check took.
_TRAINING_PER_CHECK = 12


class Checkpoint(NamedTuple):
    seconds: float
    loss: float
    model: Any


class Checkpoints:
    """`judge` turns what is being trained into its held-out loss and a copy to keep."""

    def __init__(self, seconds: float, judge: Callable[[Any], tuple[float, Any]]) -> None:
        self.kept: list[Checkpoint] = []
        self._seconds, self._judge = seconds, judge
        self._start, self._due = time.perf_counter(), 0.0

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    @property
    def share_spent(self) -> float:
        return self.elapsed / self._seconds

    def check(self, trained: Any) -> None:
        before = self.elapsed
        loss, model = self._judge(trained)
        now = self.elapsed
        self.kept.append(Checkpoint(now, math.inf if math.isnan(loss) else loss, model))
        # The first check may compile, which says nothing of the next.
        cost = now - before if len(self.kept) > 1 else 0
        self._due = now + max(self._seconds / _MOST_CHECKS, _TRAINING_PER_CHECK * cost)

    def check_if_due(self, trained: Any) -> None:
        if self.elapsed >= self._due:
            self.check(trained)


def best_over_time(kept: list[Checkpoint]) -> list[tuple[float, Any]]:
    """The best model so far at a few times, the last of which is the end of training."""
    end = max(checkpoint.seconds for checkpoint in kept)
    return [
        (seconds, min(so_far, key=lambda checkpoint: checkpoint.loss).model)
        for seconds in (*(share * end for share in _SHARES_SCORED), end)
        if (so_far := [checkpoint for checkpoint in kept if checkpoint.seconds <= seconds])
    ]
