"""A controller's weights and bounds, checked, and the input that holds a reference."""

from typing import Any

import numpy as np
from scipy.optimize import lsq_linear

from ..data.whitening import Whitening

# At the steady input, rest outweighs the reference, and that outweighs the inputs' cost.
_REST, _TIE = 1e4, 1e-5


def _numbers(values: Any, what: str) -> np.ndarray:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{what} must hold numbers, not {values!r}") from None


def per_channel(values: Any, what: str, channels: int) -> np.ndarray:
    """One number for all channels, or one for each."""
    array = _numbers(values, what)
    if array.shape not in [(), (channels,)] or np.isnan(array).any():
        raise ValueError(f"{what} must be one number or {channels}, not {values!r}")
    return np.full(channels, array)


def weight_matrix(weight: Any, what: str, scales: np.ndarray) -> np.ndarray:
    """A number, a diagonal or a matrix, as a symmetric matrix over channels of these scales."""
    matrix, size = _numbers(weight, what), len(scales)
    if matrix.shape in [(), (size,)]:
        matrix = np.diag(np.full(size, matrix))
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise ValueError(f"{what} must be one finite number, {size}, or a {size}×{size} matrix")
    matrix = (matrix + matrix.T) / 2
    eigenvalues = np.linalg.eigvalsh(matrix * np.outer(scales, scales))
    if eigenvalues[0] < -1e-12 * eigenvalues[-1] or (matrix.diagonal() < 0).any():
        raise ValueError(f"{what} must not be negative (as a matrix, positive semidefinite)")
    return matrix


def input_bounds(bounds: Any, inputs: int) -> tuple[np.ndarray, np.ndarray]:
    sides = list(bounds) if np.iterable(bounds) else []
    if len(sides) != 2:
        raise ValueError(f"bounds must be a pair (low, high), not {bounds!r}")
    low, high = (per_channel(side, "each of the bounds", inputs) for side in sides)
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise ValueError(f"bounds are (low, high), but no input lies from {low} to {high}")
    return low, high


class SteadyInput:
    """The input that holds the outputs nearest to a reference; among equals, the cheapest."""

    def __init__(self, Q: np.ndarray, R: np.ndarray, whitening: Whitening) -> None:
        self._u_scale, self._y_scale = whitening.u_scale, whitening.y_scale
        self._outputs, self._inputs = _root(Q, self._y_scale), _TIE * _root(R, self._u_scale)

    def change(
        self, J: np.ndarray, motion: np.ndarray, error: np.ndarray, excess: np.ndarray,
        room: tuple[np.ndarray, np.ndarray],
    ) -> np.ndarray:  # fmt: skip
        """One Newton step towards it, within `room`, from a point with the Jacobians `J`.

        There the state moves by `motion` in a step, the outputs are `error` over the reference,
        and the inputs `excess` over their free level.
        """
        n, m = len(motion), len(excess)
        scales = np.concatenate([np.ones(n), self._u_scale])
        rows = [
            _REST * (J[:n] - np.eye(n, n + m)),
            self._outputs @ J[n:],
            np.hstack([np.zeros((m, n)), self._inputs]),
        ]
        matrix = np.vstack(rows) * scales
        wanted = -np.concatenate([_REST * motion, self._outputs @ error, self._inputs @ excess])
        if not np.isfinite([matrix.sum(), wanted.sum()]).all():
            return np.zeros(m)
        low, high = (np.pad(side / self._u_scale, (n, 0), constant_values=free)
                     for side, free in zip(room, (-np.inf, np.inf), strict=True))  # fmt: skip
        # SciPy wants some room even for an input that is pinned.
        found = lsq_linear(matrix, wanted, (low, high + 1e-12), method="bvls", tol=1e-14)
        return found.x[n:] * self._u_scale


def _root(weight: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """W with Wᵀ W proportional to `weight`, and of norm 1 on whitened signals."""
    values, vectors = np.linalg.eigh(weight * np.outer(scales, scales))
    return np.sqrt(np.maximum(values, 0) / (values[-1] or 1))[:, None] * vectors.T / scales
