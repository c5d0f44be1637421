"""Runs tasks in other processes, ours and the peers', and compares what they return."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from .worker import Arrays, load

ROOT = Path(__file__).parent.parent
PEERS = ROOT / os.environ.get("PEERS", ".venv-peers")
# What the peers compile is kept from run to run.
PEER_CACHE = ROOT / "scratch" / "peer-cache"
_ROUNDS = 7


class BenchmarkError(Exception):
    """A task failed, or two sides computed different things."""


class Task(NamedTuple):
    """`function` is "module:name" below this package; see `benchmarks.worker`."""

    name: str
    function: str
    python: Path
    environment: Mapping[str, str]


def ours(function: str, **environment: str) -> Task:
    """A task in `benchmarks.ours`, for this interpreter."""
    return Task("ours", f"ours.{function}", Path(sys.executable), environment)


def peer(name: str, function: str, **environment: str) -> Task:
    """A task in `benchmarks.peers`, for the interpreter of the peers' environment."""
    return Task(name, f"peers.{function}", PEERS / "bin" / "python", environment)


def use_one_core() -> None:
    """Confine this process, and all that it starts, to the same single core."""
    if not hasattr(os, "sched_setaffinity"):
        raise BenchmarkError("holding every side to one core needs Linux")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for library in "OMP", "OPENBLAS", "MKL", "NUMBA":
        os.environ[f"{library}_NUM_THREADS"] = "1"


@contextmanager
def two_cores() -> Iterator[None]:
    """Add a second core, for a fit."""
    one = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {*one, max(max(one) - 1, 0)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, one)


class Worker:
    """A task that has run once, and waits to be measured."""

    def __init__(self, task: Task, process: subprocess.Popen[str], folder: Path) -> None:
        self.task, self._process, self._folder = task, process, folder
        self.form = self._reply()
        self.results = load(folder / "out.npz")

    def measure(self, quantity: str) -> float:
        """One more run's "seconds", or the bytes that it "allocated"."""
        print(quantity, file=self._process.stdin, flush=True)
        return float(self._reply())

    def _reply(self) -> str:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return line.strip()
        log = (self._folder / "log").read_text(errors="replace")
        status = self._process.wait()
        raise BenchmarkError(f"{self.task.function} ended with status {status}:\n{log[-4000:]}")


@contextmanager
def started(task: Task, arguments: Arrays) -> Iterator[Worker]:
    """Run a task in a fresh process, which lives as long as the context."""
    if not task.python.exists():
        raise BenchmarkError(f"{task.python} is missing; `make benchmark` sets it up")
    with TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        np.savez(Path(folder, "in.npz"), **arguments)
        with subprocess.Popen(
            [task.python, "-m", "benchmarks.worker", f"benchmarks.{task.function}", folder],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True,
            cwd=ROOT, env={**os.environ, **task.environment},
        ) as process:  # fmt: skip
            try:
                yield Worker(task, process, Path(folder))
            except BaseException:
                process.kill()
                raise


def call(task: Task, arguments: Arrays) -> dict[str, Any]:
    """The results of one run of a task in a fresh process."""
    with started(task, arguments) as worker:
        return worker.results


class Timing(NamedTuple):
    name: str
    form: str
    seconds: float


def best_times(workers: Sequence[Worker]) -> list[Timing]:
    """The best of several runs. The workers take turns, so a slow spell meets them all."""
    best = np.min([[w.measure("seconds") for w in workers] for _ in range(_ROUNDS)], axis=0)
    return [Timing(w.task.name, w.form, t) for w, t in zip(workers, best, strict=True)]


def race(tasks: Sequence[Task], arguments: Arrays, tolerance: float) -> list[Timing]:
    """Time tasks on the same arguments, once all their results agree with those of the first."""
    with ExitStack() as stack:
        workers = [stack.enter_context(started(task, arguments)) for task in tasks]
        for worker in workers[1:]:
            check_agreement(worker.task.name, workers[0].results, worker.results, tolerance)
        return best_times(workers)


def check_agreement(name: str, expected: Arrays, found: Arrays, tolerance: float) -> None:
    """Raise unless each array is within `tolerance` of the expected one, relative to its norm."""
    for key, value in expected.items():
        if key not in found or np.shape(found[key]) != np.shape(value):
            raise BenchmarkError(f"{name} gives no {key} of shape {np.shape(value)}")
        distance = np.linalg.norm(found[key] - value) / np.linalg.norm(value)
        if not distance <= tolerance:
            raise BenchmarkError(f"{name} differs in {key} by {distance:.2g}, over {tolerance:g}")
