"""The one place that imports Aesara, or PyTensor, its living fork, and knows which it has.

All other modules are written in Aesara's terms. Where PyTensor's differ, they are mapped here.
"""

import inspect
import logging
import os
import shlex
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias
from unittest import mock

import numpy as np

from ..data.folders import cache_folder, is_writable

Tensor: TypeAlias = Any

# Aesara is the reference. It needs NumPy 1, and an upgrade of NumPy may have left it behind.
_IS_AESARA = np.__version__.startswith("1.") and find_spec("aesara") is not None
LIBRARY = "aesara" if _IS_AESARA else "pytensor"


def _flags() -> str:
    # Our kernels need no linked BLAS and no C compiler. PyTensor looks for neither until it needs
    # one, and keeps its settings, since the same program may use it for other work.
    flags = ["blas__ldflags=", "cxx="] if _IS_AESARA else []
    if not is_writable(Path(os.path.expanduser(f"~/.{LIBRARY}"))):
        flags.append("base_compiledir=" + shlex.quote(str(cache_folder() / LIBRARY)))
    # A user's own flags come last and win.
    return ",".join(filter(None, [*flags, os.environ.get(f"{LIBRARY.upper()}_FLAGS")]))


# They would warn that there is no BLAS or no C compiler.
for _module in ("tensor.blas", "configdefaults"):
    logging.getLogger(f"{LIBRARY}.{_module}").setLevel(logging.ERROR)
# Some of Aesara's derivatives pass NumPy a type where a dtype belongs.
warnings.filterwarnings("ignore", "in the future the `.dtype`", DeprecationWarning)

with mock.patch.dict(os.environ, {f"{LIBRARY.upper()}_FLAGS": _flags()}), warnings.catch_warnings():
    warnings.simplefilter("ignore")
    aesara: Any = import_module(LIBRARY)
    at: Any = import_module(f"{LIBRARY}.tensor")

Constant = aesara.graph.Constant
ancestors = aesara.graph.ancestors
get_constant_idx = at.subtensor.get_constant_idx
sign = at.sgn if _IS_AESARA else at.sign

# Neither library is thread-safe: whatever builds or compiles a graph holds this.
COMPILING = threading.RLock()
# Graphs are run only to check kernels, where rewrites and C cost far more time than they save.
_WANTS_C = _IS_AESARA and aesara.config.cxx
_MODE = None if _WANTS_C else aesara.compile.Mode(linker="vm", optimizer=None)
_SETTINGS = {"floatX": "float32"} if _WANTS_C else {"floatX": "float32", "cxx": ""}

_AESARA_NAMES = {
    "TrueDiv": "TrueDivide",
    "Sign": "Sgn",
    "Maximum": "ScalarMaximum",
    "Minimum": "ScalarMinimum",
}


@contextmanager
def building() -> Iterator[None]:
    """For all work on graphs. `grad` and the compiler recurse, and a Runge–Kutta step is long."""
    with COMPILING, aesara.config.change_flags(**_SETTINGS):
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, 100_000))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def number(value: float, like: Tensor) -> Tensor:
    """A constant in the precision of `like`; a bare 0.9 would widen float32 to float64."""
    return at.constant(np.asarray(value, dtype=like.dtype))


def name_of(op: Any) -> str:
    """Aesara's name for an operation on tensors or on numbers."""
    # PyTensor writes `@` as a batch of products, which in our graphs has no batch axis.
    name = type(getattr(op, "core_op", op)).__name__
    return _AESARA_NAMES.get(name, name)


@building()
def function(inputs: list[Tensor], outputs: list[Tensor]) -> Callable[..., list[np.ndarray]]:
    return aesara.function(inputs, outputs, mode=_MODE, on_unused_input="ignore")


def inner_graph(op: Any) -> tuple[list[Tensor], list[Tensor]]:
    """The inputs and outputs of a `Scan`'s step. PyTensor freezes them, which `grad` trips on."""
    graph = op.fgraph.unfreeze() if hasattr(op.fgraph, "unfreeze") else op.fgraph
    return graph.inputs, graph.outputs


def subgraph(inputs: list[Tensor], output: Tensor) -> Callable[..., Tensor]:
    """An `OpFromGraph` of matrices. A matrix of one row may stand for one of any rows."""
    op_from_graph = aesara.compile.builders.OpFromGraph
    if not _IS_AESARA:  # It converts arguments itself, and runs as the function around it does.
        return op_from_graph(inputs, [output], on_unused_input="ignore")
    op = op_from_graph(inputs, [output], on_unused_input="ignore", mode=_MODE)
    unbroadcast = import_module("aesara.tensor.shape").unbroadcast
    return lambda *matrices: op(*(unbroadcast(each, 0) for each in matrices))


def axis_and_operands(node: Any) -> tuple[int, list[Tensor]]:
    """Of a `Join` or a `Split`. In Aesara and in older PyTensors, the axis is an input."""
    operands = list(node.inputs)
    if hasattr(node.op, "axis"):
        return node.op.axis, operands
    axis = operands.pop(0 if name_of(node.op) == "Join" else 1)
    return int(axis.data), operands


def scan_outputs(step: Callable[..., list[Tensor]], **arguments: Any) -> list[Tensor]:
    """The outputs of a `scan` that updates no shared variable."""
    arguments |= {"strict": True, "return_list": True, "mode": _MODE if _IS_AESARA else None}
    if "return_updates" in inspect.signature(aesara.scan).parameters:
        return aesara.scan(step, return_updates=False, **arguments)
    return aesara.scan(step, **arguments)[0]
