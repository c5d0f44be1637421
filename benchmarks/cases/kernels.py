"""Our kernels alone: share of the peak rate, compile time, growth with length, denormals."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

from .. import problems
from ..harness import best_times, call, ours, started
from ..problems import Size
from ..rows import Cases, Figure, Rows
from ..worker import Arrays
from .linear import subspace_problem
from .training import TUNED

# Ten times, or the same time, with room for noise and for a record that outgrows the cache.
_LINEAR, _UNCHANGED = 12.0, 1.2


def _operations(size: Size) -> int:
    """Those of the matrix products alone; tanh and the update rule count for nothing."""
    n = size.state
    forward = 2 * n * n + n * size.inputs + 2 * n * size.outputs
    backward, gradients = forward - n * size.inputs, forward
    return 2 * (forward + backward + gradients) * problems.WINDOW * size.batch * size.updates


def _share_of_peak() -> Rows:
    operations = 2e9
    with ExitStack() as stack:
        contexts = [started(ours("peak:multiply_adds"), {"operations": operations})]
        contexts += [started(ours("rnn:train"), problems.training(size)) for size in TUNED]
        loop, *trainings = best_times([stack.enter_context(context) for context in contexts])
    peak = operations / loop.seconds
    yield Figure("peak rate of float32 multiply-adds", peak / 1e9, "GFLOP/s")
    for size, timing in zip(TUNED, trainings, strict=True):
        share = _operations(size) / timing.seconds / peak
        yield Figure(f"training update, {size}: share of the peak", 100 * share, "%")


def _compile_time() -> Rows:
    problem = problems.training(Size(32, 64))
    with TemporaryDirectory() as cache:
        task = ours("rnn:compile_time", THEANO_SYSID_CACHE=cache)
        cold, *warm = (call(task, problem)["seconds"] for _ in range(3))
    yield Figure("compile training and prediction, state 32: cold", cold, "s", 5)
    yield Figure("compile training and prediction, state 32: warm", min(warm), "s", 0.5)


def _growth(name: str, function: str, problem: Callable[[int], Arrays], samples: int) -> Rows:
    task = ours(function)
    with started(task, problem(samples)) as short, started(task, problem(10 * samples)) as long:
        before, after = best_times([short, long])
        memory = long.measure("allocated") / short.measure("allocated")
    case = f"{name}, {10 * samples:,} samples against {samples:,}"
    yield Figure(f"{case}: time", after.seconds / before.seconds, "×", _LINEAR)
    yield Figure(f"{case}: memory allocated", memory, "×", _LINEAR)


def _scaling() -> Rows:
    yield from _growth("free run", "rnn:free_run", partial(problems.free_run, 32), 200_000)
    yield from _growth("N4SID", "linear:subspace", subspace_problem, 100_000)
    yield from _growth("EM iteration", "linear:em", problems.linear, 100_000)


def _decay(name: str, function: str, problem: Arrays) -> Rows:
    """The same run with its input switched off after 100 samples."""
    u = problem["u"].copy()
    u[100:] = 0
    task = ours(function)
    with started(task, problem) as driven, started(task, {**problem, "u": u}) as decaying:
        normal, denormal = best_times([driven, decaying])
    case = f"{name} that decays into denormals, against a driven one: time"
    yield Figure(case, denormal.seconds / normal.seconds, "×", _UNCHANGED)


def _denormals() -> Rows:
    # Rounding never takes 0.9 x to zero: unless flushed, the state stays denormal for good.
    network = problems.free_run(32, 500_000)
    network |= {"W_s": 0.9 * np.eye(32, dtype="f"), "W_y": 0 * network["W_y"]}
    yield from _decay("free run of a network", "rnn:free_run", network)
    linear = problems.linear(500_000)
    linear["y"][:] = np.nan
    yield from _decay("free run of the Kalman filter", "linear:kalman", linear)


CASES: Cases = {
    "peak-share": _share_of_peak,
    "compile-time": _compile_time,
    "scaling": _scaling,
    "denormals": _denormals,
}
