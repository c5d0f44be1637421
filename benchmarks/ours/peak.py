"""The core's peak rate: float32 multiply-adds on full vectors that never leave the registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from theano_sysid.compiler.cpu.simd import machine

from ..worker import Arrays, Work

_WIDTH = machine().vector_bytes // 4
# Independent chains enough to hide the latency, and few enough for 16 registers.
_CHAINS = 12


@intrinsic
def _multiply_add(_: Any, address: Any, rounds: Any) -> Any:
    """x = x·a + a, `rounds` times, for each of the vectors that follow a at `address`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), _WIDTH)
        fma = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{_WIDTH}f32"
        )
        base = builder.inttoptr(arguments[0], vector.as_pointer())
        places = [cgutils.gep(builder, base, i) for i in range(1 + _CHAINS)]
        a, *starts = (builder.load(place, align=4) for place in places)
        chains = [cgutils.alloca_once_value(builder, start) for start in starts]
        with cgutils.for_range(builder, arguments[1]):
            for x in chains:
                builder.store(builder.call(fma, [builder.load(x), a, a]), x)
        for x, place in zip(chains, places[1:], strict=True):
            builder.store(builder.load(x), place, align=4)

    return types.none(types.intp, types.intp), emit


def multiply_adds(operations: float) -> Work:
    """Work of this many floating-point operations."""
    loop = njit(lambda address, rounds: _multiply_add(address, rounds))
    values = np.full((1 + _CHAINS, _WIDTH), 0.5, np.float32)

    def run() -> Arrays:
        loop(values.ctypes.data, round(operations / (2 * _CHAINS * _WIDTH)))
        return {"values": values}

    return Work(run)
