"""Expectation–maximisation for the linear Gaussian model with inputs."""

from typing import Literal

import numpy as np

from .kalman import Smoothed, outputs, smoothed_blocks
from .statespace import NOISE_FLOOR, Records, StateSpace, floored, with_ones

Held = Literal["nothing", "feedthrough", "dynamics"]


def em_step(
    model: StateSpace, u: Records, y: Records, *, hold: Held = "nothing"
) -> tuple[StateSpace, float]:
    """Run one iteration of EM, which never lowers the likelihood.

    Parameters
    ----------
    model : StateSpace
    u, y : sequence of ndarray, shape (samples, channels)
        Whitened records. If any output is missing, ``R`` is taken to be diagonal, so that each
        channel can be estimated from its own measurements.
    hold : {"nothing", "feedthrough", "dynamics"}
        Estimate every parameter, all but ``D``, or only the noises and the first state.

    Returns
    -------
    StateSpace
        The improved model.
    float
        The log-likelihood before the step.
    """
    if any(np.isnan(record).any() for record in y):
        model = model._replace(R=np.diag(np.diag(model.R)))
        groups = [slice(i, i + 1) for i in range(len(model.d))]
    else:
        groups = [slice(None)]
    expected = _Expectations(model, groups)
    for record in zip(u, y, strict=True):
        if len(record[1]):
            expected.add_record(*record)
    return expected.maximiser(hold), expected.log_likelihood


class _Regression:
    """Expected moments of one equation's noise ``e`` and its regressors ``z = [x, u, 1]``.

    Regressing the noise, and not the next state, avoids cancellation when the noise is tiny.
    """

    def __init__(self, noise: np.ndarray, regressors: int) -> None:
        self.noise = noise
        self.zz = np.zeros((regressors, regressors))
        self.ez = np.zeros((len(noise), regressors))
        self.ee = np.zeros(noise.shape)

    def add_means(self, e: np.ndarray, z: np.ndarray) -> None:
        self.zz += z.T @ z
        self.ez += e.T @ z
        self.ee += e.T @ e

    def add_covariances(self, ee: np.ndarray, ex: np.ndarray, xx: np.ndarray) -> None:
        self.zz[: len(xx), : len(xx)] += xx
        self.ez[:, : len(xx)] += ex
        self.ee += ee

    def solve(self, free: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the change of the ``free`` coefficients, and the new covariance of the noise."""
        change, count = np.zeros(self.ez.shape), self.zz[-1, -1]
        if count == 0:
            return change, self.noise
        zz = self.zz[np.ix_(free, free)]
        # The ridge only shortens the step, so the likelihood still rises.
        ridge = np.diag(1e-12 * np.abs(zz.diagonal()) + 1e-30)
        change[:, free] = np.linalg.solve(zz + ridge, self.ez[:, free].T).T
        residual = self.ee - 2 * change @ self.ez.T + change @ self.zz @ change.T
        return change, floored(residual / count, floor)


class _Expectations:
    """The E-step's sums. Outputs in one of the ``groups`` are always measured together."""

    def __init__(self, model: StateSpace, groups: list[slice]) -> None:
        regressors = sum(model.B.shape) + 1
        self.model = model
        self.transition = _Regression(model.Q, regressors)
        self.sensors = [(g, _Regression(model.R[g, g], regressors)) for g in groups]
        self.first_states: list[np.ndarray] = []
        self.first_covariance = np.zeros(model.A.shape)
        self.log_likelihood = 0.0

    def add_record(self, u: np.ndarray, y: np.ndarray) -> None:
        for block in smoothed_blocks(self.model, u, y):
            z = with_ones(block.states, u[block.rows])
            self._add_transitions(block, z, ends_record=block.rows.stop >= len(y))
            errors = y[block.rows] - outputs(self.model, block.states, u[block.rows])
            self._add_measurements(block, z, errors)
            self.log_likelihood += block.log_likelihood
        self.first_states.append(block.states[0].copy())
        self.first_covariance += block.covariances[block.slots[0]]

    def _add_transitions(self, block: Smoothed, z: np.ndarray, ends_record: bool) -> None:
        Q, count = self.model.Q, len(z) - ends_record
        V, N, NLP = _sums(block.slots[:count], block.covariances, block.curvatures, block.couplings)
        self.transition.add_means(block.gradients[:count] @ Q, z[:count])
        self.transition.add_covariances(count * Q - Q @ N @ Q, -Q @ NLP, V)

    def _add_measurements(self, block: Smoothed, z: np.ndarray, errors: np.ndarray) -> None:
        for group, regression in self.sensors:
            missing = np.isnan(errors[:, group][:, 0])
            rows = ~missing if missing.any() else slice(None)
            C, (V,) = self.model.C[group], _sums(block.slots[rows], block.covariances)
            regression.add_means(errors[rows, group], z[rows])
            regression.add_covariances(C @ V @ C.T, -C @ V, V)

    def maximiser(self, hold: Held) -> StateSpace:
        """The M-step."""
        model, n = self.model, self.model.order
        free = np.full(len(self.transition.zz), hold != "dynamics")
        F, Q = self.transition.solve(free, 0.0)
        free[n:-1] = hold == "nothing"
        G, R = np.zeros((len(model.d), F.shape[1])), np.zeros(model.R.shape)
        for group, regression in self.sensors:
            floor = min(NOISE_FLOOR, np.linalg.eigvalsh(regression.noise)[0])
            G[group], R[group, group] = regression.solve(free, floor)
        x0 = np.mean(self.first_states, axis=0)
        scatter = np.array(self.first_states) - x0
        P0 = floored((self.first_covariance + scatter.T @ scatter) / len(scatter), 0.0)
        A, B, b = model.A + F[:, :n], model.B + F[:, n:-1], model.b + F[:, -1]
        C, D, d = model.C + G[:, :n], model.D + G[:, n:-1], model.d + G[:, -1]
        return StateSpace(A, B, C, D, b, d, Q, R, x0, P0)


def _sums(slots: np.ndarray, *stacks: np.ndarray) -> list[np.ndarray]:
    """Sum ``stack[slots]`` for each stack of matrices, without forming it."""
    uses = np.bincount(slots, minlength=len(stacks[0])).astype(float)
    return [(uses @ stack.reshape(len(uses), -1)).reshape(stack.shape[1:]) for stack in stacks]
