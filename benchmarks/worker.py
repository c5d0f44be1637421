"""Runs one task in a process of its own: ``python -m benchmarks.worker MODULE:FUNCTION FOLDER``.

A task takes the arrays and numbers of FOLDER/in.npz as keywords. It returns its results, or the
`Work` that gives them; they go to FOLDER/out.npz. `Work` is then measured once for each request
on the standard input. This module needs NumPy alone, so that it runs in any environment.
"""

import os
import pkgutil
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Arrays = Mapping[str, Any]


class Work(NamedTuple):
    """A computation to repeat, and the form that it is written in. Its first result is checked."""

    run: Callable[[], Arrays]
    form: str = ""


def seconds(work: Work) -> float:
    """CPU time of all threads: on one core, the wall time less what other processes took."""
    start = time.process_time()
    work.run()
    return time.process_time() - start


def allocated(work: Work) -> float:
    """The peak, in bytes, of what Python and NumPy allocate during one run."""
    tracemalloc.start()
    work.run()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def fastest(forms: Iterable[Any], build: Callable[[Any], Work]) -> Any:
    """The form whose work takes least time. Of three runs, the first may compile."""

    def best_time(form: Any) -> float:
        work = build(form)
        return min(seconds(work) for _ in range(3))

    return min(forms, key=best_time)


def load(path: Path) -> dict[str, Any]:
    """The contents of an .npz file, with numbers and text as plain Python values."""
    with np.load(path) as file:
        return {name: value if value.ndim else value.item() for name, value in file.items()}


def main(task: str, folder: Path) -> None:
    # Whatever a library prints must not be taken for a reply.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    work = pkgutil.resolve_name(task)(**load(folder / "in.npz"))
    results, form = (work, "") if isinstance(work, Mapping) else (work.run(), work.form)
    np.savez(folder / "out.npz", **results)
    print(form, file=replies)
    for request in sys.stdin:
        print({"seconds": seconds, "allocated": allocated}[request.strip()](work), file=replies)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
