"""The input that holds a reference."""

import numpy as np
from scipy.optimize import lsq_linear

from .regulator import Weights, matrix_root

# At the steady input, rest outweighs the reference, and that outweighs the inputs' cost.
_REST, _TIE = 1e4, 1e-5


class SteadyInput:
    """The input that holds the outputs nearest to a reference; among equals, the cheapest."""

    def __init__(self, weights: Weights, u_scale: np.ndarray, y_scale: np.ndarray) -> None:
        self._u_scale = u_scale
        self._outputs = _unit_root(weights.Q, y_scale)
        self._inputs = _TIE * _unit_root(weights.R, u_scale)

    def change(
        self, J: np.ndarray, motion: np.ndarray, error: np.ndarray, excess: np.ndarray,
        room: np.ndarray,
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


def _unit_root(weight: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """W with Wᵀ W proportional to `weight`, and of norm 1 on whitened signals."""
    root = matrix_root(weight, scales)
    return root / (np.linalg.norm(root * scales, 2) or 1)
