"""The prediction kernel: a loop's forward step along records, one record at a time."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from ...graphs.loop import Loop, Weights
from ...graphs.symbolic import COMPILING
from ..layout import aligned_zeros
from ..lowering import lower
from ..program import Signal
from ..runner import Runner
from .printer import Kernel, UnitPrinter


@cache
class _RunningKernel:
    def __init__(self, loop: Loop) -> None:
        program = lower(loop)
        self.kernel = kernel = Kernel(loop.dtype)
        self.units = units = UnitPrinter(kernel, program)
        units.places = units.frame.at(0)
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
                for signal in program.sequences:
                    self._move("{x} = {row}", [signal], f"in_{signal.name}", "t")
                units.stages(program.stages)
                units.copy(program.states, program.next_states)
                self._move("{row} = {x}", [program.output], "out", "t")
            self._move("{row} = {x}", program.states, "states", "record")
        self.function = kernel.compile()

    def _move(self, assignment: str, signals: Sequence[Signal], table: str, row: str) -> None:
        places = self.units.places
        self.kernel.move(assignment, signals, lambda s, r: f"x[{places[s]} + {r}]", table, row)


class CpuRunner(Runner):
    def __init__(self, loop: Loop, weights: Weights) -> None:
        super().__init__(loop, weights)
        with COMPILING:
            self._kernel = _RunningKernel(loop)
        self.packed_weights = self._kernel.units.pack(weights)
        self.address = self._kernel.function.address

    def scratch(self) -> np.ndarray:
        return aligned_zeros(self._kernel.units.frame.size, self.loop.dtype)

    def bind_step(
        self, scratch: np.ndarray, state: np.ndarray, *sample: np.ndarray
    ) -> Callable[[], None]:
        """One step in place, on the caller's arrays: the state, each sequence, then the output."""
        return self._kernel.function.bind(self.packed_weights, scratch, state, *sample, 0, 1, 1, 0)

    def _run(
        self, states: np.ndarray, sequences: list[np.ndarray], out: np.ndarray,
        path: np.ndarray | None,
    ) -> None:  # fmt: skip
        self._kernel.function(
            self.packed_weights, self.scratch(), states, *sequences, out,
            0 if path is None else path, *out.shape[:2], path is not None,
        )  # fmt: skip
