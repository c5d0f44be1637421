"""The training kernel: one block for each model, many updates a launch."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from ...graphs.loop import Loop
from ...graphs.symbolic import COMPILING
from ...graphs.updates import Rule, update_loop
from ..layout import round_up
from ..lowering import differentiate, lower
from ..operations import render
from ..program import Expression, Number, Outer, Scalar, Signal, Weight, walk
from ..trainer import Trainer
from .intrinsics import Access
from .kernel import COUNT, FLOATS, INTEGERS, Kernel, reserve, upload
from .layout import ROWS, WARP, WINDOWS, Block, padded
from .printer import TilePrinter, tile_of, traded_in, uniform

# A window's weight in the mean loss. Spare lanes repeat the last window and count for nothing.
_SHARE = Signal("share", 1)


class TrainingKernel:
    """The forward pass writes a tape, and the backward pass sums gradients as it reads it.

    For each model, `weights` holds the weights and then the rule's slots, `carried` a frame of
    states for each pass over the batch, and `tape` a frame for each step.
    """

    def __init__(self, loop: Loop, rule: Rule, block: Block) -> None:
        self.program, self.backward = program, backward = differentiate(loop)
        self.update = lower(update_loop(rule, 1, loop.dtype))
        self.block = block
        tables = [f"table_{i}" for i in range(len(program.streams))]
        self.kernel = kernel = Kernel(
            block.threads,
            dict.fromkeys(["weights", "carried", "tape", "spill", *tables], FLOATS)
            | {"starts": INTEGERS, "carry": INTEGERS, "schedule": FLOATS, "losses": FLOATS}
            | dict.fromkeys(["updates", "batch", "steps"], COUNT),
        )
        # The loss is summed like one more gradient, which lies behind the weights'.
        self.loss = Weight("loss", program.output.rows, 1)
        self.terms = [*backward.gradients, Outer(self.loss, program.output, _SHARE)]
        self.factors = {factor for term in self.terms for factor in (term.left, term.right)}
        traded = traded_in([*program.stages, *backward.stages]) | self.factors
        self.tiles = tiles = TilePrinter(kernel, block, program, traded)
        self.sums = tiles.weights.size + round_up(self.loss.rows, ROWS)
        self.gradient = tiles.pool.take(self.sums)
        self.taped = self._needed_backward()

        kernel.line(
            "block = cuda.blockIdx.x",
            f"weights_start = block * {len(self.update.states) * tiles.weights.size}",
            f"passes = (batch + {block.lanes - 1}) // {block.lanes}",
        )
        tiles.begin([*program.signals, *backward.signals])
        with kernel.share("i", self.sums, "thread", kernel.threads):
            kernel.put(f"{self.gradient} + i", "ZERO")
        tiles.barrier()
        self._print_updates()

    def frame_size(self, signals: Sequence[Signal]) -> int:
        return sum(padded(signal.rows) for signal in signals) * self.block.lanes

    def _needed_backward(self) -> list[Signal]:
        """A next state needs no tape: it is the state of the step that was just undone."""
        program = self.program
        read = {part for stage in self.backward.stages for part in walk(stage.value)}
        needed = (read | self.factors | set(program.states)) - set(program.next_states)
        return [signal for signal in program.signals if signal in needed]

    def _print_updates(self) -> None:
        kernel, tiles, scalars = self.kernel, self.tiles, ["rate", *self.program.scalars]
        with tiles.loop("for update in range(updates):"):
            kernel.line("job = block * updates + update")
            for i, name in enumerate(scalars):
                value = kernel.get(f"schedule, update * {len(scalars)} + {i}")
                kernel.line(f"{uniform(Scalar(name))} = {value}")
            with tiles.loop("for part in range(passes):"):
                self._print_windows()
                self._print_forward()
                self._print_backward()
            # The last step's barrier has completed the gradient.
            self._print_loss()
            self._print_rule()
            tiles.barrier()

    def _print_windows(self) -> None:
        kernel, streams = self.kernel, len(self.program.streams)
        kernel.line(
            f"first = part * {self.block.lanes} + lane",
            f"share = ONE / float32(batch * steps * {self.loss.rows})",
        )
        for w in range(WINDOWS):
            kernel.line(f"window = min(first + {w}, batch - 1)")
            kernel.line(f"carry_{w} = {kernel.get('carry, job * batch + window')} != 0")
            for i in range(streams):
                start = kernel.get(f"starts, (job * {streams} + {i}) * batch + window")
                kernel.line(f"start_{i}_{w} = {start}")
        for signal in (_SHARE, self.backward.d_output):
            self.tiles.fill(signal, lambda _, w: f"cuda.selp(first + {w} < batch, share, ZERO)")

    def _print_forward(self) -> None:
        kernel, program, tiles = self.kernel, self.program, self.tiles
        carried = program.states, "carried", "block * passes + part"
        for ours, theirs in self._pair(*carried, restoring=True):
            kept = kernel.let(kernel.load(*theirs))
            chosen = f"cuda.selp(carry_{{1}}, {kept}[{{0}}][{{1}}], ZERO)"
            kernel.store(ours[0], tile_of(range(ours[1].rows), chosen.format), ours[1])
        with tiles.loop("for t in range(steps):"):
            for i, stream in enumerate(program.streams):
                *columns, width = np.cumsum([0, *(signal.rows for signal in stream)]).tolist()
                for signal, column in zip(stream, columns, strict=True):
                    tiles.gather(signal, f"table_{i}", width, f"start_{i}_{{w}} + t", column)
            tiles.stages(program.stages)
            self._save(self.taped, "tape", "block * steps + t")
            tiles.copy(program.states, program.next_states)
        self._save(*carried)

    def _print_backward(self) -> None:
        program, backward, tiles = self.program, self.backward, self.tiles
        tiles.clear(backward.d_next_states)
        with tiles.loop("for t in range(steps):"):
            tiles.copy(program.next_states, program.states)
            frame = "block * steps + steps - 1 - t"
            for (place, access), theirs in self._pair(self.taped, "tape", frame, restoring=True):
                self.kernel.store(place, self.kernel.load(*theirs), access)
            # Constants go first, where they share a barrier.
            tiles.stages(sorted(backward.stages, key=lambda s: not isinstance(s.value, Number)))
            self._print_gradients()
            tiles.copy(backward.d_next_states, backward.d_states)

    def _pair(
        self, signals: Sequence[Signal], array: str, frame: str, restoring: bool
    ) -> Iterator[tuple[tuple[str, Access], tuple[str, Access]]]:
        """Each tile, and its twin in a frame of main memory, which no other thread touches."""
        lanes, first = self.block.lanes, 0
        self.kernel.line(f"frame = ({frame}) * {self.frame_size(signals)} + lane")
        for signal in signals:
            for place, access in self.tiles.each_tile(signal, write=restoring):
                twin = f"{array}, frame + (row + {first}) * {lanes}", access._replace(down=lanes)
                yield (place, access), twin
            first += padded(signal.rows)

    def _save(self, signals: Sequence[Signal], array: str, frame: str) -> None:
        for ours, (place, access) in self._pair(signals, array, frame, restoring=False):
            self.kernel.store(place, self.kernel.load(*ours), access)

    def _print_gradients(self) -> None:
        """Each sum has one thread, so its order is fixed. The weights go to different warps."""
        self.tiles.reading(self.factors)
        weights, first = dict.fromkeys(term.weight for term in self.terms), 0
        for weight in sorted(weights, key=lambda weight: -weight.rows * weight.columns):
            side = ROWS if min(weight.rows, weight.columns) >= ROWS else 1
            down, across = -(-weight.rows // side), -(-weight.columns // side)
            threads = self.kernel.threads
            worker = f"(thread + {-first % threads}) % {threads}"
            with self.kernel.share("cell", down * across, worker, threads):
                self.kernel.line(f"i, j = cell // {across}, cell % {across}")
                self._print_outer(weight, Access(side, side, down, across))
            first += round_up(down * across, WARP)

    def _print_outer(self, weight: Weight, cells: Access) -> None:
        """Tiles are interleaved, so neighbouring threads read neighbouring rows, in other banks."""
        kernel, tiles, pitch = self.kernel, self.tiles, self.tiles.weights.pitch(weight)
        start = tiles.weights.starts.get(weight, tiles.weights.size)
        place = f"{self.gradient} + {start} + i * {pitch} + j"
        access = cells._replace(down=cells.down * pitch)
        # Asked for early, so that the wait for main memory passes during the loop.
        before, sums = kernel.let(kernel.load(place, access)), kernel.zeros(*cells[:2])
        rows = Access(cells.rows, 4, cells.down * tiles.pitch)
        columns = Access(cells.columns, 4, cells.across * tiles.pitch).transposed
        with kernel.block(f"for k in range({self.block.lanes // 4}):"):
            for term in self.terms:
                if term.weight == weight:
                    left = kernel.load(tiles.place(term.left, "i", "4 * k"), rows)
                    right = kernel.load(tiles.place(term.right, "j", "4 * k"), columns)
                    kernel.line(f"{sums} = add_product({sums}, {left}, {right})")
        kernel.store(place, f"add({before}, {sums})", access)

    def _take_sum(self, name: str, index: str) -> None:
        self.kernel.line(f"{name} = {self.kernel.get(f'{self.gradient} + {index}')}")
        self.kernel.put(f"{self.gradient} + {index}", "ZERO")

    def _print_loss(self) -> None:
        kernel = self.kernel
        with kernel.block("if thread == 0:"):
            kernel.line("loss = ZERO")
            with kernel.block(f"for i in range({self.loss.rows}):"):
                self._take_sum("term", f"{self.tiles.weights.size} + i")
                kernel.line("loss += term")
            kernel.put("losses, job", "loss")

    def _print_rule(self) -> None:
        kernel, update, size = self.kernel, self.update, self.tiles.weights.size

        def leaf(part: Expression) -> str:
            return f"rule_{part.name}" if isinstance(part, Signal) else uniform(part)

        places = [f"weights, weights_start + {s * size} + i" for s in range(len(update.states))]
        with kernel.share("i", size, "thread", kernel.threads):
            self._take_sum(leaf(update.sequences[0]), "i")
            for state, place in zip(update.states, places, strict=True):
                kernel.line(f"{leaf(state)} = {kernel.get(place)}")
            for target, value in update.stages:
                kernel.line(f"{leaf(target)} = {render(value, 'cuda', leaf)}")
            for state, place in zip(update.next_states, places, strict=True):
                kernel.put(place, leaf(state))
            if self.tiles.shared_weights:
                kernel.put(f"{self.tiles.shared_weights} + i", leaf(update.next_states[0]))


@cache
def training_kernel(loop: Loop, rule: Rule, batch: int) -> TrainingKernel:
    with COMPILING:
        program, backward = differentiate(loop)
        block = Block.fitting(batch, [*program.signals, *backward.signals])
        return TrainingKernel(loop, rule, block)


class CudaTrainer(Trainer):
    """Weights, slots, carried states and tables stay on the card between calls."""

    def _prepare(self, start: np.ndarray) -> None:
        self._printed = printed = training_kernel(self.loop, self.rule, self.batch)
        passes = -(-self.batch // printed.block.lanes)
        carried = self.models * passes * printed.frame_size(printed.program.states)
        self._weights = upload(printed.tiles.weights.pad(start))
        self._resident = [
            upload(np.zeros(carried, np.float32)),
            reserve(self.models * self.steps * printed.frame_size(printed.taped)),
            reserve(self.models * printed.tiles.pool.spilled),
            *map(upload, self.tables),
        ]

    def _advance(self, starts: np.ndarray, carry: np.ndarray, schedule: np.ndarray) -> np.ndarray:
        updates = len(schedule)
        if not updates:
            return np.empty((self.models, 0), np.float32)
        losses = reserve(self.models * updates)
        plan = [upload(values) for values in (starts, carry, schedule)]
        self._printed.kernel.launch(
            (self.models,), self._weights, *self._resident, *plan, losses,
            updates, self.batch, self.steps,
        )  # fmt: skip
        return losses.copy_to_host().reshape(self.models, updates)

    def _flat_weights(self) -> np.ndarray:
        layout = self._printed.tiles.weights
        return layout.strip(
            self._weights.copy_to_host().reshape(self.models, -1, layout.size)[:, 0]
        )
