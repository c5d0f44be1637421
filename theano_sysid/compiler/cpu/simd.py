"""Operations on tiles, which are small blocks of vector registers, as LLVM instructions.

Kernels are made of these, so their vector code does not depend on an optimiser's mood. Each takes
its settings, then the builder, then values of the kernel.
"""

import platform
from collections.abc import Iterator
from functools import cache
from itertools import chain, product
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import config
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from .arithmetic import Vectors

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_X86 = platform.machine().lower() in ("x86_64", "amd64")
_ARM = platform.machine().lower() in ("aarch64", "arm64")
# Two multiply-add units with a latency of four cycles need this many independent sums.
_SUMS_IN_FLIGHT = 8


class Machine(NamedTuple):
    name: str
    features: str
    vector_bytes: int
    registers: int


@cache
def machine() -> Machine:
    """The processor that Numba compiles for."""
    name = binding.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    if "+avx512f" in features.split(","):
        return Machine(name, features, 64, 32)
    if "+avx" in features.split(","):
        return Machine(name, features, 32, 16)
    return Machine(name, features, 16, 16 if _X86 else 32)


class Shape(NamedTuple):
    """A tile of `rows` by `columns` registers, each holding `width` numbers."""

    rows: int
    columns: int
    width: int
    dtype: str

    def cells(self) -> list[tuple[int, int]]:
        return [(r, c) for r in range(self.rows) for c in range(self.columns)]


class Access(NamedTuple):
    """Strides in memory along a tile's rows, its columns and a sum.

    With `scalar`, one number is read and repeated across the register.
    """

    row: int = 0
    column: int = 0
    k: int = 0
    scalar: bool = False


class Tile(NamedTuple):
    shape: Shape
    registers: list[Any]


class _Registers(Vectors):
    """Moves the registers of one shape of tile to and from memory."""

    def __init__(self, builder: Any, shape: Shape) -> None:
        number = ir.FloatType() if shape.dtype == "float32" else ir.DoubleType()
        super().__init__(builder, ir.VectorType(number, shape.width))

    def shift(self, pointer: Any, offset: Any) -> Any:
        if isinstance(offset, int):
            return self.builder.gep(pointer, [_I64(offset)]) if offset else pointer
        return self.builder.gep(pointer, [offset])

    def address(self, pointer: Any, access: Access, r: int, c: int, k: int = 0) -> Any:
        pointer = self.shift(pointer, r * access.row + c * access.column + k * access.k)
        return pointer if access.scalar else self.builder.bitcast(pointer, self.type.as_pointer())

    def scattered(self, pointer: Any, stride: Any, last: Any) -> Iterator[Any]:
        builder, stride = self.builder, _I64(stride) if isinstance(stride, int) else stride
        for lane in map(_I64, range(self.type.count)):
            index = builder.select(builder.icmp_signed("<", lane, last), lane, last)
            yield self.shift(pointer, builder.mul(index, stride))

    def read(self, pointer: Any, access: Access, r: int, c: int, k: int = 0) -> Any:
        value = self.builder.load(self.address(pointer, access, r, c, k), align=4)
        return self.splat(value) if access.scalar else value


def fill(shape: Shape, number: float, builder: Any) -> Tile:
    return Tile(shape, [_Registers(builder, shape).constant(number)] * len(shape.cells()))


def load(shape: Shape, access: Access, builder: Any, pointer: Any, offset: Any) -> Tile:
    v = _Registers(builder, shape)
    base = v.shift(pointer, offset)
    return Tile(shape, [v.read(base, access, r, c) for r, c in shape.cells()])


def store(access: Access, builder: Any, tile: Tile, pointer: Any, offset: Any) -> None:
    v = _Registers(builder, tile.shape)
    base = v.shift(pointer, offset)
    for value, (r, c) in zip(tile.registers, tile.shape.cells(), strict=True):
        builder.store(value, v.address(base, access, r, c), align=4)


def gather(shape: Shape, builder: Any, pointer: Any, offset: Any, stride: Any, last: Any) -> Tile:
    """One register, of numbers that lie `stride` apart. Lanes past the `last` repeat it."""
    v = _Registers(builder, shape)
    register = v.constant(0)
    for lane, cell in enumerate(v.scattered(v.shift(pointer, offset), stride, last)):
        register = builder.insert_element(register, builder.load(cell), _I32(lane))
    return Tile(shape, [register])


def scatter(builder: Any, tile: Tile, pointer: Any, offset: Any, stride: Any, last: Any) -> None:
    """The reverse of `gather`."""
    v = _Registers(builder, tile.shape)
    for lane, cell in enumerate(v.scattered(v.shift(pointer, offset), stride, last)):
        builder.store(builder.extract_element(tile.registers[0], _I32(lane)), cell)


def add_to(access: Access, builder: Any, tile: Tile, pointer: Any, offset: Any) -> None:
    """Register after register, so that rows may overlap where the tile is zero."""
    v = _Registers(builder, tile.shape)
    base = v.shift(pointer, offset)
    for value, (r, c) in zip(tile.registers, tile.shape.cells(), strict=True):
        cell = v.address(base, access, r, c)
        builder.store(builder.fadd(builder.load(cell, align=4), value), cell, align=4)


def elementwise(method: tuple[str, ...], builder: Any, *tiles: Tile) -> Tile:
    """A method of `Vectors`, register by register."""
    v = _Registers(builder, tiles[0].shape)
    columns = zip(*(tile.registers for tile in tiles), strict=True)
    return Tile(tiles[0].shape, [v.apply(method, *registers) for registers in columns])


def contract(
    left: Access, right: Access, depth: int, builder: Any, tile: Tile,
    a: Any, a_offset: Any, b: Any, b_offset: Any, length: Any,
) -> Tile:  # fmt: skip
    """tile[r, c] + Σₖ a[r, k] b[k, c], for k < length. A length that is an int is unrolled.

    Each term is itself a sum over `depth` registers that lie side by side.
    """
    shape, start = tile
    v, known = _Registers(builder, shape), isinstance(length, int)
    size = len(start) * max(1, v.bytes // machine().vector_bytes)
    ways = max(1, min(_SUMS_IN_FLIGHT // size, length // 2)) if known else 1
    unroll = (length if length * size <= 64 else max(ways, 4)) if known else 1
    sums = [list(start)] + [[v.constant(-0.0)] * len(start) for _ in range(ways - 1)]
    a, b = v.shift(a, a_offset), v.shift(b, b_offset)

    def add_terms(a: Any, b: Any, terms: range) -> None:
        for k, part in product(terms, range(depth)):
            a_part, b_part = (v.shift(side, part * shape.width) for side in (a, b))
            columns = [v.read(b_part, right, 0, c, k) for c in range(shape.columns)]
            way = sums[k % ways]
            for r in range(shape.rows):
                row = v.read(a_part, left, r, 0, k)
                for cell, column in enumerate(columns, r * shape.columns):
                    way[cell] = v.fma(row, column, way[cell])

    looped = 0 if known and length <= unroll else length // unroll * unroll if known else length
    if not known or looped:
        cells = [[cgutils.alloca_once_value(builder, value) for value in way] for way in sums]
        with cgutils.for_range(builder, _I64(looped // unroll) if known else length) as loop:
            sums = [[builder.load(cell) for cell in way] for way in cells]
            a_k, b_k = (builder.mul(loop.index, _I64(unroll * side.k)) for side in (left, right))
            add_terms(v.shift(a, a_k), v.shift(b, b_k), range(unroll))
            for value, cell in zip(chain(*sums), chain(*cells), strict=True):
                builder.store(value, cell)
        sums = [[builder.load(cell) for cell in way] for way in cells]
    if known:
        add_terms(a, b, range(looped, length))
    return Tile(shape, [v.sum(list(ways)) for ways in zip(*sums, strict=True)])


def dot(
    length: int, builder: Any, tile: Tile, a: Any, a_offset: Any, b: Any, b_offset: Any
) -> Tile:
    """A tile's first number + Σₖ a[k] b[k], k < length, in all its lanes. Reads whole registers."""
    width = tile.shape.width
    v, lanes = _Registers(builder, tile.shape), range(width)
    shape = tile.shape._replace(rows=1, columns=-(-length // width))
    left, right = (
        load(shape, Access(column=width), builder, *place).registers
        for place in ((a, a_offset), (b, b_offset))
    )

    def first(count: int, register: Any) -> Any:
        return v.shuffle(register, v.constant(0), [i + width * (i >= count) for i in lanes])

    # What lies past the end need not be a number.
    right[-1] = first((length - 1) % width + 1, right[-1])
    terms = [
        *map(v.mul, left[1:], right[1:]),
        v.fma(left[0], right[0], first(1, tile.registers[0])),
    ]
    return Tile(tile.shape, [v.spread_sum(v.sum(terms))] * len(tile.registers))


def accumulate(access: Access, builder: Any, tile: Tile, pointer: Any, offset: Any) -> None:
    """Add the sum of each register to one number."""
    shape = tile.shape
    v = _Registers(builder, shape)
    base, sums = v.shift(pointer, offset), v.horizontal_sums(tile.registers)
    for i, (r, c) in enumerate(shape.cells()):
        cell = v.address(base, access._replace(scalar=True), r, c)
        value = builder.extract_element(sums[i // shape.width], _I32(i % shape.width))
        builder.store(builder.fadd(builder.load(cell), value), cell)


def transpose(
    shape: Shape, source_stride: int, target_stride: int, builder: Any,
    source: Any, source_offset: Any, target: Any, target_offset: Any,
) -> None:  # fmt: skip
    """Copy a square of registers, transposed. Rows past those of `shape` count as zero."""
    v, square = _Registers(builder, shape), shape._replace(rows=shape.width)
    rows = load(shape, Access(source_stride), builder, source, source_offset).registers
    rows += [v.constant(0)] * (shape.width - shape.rows)
    store(Access(target_stride), builder, Tile(square, v.transposed(rows)), target, target_offset)


def routine(shape: Shape, instructions: list[tuple], builder: Any, *places: Any) -> None:
    """Run a `rowwise.Routine`, one register at a time. `places` alternate pointer and offset."""
    v, values = _Registers(builder, shape), list[Any]()
    bases = list(map(v.shift, places[::2], places[1::2]))
    for instruction in instructions:
        values.append(_execute(v, instruction, bases, values))


def _execute(v: _Registers, instruction: tuple, bases: list[Any], values: list[Any]) -> Any:
    match instruction:
        case "number", number:
            return v.constant(number)
        case "apply", method, *arguments:
            return v.apply(method, *(values[i] for i in arguments))
        case "store", base, offset, value:
            cell = v.address(bases[base], Access(offset), 1, 0)
            return v.builder.store(values[value], cell, align=4)
        case kind, base, offset:
            return v.read(bases[base], Access(offset, scalar=kind == "repeat"), 1, 0)


def flush_denormals(builder: Any) -> Any:
    """Treat denormals as zero, which is far faster; returns the mode to restore."""
    if _X86:
        cell = cgutils.alloca_once(builder, _I32)
        _call(builder, "llvm.x86.sse.stmxcsr", builder.bitcast(cell, cgutils.voidptr_t))
        mode, flush = builder.load(cell), 0x8040
    elif _ARM:
        mode, flush = (
            builder.asm(ir.FunctionType(_I64, []), "mrs $0, fpcr", "=r", [], True),
            1 << 24,
        )
    else:
        return _I64(0)
    mode = builder.zext(mode, _I64)
    set_float_mode(builder, builder.or_(mode, _I64(flush)))
    return mode


def set_float_mode(builder: Any, mode: Any) -> None:
    if _X86:
        cell = cgutils.alloca_once_value(builder, builder.trunc(mode, _I32))
        _call(builder, "llvm.x86.sse.ldmxcsr", builder.bitcast(cell, cgutils.voidptr_t))
    elif _ARM:
        kind = ir.FunctionType(ir.VoidType(), [_I64])
        builder.asm(kind, "msr fpcr, $0", "r,~{memory}", [mode], True)


def _call(builder: Any, name: str, *arguments: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
