"""Prints stages as work on each thread's tile, with a barrier wherever threads trade numbers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..operations import render
from ..program import (
    Expression,
    Number,
    Product,
    Program,
    Row,
    Scalar,
    Signal,
    Stack,
    Stage,
    Weight,
)
from .intrinsics import Access
from .kernel import Kernel
from .layout import (
    ROWS,
    WINDOWS,
    Block,
    PaddedWeights,
    Pool,
    foreign_reads,
    height,
    padded,
    tiles,
)


def uniform(leaf: Expression) -> str:
    """A number, or the variable that holds a scalar."""
    if isinstance(leaf, Number):
        return f"float32({leaf.value!r})"
    assert isinstance(leaf, Scalar)
    return f"scalar_{leaf.name}"


def early(signal: Signal) -> Signal:
    """The twin that holds a signal's value for the next step."""
    return Signal(f"early_{signal.name}", signal.rows)


class TilePrinter:
    """Places a program's weights and signals, and prints the code that works on them.

    The kernel has the arrays `weights` and `spill`, and sets `block` and `weights_start` first.
    Signals in `traded` are read by threads that do not own them; all others stay in registers.
    """

    def __init__(
        self, kernel: Kernel, block: Block, program: Program, traded: Iterable[Signal]
    ) -> None:
        if program.dtype != "float32":
            raise ValueError(f"the CUDA kernels are float32, not {program.dtype}; use the CPU")
        self.kernel, self.block = kernel, block
        self.weights, self.pool = PaddedWeights(program.weights), Pool()
        self.shared_weights = self.pool.take_shared(self.weights.size)
        # Four spare numbers a row put neighbouring rows in different banks.
        self.pitch = block.lanes + 4
        self.places = {
            signal: self.pool.take(padded(signal.rows) * self.pitch)
            for signal in sorted(set(traded), key=lambda signal: (signal.rows, signal.name))
        }
        self._written: set[Signal] = set()
        self._read: set[Signal] = set()
        self._turn = "0"

    def begin(self, signals: Iterable[Signal]) -> None:
        """Declare the memory, which must all have been taken, and fetch the weights."""
        kernel, across = self.kernel, self.block.lanes // WINDOWS
        kernel.line(
            f"group, lane = thread // {across}, thread % {across} * {WINDOWS}",
            f"spill_start = block * {self.pool.spilled}",
        )
        if self.pool.shared:
            kernel.declare("shared", "shared", self.pool.shared)
        for signal in dict.fromkeys(signals):
            if signal.rows and signal not in self.places:
                turns = -(-tiles(signal.rows) // self.block.groups)
                kernel.declare(f"own_{signal.name}", "local", turns * ROWS * WINDOWS)
        if self.shared_weights:
            with kernel.share("i", self.weights.size // 4, "thread", kernel.threads):
                fetched = kernel.load("weights, weights_start + 4 * i", Access(1, 4))
                kernel.store(f"{self.shared_weights} + 4 * i", fetched, Access(1, 4))

    def barrier(self) -> None:
        """Every thread must reach it, so it belongs in no branch that depends on the thread."""
        self.kernel.line("cuda.syncthreads()")
        self._written, self._read = set(), set()

    def reading(self, signals: set[Signal]) -> None:
        """Wait, if need be, before reading other threads' elements."""
        if signals & self._written:
            self.barrier()
        self._read |= signals

    @contextmanager
    def loop(self, head: str) -> Iterator[None]:
        """A loop that all threads run alike. No hazard crosses its edges."""
        self._settle()
        with self.kernel.block(head):
            yield
            self._settle()

    @contextmanager
    def steps(
        self, signals: Sequence[Signal], fetch: Callable[[Sequence[Signal], str], None]
    ) -> Iterator[None]:
        """The loop over `t`, in which `signals` come from main memory.

        ``fetch(targets, step)`` prints their loads. Each is made a step early, into the signal's
        twin, so that the wait passes during the work.
        """
        twins = list(map(early, signals))
        fetch(twins, "0")
        with self.loop("for t in range(steps):"):
            self.copy(signals, twins)
            with self.kernel.block("if t + 1 < steps:"):
                fetch(twins, "(t + 1)")
            yield

    def _settle(self) -> None:
        if self._read or self._written & self.places.keys():
            self.barrier()

    def each_tile(self, signal: Signal, write: bool = True) -> Iterator[tuple[str, Access]]:
        """The body of a loop over the tiles that a thread owns, with their first `row` set."""
        if write:
            if signal in self._read:
                self.barrier()
            self._written.add(signal)
        if signal.rows:
            with self.kernel.share("tile", tiles(signal.rows), "group", self.block.groups) as turn:
                self._turn = turn
                self.kernel.line(f"row = tile * {ROWS}")
                yield self._owned(signal)

    def _owned(self, signal: Signal) -> tuple[str, Access]:
        if signal in self.places:
            return self._across_lanes(signal, "row", height(signal.rows))
        place = f"own_{signal.name}, {self._turn} * {ROWS * WINDOWS}"
        return place, Access(height(signal.rows), WINDOWS, WINDOWS)

    def _across_lanes(self, signal: Signal, row: str, rows: int) -> tuple[str, Access]:
        return self.place(signal, row, "lane"), Access(rows, WINDOWS, self.pitch)

    def place(self, signal: Signal, row: str, lane: str) -> str:
        return f"{self.places[signal]} + {row} * {self.pitch} + {lane}"

    def fill(self, signal: Signal, value: Callable[[str, int], str]) -> None:
        """Set each element to ``value(row, window)``. Spare rows repeat the last."""
        for place, access in self.each_tile(signal):
            rows = [f"row + {r}" for r in range(access.rows)]
            if padded(signal.rows) > signal.rows:
                rows = [f"min({row}, {signal.rows - 1})" for row in rows]
            self.kernel.store(place, tile_of(rows, value), access)

    def gather(self, signal: Signal, table: str, width: int, start: str, column: int = 0) -> None:
        """Read row `start` of a table, a format in which ``{w}`` is the thread's window."""
        first = [
            self.kernel.let(f"({start.format(w=w)}) * {width} + {column}") for w in range(WINDOWS)
        ]

        def value(row: str, w: int) -> str:
            return self.kernel.get(f"{table}, {first[w]} + {row}")

        self.fill(signal, value)

    def copy(self, targets: Sequence[Signal], values: Sequence[Expression]) -> None:
        self.stages(Stage(*pair) for pair in zip(targets, values, strict=True))

    def clear(self, signals: Iterable[Signal]) -> None:
        for signal in signals:
            for place, access in self.each_tile(signal):
                self.kernel.store(place, self.kernel.zeros(access.rows, WINDOWS), access)

    def stages(self, stages: Iterable[Stage]) -> None:
        for stage in stages:
            foreign = foreign_reads(stage)
            if stage.target in self._read:
                self.barrier()
            self.reading(foreign)
            for place, access in self.each_tile(stage.target):
                self.kernel.store(place, self._tile(stage.value, stage.target.rows), access)

    def _tile(self, value: Expression, rows: int) -> str:
        if isinstance(value, Signal) and value.rows == rows:
            return self.kernel.load(*self._owned(value))
        operands: dict[Expression, str] = {}

        def element(r: int, w: int) -> str:
            def leaf(part: Expression) -> str:
                if isinstance(part, Number | Scalar):
                    return uniform(part)
                if isinstance(part, Stack):
                    chosen = leaf(part.parts[-1])
                    for i in range(r, part.rows - 1, ROWS):
                        chosen = f"cuda.selp(row == {i - r}, {leaf(part.parts[i])}, {chosen})"
                    return chosen
                if part not in operands:
                    operands[part] = self._operand(part, broadcast=part.rows < rows)
                is_weight = isinstance(part.operand if isinstance(part, Row) else part, Weight)
                return f"{operands[part]}[{r % part.rows}][{0 if is_weight else w}]"

            return render(value, "cuda", leaf)

        return tile_of(range(height(rows)), element)

    def _operand(self, leaf: Expression, broadcast: bool) -> str:
        kernel, row = self.kernel, "0" if leaf.rows == 1 else "row"
        if isinstance(leaf, Product):
            return self._product(leaf, row)
        rows = height(leaf.rows)
        if isinstance(leaf, Row):
            row, broadcast = str(leaf.index), True
            leaf = leaf.operand
        if isinstance(leaf, Weight):
            return kernel.let(kernel.load(*self._cells(leaf, row, rows, "0", 1)))
        assert isinstance(leaf, Signal)
        where = self._across_lanes(leaf, row, 1) if broadcast else self._owned(leaf)
        return kernel.let(kernel.load(*where))

    def _cells(
        self, weight: Weight, row: str, rows: int, column: str, columns: int
    ) -> tuple[str, Access]:
        """All threads of a group read the same weights, which shared memory broadcasts."""
        start = f"{self.shared_weights or 'weights, weights_start'} + {self.weights.starts[weight]}"
        pitch = self.weights.pitch(weight)
        return f"{start} + {row} * {pitch} + {column}", Access(rows, columns, pitch)

    def _product(self, product: Product, row: str) -> str:
        kernel, weight, operand = self.kernel, product.weight, product.operand
        assert isinstance(operand, Signal)
        rows = height(product.rows)
        sums = kernel.zeros(rows, WINDOWS)

        def add_terms(k: str, count: int) -> None:
            if product.transposed:
                place, access = self._cells(weight, k, count, row, rows)
                left = kernel.load(place, access.transposed)
            else:
                left = kernel.load(*self._cells(weight, row, rows, k, count))
            right = kernel.load(*self._across_lanes(operand, k, count))
            kernel.line(f"{sums} = add_product({sums}, {left}, {right})")

        whole, rest = divmod(operand.rows, ROWS)
        if whole:
            with kernel.block(f"for k in range({whole}):"):
                add_terms(f"k * {ROWS}", ROWS)
        if rest:
            add_terms(str(whole * ROWS), rest)
        return sums


def tile_of(rows: Iterable[Any], element: Callable[[Any, int], str]) -> str:
    """The expression for a tile, from those for its elements by row and window."""
    lines = (", ".join(element(row, w) for w in range(WINDOWS)) for row in rows)
    return f"({''.join(f'({line},), ' for line in lines)})"


def traded_in(stages: Iterable[Stage]) -> set[Signal]:
    return {signal for stage in stages for signal in foreign_reads(stage)}
