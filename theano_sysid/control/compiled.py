"""What the controller's compiled routines share: their options, and calls to a model's kernels.

They are compiled once for all models, allocate nothing and check no shape.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from ..compiler.cpu.intrinsics import call
from ..compiler.machine_code import cached_njit
from ..model.operating_point import Dynamics

# Sums may be reordered and fused, but NaN and infinity must survive. Counting references to
# arrays would take longer than the short loops over them.
_OPTIONS = {
    "error_model": "numpy", "fastmath": {"contract", "reassoc"}, "no_cfunc_wrapper": True,
    "_nrt": False,
}  # fmt: skip
_IMPORTED = "compiled", "condensing", "qp", "shooting"
# Python never calls these, and wrappers for it would take most of the time to compile.
compiled = njit(no_cpython_wrapper=True, **_OPTIONS)


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile and cache a routine that Python calls.

    Numba's cache does not notice a changed import, so their source is part of the name.
    """
    files = (Path(__file__).with_name(f"{name}.py") for name in _IMPORTED)
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    function.__qualname__ += f"_{digest[:12]}"
    return cached_njit(nogil=True, **_OPTIONS)(function)


class Kernels(NamedTuple):
    """The addresses of a model's two kernels, each with those of its weights and scratch."""

    step: tuple[int, int, int]
    linearize: tuple[int, int, int]


def kernels_of(dynamics: Dynamics) -> Kernels:
    """Valid for as long as `dynamics` lives."""
    runner, jacobian = dynamics.runner, dynamics.jacobian
    return Kernels(
        (runner.address, runner.packed_weights.ctypes.data, dynamics.scratch.ctypes.data),
        (jacobian.address, jacobian.packed_weights.ctypes.data, jacobian.scratch.ctypes.data),
    )


@compiled
def step(
    kernels: Kernels, state: np.ndarray, u: np.ndarray, y: np.ndarray, y_hat: np.ndarray
) -> None:
    """Advance `state` in place, and fill `y_hat`."""
    address, weights, scratch = kernels.step
    rows = state.ctypes.data, u.ctypes.data, y.ctypes.data, y_hat.ctypes.data
    call(address, (weights, scratch, *rows, 0, 1, 1, 0))


@compiled
def linearize(
    kernels: Kernels, states: np.ndarray, u: np.ndarray, y: np.ndarray, J: np.ndarray
) -> None:
    """Fill each of `J` with [[A, B], [C, D]] at that row of the tables."""
    address, weights, scratch = kernels.linearize
    tables = states.ctypes.data, u.ctypes.data, y.ctypes.data, J.ctypes.data
    call(address, (weights, scratch, *tables, len(J)))


@compiled
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """Over the length of `a`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def add(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    """target += factor · source, over the length of the shorter."""
    for i in range(min(len(target), len(source))):
        target[i] += factor * source[i]


@compiled
def copy(target: np.ndarray, source: np.ndarray) -> None:
    """Over the length of the shorter."""
    for i in range(min(len(target), len(source))):
        target[i] = source[i]


@compiled
def clear(target: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = 0.0


@njit(no_cpython_wrapper=True, **_OPTIONS | {"_nrt": True})
def multiply(a: np.ndarray, b: np.ndarray, product: np.ndarray) -> None:
    """By BLAS, whose wrapper needs counted references."""
    np.dot(a, b, product)
