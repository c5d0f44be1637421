"""The poles of a model, and changes made to it pole by pole."""

from typing import Literal

import numpy as np

from .statespace import StateSpace

# Fits find stray slow or unstable poles, whose modes carry less than this share of the output.
STRAY = 0.1

Kind = Literal["stable", "integrating", "unstable"]


def spectral_radius(A: np.ndarray) -> float:
    """Return the largest modulus of an eigenvalue."""
    return float(np.abs(np.linalg.eigvals(A)).max())


def variance_beyond(radius: float, A: np.ndarray, C: np.ndarray, x: np.ndarray) -> float:
    """The most that the modes with poles outside `radius` add to an output, along states `x`."""
    poles, vectors = np.linalg.eig(A)
    beyond = np.abs(poles) > radius
    projection = (vectors[:, beyond] @ np.linalg.pinv(vectors)[beyond]).real
    return float((x @ (C @ projection).T).var(axis=0).max())


def slowest_radius(samples: int) -> float:
    """The largest stable pole allowed: its time constant is ten times the longest record."""
    return 1 - 0.1 / samples


def modal_basis(A: np.ndarray) -> np.ndarray:
    """A real basis in which `A` has a block for each real pole, slowest first, and each pair."""
    poles, vectors = np.linalg.eig(A)
    ranking = np.lexsort((-poles.real, poles.imag != 0))
    columns = [
        part
        for pole, vector in zip(poles[ranking], vectors.T[ranking], strict=True)
        if pole.imag >= 0
        for part in ([vector.real, vector.imag] if pole.imag else [vector.real])
    ]
    return np.transpose(columns)


def stabilised(model: StateSpace, radius: float) -> StateSpace:
    """Reflect poles into the circle, which keeps the shape of the gain over frequency."""
    poles, vectors = np.linalg.eig(model.A)
    moduli = np.maximum(np.abs(poles), radius)
    if moduli.max() <= radius:
        return model
    moved = poles * np.minimum(radius, 1 / moduli) / moduli
    return model._replace(A=(vectors * moved @ np.linalg.inv(vectors)).real)


def upsampled(model: StateSpace, factor: int) -> StateSpace:
    """The model of a plant sampled `factor` times as often, with the same poles and gains."""
    poles, vectors = np.linalg.eig(model.A)
    # A negative pole has no real root, and is noise.
    poles = np.where(poles.imag == 0, np.abs(poles), poles).astype(complex)
    roots, inverse = poles ** (1 / factor), np.linalg.inv(vectors)
    share = (vectors / np.polyval(np.ones(factor), roots) @ inverse).real
    return model._replace(
        A=(vectors * roots @ inverse).real, B=share @ model.B, b=share @ model.b,
        Q=model.Q / factor, R=model.R * factor,
    )  # fmt: skip
