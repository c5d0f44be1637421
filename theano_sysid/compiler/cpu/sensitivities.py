"""A prediction loop's runs, and their Gauss–Newton sums by forward sensitivities."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from ...graphs.loop import Loop
from ...graphs.symbolic import COMPILING
from ..layout import FlatWeights, aligned_zeros, round_up
from ..program import walk
from . import propagation
from .jacobians import JacobianPrinter
from .printer import Kernel
from .propagation import LANES, PANEL, PIECE, TILE_ROWS, Errors, Pattern, Runs, Scratch
from .runner import CpuRunner
from .structure import reach

_NO_ROWS = np.empty((0, 0, 0))


class Sums(NamedTuple):
    """``[J r]ᵀ [J r]`` in parts, for the columns x (a window's first state), the weights, and r.

    `weights` is (groups, free + 1, free + 1). `states` and `mixed` are the rows of x, for each
    piece: (pieces, order, order) and (pieces, order, free + 1).
    """

    weights: np.ndarray
    states: np.ndarray
    mixed: np.ndarray


@cache
class _JacobianKernel:
    """The step's derivatives at up to `LANES` points, for `order` states and the output."""

    def __init__(self, loop: Loop) -> None:
        kernel = Kernel(loop.dtype)
        self.step = step = JacobianPrinter(kernel, loop)
        program, stride = step.program, step.backward_frame.size
        with kernel.function("w x states in_u in_y", counts="points order"):
            with kernel.block("for lane in range(points):"):
                kernel.move("{x} = {row}", program.states, step.lanes.element, "states", "lane")
                for signal in program.sequences:
                    table = f"in_{signal.name}"
                    kernel.move("{x} = {row}", [signal], step.lanes.element, table, "lane")
            step.print_forward()
            self._print_change_test(kernel)
            with (
                kernel.block(f"for row in range({step.rows} * changed):"),
                kernel.block(f"if (row < order) | (row >= {step.order}):"),
            ):
                kernel.line(f"b = {step.forward_frame.size} + row * {stride}")
                step.lanes.stages(step.backward.stages)
        self.function = kernel.compile()
        # A row for each use of a weight: its index, and two signals whose product is its effect.
        uses = [np.zeros((0, 3), int)]
        for weight, left, right in step.backward.gradients:
            entries = np.r_[step.lanes.weights.slices[weight.name]]
            places = np.indices((weight.rows, weight.columns)).reshape(2, -1).T * LANES
            uses.append(np.c_[entries, np.add(places, [step.offset(left), step.offset(right)])])
        self.uses = np.vstack(uses)

    def _print_change_test(self, kernel: Kernel) -> None:
        """A linear model's backward pass is skipped if it would read what it read last time.

        Copies of that lie behind the frames, up to `size`.
        """
        step, program = self.step, self.step.program
        read = {node for _, value in step.backward.stages for node in walk(value)}
        moving = set(program.states[: len(step.backward.live)])
        for target, value in program.stages:
            if moving.intersection(walk(value)):
                moving.add(target)
        self.size = step.size + LANES
        if any(signal.rows for signal in read & moving):
            kernel.line("changed = True")
            return
        kernel.line(f"changed = x[{step.size}] != 0", f"x[{step.size}] = 0")
        for signal in [signal for signal in program.signals if signal in read]:
            with kernel.block(f"for i in range({signal.rows * LANES}):"):
                now, before = f"x[{step.offset(signal)} + i]", f"x[{self.size} + i]"
                kernel.line(f"changed |= {now} != {before}", f"{before} = {now}")
            self.size += signal.rows * LANES


@lru_cache(256)
def _reached(loop: Loop, used: bytes) -> np.ndarray:
    """Which places in the Jacobian kernel's memory can be other than zero."""
    step = _JacobianKernel(loop).step
    seen = np.ones(step.size // LANES, bool)
    frames = seen[step.forward_frame.size // LANES :].reshape(step.rows, -1)
    marks = step.lanes.weights.unpack(np.frombuffer(used, bool))
    for signal, reached in reach(step.backward, marks).items():
        first = step.backward_frame.offsets[signal] // LANES
        frames[:, first : first + signal.rows] = reached.T
    return seen


@cache
def _numbered_runner(loop: Loop) -> CpuRunner:
    """Its packed weights are their own places in `FlatWeights`, counted from 1."""
    flat = FlatWeights(loop.shapes)
    return CpuRunner(loop, flat.unpack(np.arange(1.0, flat.size + 1)))


class Simulator:
    """Runs a float64 prediction loop at flat weights. Not shared between threads.

    First states are (windows, order): the leading states, with all others zero.
    """

    def __init__(self, loop: Loop) -> None:
        self._loop, self._runner = loop, _numbered_runner(loop)
        self._places = self._runner.packed_weights.astype(np.intp)
        self._packed = aligned_zeros(len(self._places), "float64")
        self._scratch = self._runner.scratch()
        self._step = self._runner.address, self._packed.ctypes.data, self._scratch.ctypes.data

    def outputs(self, w: np.ndarray, runs: Runs, x0: np.ndarray) -> np.ndarray:
        y_hat = np.empty(runs.y.shape)
        self._run(w, runs, x0, y_hat, np.empty((0, 0)))
        return y_hat

    def entries(self, w: np.ndarray, runs: Runs, x0: np.ndarray) -> np.ndarray:
        """The state at the start of each segment."""
        entries = np.empty((len(runs.segments), self._runner.state_size))
        self._run(w, runs, x0, np.empty(runs.y.shape), entries)
        return entries[:, : x0.shape[1]]

    def _run(
        self, w: np.ndarray, runs: Runs, x0: np.ndarray, y_hat: np.ndarray, entries: np.ndarray
    ) -> None:
        spare = np.empty((1, self._runner.state_size))
        propagation.run(self._step, runs, self._prepare(w, x0), y_hat, entries, spare)

    def _prepare(self, w: np.ndarray, x0: np.ndarray) -> np.ndarray:
        self._packed[:] = np.concatenate([[0.0], w])[self._places]
        states = np.zeros((len(x0), self._runner.state_size))
        states[:, : x0.shape[1]] = x0
        return states


class Sensitivities(Simulator):
    """Also differentiates by the first `order` states, and by the weights that `free` indexes.

    Any other weight that is zero in `w` must stay so, and so must the states past `order`.
    """

    def __init__(self, loop: Loop, w: np.ndarray, free: np.ndarray, order: int) -> None:
        super().__init__(loop)
        with COMPILING:
            self._kernel = _JacobianKernel(loop)
        flat = self._kernel.step.lanes.weights
        fixed = [flat.slices[name] for name in loop.fixed]
        if w.shape != (flat.size,) or any(
            ((s.start <= free) & (free < s.stop)).any() for s in fixed
        ):
            raise ValueError("the weights do not fit the loop, or a fixed one was set free")
        self._frame = self._kernel.step.memory(self._kernel.size)
        self._outputs = self._kernel.step.program.output.rows
        self._order, self._free = order, free
        self._pattern = self._find_pattern(w)

    def sums(
        self, w: np.ndarray, runs: Runs, x0: np.ndarray, errors: Errors, groups: np.ndarray
    ) -> Sums:
        """`groups` gives each piece's place in `Sums.weights`."""
        n, width = self._order, self._pattern.panels * PANEL
        grams, crosses, _ = self._accumulate(w, runs, self._prepare(w, x0), errors, groups, 0)
        columns = np.append(np.arange(n, n + len(self._free)), width - 1)
        upper = grams.transpose(0, 2, 1, 3).reshape(-1, width, width)[:, columns][:, :, columns]
        return Sums(_symmetric(upper), _symmetric(crosses[:, :, :n]), crosses[:, :, columns])

    def jacobian(self, w: np.ndarray, runs: Runs, x0: np.ndarray, errors: Errors) -> np.ndarray:
        """``[J r]`` itself, shaped (points, outputs, order + free + 1); zero where not scored."""
        rows = np.zeros((*runs.y.shape, self._pattern.panels * PANEL))
        groups = np.zeros(runs.segments[-1, PIECE] + 1, int)
        self._accumulate(w, runs, self._prepare(w, x0), errors, groups, 0, rows)
        return rows[:, :, np.r_[: self._order + len(self._free), -1]]

    def step(self, w: np.ndarray, x: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Free steps from several points: next states, and d(next state, ŷ) / d(state, weights)."""
        each, y = np.arange(len(x)), np.full((len(x), self._outputs), np.nan)
        runs = Runs(u, y, np.column_stack([each, each * 0 + 1, each, each * 0, each]))
        unscored = Errors(y, np.full(y.shape, -1), np.zeros(1), np.ones((1, 1)))
        states, rows = self._prepare(w, x), self._order + self._outputs
        *_, finals = self._accumulate(w, runs, states, unscored, each * 0, rows)
        return states[:, : self._order], finals[:, :, : self._order + len(self._free)]

    def _accumulate(
        self, w: np.ndarray, runs: Runs, states: np.ndarray, errors: Errors, groups: np.ndarray,
        final_rows: int, rows: np.ndarray = _NO_ROWS,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
        panels, pieces = self._pattern.panels, runs.segments[-1, PIECE] + 1
        grams = np.zeros((groups.max() + 1, panels, panels * PANEL, PANEL))
        crosses, finals = (np.empty((pieces, r, panels * PANEL)) for r in (self._order, final_rows))
        self._frame[self._kernel.step.size] = 1  # The weights have changed.
        propagation.accumulate(
            self._step, (self._kernel.function.address, w.ctypes.data), self._frame, self._pattern,
            runs, errors, states, groups, grams, crosses, finals, rows,
            Scratch.of(self._pattern, errors, states.shape[1]),
        )  # fmt: skip
        return grams, crosses, finals

    def _find_pattern(self, w: np.ndarray) -> Pattern:
        step, n, used = self._kernel.step, self._order, w != 0
        used[self._free] = True
        seen = _reached(self._loop, used.tobytes())
        frames = step.backward_frame.size * np.r_[:n, step.order : step.rows][:, None]
        height = round_up(len(frames), TILE_ROWS)

        d_states = [step.offset(d) + LANES * np.arange(d.rows) for d in step.backward.d_states]
        sources = frames + np.concatenate(d_states)[:n]
        row, state = np.nonzero(seen[sources // LANES])
        tile, spans = row // TILE_ROWS, np.zeros((height // TILE_ROWS, 2), int)
        targets = (tile * n + state) * TILE_ROWS + row % TILE_ROWS
        transition = np.column_stack([targets, sources[row, state]])
        for i in np.unique(tile):
            spans[i] = state[tile == i].min(), np.ptp(state[tile == i]) + 1

        columns = np.full(len(w), -1)
        columns[self._free] = n + np.arange(len(self._free))
        weight, left, right = self._kernel.uses[columns[self._kernel.uses[:, 0]] >= 0].T
        row, use = np.nonzero(seen[(frames + left) // LANES])
        panel, column = np.divmod(columns[weight[use]], PANEL)
        targets = (panel * height + row) * PANEL + column
        direct = np.column_stack([targets, frames[row, 0] + left[use], right[use]])
        panels = round_up(n + len(self._free) + 1, PANEL) // PANEL
        return Pattern(n, panels, transition, spans, direct)


def _symmetric(upper: np.ndarray) -> np.ndarray:
    index = np.arange(upper.shape[-1])
    return np.where(index[:, None] <= index, upper, upper.transpose(0, 2, 1))
