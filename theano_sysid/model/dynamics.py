"""What engineers read off a linear model: gains, dead times, modes and responses."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import schur, solve_triangular

from .conversion import driven_states

# A pole this close to 1 is an integrator's, and one this close to 0 is a delay's.
_INTEGRATING, _INSTANT = 1e-9, 1e-4
# Below this share of the largest, a mode or a sample of the impulse response hardly shows.
_SLIGHT = 0.05
_FAST = 0.6
_LEAST_STEPS, _MOST_STEPS, _BLOCK = 20, 200_000, 9


class Mode(NamedTuple):
    """A real pole, or a pair of complex ones. Times are in seconds, or in samples without a `dt`.

    Attributes
    ----------
    time_constant
        Of its decay: infinite for an integrator, and negative if it grows.
    frequency, damping
        The undamped natural frequency in Hz, and the damping ratio. 0 and 1 for a real pole.
    share
        Its peak gain, relative to that of the strongest mode of the same output.
    """

    time_constant: float
    frequency: float
    damping: float
    share: float


class Undelayed(NamedTuple):
    """A linear model's response to its inputs, whose `delays`, in samples, are kept apart."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray
    delays: np.ndarray
    dt: float

    @classmethod
    def of(
        cls, A: np.ndarray, B: np.ndarray, C: np.ndarray, D: np.ndarray, dt: float | None
    ) -> "Undelayed":
        A, B, C, D = map(np.array, (A, B, C, D))
        kept, delays = np.zeros(len(A), bool), np.zeros(B.shape[1], int)
        kept[np.intersect1d(driven_states(A, B), driven_states(A.T, C.T))] = True
        B[~kept] = A[~kept] = A[:, ~kept] = 0
        for j in range(len(delays)):
            # A state that only stores this input is the input, one sample later.
            while len(fed := np.flatnonzero(B[:, j])) == 1 and not D[:, j].any():
                if A[fed[0]].any() or np.count_nonzero(B[fed[0]]) > 1:
                    break
                i, weight = fed[0], B[fed[0], j]
                B[:, j], D[:, j] = weight * A[:, i], weight * C[:, i]
                A[:, i], kept[i] = 0, False
                delays[j] += 1
        return cls(A[np.ix_(kept, kept)], B[kept], C[:, kept], D, delays, dt or 1.0)

    @property
    def gain(self) -> np.ndarray:
        """Infinite where the output integrates the input."""
        if not (np.abs(np.linalg.eigvals(self.A) - 1) < _INTEGRATING).any():
            return self._at(np.ones(1))[0].real
        near, nearer = self._at(1 + np.array([1e3, 1e2]) * _INTEGRATING).real
        return np.where(np.abs(nearer) > 3 * np.abs(near), np.copysign(np.inf, nearer), nearer)

    @property
    def dead_times(self) -> np.ndarray:
        """The delays, and any further samples of silence that fast poles stand for."""
        fast = int(np.sum(np.abs(np.linalg.eigvals(self.A)) < _FAST))
        pulse = np.abs(np.diff(self._steps(fast + _LEAST_STEPS), axis=0, prepend=0))
        first = np.argmax(pulse > _SLIGHT * pulse.max(axis=0), axis=0)
        # A held input shows a sample later even with no dead time.
        samples = self.delays + np.clip(first - 1, 0, fast)
        return np.where(pulse.any(axis=0), samples * self.dt, 0)

    @property
    def modes(self) -> list[Mode]:
        """The strongest first."""
        poles, vectors = np.linalg.eig(self.A)
        excited = np.linalg.norm(np.linalg.pinv(vectors) @ self.B, axis=1) if self.B.size else 1
        distance = np.maximum(np.abs(1 - np.abs(poles)), _INTEGRATING)
        kept = (poles.imag >= 0) & (np.abs(poles) > _INSTANT)
        peaks = (np.abs(self.C @ vectors) * excited / distance)[:, kept]
        # An integrator's peak is infinite, and would hide all others.
        largest = peaks.max(axis=1, where=distance[kept] > _INTEGRATING, initial=1e-300)
        shares = np.minimum(peaks, largest[:, None]) / largest[:, None]
        modes = map(self._mode, poles[kept], shares.max(axis=0))
        return sorted(modes, key=lambda mode: (-mode.share, -abs(mode.time_constant)))

    def _mode(self, pole: complex, share: float) -> Mode:
        s, share = np.log(complex(pole)) / self.dt, float(share)
        time_constant = np.inf if abs(s.real) * self.dt < _INTEGRATING else -1 / s.real
        damping = -s.real / abs(s) if s.imag else 1.0
        # Rounding splits a double pole into a pair that does not swing.
        if abs(damping) > 1 - 1e-6:
            return Mode(float(time_constant), 0.0, 1.0, share)
        return Mode(float(time_constant), float(abs(s) / (2 * np.pi)), float(damping), share)

    def settling_samples(self) -> int:
        """About how long a step response takes to show all that it has to show."""
        lags = np.array([mode.time_constant for mode in self.modes if mode.share > _SLIGHT])
        lags = lags[np.isfinite(lags)] / self.dt
        span = -3 * lags[lags < 0].max() if (lags < 0).any() else 6 * lags.max(initial=0)
        return int(min(max(span, _LEAST_STEPS) + 1.5 * self.delays.max(initial=0), _MOST_STEPS))

    def step_response(self, samples: int) -> np.ndarray:
        """Shaped (samples, outputs, inputs)."""
        response = self._steps(samples)
        for j, delay in enumerate(self.delays):
            response[:, :, j] = np.pad(response[:, :, j], [(delay, 0), (0, 0)])[:samples]
        return response

    def _steps(self, samples: int) -> np.ndarray:
        """A block of the impulse response by doubling, which is then moved along."""
        power, block = self.A, self.B[None]
        for _ in range(min(_BLOCK, samples.bit_length())):
            power, block = power @ power, np.concatenate([block, power @ block])
        pulses, C = [self.D[None]], self.C
        for _ in range(-(-samples // len(block))):
            pulses.append(C @ block)
            C = C @ power
        return np.concatenate(pulses)[:samples].cumsum(axis=0)

    def frequencies(self) -> np.ndarray:
        """From well below the slowest pole up to Nyquist's frequency, through each resonance."""
        poles = np.linalg.eigvals(self.A).astype(complex)
        speeds = np.abs(np.log(poles[poles != 0]))
        lowest = np.min(speeds[speeds > 1e-7], initial=0.3) / 20
        peaks = np.angle(poles[(np.angle(poles) > lowest) & (np.abs(np.abs(poles) - 1) > 1e-12)])
        return np.union1d(np.geomspace(lowest, np.pi, 400), peaks) / (2 * np.pi * self.dt)

    def frequency_response(self, frequencies: np.ndarray) -> np.ndarray:
        """Shaped (frequencies, outputs, inputs)."""
        z = np.exp(2j * np.pi * frequencies * self.dt)
        return self._at(z) * z[:, None, None] ** -self.delays

    def _at(self, points: np.ndarray) -> np.ndarray:
        """The transfer function. In Schur's form each point costs only a triangular solve."""
        if not self.B.size:
            return np.tile(self.D + 0j, (len(points), 1, 1))
        T, Z = schur(self.A, "complex")
        B, C, identity = Z.conj().T @ self.B, self.C @ Z, np.eye(len(T))
        return np.array([C @ solve_triangular(z * identity - T, B) + self.D for z in points])
