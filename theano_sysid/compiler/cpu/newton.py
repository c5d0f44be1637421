"""The Gauss-Newton kernel: JᵀJ and Jᵀr of a loop's output by forward sensitivities.

The Jacobian J exists only as one block of a few steps, so memory does not grow with the data.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ...graphs.loop import Loop
from ...graphs.symbolic import COMPILING
from ..layout import round_up
from ..program import Number
from ..trainer import as_tables, checked_starts
from .jacobians import JacobianPrinter
from .printer import Kernel
from .simd import Access, machine

_BLOCK_ROWS = 32


class NormalEquations(NamedTuple):
    """Sums over all steps, outputs and windows."""

    JtJ: np.ndarray
    Jtr: np.ndarray
    rtr: float


@cache
class _NewtonKernel:
    """Memory behind the Jacobians' own: the block of [J r], column by column, and two tables of
    sensitivities used in turn. A weight's sensitivities are those of the state, then the output.
    """

    def __init__(self, loop: Loop) -> None:
        self.kernel = kernel = Kernel(loop.dtype)
        self.step = step = JacobianPrinter(kernel, loop)
        self.outputs, self.width = step.program.output.rows, kernel.width
        self.side = 5 if machine().registers >= 32 else 3
        self.columns = round_up(step.lanes.weights.size + 1, self.side)
        self.block_rows = round_up(_BLOCK_ROWS, self.outputs)
        self.column_size = (self.block_rows | 1) * self.width
        self.sensitivities = step.size + self.columns * self.column_size
        self.table_size = self.columns * step.rows * self.width
        self.size = self.sensitivities + 2 * self.table_size
        self.factors = self._factors()

        tables = " ".join(f"table_{i}" for i in range(len(loop.streams)))
        with (
            kernel.function(f"w h x gram {tables}", "starts factors", "windows steps free"),
            kernel.block(f"for first in range(0, windows, {self.width}):"),
        ):
            self._print_windows()
        self.function = kernel.compile()

    def _factors(self) -> np.ndarray:
        """For each weight, where the two signals lie whose product is its direct effect."""
        step = self.step
        factors = np.full((step.lanes.weights.size, 2), -1)
        for weight, left, right in step.backward.gradients:
            entries = factors[step.lanes.weights.slices[weight.name]]
            assert (entries < 0).all(), f"{weight.name} is used twice in a step"
            entries[:] = np.indices((weight.rows, weight.columns)).reshape(2, -1).T * self.width
            entries += step.offset(left), step.offset(right)
        return factors

    def _print_windows(self) -> None:
        kernel, step, program = self.kernel, self.step, self.step.program
        kernel.line(
            f"old, new, filled = {self.sensitivities}, {self.sensitivities + self.table_size}, 0",
            f"for i in range(free * {step.rows * self.width}):",
            "    x[old + i] = 0",
        )
        step.lanes.copy(program.states, [Number(0.0)] * len(program.states))
        with kernel.block("for t in range(steps):"):
            with kernel.block(f"for lane in range({self.width}):"):
                kernel.line("window = min(first + lane, windows - 1)")
                for i in range(len(program.streams)):
                    step.lanes.gather(i, f"starts[{i} * windows + window] + t")
            step.print_forward()
            with kernel.block("if free:"):
                step.print_backward()
                self._print_sensitivities()
            self._print_column("free", f"x, {step.offset(program.output)}")
            step.lanes.copy(program.states, program.next_states)
            kernel.line(f"old, new, filled = new, old, filled + {self.outputs}")
            with kernel.block(f"if filled == {self.block_rows} or t == steps - 1:"):
                self._print_gram()

    def _print_sensitivities(self) -> None:
        """d(next state, output) / d weight = direct effect + Jacobian @ d state / d weight."""
        kernel, step, width = self.kernel, self.step, self.width
        stride, entry = step.backward_frame.size, step.rows * width
        rows, vectors = Access(row=stride, k=width), Access(row=width, k=width)
        jacobian = step.offset(step.backward.d_states[0])
        with kernel.block("for j in range(free):"):
            for i, size in kernel.tiles("i", step.rows, machine().registers // 2):
                tile = kernel.contract(
                    kernel.fill(kernel.shape(size, 1), -0.0),
                    (rows, f"x, factors[2 * j] + {i} * {stride}"),
                    (vectors, "x, factors[2 * j + 1]"),
                    1,
                )
                tile = kernel.contract(
                    tile,
                    (rows, f"x, {jacobian} + {i} * {stride}"),
                    (vectors, f"x, old + j * {entry}"),
                    step.order,
                )
                kernel.store(tile, vectors, f"x, new + j * {entry} + {i} * {width}")
            self._print_column("j", f"x, new + j * {entry} + {step.order * width}")

    def _print_column(self, column: str, source: str) -> None:
        kernel, width = self.kernel, self.width
        target = f"x, {self.step.size} + {column} * {self.column_size} + filled * {width}"
        for i, size in kernel.tiles("i", self.outputs, 8):
            tile = kernel.load(kernel.shape(size, 1), Access(width), f"{source} + {i} * {width}")
            kernel.store(tile, Access(width), f"{target} + {i} * {width}")

    def _print_gram(self) -> None:
        """Add the block's lower triangle of [J r]ᵀ [J r], with the spare lanes cleared."""
        kernel, block, side, size = self.kernel, self.step.size, self.side, self.column_size
        kernel.line(
            f"for lane in range(windows - first, {self.width}):",
            f"    for i in range(lane, (free + 1) * {size}, {self.width}):",
            f"        x[{block} + i] = 0",
        )
        columns = Access(size, size, self.width)
        with (
            kernel.block(f"for i in range(0, free + 1, {side}):"),
            kernel.block(f"for j in range(0, i + 1, {side}):"),
        ):
            tile = kernel.contract(
                kernel.fill(kernel.shape(side, side), 0.0),
                (columns, f"x, {block} + i * {size}"),
                (columns, f"x, {block} + j * {size}"),
                "filled",
            )
            kernel.accumulate(tile, self.columns, f"gram, i * {self.columns} + j")
        kernel.line("filled = 0")


class LeastSquares:
    """The sum of squares of a loop's output over windows that start from the zero state.

    `tables` are as for a `Trainer`; `starts` is (streams, windows). Not shared between threads.
    """

    def __init__(
        self,
        loop: Loop,
        tables: Sequence[np.ndarray],
        starts: np.ndarray,
        steps: int,
        **scalars: float,
    ) -> None:
        with COMPILING:
            self._kernel = _NewtonKernel(loop)
        self._dtype, self._steps = loop.dtype, steps
        self._tables = as_tables(loop, tables)
        self._starts = checked_starts(starts, steps, self._tables)
        self._scalars = np.array([scalars[name] for name in loop.scalars], loop.dtype)
        self._memory = self._kernel.step.memory(self._kernel.size)

    def __call__(self, flat: np.ndarray, free: np.ndarray) -> NormalEquations:
        """The normal equations at `FlatWeights` `flat`, for the entries indexed by `free`."""
        kernel, count = self._kernel, len(free)
        factors = kernel.factors[free]
        if flat.shape != (len(kernel.factors),) or (factors < 0).any():
            raise ValueError("the weights do not fit the loop, or a fixed one was set free")
        gram = np.zeros((round_up(count + 1, kernel.side), kernel.columns), self._dtype)
        kernel.function(
            np.ascontiguousarray(flat, self._dtype), self._scalars, self._memory, gram,
            *self._tables, self._starts, factors, self._starts.shape[1], self._steps, count,
        )  # fmt: skip
        lower = np.tril(gram[:count, :count])
        return NormalEquations(
            lower + np.tril(lower, -1).T, gram[count, :count], float(gram[count, count])
        )
