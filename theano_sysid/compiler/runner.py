"""What every back end's runner offers: a loop's output along records, for fixed weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..graphs.loop import Loop, Weights
from ..graphs.symbolic import COMPILING
from .lowering import lower
from .program import Program


class Trajectory(NamedTuple):
    """Outputs (records, steps, rows), final states (records, size), and, if it was asked for,
    the state before each step (records, steps, size). A model's state vectors lie end to end.
    """

    output: np.ndarray
    final_states: np.ndarray
    path: np.ndarray | None


class Runner:
    def __init__(self, loop: Loop, weights: Weights) -> None:
        self.loop, self.weights = loop, weights
        self.state_size = sum(loop.state_sizes)
        with COMPILING:
            self.program = lower(loop)

    def run(
        self, *sequences: np.ndarray, states: np.ndarray | None = None, keep_path: bool = False
    ) -> Trajectory:
        """Run from `states`, or from zero. Each sequence is shaped (records, steps, rows)."""
        dtype, size = self.loop.dtype, checked_size(self.program, sequences)
        final = np.zeros((size[0], self.state_size), dtype)
        if states is not None:
            final[:] = states
        out = np.empty((*size, self.program.output.rows), dtype)
        path = np.empty((*size, self.state_size), dtype) if keep_path else None
        self._run(final, [np.ascontiguousarray(values, dtype) for values in sequences], out, path)
        return Trajectory(out, final, path)

    def run_free(
        self, u: np.ndarray, first_y: np.ndarray, states: np.ndarray | None = None
    ) -> np.ndarray:
        """A prediction loop's output, with nothing measured after the steps of `first_y`."""
        y = np.full((*u.shape[:2], first_y.shape[2]), np.nan, self.loop.dtype)
        y[:, : first_y.shape[1]] = first_y
        return self.run(u, y, states=states).output

    def _run(
        self, states: np.ndarray, sequences: list[np.ndarray], out: np.ndarray,
        path: np.ndarray | None,
    ) -> None:  # fmt: skip
        """Advance `states` in place, and fill `out` and `path`."""
        raise NotImplementedError


def checked_size(program: Program, sequences: Sequence[np.ndarray]) -> tuple[int, ...]:
    """(records, steps), which all sequences must share: kernels read them without a check."""
    size = sequences[0].shape[:2]
    for values, signal in zip(sequences, program.sequences, strict=True):
        if values.shape != (*size, signal.rows):
            raise ValueError(f"{signal.name} is {values.shape}, not {(*size, signal.rows)}")
    return size
