"""What the user sees of a running fit, and how they end it."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from numbers import Real
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from ..optimise.threads import quietly

R = TypeVar("R")
_BAR = "{desc:<28} {percentage:3.0f}%|{bar}| {elapsed}"
# The rest of a time limit is for finishing the best model.
_SEARCH_SHARE = 0.85
# Seconds of budget that are spent in a second, unless the clock shows that more are.
_LEAST_PACE = 1.5


class Watch:
    """The progress bar, the time limit and Ctrl-C of one fit. It stops when `asked` too."""

    def __init__(
        self, time_limit: float | None, progress: bool, asked: Callable[[], bool] = lambda: False
    ) -> None:
        if time_limit is not None and not (isinstance(time_limit, Real) and float(time_limit) > 0):
            raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
        self._deadline = time.monotonic() + _SEARCH_SHARE * (time_limit or np.inf)
        self._was_stinted = False
        self._stopped, self._asked = threading.Event(), asked
        self._bar = tqdm(total=1.0, bar_format=_BAR, disable=not progress, leave=False)
        self._phase_end = self._phase_size = 0.0

    def stop(self) -> bool:
        """Whether to wind up with the best model so far."""
        if time.monotonic() > self._deadline or self._asked():
            self._stopped.set()
        return self._stopped.is_set()

    @property
    def stopped(self) -> bool:
        """Whether the fit got less than its whole budget."""
        return self._stopped.is_set() or self._was_stinted

    def shares(self, budgets: Sequence[float]) -> Iterator[float]:
        """As each round begins, the share of its budget that lets the last one end in time."""
        begun, spent = time.monotonic(), 0.0
        for number, budget in enumerate(budgets):
            now = time.monotonic()
            pace = max(spent / (now - begun + 1e-9), _LEAST_PACE)
            share = min(pace * max(self._deadline - now, 1e-3) / sum(budgets[number:]), 1)
            self._was_stinted |= share < 1
            spent += share * budget
            yield share

    def phase(self, name: str, until: float) -> None:
        """Begin the work that takes the bar to the share `until`."""
        self._bar.n, self._phase_size = self._phase_end, until - self._phase_end
        self._phase_end = until
        self._bar.set_description_str(name)

    def advance(self, share: float) -> None:
        """Count a share of the present phase as done."""
        with self._bar.get_lock():
            self._bar.update(max(min(share * self._phase_size, self._phase_end - self._bar.n), 0))

    def supervise(self, work: Callable[[], R]) -> R:
        """Do the work in a thread, so that Ctrl-C asks it to stop; a second one abandons it."""
        # One BLAS thread: the cores go to candidates, and sums do not depend on their number.
        with self._bar, threadpool_limits(1):
            pool = ThreadPoolExecutor(1)
            future = pool.submit(quietly, work)
            pool.shutdown(wait=False)
            interrupted = False
            while not future.done():
                try:
                    wait([future], timeout=0.1)
                except KeyboardInterrupt:
                    if interrupted:
                        raise
                    interrupted = True
                    self._stopped.set()
            return future.result()
