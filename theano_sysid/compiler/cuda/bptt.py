"""The training kernel: a team of blocks for each model, many updates a launch."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import pairwise

import numpy as np

from ...graphs.loop import Loop
from ...graphs.symbolic import COMPILING
from ...graphs.updates import Rule, update_loop
from ..layout import round_up
from ..lowering import differentiate, lower
from ..operations import render
from ..program import Expression, Number, Outer, Scalar, Signal, Weight, walk
from ..trainer import Trainer
from . import team
from .intrinsics import SIMULATED, Access
from .kernel import COUNT, FLOATS, INTEGERS, Kernel
from .layout import ROWS, WARP, WINDOWS, Block, padded
from .printer import TilePrinter, early, tile_of, traded_in, uniform
from .queue import Queue

# A window's weight in the mean loss. Spare lanes repeat the last window and count for nothing.
_SHARE = Signal("share", 1)
_FOUR = Access(1, 4)


class TrainingKernel:
    """The forward pass writes a tape, and the backward pass sums gradients as it reads it.

    For each block, `weights` holds the weights and then the rule's slots, `carried` a frame of
    states for each pass over the batch, and `tape` a frame for each step. Every member of a team
    adds up all members' `partial` gradients in the same order, so their weights stay equal.

    Phase k applies the gradient of update k − 1, and computes that of update k.
    """

    def __init__(self, loop: Loop, rule: Rule, block: Block) -> None:
        self.program, self.backward = program, backward = differentiate(loop)
        self.update = lower(update_loop(rule, 1, loop.dtype))
        self.block = block
        tables = [f"table_{i}" for i in range(len(program.streams))]
        self.kernel = kernel = Kernel(
            block.threads,
            dict.fromkeys(["weights", "carried", "tape", "spill", "partial", *tables], FLOATS)
            | {"starts": INTEGERS, "carry": INTEGERS, "schedule": FLOATS, "losses": FLOATS}
            | {"counters": INTEGERS}
            | dict.fromkeys(["members", "updates", "batch", "steps", "phase", "end"], COUNT),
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

        team.print_enrolment(kernel)
        kernel.line(
            f"weights_start = block * {len(self.update.states) * tiles.weights.size}",
            f"passes = (batch - 1) // (members * {block.lanes}) + 1",
        )
        fetched = [*program.sequences, *self.taped]
        tiles.begin([*program.signals, *backward.signals, *map(early, fetched)])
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
        kernel, tiles = self.kernel, self.tiles
        with tiles.loop("for update in range(phase, end):"):
            with tiles.loop("if update > 0:"):
                self._print_schedule("update - 1")
                self._print_loss()
                self._print_rule()
                tiles.barrier()
            with tiles.loop("if update < updates:"):
                self._print_schedule("update")
                with tiles.loop("for part in range(passes):"):
                    self._print_windows()
                    self._print_forward()
                    self._print_backward()
                self._print_partial()
            with tiles.loop("if update + 1 < end:"):
                team.print_meeting(kernel)

    def _print_schedule(self, update: str) -> None:
        """Two sets of partial gradients take turns, since a member may be one update ahead."""
        kernel, scalars = self.kernel, ["rate", *self.program.scalars]
        kernel.line(
            f"job = model * updates + {update}",
            f"partial_start = (2 * model + (({update}) & 1)) * members * {self.sums}",
        )
        for i, name in enumerate(scalars):
            value = kernel.get(f"schedule, ({update}) * {len(scalars)} + {i}")
            kernel.line(f"{uniform(Scalar(name))} = {value}")

    def _print_windows(self) -> None:
        kernel, streams = self.kernel, len(self.program.streams)
        kernel.line(
            f"first = (part * members + member) * {self.block.lanes} + lane",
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
        with tiles.steps(program.sequences, self._fetch_sequences):
            tiles.stages(program.stages)
            self._save(self.taped, "tape", "block * steps + t")
            tiles.copy(program.states, program.next_states)
        self._save(*carried)

    def _fetch_sequences(self, targets: Sequence[Signal], step: str) -> None:
        left = iter(targets)
        for i, stream in enumerate(self.program.streams):
            *columns, width = np.cumsum([0, *(signal.rows for signal in stream)]).tolist()
            for column in columns:
                start = f"start_{i}_{{w}} + {step}"
                self.tiles.gather(next(left), f"table_{i}", width, start, column)

    def _fetch_tape(self, targets: Sequence[Signal], step: str) -> None:
        frame = f"block * steps + steps - 1 - {step}"
        for (place, access), theirs in self._pair(targets, "tape", frame, restoring=True):
            self.kernel.store(place, self.kernel.load(*theirs), access)

    def _print_backward(self) -> None:
        kernel, program, backward, tiles = self.kernel, self.program, self.backward, self.tiles
        tiles.clear(backward.d_next_states)
        # A thread with one tile of a gradient keeps it in registers through all steps.
        held = {
            weight: kernel.zeros(cells.rows, cells.columns)
            for weight, (cells, _) in self._dealt.items()
            if cells.down * cells.across <= kernel.threads
        }
        with tiles.steps(self.taped, self._fetch_tape):
            # Constants go first, where they share a barrier.
            tiles.stages(sorted(backward.stages, key=lambda s: not isinstance(s.value, Number)))
            tiles.reading(self.factors)
            for weight, cells in self._each_cell(self._dealt):
                sums = held.get(weight) or kernel.zeros(cells.rows, cells.columns)
                self._print_outer(weight, cells, sums)
                if weight not in held:
                    self._print_addition(weight, cells, sums)
            tiles.copy(backward.d_next_states, backward.d_states)
            tiles.copy(program.next_states, program.states)
        for weight, cells in self._each_cell(held):
            self._print_addition(weight, cells, held[weight])
        tiles.barrier()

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

    @cached_property
    def _dealt(self) -> dict[Weight, tuple[Access, int]]:
        """Each gradient's tiles, and the thread of the first. The weights go to different warps.

        Tiles are interleaved, so neighbouring threads read neighbouring rows, in other banks.
        """
        weights, first, dealt = dict.fromkeys(term.weight for term in self.terms), 0, {}
        for weight in sorted(weights, key=lambda weight: -weight.rows * weight.columns):
            side = ROWS if min(weight.rows, weight.columns) >= ROWS else 1
            down, across = -(-weight.rows // side), -(-weight.columns // side)
            dealt[weight] = Access(side, side, down, across), first
            first += round_up(down * across, WARP)
        return dealt

    def _each_cell(self, weights: Iterable[Weight]) -> Iterator[tuple[Weight, Access]]:
        """The body of a loop over a thread's tiles. Each sum has one thread, so a fixed order."""
        kernel, threads = self.kernel, self.kernel.threads
        for weight in weights:
            cells, first = self._dealt[weight]
            worker = f"(thread + {-first % threads}) % {threads}"
            with kernel.share("cell", cells.down * cells.across, worker, threads):
                kernel.line(f"i, j = cell // {cells.across}, cell % {cells.across}")
                yield weight, cells

    def _print_outer(self, weight: Weight, cells: Access, sums: str) -> None:
        kernel, tiles = self.kernel, self.tiles
        rows = Access(cells.rows, 4, cells.down * tiles.pitch)
        columns = Access(cells.columns, 4, cells.across * tiles.pitch).transposed
        with kernel.block(f"for k in range({self.block.lanes // 4}):"):
            for term in self.terms:
                if term.weight == weight:
                    left = kernel.load(tiles.place(term.left, "i", "4 * k"), rows)
                    right = kernel.load(tiles.place(term.right, "j", "4 * k"), columns)
                    kernel.line(f"{sums} = add_product({sums}, {left}, {right})")

    def _print_addition(self, weight: Weight, cells: Access, sums: str) -> None:
        kernel, weights = self.kernel, self.tiles.weights
        start, pitch = weights.starts.get(weight, weights.size), weights.pitch(weight)
        place = f"{self.gradient} + {start} + i * {pitch} + j"
        access = cells._replace(down=cells.down * pitch)
        kernel.store(place, f"add({kernel.load(place, access)}, {sums})", access)

    def _print_partial(self) -> None:
        kernel, own = self.kernel, f"{self.gradient} + 4 * i"
        with kernel.share("i", self.sums // 4, "thread", kernel.threads):
            place = f"partial, partial_start + member * {self.sums} + 4 * i"
            kernel.store(place, kernel.load(own, _FOUR), _FOUR)
            kernel.store(own, kernel.zeros(1, 4), _FOUR)

    def _team_sum(self, index: str, access: Access) -> str:
        kernel = self.kernel
        total = kernel.zeros(access.rows, access.columns)
        with kernel.block("for other in range(members):"):
            part = kernel.load(f"partial, partial_start + other * {self.sums} + {index}", access)
            kernel.line(f"{total} = add({total}, {part})")
        return total

    def _print_loss(self) -> None:
        kernel = self.kernel
        with kernel.block("if thread == 0 and member == 0:"):
            kernel.line("loss = ZERO")
            with kernel.block(f"for i in range({self.loss.rows}):"):
                term = self._team_sum(f"{self.tiles.weights.size} + i", Access())
                kernel.line(f"loss += {term}[0][0]")
            kernel.put("losses, job", "loss")

    def _print_rule(self) -> None:
        """Four weights at a time."""
        kernel, update, size = self.kernel, self.update, self.tiles.weights.size
        places = [f"weights, weights_start + {s * size} + 4 * i" for s in range(len(update.states))]
        with kernel.share("i", size // 4, "thread", kernel.threads):
            names = {
                state: kernel.let(kernel.load(place, _FOUR))
                for state, place in zip(update.states, places, strict=True)
            }
            names[update.sequences[0]] = self._team_sum("4 * i", _FOUR)

            def leaf(column: int, part: Expression) -> str:
                return f"{names[part]}[0][{column}]" if isinstance(part, Signal) else uniform(part)

            for target, value in update.stages:
                four = (render(value, "cuda", partial(leaf, column)) for column in range(4))
                names[target] = kernel.let(f"(({', '.join(four)}),)")
            for state, place in zip(update.next_states, places, strict=True):
                kernel.store(place, names[state], _FOUR)
            if self.tiles.shared_weights:
                place = f"{self.tiles.shared_weights} + 4 * i"
                kernel.store(place, names[update.next_states[0]], _FOUR)


@cache
def training_kernel(loop: Loop, rule: Rule) -> TrainingKernel:
    with COMPILING:
        program, backward = differentiate(loop)
        block = Block.fitting([*program.signals, *backward.signals])
        return TrainingKernel(loop, rule, block)


class CudaTrainer(Trainer):
    """Weights, slots, carried states and tables stay on the card between calls."""

    def _prepare(self, start: np.ndarray) -> None:
        self._printed = printed = training_kernel(self.loop, self.rule)
        self._queue = queue = Queue(printed.kernel)
        self._members = members = min(-(-self.batch // printed.block.lanes), team.MOST_MEMBERS)
        blocks, passes = self.models * members, -(-self.batch // (members * printed.block.lanes))
        carried = blocks * passes * printed.frame_size(printed.program.states)
        self._weights = queue.upload("weights", printed.tiles.weights.pad(start).repeat(members, 0))
        self._resident = [
            queue.upload("carried", np.zeros(carried, np.float32)),
            queue.reserve("tape", blocks * self.steps * printed.frame_size(printed.taped)),
            queue.reserve("spill", blocks * printed.tiles.pool.spilled),
            queue.reserve("partial", 2 * blocks * printed.sums),
            *(queue.upload(f"table_{i}", table) for i, table in enumerate(self.tables)),
        ]

    def _advance(self, starts: np.ndarray, carry: np.ndarray, schedule: np.ndarray) -> np.ndarray:
        queue, updates = self._queue, len(schedule)
        if not updates:
            return np.empty((self.models, 0), np.float32)
        losses = queue.reserve("losses", self.models * updates)
        plan = map(queue.upload, ("starts", "carry", "schedule"), (starts, carry, schedule))
        arrays = [self._weights, *self._resident, *plan, losses]
        # The simulator runs one block after another, so there a team meets between launches.
        for phase, end in pairwise(range(updates + 2) if SIMULATED else (0, updates + 1)):
            counters = queue.upload("counters", np.zeros(1 + self.models, np.int64))
            queue.launch(
                (self.models * self._members,), *arrays, counters,
                self._members, updates, self.batch, self.steps, phase, end,
            )  # fmt: skip
        return queue.download(losses).reshape(self.models, updates)

    def _flat_weights(self) -> np.ndarray:
        layout = self._printed.tiles.weights
        copies = self._queue.download(self._weights).reshape(self.models, -1, layout.size)
        return layout.strip(copies[:, 0])
