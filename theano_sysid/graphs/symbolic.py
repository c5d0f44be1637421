"""The one place that imports Aesara."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias
from unittest import mock

import numpy as np

# No linked BLAS and no C compiler: our kernels need neither. A user's own flags come last and win.
_FLAGS = ",".join(
    filter(None, ["blas__ldflags=,cxx=,floatX=float32", os.environ.get("AESARA_FLAGS")])
)
logging.getLogger("aesara.tensor.blas").setLevel(logging.ERROR)
# Some of its derivatives pass NumPy a type where a dtype belongs.
warnings.filterwarnings("ignore", "in the future the `.dtype`", DeprecationWarning)

with mock.patch.dict(os.environ, AESARA_FLAGS=_FLAGS), warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import aesara
    import aesara.tensor as at
    from aesara.compile.builders import OpFromGraph
    from aesara.graph.basic import Constant, ancestors
    from aesara.scan.op import Scan
    from aesara.tensor.elemwise import Elemwise
    from aesara.tensor.math import Dot
    from aesara.tensor.shape import unbroadcast
    from aesara.tensor.subtensor import get_constant_idx

__all__ = [
    "COMPILING",
    "MODE",
    "Constant",
    "Dot",
    "Elemwise",
    "OpFromGraph",
    "Scan",
    "Tensor",
    "aesara",
    "ancestors",
    "at",
    "deep_recursion",
    "get_constant_idx",
    "number",
    "unbroadcast",
]

Tensor: TypeAlias = Any
# Aesara is not thread-safe: whatever builds or compiles a graph holds this.
COMPILING = threading.RLock()
# Without a C compiler Aesara's rewrites cost far more time than they save.
MODE = None if aesara.config.cxx else aesara.compile.Mode(linker="vm", optimizer=None)


@contextmanager
def deep_recursion() -> Iterator[None]:
    """`aesara.grad` and the compiler recurse along a graph, and a Runge–Kutta step is long."""
    with COMPILING:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, 100_000))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def number(value: float, like: Tensor) -> Tensor:
    """A constant in the precision of `like`; a bare 0.9 would widen float32 to float64."""
    return at.constant(np.asarray(value, dtype=like.dtype))
