"""Times a controller's solves one by one, on either side of a case. Needs NumPy alone."""

import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from .worker import Arrays, Work, fastest

# Starts a run, which gives the cost of each solve in turn.
Solves = Callable[[], Iterator[float]]
_ROUNDS = 5


def _timed(solves: Solves) -> tuple[list[float], list[float]]:
    costs, seconds, run = [], [], solves()
    start = time.process_time()
    for cost in run:
        seconds.append(time.process_time() - start)
        costs.append(cost)
        start = time.process_time()
    return costs, seconds


def solves_work(solves: Solves, form: str = "") -> Work:
    """Its results are the costs, and the best of several CPU times for each solve."""
    costs, seconds = zip(*(_timed(solves) for _ in range(_ROUNDS)), strict=True)
    # As logarithms, so that the cheap solves near the reference must agree as well.
    results = {"log costs": np.log(costs[0]), "seconds": np.min(seconds, axis=0)}

    def run() -> Arrays:
        for _ in solves():
            pass
        return results

    return Work(run, form)


def fastest_solves(forms: Mapping[str, Solves]) -> Work:
    form = fastest(forms, lambda form: Work(lambda: {"costs": list(forms[form]())}))
    return solves_work(forms[form], form)
