"""What routines that Numba compiles need of the kernels: their tiles, and a way to call them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from . import simd
from .simd import Access, Shape


def product(shape: Shape, left: Access, right: Access, add: bool) -> Any:
    """``product(c, offset, a, offset, b, offset, n)``: a tile of c is Σₖ a[r, k] b[k, c], k < n.

    With `add` the sum is added to it. The arrays are contiguous, and c is laid out like b.
    """

    @intrinsic
    def multiply(_: Any, c: Any, i: Any, a: Any, j: Any, b: Any, k: Any, n: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            values = _with_pointers(context, builder, signature, arguments)
            place, factors = values[:2], values[2:]
            start = (
                simd.load(shape, right, builder, *place) if add else simd.fill(shape, 0, builder)
            )
            simd.store(
                right, builder, simd.contract(left, right, 1, builder, start, *factors), *place
            )

        return types.none(c, types.int64, a, types.int64, b, types.int64, types.int64), emit

    return multiply


def copier(shape: Shape, access: Access) -> Any:
    """``copy(target, offset, source, offset)``: one tile, between contiguous arrays."""

    @intrinsic
    def copy(_: Any, target: Any, i: Any, source: Any, j: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            values = _with_pointers(context, builder, signature, arguments)
            simd.store(access, builder, simd.load(shape, access, builder, *values[2:]), *values[:2])

        return types.none(target, types.int64, source, types.int64), emit

    return copy


def _with_pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with the first element's address in place of each array."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


@intrinsic
def flush_denormals(_: Any) -> Any:
    return types.int64(), lambda context, builder, signature, _: simd.flush_denormals(builder)


@intrinsic
def set_float_mode(_: Any, mode: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        simd.set_float_mode(builder, *arguments)

    return types.none(types.int64), emit


@intrinsic
def address_of(_: Any, array: Any, row: Any) -> Any:
    """Where a row of an array starts, as a word for `call`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = context.make_array(array)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(fields.strides, 0))
        return builder.add(builder.ptrtoint(fields.data, offset.type), offset)

    return types.int64(array, types.int64), emit


@intrinsic
def call(_: Any, address: Any, words: Any) -> Any:
    """Call a C function that takes pointers and integers, all given as 64-bit words."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = [builder.extract_value(arguments[1], i) for i in range(len(words))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)

    return types.void(address, words), emit
