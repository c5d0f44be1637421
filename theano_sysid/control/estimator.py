"""The state of a plant and the constant disturbances on it, from its measurements."""

from typing import NamedTuple

import numpy as np

from ..data.whitening import Whitening
from ..model.operating_point import Dynamics
from .compiled import (
    Kernels,
    add,
    clear,
    compiled,
    copy,
    dot,
    entry_point,
    kernels_of,
    linearize,
    multiply,
    step,
)
from .regulator import riccati

# A model's first errors come from not knowing the state, and are no sign of a disturbance.
_SETTLING = 10
# Keeps the variance of an input disturbance finite if no output shows it.
_LEAK = 1 - 1e-4


class Estimate(NamedTuple):
    """Its arrays are updated in place.

    Attributes
    ----------
    input_offset, output_offset
        The plant acts like the model fed u + input_offset, with output_offset added to its output.
    free_drift, measured_drift
        What is to be added to the next state after a step without a measurement, and with one.
    covariance
        Of the observer's error and the input offset.
    """

    state: np.ndarray
    input_offset: np.ndarray
    output_offset: np.ndarray
    free_drift: np.ndarray
    measured_drift: np.ndarray
    covariance: np.ndarray
    measurements: np.ndarray


class _Work(NamedTuple):
    """The channels' scales, a row of NaN, and room for one sample's calculation."""

    u_scale: np.ndarray
    y_scale: np.ndarray
    unmeasured: np.ndarray
    before: np.ndarray
    fed: np.ndarray
    y_hat: np.ndarray
    J: np.ndarray
    product: np.ndarray
    vectors: np.ndarray


class Estimator:
    """The model's own observer, with two additions that learn at `rate`; at 0 they are off.

    A Kalman filter around the observer estimates an offset on the inputs. That clears an input
    disturbance quickly, even from an integrator whose observer hardly listens. Whatever errors
    remain are averaged and expected to last. So on a plant at rest the forecast is the measurement,
    whatever the disturbance or the model's error, and tracking has no offset.
    """

    def __init__(self, dynamics: Dynamics, whitening: Whitening, rate: float) -> None:
        self._dynamics, self._kernels, self._rate = dynamics, kernels_of(dynamics), float(rate)
        n, m, p = dynamics.order, len(whitening.u_scale), len(whitening.y_scale)
        self.estimate = Estimate(
            dynamics.start.copy(), np.zeros(m), np.zeros(p), np.zeros(n), np.zeros(n),
            np.zeros((n + m, n + m)), np.zeros(1, int),
        )  # fmt: skip
        self._work = _Work(
            np.array(whitening.u_scale, float), np.array(whitening.y_scale, float),
            dynamics.unmeasured, dynamics.start.copy(), np.zeros(m), np.zeros(p),
            np.zeros((1, n + p, n + m)), np.zeros((n + m, n + m)), np.zeros((2, n + m)),
        )  # fmt: skip

    def reset(self) -> None:
        for values in self.estimate:
            values.fill(0)
        self.estimate.state[:] = self._dynamics.start

    def advance(self, u: np.ndarray, y: np.ndarray) -> None:
        """Take in one sample: the input that acts now, and the outputs beside it."""
        _advance(self._kernels, self.estimate, self._work, self._rate, u, y)


def steady_gain(J: np.ndarray, whitening: Whitening, rate: float) -> np.ndarray:
    """What `_filter` comes to, for an observer with constant Jacobians `J`.

    It takes an output's error to a correction of (state, input offset).
    """
    _, u_scale, _, y_scale = whitening
    n = len(J) - len(y_scale)
    units = np.r_[np.ones(n), u_scale]
    F, H = _LEAK * np.eye(len(units)), J[n:] * units / y_scale[:, None]
    F[:n] = J[:n] * units
    P = riccati(F.T, H.T @ H, np.diag(rate**2 * (np.arange(len(F)) >= n)), 1.0)
    return units[:, None] * F @ P @ H.T @ np.linalg.pinv(H @ P @ H.T + np.eye(len(H))) / y_scale


@entry_point
def _advance(
    kernels: Kernels, e: Estimate, work: _Work, rate: float, u: np.ndarray, y: np.ndarray
) -> None:
    copy(work.before, e.state)
    copy(work.fed, u)
    add(work.fed, 1.0, e.input_offset)
    step(kernels, e.state, work.fed, y, work.y_hat)
    if rate and e.measurements[0] >= _SETTLING:
        _learn(kernels, e, work, rate, y)
    for value in y:
        if not np.isnan(value):
            e.measurements[0] += 1
            break


@compiled
def _learn(kernels: Kernels, e: Estimate, work: _Work, rate: float, y: np.ndarray) -> None:
    n, correction = len(e.free_drift), work.vectors[0]
    linearize(kernels, work.before, work.fed, y, work.J)
    _filter(e.covariance, work, rate, y, correction)
    add(e.state, 1.0, correction[:n])
    add(e.input_offset, 1.0, correction[n:])
    for i in range(len(y)):
        if not np.isnan(y[i]):
            e.output_offset[i] += rate * (y[i] - work.y_hat[i] - e.output_offset[i])
    unaided = work.before
    step(kernels, unaided, work.fed, work.unmeasured, work.y_hat)
    for i in range(n):
        e.free_drift[i] += rate * (e.state[i] - unaided[i] - e.free_drift[i])
        e.measured_drift[i] += rate * (correction[i] - e.measured_drift[i])


@compiled
def _filter(P: np.ndarray, work: _Work, rate: float, y: np.ndarray, correction: np.ndarray) -> None:
    """One Kalman step, an output at a time, with noise the size of the outputs' spread."""
    J, shared = work.J[0], work.vectors[1]
    n, size = len(J) - len(y), len(P)
    clear(correction)
    for output in range(len(y)):
        if np.isnan(y[output]):
            continue
        H = J[n + output]
        for i in range(size):
            shared[i] = dot(P[i], H)
        variance = dot(shared, H) + work.y_scale[output] ** 2
        add(correction, (y[output] - work.y_hat[output] - dot(H, correction)) / variance, shared)
        for i in range(size):
            add(P[i], -shared[i] / variance, shared)

    # The transition is F = [[A, B], [0, leak]], and P ← F P Fᵀ + noise.
    copy(shared, correction)
    for i in range(size):
        correction[i] = dot(shared, J[i]) if i < n else _LEAK * shared[i]
    multiply(J[:n], P, work.product[:n])
    for i in range(size):
        for j in range(i + 1):
            if j >= n:
                value = _LEAK**2 * P[i, j] + (i == j) * (rate * work.u_scale[i - n]) ** 2
            else:
                value = _LEAK * work.product[j, i] if i >= n else dot(work.product[j], J[i])
            P[i, j] = P[j, i] = value
