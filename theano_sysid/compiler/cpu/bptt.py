"""The training kernel: cut windows, run forward and back, sum gradients, update; many times."""

from functools import cache

import numpy as np

from ...graphs.loop import Loop
from ...graphs.symbolic import COMPILING
from ...graphs.updates import Rule, update_loop
from ..layout import FlatWeights, Frame, aligned_zeros, round_up
from ..lowering import differentiate, lower
from ..program import Number, Outer, Weight
from ..trainer import Trainer
from .gradients import FromTape, StepByStep
from .printer import Kernel, LanePrinter, UnitPrinter
from .simd import machine


@cache
class _TrainingKernel:
    """Memory behind `x`: the update rule's signals, two frames of state derivatives used in turn,
    each window's share of the loss, what `Gradients` needs, and the tape: one frame for each step.
    """

    def __init__(self, loop: Loop, rule: Rule) -> None:
        self.program, self.backward = program, backward = differentiate(loop)
        self.kernel = kernel = Kernel(loop.dtype)
        self.size = FlatWeights(loop.shapes).size
        self.lanes = LanePrinter(kernel, program, ["rate", *loop.scalars], full_line=True)
        # The loss is summed like one more gradient, which lies behind the weights.
        self.loss = Weight("loss", program.output.rows, 1)
        self.update = lower(update_loop(rule, self.size + self.loss.rows, loop.dtype))
        self.units = UnitPrinter(kernel, self.update, ["rate"])
        self.gradient = self.units.frame.offsets[self.update.sequences[0]]

        self.carried = Frame(program.states, self.lanes.lanes)
        self.derivatives = Frame(backward.d_next_states, self.lanes.lanes)
        self.later = round_up(self.units.frame.size, self.lanes.lanes)
        self.shares = self.later + 2 * self.derivatives.size
        # Processors with AVX-512 have twice the second-level cache of most others, or more.
        self.gradients = (FromTape if machine().vector_bytes == 64 else StepByStep)(
            self.lanes, backward,
            [*backward.gradients, Outer(self.loss, program.output, backward.d_output)],
            self._start_of_gradient, self.shares + backward.d_output.rows * self.lanes.lanes,
        )  # fmt: skip
        forward = (signal for signal in program.signals if signal not in program.next_states)
        self.frame = self.lanes.frame([*forward, *self.gradients.taped])
        self.tape = self.gradients.end
        self._place_signals()
        tables = " ".join(f"table_{i}" for i in range(len(program.streams)))
        with kernel.function(
            f"x carried h schedule losses {tables}", "starts carry", "updates batch steps"
        ):
            kernel.line("w = x")  # The weights are the update rule's first state.
            self._print_updates()
        self.function = kernel.compile()

    def _start_of_gradient(self, weight: Weight) -> int:
        start = self.size if weight is self.loss else self.lanes.weights.slices[weight.name].start
        return self.gradient + start

    def _place_signals(self) -> None:
        places, taped = self.lanes.places, self.frame.at("f")
        places |= taped
        for state, following in zip(self.program.states, self.program.next_states, strict=True):
            places[following] = f"{taped[state]} + {self.frame.size}"
        places[self.backward.d_output] = str(self.shares)
        places |= self.derivatives.at("later")
        earlier = self.derivatives.at("earlier").values()
        places |= dict(zip(self.backward.d_states, earlier, strict=True))

    def _print_updates(self) -> None:
        kernel, scalars = self.kernel, len(self.lanes.scalars)
        with kernel.block("for update in range(updates):"):
            kernel.line(*(f"h[{i}] = schedule[update * {scalars} + {i}]" for i in range(scalars)))
            self.units.copy(self.update.sequences, [Number(0.0)])
            with kernel.block(f"for first in range(0, batch, {self.lanes.lanes}):"):
                self._print_windows()
                self._print_passes()
                self.gradients.print_window(self.tape, self.frame.size)
            self.gradients.print_batch()
            with kernel.block(f"for r in range({self.loss.rows}):"):
                kernel.line(f"losses[update] += x[{self.gradient + self.size} + r]")
            self.units.stages(self.update.stages)
            self.units.copy(self.update.states, self.update.next_states)

    def _print_windows(self) -> None:
        """Fill the tape with data. Spare lanes repeat the last window and count for nothing."""
        kernel, lanes, streams = self.kernel, self.lanes, len(self.program.streams)
        d_output, count = self.backward.d_output, lanes.lanes
        kernel.line(f"kept = first * {self.carried.size // count}")
        with kernel.block(f"for lane in range({count}):"):
            kernel.line(
                "window = min(first + lane, batch - 1)",
                f"share = (first + lane < batch) / (batch * steps * {d_output.rows})",
                *(
                    f"start_{i} = starts[(update * {streams} + {i}) * batch + window]"
                    for i in range(streams)
                ),
            )
            with kernel.block("if carry[update * batch + window] == 0:"):
                kernel.line(f"for r in range({self.carried.size // count}):")
                kernel.line(f"    carried[kept + r * {count} + lane] = 0")
            with kernel.block("for t in range(steps):"):
                kernel.line(f"f = {self.tape} + t * {self.frame.size}")
                for i in range(streams):
                    lanes.copy_to_lane(i, f"start_{i} + t")
            for r in lanes.each_row(d_output):
                kernel.line(f"{lanes.element(d_output, r)} = share")

    def _print_passes(self) -> None:
        kernel, lanes, size = self.kernel, self.lanes, self.frame.size
        # States come first in a frame.
        each_carried = f"for r in range({self.carried.size}):"
        kernel.line(each_carried, f"    x[{self.tape} + r] = carried[kept + r]")
        with kernel.block("for t in range(steps):"):
            kernel.line(f"f = {self.tape} + t * {size}")
            lanes.stages(self.program.stages)
        kernel.line(each_carried, f"    carried[kept + r] = x[{self.tape} + steps * {size} + r]")

        kernel.line(f"later, earlier = {self.later}, {self.later + self.derivatives.size}")
        lanes.copy(self.backward.d_next_states, [Number(0.0)] * len(self.backward.live))
        with kernel.block("for t in range(steps):"):
            kernel.line(f"f = {self.tape} + (steps - 1 - t) * {size}")
            lanes.stages(self.backward.stages)
            self.gradients.print_step()
            kernel.line("later, earlier = earlier, later")


class CpuTrainer(Trainer):
    def _prepare(self, start: np.ndarray) -> None:
        dtype = self.loop.dtype
        with COMPILING:
            self._kernel = kernel = _TrainingKernel(self.loop, self.rule)
        size = kernel.tape + (self.steps + 1) * kernel.frame.size
        lanes = kernel.lanes.lanes
        carried = round_up(self.batch, lanes) // lanes * kernel.carried.size
        self._memory = aligned_zeros((self.models, size), dtype)
        self._carried = aligned_zeros((self.models, carried), dtype)
        for slot, signal in enumerate(kernel.update.states):
            offset = kernel.units.frame.offsets[signal]
            self._memory[:, offset : offset + kernel.size] = start[:, slot]

    def _advance(self, starts: np.ndarray, carry: np.ndarray, schedule: np.ndarray) -> np.ndarray:
        losses = np.zeros(starts.shape[:2], self.loop.dtype)
        scalars = np.zeros(len(self.scalars), self.loop.dtype)
        for m, memory in enumerate(self._memory):
            self._kernel.function(
                memory, self._carried[m], scalars, schedule, losses[m], *self.tables,
                starts[m], carry[m], len(schedule), self.batch, self.steps,
            )  # fmt: skip
        return losses

    def _flat_weights(self) -> np.ndarray:
        return self._memory[:, : self.flat.size]
