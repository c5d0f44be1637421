"""The training kernel: cut windows, run forward and back, sum gradients, update; many times."""

from functools import cache
from itertools import groupby

import numpy as np

from ...graphs.loop import Loop
from ...graphs.symbolic import COMPILING
from ...graphs.updates import Rule, update_loop
from ..layout import FlatWeights, Frame, aligned_zeros, round_up
from ..lowering import differentiate, lower
from ..program import Number, Outer, Signal, Weight
from ..trainer import Trainer
from .printer import Kernel, LanePrinter, UnitPrinter
from .simd import Access, machine


@cache
class _TrainingKernel:
    """Memory behind `x`: the update rule's signals, two frames of state derivatives used in turn,
    each window's share of the loss, and the tape, which is one frame for each step.
    """

    def __init__(self, loop: Loop, rule: Rule) -> None:
        self.program, self.backward = program, backward = differentiate(loop)
        self.kernel = kernel = Kernel(loop.dtype)
        self.size = FlatWeights(loop.shapes).size
        self.lanes = LanePrinter(kernel, program, ["rate", *loop.scalars])
        # The loss is summed like one more gradient, which lies behind the weights.
        self.loss = Weight("loss", program.output.rows, 1)
        self.update = lower(update_loop(rule, self.size + self.loss.rows, loop.dtype))
        self.units = UnitPrinter(kernel, self.update, ["rate"])
        self.units.places = self.units.frame.at(0)
        self.gradient = self.units.frame.offsets[self.update.sequences[0]]

        untaped = {
            *program.next_states,
            *backward.d_next_states,
            *backward.d_states,
            backward.d_output,
        }
        # Gradients are summed after the last step, when a state's derivatives are overwritten.
        self.copies = {
            left: Signal(f"taped_{left.name}", left.rows)
            for _, left, _ in backward.gradients
            if left in (*backward.d_next_states, *backward.d_states)
        }
        signals = [*program.signals, *backward.signals, *self.copies.values()]
        self.frame = self.lanes.frame(s for s in signals if s not in untaped)
        self.carried = Frame(program.states, self.lanes.lanes)
        self.derivatives = Frame(backward.d_next_states, self.lanes.lanes)
        self.shares = self.units.frame.size + 2 * self.derivatives.size
        self.tape = self.shares + backward.d_output.rows * self.lanes.lanes
        self._place_signals()
        tables = " ".join(f"table_{i}" for i in range(len(program.streams)))
        with kernel.function(
            f"w x carried h schedule losses {tables}", "starts carry", "updates batch steps"
        ):
            self._print_updates()
        self.function = kernel.compile()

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
                self._print_gradients()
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
                    lanes.gather(i, f"start_{i} + t")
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

        later = self.units.frame.size
        kernel.line(f"later, earlier = {later}, {later + self.derivatives.size}")
        lanes.copy(self.backward.d_next_states, [Number(0.0)] * len(self.backward.live))
        with kernel.block("for t in range(steps):"):
            kernel.line(f"f = {self.tape} + (steps - 1 - t) * {size}")
            lanes.stages(self.backward.stages)
            lanes.copy(self.copies.values(), self.copies)
            kernel.line("later, earlier = earlier, later")

    def _print_gradients(self) -> None:
        """A few rows of a left factor stay in the cache while they meet all its right factors."""
        kernel, output = self.kernel, self.program.output
        terms = [*self.backward.gradients, Outer(self.loss, output, self.backward.d_output)]
        terms.sort(key=lambda term: term.left.name)
        sums = machine().registers * 3 // 4
        kernel.line(f"f = {self.tape}")
        for left, group in groupby(terms, lambda term: term.left):
            shared = list(group)
            for i, rows in kernel.tiles("i", left.rows, sums // 3):
                for term in shared:
                    for j, columns in kernel.tiles("j", term.weight.columns, min(8, sums // rows)):
                        self._print_outer(term, i, j, rows, columns)

    def _print_outer(self, term: Outer, i: str, j: str, rows: int, columns: int) -> None:
        kernel, count, weight = self.kernel, self.lanes.lanes, term.weight

        def factor(signal: Signal, row: str) -> tuple[Access, str]:
            signal = self.copies.get(signal, signal)
            stride = 0 if signal == self.backward.d_output else self.frame.size
            return Access(count, count, stride), f"x, {self.lanes.places[signal]} + {row} * {count}"

        zero = kernel.fill(kernel.shape(rows, columns), 0.0)
        tile = kernel.contract(zero, factor(term.left, i), factor(term.right, j), "steps")
        start = self.size if weight is self.loss else self.lanes.weights.slices[weight.name].start
        place = f"x, {self.gradient + start} + {i} * {weight.columns} + {j}"
        kernel.accumulate(tile, weight.columns, place)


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
            # The weights are the update rule's first state, at the start of the memory.
            self._kernel.function(
                memory, memory, self._carried[m], scalars, schedule, losses[m], *self.tables,
                starts[m], carry[m], len(schedule), self.batch, self.steps,
            )  # fmt: skip
        return losses

    def _flat_weights(self) -> np.ndarray:
        return self._memory[:, : self.flat.size]
