"""Prints stages as operations on tiles.

A kernel has three pointers: `w` to the weights, `h` to the scalars and `x` to the signals.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from ...graphs.loop import Weights
from ..layout import CACHE_LINE, FlatWeights, Frame, aligned_zeros, round_up
from ..operations import OPERATIONS
from ..program import (
    Apply,
    Expression,
    Number,
    Product,
    Program,
    Row,
    Scalar,
    Signal,
    Stage,
    Weight,
    walk,
)
from ..source import Source
from . import simd
from .linking import Compiled, load_kernel
from .rowwise import Routine, is_rowwise
from .simd import Access, Shape, machine

_ONE_NUMBER = Access(scalar=True)


class Kernel(Source):
    """The source of one C-callable function, and the operations on tiles that it calls."""

    def __init__(self, dtype: str) -> None:
        super().__init__()
        self.dtype = dtype
        self.width = machine().vector_bytes // np.dtype(dtype).itemsize
        self._names: dict[str, str] = {}
        self._operations: dict[str, Callable[..., Any]] = {}
        self._arguments: list[str] = []

    @contextmanager
    def function(self, numbers: str, indices: str = "", counts: str = "") -> Iterator[None]:
        """Its arguments: pointers to numbers, pointers to int64, then plain int64."""
        kinds = {self.dtype + "s": numbers, "int64s": indices, "int64": counts}
        self._arguments = [f"{n}: {kind}" for kind, names in kinds.items() for n in names.split()]
        with self.block(f"def kernel({', '.join(self._arguments)}):"):
            self.line(f"mode = {self.operation(simd.flush_denormals)}()")
            yield
            self.line(f"{self.operation(simd.set_float_mode)}(mode)")

    def compile(self) -> Compiled:
        settings = "".join(f"# {name} = {call}\n" for call, name in self._names.items())
        return Compiled(load_kernel(settings + str(self), self._operations), len(self._arguments))

    def operation(self, function: Callable[..., Any], *settings: Any) -> str:
        """The name by which the source calls a function of `simd` with these settings."""
        call = f"{function.__name__}{settings}"
        name = self._names.setdefault(call, f"{function.__name__}_{len(self._names)}")
        self._operations[name] = partial(function, *settings)
        return name

    def shape(self, rows: int, columns: int) -> Shape:
        return Shape(rows, columns, self.width, self.dtype)

    def fill(self, shape: Shape, value: float) -> str:
        return f"{self.operation(simd.fill, shape, value)}()"

    def apply(self, operation: str, *tiles: str) -> str:
        name = self.operation(simd.elementwise, OPERATIONS[operation].cpu)
        return f"{name}({', '.join(tiles)})"

    def load(self, shape: Shape, access: Access, place: str) -> str:
        return f"{self.operation(simd.load, shape, access)}({place})"

    def store(self, tile: str, access: Access, place: str) -> None:
        self.line(f"{self.operation(simd.store, access)}({tile}, {place})")

    def contract(
        self, tile: str, left: tuple[Access, str], right: tuple[Access, str], length: int | str,
        depth: int = 1,
    ) -> str:  # fmt: skip
        name = self.operation(simd.contract, left[0], right[0], depth)
        return f"{name}({tile}, {left[1]}, {right[1]}, {length})"

    def accumulate(self, tile: str, row_stride: int, place: str) -> None:
        self.line(f"{self.operation(simd.accumulate, Access(row_stride, 1))}({tile}, {place})")

    def move(
        self, assignment: str, signals: Sequence[Signal], element: Callable[[Signal, str], str],
        table: str, row: str,
    ) -> None:  # fmt: skip
        """Copy between signals and the row of a table that holds them side by side."""
        width, column = sum(signal.rows for signal in signals), 0
        for signal in signals:
            for r, _ in self.tiles("r", signal.rows, 1):
                theirs = f"{table}[{row} * {width} + {column} + {r}]"
                self.line(assignment.format(x=element(signal, r), row=theirs))
            column += signal.rows

    def tiles(self, index: str, total: int, most: int) -> Iterator[tuple[str, int]]:
        """Cover `total` items with tiles of at most two sizes, in printed loops.

        Yields the printed index of a tile's first item, and its size.
        """
        count, first = -(-total // most), 0
        # Even tiles beat full ones and a sliver.
        for size, number in Counter((total + i) // count for i in reversed(range(count))).items():
            if number > 1:
                with self.block(f"for {index} in range({first}, {first + number * size}, {size}):"):
                    yield index, size
            else:
                yield str(first), size
            first += number * size


def _has_product(value: Expression) -> bool:
    return any(isinstance(part, Product) for part in walk(value))


def _replaced(value: Expression, old: Expression, new: Expression) -> Expression:
    if value is old or not isinstance(value, Apply):
        return new if value is old else value
    arguments = tuple(_replaced(argument, old, new) for argument in value.arguments)
    return Apply(value.operation, arguments, value.rows)


class _StagePrinter:
    """What both layouts share. `places` gives the offset of each signal from `x`."""

    # How many numbers a row of a signal holds.
    lanes = 1

    def __init__(self, kernel: Kernel, program: Program, scalars: Sequence[str]) -> None:
        self.kernel, self.program, self.scalars = kernel, program, list(scalars)
        self.places: dict[Signal, str] = {}

    def stages(self, stages: Iterable[Stage]) -> None:
        for rowwise, group in groupby(stages, is_rowwise):
            if rowwise:
                self._routine(group)
                continue
            for target, value in self._passes(group):
                for i, shape in self._tiles(target.rows, _has_product(value)):
                    self.kernel.store(self._value(value, shape, i), *self._signal(target, i, False))

    def _passes(self, stages: Iterable[Stage]) -> Iterable[Stage]:
        return stages

    def _routine(self, stages: Iterable[Stage]) -> None:
        routine = Routine(self._locate)
        for stage in stages:
            routine.add(stage)
        shape = Shape(1, 1, self.lanes, self.kernel.dtype)
        name = self.kernel.operation(simd.routine, shape, routine.instructions)
        self.kernel.line(f"{name}({', '.join(routine.bases)})")

    def _locate(self, whole: Signal | Weight, row: int) -> tuple[str, int]:
        if isinstance(whole, Weight):
            return "w, 0", self._start(whole) + row
        base, _, offset = self.places[whole].rpartition(" + ")
        return f"x, {base or 0}", int(offset) + row * self.lanes

    def copy(self, targets: Iterable[Signal], sources: Iterable[Expression]) -> None:
        self.stages(map(Stage, targets, sources))

    def _value(self, value: Expression, shape: Shape, i: str) -> str:
        kernel = self.kernel
        match value:
            case Number():
                return kernel.fill(shape, value.value)
            case Scalar():
                return kernel.load(shape, _ONE_NUMBER, f"h, {self.scalars.index(value.name)}")
            case Signal():
                return kernel.load(shape, *self._signal(value, i, value.rows == 1))
            case Weight():
                return kernel.load(shape, *self._column(value, i))
            case Row(Signal() | Weight() as whole, row):
                base, offset = self._locate(whole, row)
                access = Access(scalar=self.lanes == 1 or isinstance(whole, Weight))
                return kernel.load(shape, access, f"{base} + {offset}")
            case Product():
                return self._sum([value], shape, i)
            case Apply(operation="add"):
                return self._sum(value.arguments, shape, i)
        assert isinstance(value, Apply)
        return kernel.apply(value.operation, *(self._value(a, shape, i) for a in value.arguments))

    def _sum(self, terms: Sequence[Expression], shape: Shape, i: str) -> str:
        plain = [self._value(term, shape, i) for term in terms if not isinstance(term, Product)]
        total = plain[0] if plain else self.kernel.fill(shape, -0.0)
        for term in plain[1:]:
            total = self.kernel.apply("add", total, term)
        # In the order that the operands are computed, so that the sum waits as little as it can.
        order = list(self.places)
        products = [term for term in terms if isinstance(term, Product)]
        for product in sorted(products, key=lambda term: order.index(term.operand)):  # type: ignore[arg-type]
            total = self._add_product(total, product, i)
        return total

    def _add_product(self, total: str, product: Product, i: str) -> str:
        return self.kernel.contract(total, *self._factors(product, i), product.operand.rows)

    def _operand(self, product: Product) -> str:
        assert isinstance(product.operand, Signal)
        return f"x, {self.places[product.operand]}"

    def _start(self, weight: Weight) -> int:
        raise NotImplementedError

    def _tiles(self, rows: int, multiplies: bool) -> Iterator[tuple[str, Shape]]:
        raise NotImplementedError

    def _signal(self, signal: Signal, i: str, broadcast: bool) -> tuple[Access, str]:
        raise NotImplementedError

    def _column(self, weight: Weight, i: str) -> tuple[Access, str]:
        raise NotImplementedError

    def _factors(self, product: Product, i: str) -> tuple[tuple[Access, str], tuple[Access, str]]:
        raise NotImplementedError


class LanePrinter(_StagePrinter):
    """Many windows at once, one in each lane. Weights are `FlatWeights`.

    A row of a signal fills one register, or with `full_line` all those of a cache line. Each weight
    that is read then serves several multiply-adds.
    """

    def __init__(
        self, kernel: Kernel, program: Program, scalars: Sequence[str], full_line: bool = False
    ) -> None:
        super().__init__(kernel, program, scalars)
        self.registers = CACHE_LINE // machine().vector_bytes if full_line else 1
        self.lanes = self.registers * kernel.width
        self.weights = FlatWeights({w.name: (w.rows, w.columns) for w in program.weights})

    def frame(self, signals: Iterable[Signal]) -> Frame:
        frame = Frame(signals, self.lanes)
        # An odd number of vectors spreads one signal's frames over all sets of the cache.
        frame.size += self.lanes * (frame.size // self.lanes % 2 == 0)
        return frame

    def pack(self, weights: Weights) -> np.ndarray:
        shaped = {
            w.name: np.reshape(weights[w.name], (w.rows, w.columns)) for w in self.program.weights
        }
        return self.weights.pack(shaped).astype(self.kernel.dtype)

    def print_gather(self, signal: Signal, place: str, lanes: str) -> None:
        """Fill a signal from a table. `lanes` gives their distance there, and the last one."""
        gather = self.kernel.operation(simd.gather, Shape(1, 1, self.lanes, self.kernel.dtype))
        for r in self.each_row(signal):
            self.kernel.store(f"{gather}({place} + {r}, {lanes})", *self._signal(signal, r, False))

    def print_scatter(self, signal: Signal, place: str, lanes: str) -> None:
        for r in self.each_row(signal):
            row = self._value(signal, Shape(1, 1, self.lanes, self.kernel.dtype), r)
            self.kernel.line(
                f"{self.kernel.operation(simd.scatter)}({row}, {place} + {r}, {lanes})"
            )

    def copy_to_lane(self, stream: int, row: str) -> None:
        """Copy one row of a table into lane number `lane` of its sequences."""
        signals, column = self.program.streams[stream], 0
        self.kernel.line(f"source = ({row}) * {sum(signal.rows for signal in signals)}")
        for signal in signals:
            for r in self.each_row(signal):
                self.kernel.line(
                    f"{self.element(signal, r)} = table_{stream}[source + {column} + {r}]"
                )
            column += signal.rows

    def each_row(self, signal: Signal) -> Iterator[str]:
        return (r for r, _ in self.kernel.tiles("r", signal.rows, 1))

    def element(self, signal: Signal, row: str) -> str:
        return f"x[{self.places[signal]} + {row} * {self.lanes} + lane]"

    def _passes(self, stages: Iterable[Stage]) -> Iterator[Stage]:
        """Where the sums of a product fill the registers, its tanh gets a pass of its own."""
        for target, value in stages:
            tanhs = (n for n in walk(value) if isinstance(n, Apply) and n.operation == "tanh")
            sums = [n.arguments[0] for n in tanhs if n.rows == target.rows and _has_product(n)]
            if sums and self.registers > 1:
                yield Stage(target, sums[0])
                value = _replaced(value, sums[0], target)
            yield Stage(target, value)

    def _start(self, weight: Weight) -> int:
        return self.weights.slices[weight.name].start

    def _tiles(self, rows: int, multiplies: bool) -> Iterator[tuple[str, Shape]]:
        # A product wants as many sums as the registers hold; other work needs room for its own.
        most = min(16, machine().registers * 3 // 4 // self.registers)
        if self.registers > 1 and not multiplies:
            most //= 2
        for i, size in self.kernel.tiles("i", rows, most):
            yield i, Shape(size, 1, self.lanes, self.kernel.dtype)

    def _signal(self, signal: Signal, i: str, broadcast: bool) -> tuple[Access, str]:
        stride = 0 if broadcast else self.lanes
        return Access(stride), f"x, {self.places[signal]} + {i} * {stride}"

    def _column(self, weight: Weight, i: str) -> tuple[Access, str]:
        stride, start = int(weight.rows > 1), self._start(weight)
        return Access(stride, scalar=True), f"w, {start} + {i} * {stride}"

    def _factors(self, product: Product, i: str) -> tuple[tuple[Access, str], tuple[Access, str]]:
        weight = product.weight
        row, k = (1, weight.columns) if product.transposed else (weight.columns, 1)
        return (
            (Access(row=row, k=k, scalar=True), f"w, {self._start(weight)} + {i} * {row}"),
            (Access(k=self.lanes), self._operand(product)),
        )


class UnitPrinter(_StagePrinter):
    """One record, with its units across the lanes. Weights lie as `pack` lays them."""

    def __init__(self, kernel: Kernel, program: Program, scalars: Sequence[str] = ()) -> None:
        super().__init__(kernel, program, scalars)
        sizes = [round_up(w.columns * self._padded(w), kernel.width) for w in program.weights]
        *starts, self._size = np.cumsum([0, *sizes]).tolist()
        self._starts = dict(zip(program.weights, starts, strict=True))
        self.frame = Frame(program.signals, multiple=kernel.width)
        self.places = self.frame.at(0)

    def element(self, signal: Signal, row: str) -> str:
        return f"x[{self.places[signal]} + {row}]"

    def pack(self, weights: Weights) -> np.ndarray:
        """Column by column, each padded to whole registers; a single row as it is."""
        flat = aligned_zeros(self._size, self.kernel.dtype)
        for weight, start in self._starts.items():
            block = flat[start : start + weight.columns * self._padded(weight)]
            values = np.reshape(weights[weight.name], (weight.rows, weight.columns))
            block.reshape(weight.columns, self._padded(weight))[:, : weight.rows] = values.T
        return flat

    def _start(self, weight: Weight) -> int:
        return self._starts[weight]

    def _padded(self, weight: Weight) -> int:
        return 1 if self._is_row(weight) else round_up(weight.rows, self.kernel.width)

    def _is_row(self, weight: Weight) -> bool:
        """Such a weight would use one lane, so its product runs along the row instead."""
        return weight.rows == 1 and weight.columns >= max(self.kernel.width // 2, 3)

    def _add_product(self, total: str, product: Product, i: str) -> str:
        if not self._is_row(weight := product.weight):
            return super()._add_product(total, product, i)
        name = self.kernel.operation(simd.dot, weight.columns)
        return f"{name}({total}, w, {self._starts[weight]}, {self._operand(product)})"

    def _tiles(self, rows: int, multiplies: bool) -> Iterator[tuple[str, Shape]]:
        width = self.kernel.width
        for i, size in self.kernel.tiles("i", -(-rows // width), machine().registers // 4):
            yield f"{i} * {width}", self.kernel.shape(1, size)

    def _along_units(self, start: str, i: str, broadcast: bool) -> tuple[Access, str]:
        if broadcast:
            return _ONE_NUMBER, start
        return Access(column=self.kernel.width), f"{start} + {i}"

    def _signal(self, signal: Signal, i: str, broadcast: bool) -> tuple[Access, str]:
        return self._along_units(f"x, {self.places[signal]}", i, broadcast)

    def _column(self, weight: Weight, i: str) -> tuple[Access, str]:
        return self._along_units(f"w, {self._starts[weight]}", i, weight.rows == 1)

    def _factors(self, product: Product, i: str) -> tuple[tuple[Access, str], tuple[Access, str]]:
        assert not product.transposed, "derivatives run in lanes"
        weight = product.weight
        columns = Access(column=self.kernel.width, k=self._padded(weight))
        return (
            (Access(k=1, scalar=True), self._operand(product)),
            (columns, f"w, {self._starts[weight]} + {i}"),
        )
