"""Work shared among the cores. The kernels release the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from joblib import cpu_count

T = TypeVar("T")
R = TypeVar("R")


def on_all_cores(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` in threads."""
    with ThreadPoolExecutor(cpu_count()) as pool:
        return list(pool.map(lambda item: quietly(lambda: function(item)), items))


def quietly(work: Callable[[], R]) -> R:
    # A poor candidate may overflow. It then scores infinity, and loses.
    with np.errstate(all="ignore"):
        return work()
