"""The state of a plant and the constant disturbances on it, from its measurements."""

import numpy as np

from ..data.whitening import Whitening
from ..model.operating_point import Dynamics

# A model's first errors come from not knowing the state, and are no sign of a disturbance.
_SETTLING = 10
# Keeps the variance of an input disturbance finite if no output shows it.
_LEAK = 1 - 1e-4


class Estimator:
    """The model's own observer, with two additions that learn at `rate`; at 0 they are off.

    A Kalman filter around the observer estimates `input_offset`. That clears an input disturbance
    quickly, even from an integrator whose observer hardly listens. Whatever errors remain are
    averaged and expected to last. So on a plant at rest the forecast is the measurement, whatever
    the disturbance or the model's error, and tracking has no offset.

    Attributes
    ----------
    input_offset, output_offset : ndarray
        The plant acts like the model fed u + input_offset, with output_offset added to its output.
    free_drift, measured_drift : ndarray
        What is to be added to the next state after a step without a measurement, and with one.
    """

    def __init__(self, dynamics: Dynamics, whitening: Whitening, rate: float) -> None:
        self._dynamics, self._whitening, self._rate = dynamics, whitening, rate
        self._units = np.concatenate([np.ones(dynamics.order), whitening.u_scale])
        self.reset()

    def reset(self) -> None:
        dynamics, whitening = self._dynamics, self._whitening
        self.state = dynamics.start.copy()
        self.input_offset = np.zeros_like(whitening.u_scale)
        self.output_offset = np.zeros_like(whitening.y_scale)
        self.free_drift, self.measured_drift = np.zeros((2, dynamics.order))
        self._covariance = np.zeros((len(self._units), len(self._units)))
        self._measurements = 0

    def advance(self, u: np.ndarray, y: np.ndarray) -> None:
        """Take in one sample: an input, and the outputs beside it."""
        before, u = self.state, u + self.input_offset
        self.state, y_hat = self._dynamics.step(before, u, y)
        if not self._rate:
            return
        measured = ~np.isnan(y)
        if self._measurements >= _SETTLING:
            with np.errstate(all="ignore"):
                self._learn(before, u, y, (y - y_hat)[measured], measured)
        self._measurements += measured.any()

    def _learn(
        self, before: np.ndarray, u: np.ndarray, y: np.ndarray, error: np.ndarray,
        measured: np.ndarray,
    ) -> None:  # fmt: skip
        dynamics, n, rate = self._dynamics, self._dynamics.order, self._rate
        correction = self._filter(dynamics.jacobian(before, u, y), error, measured)
        self.state[:n] += correction[:n]
        self.input_offset += correction[n:]
        unaided, _ = dynamics.step(before, u, dynamics.unmeasured)
        self.free_drift += rate * ((self.state - unaided)[:n] - self.free_drift)
        self.measured_drift += rate * (correction[:n] - self.measured_drift)
        self.output_offset[measured] += rate * (error - self.output_offset[measured])

    def _filter(self, J: np.ndarray, error: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """One Kalman step on (observer's error, input offset), whitened, with noise of size 1."""
        n, P, scale = self._dynamics.order, self._covariance, self._whitening.y_scale[measured]
        J = J * self._units
        F, H = _LEAK * np.eye(len(P)), J[n:][measured] / scale[:, None]
        F[:n] = J[:n]
        shared = F @ P @ H.T
        gain = np.linalg.solve(H @ P @ H.T + np.eye(len(H)), shared.T).T
        P = F @ P @ F.T - gain @ shared.T
        P[n:, n:] += self._rate**2 * np.eye(len(P) - n)
        self._covariance = (P + P.T) / 2
        return self._units * (gain @ (error / scale))
