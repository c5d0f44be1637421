"""How many Runge–Kutta steps a sample needs: as many as make halving them change nothing."""

from collections.abc import Callable

import numpy as np

from ...compiler.cpu.runner import CpuRunner
from ...graphs.losses import prediction_loop
from ...graphs.physical import MOST_SUBSTEPS
from .candidate import PhysicalCandidate

# Steps are written out one after the other, and so many operations take some seconds to compile.
_MOST_OPERATIONS = 6000


def most_substeps(candidate: PhysicalCandidate) -> int:
    trace = candidate.architecture.dynamics
    operations = 4 * (len(trace.steps) + 3 * len(trace.results))
    return int(np.clip(_MOST_OPERATIONS // operations, 1, MOST_SUBSTEPS))


def needed_substeps(
    candidate: PhysicalCandidate, measure: Callable[[np.ndarray], float]
) -> tuple[int, float]:
    """The fewest that keep the `measure` of the outputs' change within 1, if any do.

    Also returns that measure; infinite if the finer run has no value.
    """
    substeps, coarse = 1, free_runs(candidate, 1)
    while True:
        fine = free_runs(candidate, 2 * substeps)
        with np.errstate(all="ignore"):
            change = measure(fine - coarse)
        if change <= 1 or 2 * substeps > most_substeps(candidate):
            return substeps, float(np.nan_to_num(change, nan=np.inf, posinf=np.inf))
        substeps, coarse = 2 * substeps, fine


def free_runs(candidate: PhysicalCandidate, substeps: int) -> np.ndarray:
    """Along its windows. The kernel of one step runs on a finer grid, so none is compiled."""
    architecture, weights = candidate.with_substeps(1).large
    loop, outputs = prediction_loop(architecture, "float64"), architecture.outputs
    runner = CpuRunner(loop, weights | {"h": weights["h"] / substeps})
    runs = []
    for (first, end), x0 in zip(candidate.windows, candidate.x0, strict=True):
        u = candidate.inputs.samples.u[first:end]
        fine = np.repeat(u, substeps, axis=0)
        if candidate.is_smooth:
            moves = np.diff(u, axis=0, prepend=[x0[candidate.physical_order :]])
            left = 1 - np.arange(1, substeps + 1) / substeps
            fine -= np.kron(moves, left[:, None])
        state = np.pad(x0, (0, runner.state_size - len(x0)))
        run = runner.run(fine[None], np.full((1, len(fine), outputs), np.nan), states=state)
        runs.append(run.output[0, (substeps - 1) * candidate.is_smooth :: substeps])
    return np.vstack(runs)
