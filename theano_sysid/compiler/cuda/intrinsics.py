"""What printed kernels call: loads, stores and products of tiles, which are tuples of rows.

Numba's own indexing moves one number at a time and tests each index for being negative, and
spelling products out would triple the time to compile. In the simulator these are plain
functions, which refuse an address that a card would fault on.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.extending import intrinsic

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
_I32, _I64 = ir.IntType(32), ir.IntType(64)
Run = list[tuple[int, int]]


class Access(NamedTuple):
    """The shape of a tile, and its strides in a flat array."""

    rows: int = 1
    columns: int = 1
    down: int = 0
    across: int = 1

    @property
    def transposed(self) -> "Access":
        return Access(self.columns, self.rows, self.across, self.down)

    def runs(self) -> list[tuple[int, Run]]:
        """The offset and cells of each vector. A vector must lie at a multiple of its size."""
        rows, columns = range(self.rows), range(self.columns)
        if self.across == 1 and self.columns in (2, 4):
            return [(r * self.down, [(r, c) for c in columns]) for r in rows]
        if self.down == 1 and self.rows in (2, 4):
            return [(c * self.across, [(r, c) for r in rows]) for c in columns]
        return [(r * self.down + c * self.across, [(r, c)]) for r in rows for c in columns]

    def cells(self, array: Any, start: int) -> Iterator[tuple[int, int, int]]:
        """(index, row, column) of each cell, for the simulator."""
        for offset, run in self.runs():
            first = start + offset
            if first % len(run) or not 0 <= first <= len(array) - len(run):
                raise IndexError(f"{len(run)} at {first} of {len(array)}: misaligned or outside")
            yield from ((first + i, *cell) for i, cell in enumerate(run))


def _vectors(
    access: Access, context: Any, builder: Any, signature: Any, arguments: Any
) -> Iterator[tuple[Any, int, Run]]:
    """For each run, a pointer to a vector and its alignment in bytes."""
    array, offset = signature.args[:2]
    data = context.make_array(array)(context, builder, arguments[0]).data
    start = builder.gep(data, [context.cast(builder, arguments[1], offset, types.int64)], True)
    for shift, run in access.runs():
        vector = ir.VectorType(context.get_data_type(array.dtype), len(run))
        pointer = builder.bitcast(builder.gep(start, [_I64(shift)], True), vector.as_pointer())
        yield pointer, len(run) * array.dtype.bitwidth // 8, run


def _pack(builder: Any, rows: Any) -> Any:
    return cgutils.pack_array(builder, [cgutils.pack_array(builder, list(row)) for row in rows])


def _unpack(builder: Any, tile: Any) -> list[list[Any]]:
    return [cgutils.unpack_tuple(builder, row) for row in cgutils.unpack_tuple(builder, tile)]


def loader(access: Access) -> Any:
    """``load(array, offset) -> tile``."""

    def simulate(array: Any, offset: int) -> np.ndarray:
        tile = np.empty(access[:2], array.dtype)
        for index, r, c in access.cells(array, offset):
            tile[r, c] = array[index]
        return tile

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tile = [[None] * access.columns for _ in range(access.rows)]
        for pointer, alignment, run in _vectors(access, context, builder, signature, arguments):
            vector = builder.load(pointer, align=alignment)
            for i, (r, c) in enumerate(run):
                tile[r][c] = builder.extract_element(vector, _I32(i))
        return _pack(builder, tile)

    def load(_: Any, array: Any, offset: Any) -> Any:
        tile = types.UniTuple(types.UniTuple(array.dtype, access.columns), access.rows)
        return tile(array, types.unliteral(offset)), emit

    return simulate if SIMULATED else intrinsic(load)


def storer(access: Access) -> Any:
    """``store(array, offset, tile)``. A tile of another type than the array's does not compile."""

    def simulate(array: Any, offset: int, tile: Any) -> None:
        for index, r, c in access.cells(array, offset):
            array[index] = tile[r][c]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        tile = _unpack(builder, arguments[2])
        for pointer, alignment, run in _vectors(access, context, builder, signature, arguments):
            vector = pointer.type.pointee(ir.Undefined)
            for i, (r, c) in enumerate(run):
                vector = builder.insert_element(vector, tile[r][c], _I32(i))
            builder.store(vector, pointer, align=alignment)

    def store(_: Any, array: Any, offset: Any, tile: Any) -> Any:
        return types.none(array, types.unliteral(offset), tile), emit

    return simulate if SIMULATED else intrinsic(store)


def _add(_: Any, left: Any, right: Any) -> Any:
    """``left + right``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(*(_unpack(builder, tile) for tile in arguments), strict=True)
        return _pack(builder, [map(builder.fadd, *rows) for rows in pairs])

    return left(left, right), emit


def _add_product(_: Any, sums: Any, left: Any, right: Any) -> Any:
    """``sums + left @ right``, as chains that the assembler fuses into multiply-adds."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, a, b = (_unpack(builder, tile) for tile in arguments)
        for k, r, c in np.ndindex(len(b), len(a), len(b[0])):
            total[r][c] = builder.fadd(total[r][c], builder.fmul(a[r][k], b[k][c]))
        return _pack(builder, total)

    return sums(sums, left, right), emit


add = np.add if SIMULATED else intrinsic(_add)
add_product = (lambda sums, a, b: sums + a @ b) if SIMULATED else intrinsic(_add_product)
