"""The linearising kernel: a model's Jacobians at many points, one point in each lane."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ...graphs.loop import Loop, Weights
from ...graphs.symbolic import COMPILING
from ..program import Signal
from .jacobians import JacobianPrinter
from .printer import Kernel


@cache
class _LinearizingKernel:
    def __init__(self, loop: Loop) -> None:
        self.kernel = kernel = Kernel(loop.dtype)
        self.step = step = JacobianPrinter(kernel, loop, ("u",))
        self.derivatives = *step.backward.d_states, step.backward.d_sequences["u"]
        self.columns = sum(signal.rows for signal in self.derivatives)
        program, width = step.program, kernel.width
        sequences = " ".join(f"in_{signal.name}" for signal in program.sequences)
        with (
            kernel.function(f"w x states {sequences} jacobians", counts="points"),
            kernel.block(f"for first in range(0, points, {width}):"),
        ):
            with kernel.block(f"for lane in range({width}):"):
                kernel.line("point = min(first + lane, points - 1)")
                self._move("{x} = {row}", program.states, "states", "point")
                for signal in program.sequences:
                    self._move("{x} = {row}", [signal], f"in_{signal.name}", "point")
            step.print_forward()
            step.print_backward()
            with (
                kernel.block(f"for lane in range(min({width}, points - first)):"),
                kernel.block(f"for result in range({step.rows}):"),
            ):
                kernel.line(f"b = {step.forward_frame.size} + result * {step.backward_frame.size}")
                row = f"((first + lane) * {step.rows} + result)"
                self._move("{row} = {x}", self.derivatives, "jacobians", row)
        self.function = kernel.compile()

    def _move(self, assignment: str, signals: Sequence[Signal], table: str, row: str) -> None:
        self.kernel.move(assignment, signals, self.step.lanes.element, table, row)


class Linearizer:
    """d(next state, output) / d(state, u) of a prediction loop, for its `order` live states.

    The kernel at `address` takes `packed_weights`, `scratch`, then states, u, y and Jacobians with
    a row for each point, and the number of points. Not shared between threads.
    """

    def __init__(self, loop: Loop, weights: Weights) -> None:
        with COMPILING:
            self._kernel = kernel = _LinearizingKernel(loop)
        self._loop, step = loop, kernel.step
        self._widths = [sum(loop.state_sizes), *(signal.rows for signal in step.program.sequences)]
        self.order, self.shape = step.order, (step.rows, kernel.columns)
        self.address = kernel.function.address
        self.scratch = step.memory(step.size)
        self.packed_weights = step.lanes.pack(weights)

    def __call__(self, state: np.ndarray, u: np.ndarray, y: np.ndarray) -> np.ndarray:
        """[[A, B], [C, D]] at one point. Where `y` is a number, A and B are the observer's."""
        dtype = self._loop.dtype
        point = [
            np.ascontiguousarray(values, dtype).reshape(width)
            for values, width in zip((state, u, y), self._widths, strict=True)
        ]
        jacobian = np.empty(self.shape, dtype)
        self._kernel.function(self.packed_weights, self.scratch, *point, jacobian, 1)
        return jacobian
