"""Linear models in the user's units, for `scipy.signal` and python-control."""

from typing import Any, NamedTuple

import numpy as np

from ..data.whitening import Whitening
from ..graphs.loop import Weights


class LinearModel(NamedTuple):
    """x⁺ = A x + B (u − u_offset), y = C x + D (u − u_offset) + y_offset, in the user's units.

    As in python-control, a `dt` of 0 means continuous time, and x⁺ is then dx/dt.
    """

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray
    u_offset: np.ndarray
    y_offset: np.ndarray
    dt: float | None
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]

    @property
    def poles(self) -> np.ndarray:
        return np.linalg.eigvals(self.A)

    def to_scipy(self) -> "Converted":
        """As a `scipy.signal.StateSpace`; its `dt` is 1 if the model has none."""
        from scipy.signal import StateSpace

        time = {} if self.dt == 0 else {"dt": self.dt or 1.0}
        return Converted(StateSpace(*self[:4], **time), self.u_offset, self.y_offset)

    def to_control(self) -> "Converted":
        """As a `control.StateSpace`, with the channels' names (dots become _)."""
        try:
            import control
        except ImportError as error:
            raise ImportError("to_control needs python-control: pip install control") from error
        inputs, outputs = (
            [name.replace(".", "_") for name in names]
            for names in (self.input_names, self.output_names)
        )
        system = control.ss(
            *self[:4], True if self.dt is None else self.dt, inputs=inputs, outputs=outputs
        )
        return Converted(system, self.u_offset, self.y_offset)


class Converted(NamedTuple):
    """Another library's system. It maps ``u - u_offset`` to ``y - y_offset``."""

    system: Any
    u_offset: np.ndarray
    y_offset: np.ndarray


def driven_states(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """The states that an input can reach, and so not those of a disturbance; with none, all."""
    driven = new = B.any(axis=1)
    while new.any():
        new = A[:, new].any(axis=1) & ~driven
        driven = driven | new
    return np.flatnonzero(driven if driven.any() else ~driven)


def about_equilibrium(w: Weights, whitening: Whitening) -> tuple[np.ndarray, ...]:
    """The first six fields of a `LinearModel`, for a whitened model with constants b and d.

    The equilibrium is that of the mean input; for an integrator, of the nearest input that has one.
    """
    kept = driven_states(w["A"], np.column_stack([w["B"], w["b"]]))
    A, B, C, D, b = w["A"][np.ix_(kept, kept)], w["B"][kept], w["C"][:, kept], w["D"], w["b"][kept]
    leak = np.eye(len(A)) - A
    left, singular, _ = np.linalg.svd(leak)
    conserved = left[:, singular < 1e-11].T
    u = np.linalg.lstsq(conserved @ B, -conserved @ b, rcond=None)[0]
    x = np.linalg.lstsq(leak, b + B @ u, rcond=1e-11 / max(singular[0], 1e-11))[0]
    y = C @ x + D @ u + w["d"]
    drift = b + B @ u - leak @ x
    if np.abs(drift).max() > 1e-9:
        # No input holds it still, so a last state, which must start at 1, carries the drift.
        A = np.block([[A, drift[:, None]], [np.zeros(len(A)), 1.0]])
        B, C = np.pad(B, [(0, 1), (0, 0)]), np.pad(C, [(0, 0), (0, 1)])
    u_offset = whitening.u_mean + whitening.u_scale * u
    return *in_units(A, B, C, D, whitening), u_offset, whitening.restore(y)


def in_units(
    A: np.ndarray, B: np.ndarray, C: np.ndarray, D: np.ndarray, whitening: Whitening
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The matrices of a whitened model, for the user's units."""
    u_scale, y_scale = whitening.u_scale, whitening.y_scale[:, None]
    return A, B / u_scale, y_scale * C, y_scale * D / u_scale
