"""A step's Jacobians, row by row: its vector-Jacobian product with each unit vector."""

import numpy as np

from ...graphs.loop import Loop
from ..layout import aligned_zeros
from ..lowering import differentiate
from ..program import Signal
from .printer import Kernel, LanePrinter


class JacobianPrinter:
    """Prints a step for many windows, then one backward pass for each row of its results.

    The rows are those of the next live states, then of the output. Memory behind `x` is the
    forward frame, then a backward frame for each row; it ends at `size`.
    """

    def __init__(self, kernel: Kernel, loop: Loop, sequences: tuple[str, ...] = ()) -> None:
        self.kernel = kernel
        self.program, self.backward = program, backward = differentiate(loop, sequences)
        self.order = sum(state.rows for state in backward.d_states)
        self.rows = self.order + program.output.rows
        self.lanes = LanePrinter(kernel, program, program.scalars)
        self.forward_frame = self.lanes.frame(program.signals)
        self.backward_frame = self.lanes.frame(backward.signals)
        self.lanes.places = self.forward_frame.at(0) | self.backward_frame.at("b")
        self.size = self.forward_frame.size + self.rows * self.backward_frame.size

    def offset(self, signal: Signal) -> int:
        """Where a signal lies; a backward one, for the first row."""
        if signal in self.forward_frame.offsets:
            return self.forward_frame.offsets[signal]
        return self.forward_frame.size + self.backward_frame.offsets[signal]

    def memory(self, size: int) -> np.ndarray:
        """Memory for a call, with the unit vectors in place."""
        x, lanes = aligned_zeros(size, self.kernel.dtype), self.lanes.lanes
        # The seeds lead a backward frame, one after the other.
        seeds = self.offset(self.backward.d_next_states[0])
        for row in range(self.rows):
            x[seeds + row * (self.backward_frame.size + lanes) :][:lanes] = 1
        return x

    def print_forward(self) -> None:
        self.lanes.stages(self.program.stages)

    def print_backward(self) -> None:
        first, stride = self.forward_frame.size, self.backward_frame.size
        with self.kernel.block(f"for b in range({first}, {self.size}, {stride}):"):
            self.lanes.stages(self.backward.stages)
