"""Keeping the poles of a model to those of its kind of plant."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import schur

from .statespace import StateSpace

Kind = Literal["stable", "integrating", "unstable"]


def spectral_radius(A: np.ndarray) -> float:
    """Return the largest modulus of an eigenvalue."""
    return float(np.abs(np.linalg.eigvals(A)).max())


class PoleRule(NamedTuple):
    """Poles within ``radius``, but for one at exactly 1 if integrating; any, if unstable."""

    kind: Kind
    radius: float

    @classmethod
    def for_length(cls, kind: Kind, samples: int) -> "PoleRule":
        """Allow time constants up to ten times the longest record."""
        return cls(kind, 1 - 0.1 / samples)

    def enforce(self, model: StateSpace) -> StateSpace:
        """Move the poles that break the rule, and no others."""
        if self.kind == "unstable":
            return model
        if self.kind == "stable" and spectral_radius(model.A) <= self.radius:
            return model
        T, basis = schur(model.A)
        pinned = _pin_integrator(T) if self.kind == "integrating" else None
        for block in _diagonal_blocks(T):
            modulus = _modulus(T[block, block])
            if modulus > self.radius and block.start != pinned:
                # Reflection in the unit circle keeps the shape of the gain over frequency.
                T[block, block] *= min(self.radius, 1 / modulus) / modulus
        return model._replace(A=basis @ T @ basis.T)


def _diagonal_blocks(T: np.ndarray) -> list[slice]:
    """Locate the real poles and the complex pairs of a real Schur form."""
    starts = [0, *(np.flatnonzero(np.diag(T, -1) == 0) + 1)]
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(T)], strict=True)]


def _modulus(block: np.ndarray) -> float:
    return abs(np.linalg.det(block)) ** (1 / len(block))


def _pin_integrator(T: np.ndarray) -> int:
    """Set the pole nearest to 1 to exactly 1, in place, and return its row."""
    block = min(_diagonal_blocks(T), key=lambda b: _modulus(T[b, b] - np.eye(b.stop - b.start)))
    i = block.start
    if block.stop - i == 2:
        T[i + 1, i] = 0.0
    T[i, i] = 1.0
    return i
