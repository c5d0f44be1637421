"""The linear-quadratic regulator of a linearised model: the cost after a plan's end, and how long
the loop needs to settle.

Its state is z = (x, the last input), less the steady state that the reference asks for. Its input
is Δu. Inputs are whitened here, and outputs are weighted.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, null_space

from ..model.conversion import driven_states

# A loop has settled when this share of its cost is left.
_SETTLED = 1e-3
# The cost to go looks 2 to this power samples ahead.
_DOUBLINGS = 16
# As shares of the other weights: the least on Δu, and the most that the cost to go may be.
_LEAST_CHANGE_WEIGHT, _MOST_COST = 1e-10, 1e12
# Below these shares, a direction counts as at rest, and as of no cost.
_RANK, _FELT = 1e-10, 1e-6


class Weights(NamedTuple):
    """On the outputs' errors, the free inputs and their changes, in the user's units."""

    Q: np.ndarray
    R: np.ndarray
    S: np.ndarray


def matrix_root(weight: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """W with Wᵀ W = `weight`, for channels of these scales."""
    values, vectors = np.linalg.eigh(weight * np.outer(scales, scales))
    return np.sqrt(np.maximum(values, 0))[:, None] * vectors.T / scales


def riccati(A: np.ndarray, G: np.ndarray, Q: np.ndarray, scale: float) -> np.ndarray:
    """The limit of P ← Q + Aᵀ P (I + G P)⁻¹ A, by doubling the horizon (Anderson, 1978).

    Unlike a solver of the steady equation, it copes with modes that the cost does not see or the
    inputs cannot settle, as with spare inputs or an ensemble of integrators. It stops early if P
    grows far past `scale`.
    """
    P, most = Q, _MOST_COST * max(scale, Q.trace())
    for _ in range(_DOUBLINGS):
        try:
            on_A, on_G = np.hsplit(np.linalg.solve(np.eye(len(A)) + G @ P, np.hstack([A, G])), 2)
        except np.linalg.LinAlgError:
            break
        added = A.T @ P @ on_A
        if not abs(added.trace()) < most:
            break
        A, G, P = A @ on_A, G + A @ on_G @ A.T, P + (added + added.T) / 2
    return P


class Regulator:
    """For the Jacobians `J` = [[A, B], [C, D]], with columns for the free inputs alone.

    Attributes
    ----------
    A, B, C, D
        Of the states that those inputs drive, for whitened inputs and outputs.
    """

    def __init__(
        self, J: np.ndarray, weights: Weights, u_scale: np.ndarray, y_scale: np.ndarray
    ) -> None:
        self._scales, m = (u_scale, y_scale), len(u_scale)
        self._order = order = len(J) - len(y_scale)
        self._driven = kept = driven_states(J[:order, :order], J[:order, order:])
        self.A, self.B = J[np.ix_(kept, kept)], J[kept, order:] * u_scale
        self.C = J[order:, kept] / y_scale[:, None]
        self.D = J[order:, order:] * u_scale / y_scale[:, None]

        # z⁺ = F z + G Δu, and a sample costs |stage @ (z + shift @ Δu)|² + Δuᵀ S Δu.
        n = len(kept)
        self._F = np.block([[self.A, self.B], [np.zeros((m, n)), np.eye(m)]])
        self._G, self._shift = self._F[:, n:], np.eye(n + m)[:, n:]
        self._roots = block_diag(
            matrix_root(weights.Q, y_scale) * y_scale, matrix_root(weights.R, u_scale) * u_scale
        )
        self._outputs = np.hstack([self.C, self.D])
        self._stage = self._roots @ np.vstack([self._outputs, self._shift.T])
        S = weights.S * np.outer(u_scale, u_scale)
        self._scale = np.sum(self._roots**2) + S.trace() or 1.0
        self._S = S + _LEAST_CHANGE_WEIGHT * self._scale * np.eye(m)
        self._P = self._cost_to_go()
        self._deviation = self._deviation_from_target(self._roots)

    @property
    def terminal(self) -> np.ndarray:
        """W with the cost to go |W (the state's motion, the outputs' error, u − u₀)|²."""
        return self._in_units(matrix_root(self._P, np.ones(len(self._P))) @ self._deviation)

    @property
    def feedback(self) -> np.ndarray:
        """K with Δu = −K (the state's motion, the outputs' error), if u₀ holds the reference."""
        u_scale, p = self._scales[0], len(self.C)
        deviation = self._deviation_from_target(block_diag(self._roots[:p, :p], 0 * self._S))
        return (
            u_scale[:, None] * self._in_units(self._gain(self._P) @ deviation)[:, : -len(u_scale)]
        )

    def _in_units(self, matrix: np.ndarray) -> np.ndarray:
        """With columns for every state, and for signals in the user's units."""
        (u_scale, y_scale), n = self._scales, len(self.A)
        on_motion = np.zeros((len(matrix), self._order))
        on_motion[:, self._driven] = matrix[:, :n]
        return np.hstack([on_motion, matrix[:, n:] / np.r_[y_scale, u_scale]])

    def settling_time(self, most: int, share: float = _SETTLED) -> int | None:
        """Samples to settle after a step of the reference; None if it takes over `most`."""
        transition, z = self._closed_loop(self._P), self._reference_steps()
        settled = share * self._cost(z)
        for samples in range(most + 1):
            if self._cost(z) <= settled:
                return samples
            z = transition @ z
        return None

    def least_horizon(self, terminal: np.ndarray, horizons: range, within: int) -> int | None:
        """The first of `horizons` that settles `within` so many samples, with the weight
        `terminal` on the last output in place of the cost to go.
        """
        y_scale, z = self._scales[1], self._reference_steps()
        P = self._outputs.T @ (terminal * np.outer(y_scale, y_scale)) @ self._outputs
        for horizon in range(1, horizons.stop):
            transition = self._closed_loop(P)
            if horizon in horizons:
                left = self._cost(np.linalg.matrix_power(transition, within) @ z)
                if left <= _SETTLED * self._cost(z):
                    return horizon
            gain = self._gain(P)
            stage = self._stage - self._stage @ self._shift @ gain
            P = stage.T @ stage + gain.T @ self._S @ gain + transition.T @ P @ transition
        return None

    def _cost(self, z: np.ndarray) -> float:
        return float(np.vdot(z, self._P @ z))

    def _reference_steps(self) -> np.ndarray:
        return self._deviation[:, len(self.A) :][:, : len(self.C)]

    def _gain(self, P: np.ndarray) -> np.ndarray:
        """Δu = −gain @ z is best if the next z costs zᵀ P z."""
        F, G, direct = self._F, self._G, self._stage @ self._shift
        curvature = self._S + direct.T @ direct + G.T @ P @ G
        return np.linalg.lstsq(curvature, direct.T @ self._stage + G.T @ P @ F, rcond=None)[0]

    def _closed_loop(self, P: np.ndarray) -> np.ndarray:
        return self._F - self._G @ self._gain(P)

    def _cost_to_go(self) -> np.ndarray:
        direct, gain = self._stage @ self._shift, self._gain(np.zeros_like(self._F))
        stage = self._stage - direct @ gain
        G = self._G @ np.linalg.solve(self._S + direct.T @ direct, self._G.T)
        P = stage.T @ stage + gain.T @ self._S @ gain
        return riccati(self._F - self._G @ gain, G, P, self._scale)

    def _deviation_from_target(self, roots: np.ndarray) -> np.ndarray:
        """The matrix that gives z from the state's motion, the outputs' error and u − u₀.

        The target is the cheapest steady state. At any rest that meets the reference z is zero,
        so the cost to go causes no offset even where the linearisation is wrong.
        """
        n = len(self.A)
        motion = self._F[:n] - np.eye(n, len(self._F))
        from_rest, steady = np.linalg.pinv(motion, _RANK), null_space(motion, _RANK)
        stage = roots @ np.vstack([self._outputs, self._shift.T])
        left, values, right = np.linalg.svd(stage @ steady, full_matrices=False)
        felt = values > _FELT * np.linalg.norm(roots)
        along_steady = steady @ right[felt].T / values[felt] @ left[:, felt].T
        on_motion = from_rest - along_steady @ stage @ from_rest
        return np.hstack([on_motion, along_steady @ roots])
