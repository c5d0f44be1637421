"""Numba intrinsics on tiles: small blocks of vector registers.

Printed kernels call these, so their vector code does not depend on an optimiser's mood.
"""

import platform
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

from .arithmetic import Vectors

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_X86 = platform.machine().lower() in ("x86_64", "amd64")
# Two multiply-add units with a latency of four cycles need this many independent sums.
_SUMS_IN_FLIGHT = 8


class Machine(NamedTuple):
    vector_bytes: int
    registers: int


@cache
def machine() -> Machine:
    """The vector unit that Numba compiles for."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    if "+avx512f" in features.split(","):
        return Machine(64, 32)
    if "+avx" in features.split(","):
        return Machine(32, 16)
    return Machine(16, 16 if _X86 else 32)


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


class Tile(types.Type):
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        super().__init__(f"Tile{tuple(shape)}")


def _vector_type(shape: Shape) -> Any:
    return ir.VectorType(
        ir.FloatType() if shape.dtype == "float32" else ir.DoubleType(), shape.width
    )


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        registers = ir.ArrayType(_vector_type(tile.shape), len(tile.shape.cells()))
        super().__init__(manager, tile, registers)


class _Registers(Vectors):
    """Moves the registers of one shape of tile to and from memory."""

    def __init__(self, builder: Any, shape: Shape) -> None:
        super().__init__(builder, _vector_type(shape))
        self.shape = shape

    def unpack(self, tile: Any) -> list[Any]:
        return cgutils.unpack_tuple(self.builder, tile)

    def pack(self, registers: list[Any]) -> Any:
        return cgutils.pack_array(self.builder, registers)

    def shift(self, pointer: Any, offset: Any) -> Any:
        return self.builder.gep(pointer, [_I64(offset) if isinstance(offset, int) else offset])

    def address(self, pointer: Any, access: Access, r: int, c: int, k: int = 0) -> Any:
        pointer = self.shift(pointer, r * access.row + c * access.column + k * access.k)
        return pointer if access.scalar else self.builder.bitcast(pointer, self.type.as_pointer())

    def read(self, pointer: Any, access: Access, r: int, c: int, k: int = 0) -> Any:
        value = self.builder.load(self.address(pointer, access, r, c, k), align=4)
        return self.splat(value) if access.scalar else value


def filler(shape: Shape) -> Any:
    """``fill(number)``: a tile of one number."""

    @intrinsic
    def fill(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            v = _Registers(builder, shape)
            return v.pack([v.splat(arguments[0])] * len(shape.cells()))

        return Tile(shape)(getattr(types, shape.dtype)), emit

    return fill


def loader(shape: Shape, access: Access) -> Any:
    """``load(pointer, offset)``."""

    @intrinsic
    def load(_: Any, pointer: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            v = _Registers(builder, shape)
            base = v.shift(*arguments)
            return v.pack([v.read(base, access, r, c) for r, c in shape.cells()])

        return Tile(shape)(pointer, types.int64), emit

    return load


def storer(access: Access) -> Any:
    """``store(tile, pointer, offset)``."""

    @intrinsic
    def store(_: Any, tile: Any, pointer: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            v = _Registers(builder, tile.shape)
            base = v.shift(*arguments[1:])
            for value, (r, c) in zip(v.unpack(arguments[0]), tile.shape.cells(), strict=True):
                builder.store(value, v.address(base, access, r, c), align=4)

        return types.none(tile, pointer, types.int64), emit

    return store


def contraction(left: Access, right: Access, length: int | None) -> Any:
    """``contract(tile, a, offset, b, offset, n)``: tile[r, c] + Σₖ a[r, k] b[k, c], k < n.

    A `length` known beforehand replaces n and lets the loop be unrolled.
    """

    @intrinsic
    def contract(_: Any, tile: Any, a: Any, a_offset: Any, b: Any, b_offset: Any, n: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            v = _Registers(builder, tile.shape)
            start, *pointers, count = arguments
            operands = v.shift(*pointers[:2]), v.shift(*pointers[2:])
            return v.pack(_contract(v, v.unpack(start), operands, left, right, length, count))

        return tile(tile, a, types.int64, b, types.int64, types.int64), emit

    return contract


def _contract(
    v: _Registers, start: list[Any], operands: Any, left: Access, right: Access,
    length: int | None, count: Any,
) -> list[Any]:  # fmt: skip
    builder, shape = v.builder, v.shape
    ways = max(1, min(_SUMS_IN_FLIGHT // len(start), (length or 1) // 3))
    unroll = length if length and length * len(start) <= 64 else max(ways, 4 if length else 1)
    partial = [start] + [[v.constant(-0.0)] * len(start)] * (ways - 1)
    sums = [[cgutils.alloca_once_value(builder, value) for value in way] for way in partial]

    def add_terms(a: Any, b: Any, terms: range) -> None:
        for k in terms:
            columns = [v.read(b, right, 0, c, k) for c in range(shape.columns)]
            for r in range(shape.rows):
                row = v.read(a, left, r, 0, k)
                for c, column in enumerate(columns):
                    cell = sums[k % ways][r * shape.columns + c]
                    builder.store(v.fma(row, column, builder.load(cell)), cell)

    with cgutils.for_range(builder, _I64(length // unroll) if length else count) as loop:
        a, b = (
            v.shift(pointer, builder.mul(loop.index, _I64(unroll * access.k)))
            for pointer, access in zip(operands, (left, right), strict=True)
        )
        add_terms(a, b, range(unroll))
    if length:
        add_terms(operands[0], operands[1], range(length - length % unroll, length))

    totals = [[builder.load(cell) for cell in way] for way in sums]
    while len(totals) > 1:
        totals = [*totals[2:], [v.add(*pair) for pair in zip(*totals[:2], strict=True)]]
    return totals[0]


def accumulator(access: Access) -> Any:
    """``accumulate(tile, pointer, offset)``: add the sum of each register to one number."""

    @intrinsic
    def accumulate(_: Any, tile: Any, pointer: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            shape = tile.shape
            v = _Registers(builder, shape)
            base = v.shift(*arguments[1:])
            sums = v.horizontal_sums(v.unpack(arguments[0]))
            for i, (r, c) in enumerate(shape.cells()):
                cell = v.address(base, access._replace(scalar=True), r, c)
                value = builder.extract_element(sums[i // shape.width], _I32(i % shape.width))
                builder.store(builder.fadd(builder.load(cell), value), cell)

        return types.none(tile, pointer, types.int64), emit

    return accumulate


def elementwise(method: tuple[str, ...], arity: int) -> Any:
    """``apply(*tiles)`` for a method of `Vectors`."""

    def typed(*tiles: Tile) -> tuple[Any, Callable[..., Any]]:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            v = _Registers(builder, tiles[0].shape)
            columns = zip(*map(v.unpack, arguments), strict=True)
            return v.pack([v.apply(method, *registers) for registers in columns])

        return tiles[0](*tiles), emit

    by_arity = [
        lambda _, a: typed(a),
        lambda _, a, b: typed(a, b),
        lambda _, a, b, c: typed(a, b, c),
    ]
    return intrinsic(by_arity[arity - 1])


def routine(shape: Shape, instructions: list[tuple]) -> Any:
    """``run(((pointer, offset), ...))``: a `rowwise.Routine`, on one register at a time."""

    @intrinsic
    def run(_: Any, places: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            v, values = _Registers(builder, shape), list[Any]()
            pairs = cgutils.unpack_tuple(builder, arguments[0])
            bases = [v.shift(*cgutils.unpack_tuple(builder, pair)) for pair in pairs]
            for instruction in instructions:
                values.append(_execute(v, instruction, bases, values))

        return types.none(places), emit

    return run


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


def _control_register(builder: Any, instruction: str, cell: Any) -> None:
    pointer = builder.bitcast(cell, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
    name = f"llvm.x86.sse.{instruction}"
    builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [pointer])


@intrinsic
def flush_denormals(_: Any) -> Any:
    """Treat denormals as zero, which x86 is slow without; returns the mode to restore."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not _X86:
            return _I32(0)
        cell = cgutils.alloca_once(builder, _I32)
        _control_register(builder, "stmxcsr", cell)
        mode = builder.load(cell)
        builder.store(builder.or_(mode, _I32(0x8040)), cell)
        _control_register(builder, "ldmxcsr", cell)
        return mode

    return types.int32(), emit


@intrinsic
def restore_denormals(_: Any, mode: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if _X86:
            _control_register(builder, "ldmxcsr", cgutils.alloca_once_value(builder, arguments[0]))

    return types.none(types.int32), emit


@intrinsic
def call(_: Any, address: Any, words: Any) -> Any:
    """Call a C function that takes pointers and integers, all given as 64-bit words."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = [builder.extract_value(arguments[1], i) for i in range(len(words))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)

    return types.void(address, words), generate


@intrinsic
def pointer_to(_: Any, array: Any) -> Any:
    """The first element of a contiguous array, for the tile operations."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), emit
