"""Continuous-time matrices, which give the model's samples under a held input."""

import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from math import factorial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag, logm, schur, solve_sylvester

from .dynamics import Undelayed

_PADE_ORDER = 6
# A pole nearer to zero is a delay's, and has no logarithm to speak of.
_INSTANT = 1e-3


class Continuous(NamedTuple):
    """dx/dt = A x + B u, y = C x + D u."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray

    def after(self, first: "Continuous") -> "Continuous":
        A = block_diag(self.A, first.A)
        A[: len(self.A), len(self.A) :] = self.B @ first.C
        B, C = np.vstack([self.B @ first.D, first.B]), np.hstack([self.C, self.D @ first.C])
        return Continuous(A, B, C, self.D @ first.D)

    def delayed(self, dead_times: Sequence[float] | np.ndarray) -> "Continuous":
        """Behind Padé's approximation of each input's dead time."""
        return self.after(side_by_side(list(map(_pade, dead_times)))) if any(dead_times) else self


def side_by_side(systems: Sequence[Continuous]) -> Continuous:
    return Continuous(*(block_diag(*matrices) for matrices in zip(*systems, strict=True)))


def from_ratio(numerator: ArrayLike, denominator: ArrayLike) -> Continuous:
    from scipy.signal import tf2ss

    return Continuous(*tf2ss(numerator, denominator))


def static(gain: float) -> Continuous:
    return Continuous(np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.full((1, 1), gain))


def _pade(dead_time: float) -> Continuous:
    if not dead_time:
        return static(1.0)
    n, k = _PADE_ORDER, np.arange(_PADE_ORDER, -1, -1)
    terms = np.array([factorial(2 * n - i) / (factorial(i) * factorial(n - i)) for i in k])
    # In a unit of time that keeps the coefficients near 1.
    terms *= (2.0 * n) ** k
    A, B, C, D = from_ratio(terms * (-1.0) ** k, terms)
    return Continuous(2 * n * A / dead_time, 2 * n * B / dead_time, C, D)


def from_samples(model: Undelayed) -> Continuous:
    """Undoes the hold. Poles at zero or on the negative axis go by Tustin's rule instead."""
    T, Z, n = schur(
        model.A, sort=lambda real, imaginary: real > _INSTANT or abs(imaginary) > _INSTANT
    )
    X = np.zeros((n, len(T) - n))
    if X.size:
        X = solve_sylvester(T[:n, :n], -T[n:, n:], -T[:n, n:])
    B, C, inputs = Z.T @ model.B, model.C @ Z, model.B.shape[1]
    held = np.block([[T[:n, :n], B[:n] - X @ B[n:]], [np.zeros((inputs, n)), np.eye(inputs)]])
    # Errors of a thousand roundings do no harm. SciPy warns of them, or in older versions prints.
    with warnings.catch_warnings(action="ignore"), redirect_stdout(None):
        rates = logm(held).real[:n] / model.dt

    rest, seen = T[n:, n:], C[:, n:] + C[:, :n] @ X
    inverse = np.linalg.inv(np.eye(len(rest)) + rest)
    A = block_diag(rates[:, :n], 2 / model.dt * inverse @ (rest - np.eye(len(rest))))
    return Continuous(
        A,
        np.vstack([rates[:, n:], 2 / model.dt * inverse @ B[n:]]),
        np.hstack([C[:, :n], 2 * seen @ inverse]),
        model.D - seen @ inverse @ B[n:],
    ).delayed(model.delays * model.dt)
