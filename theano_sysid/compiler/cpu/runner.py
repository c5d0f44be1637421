"""The prediction kernels: a loop's forward step along one record, or along many side by side."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from ...graphs.loop import Loop, Weights
from ...graphs.symbolic import COMPILING, building
from ..free_run import unmeasured
from ..layout import aligned_zeros
from ..lowering import lower
from ..program import Program, Signal, walk
from ..runner import Runner
from .printer import Kernel, LanePrinter, UnitPrinter

# A second copy of the step, for samples with nothing measured, must spare this share of its work.
_WORTH_A_COPY = 0.15
# Running records side by side needs another kernel, which fewer steps would not repay.
_MANY_RECORDS, _MANY_STEPS = 6, 100_000


@cache
@building()
def _free_step(loop: Loop) -> Program:
    """With NaN for the last sequence, which in a prediction loop is `y`."""
    program = lower(loop)
    return unmeasured(program, program.sequences[-1])


def _operations(program: Program) -> int:
    return sum(1 for stage in program.stages for _ in walk(stage.value))


@cache
class _RunningKernel:
    def __init__(self, loop: Loop) -> None:
        program = lower(loop)
        self.kernel = kernel = Kernel(loop.dtype)
        self.units = UnitPrinter(kernel, program)
        free = UnitPrinter(kernel, _free_step(loop))
        # Both frames begin with the states and the sequences.
        self.size = max(self.units.frame.size, free.frame.size)
        sequences = " ".join(f"in_{signal.name}" for signal in program.sequences)
        with (
            kernel.function(f"w x states {sequences} out path", counts="records steps keep_path"),
            kernel.block("for record in range(records):"),
        ):
            self._move("{x} = {row}", program.states, "states", "record")
            with kernel.block("for t in range(record * steps, (record + 1) * steps):"):
                with kernel.block("if keep_path:"):
                    kernel.line("pass")
                    self._move("{row} = {x}", program.states, "path", "t")
                if _operations(free.program) > (1 - _WORTH_A_COPY) * _operations(program):
                    self._print_step(self.units)
                else:
                    self._print_either_step(free)
            self._move("{row} = {x}", program.states, "states", "record")
        self.function = kernel.compile()

    def _print_either_step(self, free: UnitPrinter) -> None:
        kernel, y = self.kernel, free.program.sequences[-1]
        kernel.line("measured = 0")
        with kernel.block(f"for r in range(t * {y.rows}, (t + 1) * {y.rows}):"):
            kernel.line(f"measured |= in_{y.name}[r] == in_{y.name}[r]")
        with kernel.block("if measured:"):
            self._print_step(self.units)
        with kernel.block("else:"):
            self._print_step(free)

    def _print_step(self, units: UnitPrinter) -> None:
        program = units.program
        for signal in program.sequences:
            self.kernel.move("{x} = {row}", [signal], units.element, f"in_{signal.name}", "t")
        units.stages(program.stages)
        units.copy(program.states, program.next_states)
        self.kernel.move("{row} = {x}", [program.output], units.element, "out", "t")

    def _move(self, assignment: str, signals: Sequence[Signal], table: str, row: str) -> None:
        self.kernel.move(assignment, signals, self.units.element, table, row)


@cache
class _BatchKernel:
    """Free runs from step `start` on, a record in each lane. Spare lanes repeat the last record."""

    def __init__(self, loop: Loop) -> None:
        program = _free_step(loop)
        self.kernel = kernel = Kernel(loop.dtype)
        self.lanes = lanes = LanePrinter(kernel, program, (), full_line=True)
        self.frame = lanes.frame(program.signals)
        lanes.places = self.frame.at(0)
        with (
            kernel.function("w x states in_u out", counts="records start steps"),
            kernel.block(f"for first in range(0, records, {lanes.lanes}):"),
        ):
            kernel.line("last = records - 1 - first")
            size, column = sum(loop.state_sizes), 0
            for state in program.states:
                lanes.print_gather(state, f"states, first * {size} + {column}", f"{size}, last")
                column += state.rows
            with kernel.block("for t in range(start, steps):"):
                (u, _), y_hat = program.sequences, program.output
                lanes.print_gather(u, *_records("in_u", u))
                lanes.stages(program.stages)
                lanes.copy(program.states, program.next_states)
                lanes.print_scatter(y_hat, *_records("out", y_hat))
        self.function = kernel.compile()


def _records(table: str, signal: Signal) -> tuple[str, str]:
    """Where step `t` of record `first` lies, and how the next records follow."""
    return f"{table}, (first * steps + t) * {signal.rows}", f"steps * {signal.rows}, last"


class CpuRunner(Runner):
    def __init__(self, loop: Loop, weights: Weights) -> None:
        super().__init__(loop, weights)
        with COMPILING:
            self._kernel = _RunningKernel(loop)
        self.packed_weights = self._kernel.units.pack(weights)
        self.address = self._kernel.function.address

    def scratch(self) -> np.ndarray:
        return aligned_zeros(self._kernel.size, self.loop.dtype)

    def bind_step(
        self, scratch: np.ndarray, state: np.ndarray, *sample: np.ndarray
    ) -> Callable[[], None]:
        """One step in place, on the caller's arrays: the state, each sequence, then the output."""
        return self._kernel.function.bind(self.packed_weights, scratch, state, *sample, 0, 1, 1, 0)

    def run_free(
        self, u: np.ndarray, first_y: np.ndarray, states: np.ndarray | None = None
    ) -> np.ndarray:
        (records, steps, _), measured = u.shape, first_y.shape[1]
        if records < _MANY_RECORDS or records * (steps - measured) < _MANY_STEPS:
            return super().run_free(u, first_y, states)
        u = np.ascontiguousarray(u, self.loop.dtype)
        start = self.run(u[:, :measured], first_y, states=states)
        out = np.empty((records, steps, first_y.shape[2]), self.loop.dtype)
        out[:, :measured] = start.output
        with COMPILING:
            kernel = _BatchKernel(self.loop)
        weights = kernel.lanes.pack(self.weights)
        scratch = aligned_zeros(kernel.frame.size, self.loop.dtype)
        kernel.function(weights, scratch, start.final_states, u, out, records, measured, steps)
        return out

    def _run(
        self, states: np.ndarray, sequences: list[np.ndarray], out: np.ndarray,
        path: np.ndarray | None,
    ) -> None:  # fmt: skip
        self._kernel.function(
            self.packed_weights, self.scratch(), states, *sequences, out,
            0 if path is None else path, *out.shape[:2], path is not None,
        )  # fmt: skip
