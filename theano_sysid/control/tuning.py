"""Default settings that keep the loop stable when the model's gain is wrong.

T is the closed loop's response, at the controller's output, to a disturbance at the plant's input.
By the small-gain theorem the loop stands any error in the inputs' gains of less than 1 / max |T|.
It is worked out for the linearised plant with no limits.
"""

from typing import NamedTuple

import numpy as np

from .estimator import steady_gain
from .horizon import MAX_HORIZON
from .plant import Plant
from .regulator import Regulator, Weights

# These peaks of |T| allow the gain to be wrong by a half, and by a third.
_GOOD_PEAK, _MOST_PEAK = 2.0, 3.0
# What is tried, in order: these factors on S, and for each, these rates.
_CHANGE_FACTORS, _RATES = 10.0 ** np.r_[0, 1, -1, 2, -2, 3:11], 0.05 / 2 ** np.arange(12)
# The rate times the loop's settling time. Above the first the peak must be good, and below the
# second, learning would be much slower than the loop.
_FAST_LEARNING, _SLOW_LEARNING = 2.0, 0.4
_FREQUENCIES = np.pi * np.geomspace(1e-4, 1, 100)
_NEAR_BEST, _MOST_SECTIONS = 1.2, 24


class Tuning(NamedTuple):
    weights: Weights
    rate: float


@np.errstate(all="ignore")
def robust_tuning(plant: Plant, weights: Weights, may_change_S: bool, rate: float | None) -> Tuning:
    """Scale S if that is allowed, and choose the disturbance rate if none is given."""
    untuned = Tuning(weights, float(_RATES[0]) if rate is None else rate)
    if not plant.long_range or (rate is not None and not may_change_S):
        return untuned
    loop, tried = _Loop(plant), [(untuned, np.inf)]
    for factor in _CHANGE_FACTORS if may_change_S else [1]:
        scaled = weights._replace(S=factor * weights.S)
        regulator = Regulator(loop.J, scaled, *plant.scales)
        settling = regulator.settling_time(MAX_HORIZON)
        if settling is None:
            break
        time = loop.dead_time + settling
        rates = _RATES[min(_SLOW_LEARNING / (time + 1), _RATES[2]) <= _RATES]
        for each in rates if rate is None else [rate]:
            fast = rate is None and each * time > _FAST_LEARNING
            tuning, peak = Tuning(scaled, float(each)), loop.peak(regulator, each)
            if peak <= (_GOOD_PEAK if fast else _MOST_PEAK):
                return tuning
            tried.append((tuning, peak))
    # Some unstable plants allow no such margin.
    least = min(peak for _, peak in tried)
    return next(tuning for tuning, peak in tried if peak <= _NEAR_BEST * least)


class _Loop:
    """The linearised plant with its estimator, at each frequency.

    Attributes
    ----------
    dead_time, J
        The delay that all free inputs share, and the Jacobians with the rest of their delays.
    """

    def __init__(self, plant: Plant) -> None:
        self._plant, delays, n = plant, plant.delays[plant.free], plant.dynamics.order
        self._free_run, self._observer = plant.linearisations()
        self.dead_time = int(delays.min())
        self.J = self._free_run[:, plant.columns]
        for channel, delay in enumerate(delays - self.dead_time):
            self.J = _with_delay(self.J, len(delays), channel, delay, plant.scales[0][channel])
        ringing = np.angle(np.linalg.eigvals(self._free_run[:n, :n]))
        # Just beside each pole, which may lie on the unit circle.
        self._z = np.exp(1j * np.r_[_FREQUENCIES, ringing[ringing > 0] * (1 + 1e-6)])[:, None, None]
        self._estimates: dict[float, tuple[np.ndarray, ...]] = {}

    def peak(self, regulator: Regulator, rate: float) -> float:
        """max |T| over frequency; for several inputs, of the spectral radius of |T|."""
        try:
            if rate not in self._estimates:
                self._estimates[rate] = self._estimate(rate)
            T = self._control(regulator.feedback, *self._estimates[rate])
            return float(np.abs(np.linalg.eigvals(np.abs(T))).max())
        except np.linalg.LinAlgError:
            return np.inf

    def _estimate(self, rate: float) -> tuple[np.ndarray, ...]:
        """What the estimator makes of the disturbance: (forcing, output offset, news).

        The state that it expects a dead time ahead moves by A x + B u + forcing + news.
        """
        J, z, plant, n = self._free_run, self._z, self._plant, self._plant.dynamics.order
        gain, identity = steady_gain(self._observer, plant.whitening, rate), np.eye(J.shape[1])
        # Of the error in (state, input offset).
        transition = np.vstack([self._observer[:n], identity[n:]]) - gain @ J[n:]
        error = np.linalg.solve(z * identity - transition, (z - 1) * identity[:, n + plant.free])
        input_offset = identity[n:, n + plant.free] - error[:, n:]
        correction, average = (J[:n] - transition[:n]) @ error, rate / (z - 1 + rate)
        forcing = J[:n, n:] @ input_offset + average * correction
        output_offset = J[n:, n:] @ input_offset + average * (J[n:] @ error)

        one_step = np.block([[J[:n, :n], np.eye(n)], [np.zeros((n, n)), np.eye(n)]])
        of_state, of_forcing = np.hsplit(np.linalg.matrix_power(one_step, self.dead_time)[:n], 2)
        news = of_state @ ((1 - average) * correction) + of_forcing @ ((z - 1) * forcing)
        in_delays = [(0, 0), (0, len(self.J) - len(J)), (0, 0)]
        return np.pad(forcing, in_delays), output_offset, np.pad(news, in_delays)

    def _control(
        self, feedback: np.ndarray, forcing: np.ndarray, output_offset: np.ndarray, news: np.ndarray
    ) -> np.ndarray:
        """T. The regulator acts on that state's motion and outputs under the last input."""
        n, m = forcing.shape[1:]
        held = np.vstack([self.J[:n], np.eye(n + m)[n:]])
        by_state = -feedback @ (self.J - np.pad(np.eye(n), [(0, len(self.J) - n), (0, m)]))
        by_estimate = -feedback @ np.concatenate([forcing, output_offset], axis=1)
        pushed = held[:, n:] @ by_estimate + np.pad(forcing + news, [(0, 0), (0, m), (0, 0)])
        closed = held + held[:, n:] @ by_state
        return np.linalg.solve(self._z * np.eye(n + m) - closed, pushed)[:, n:]


def _with_delay(J: np.ndarray, inputs: int, channel: int, delay: int, scale: float) -> np.ndarray:
    """With all-pass sections before one input. Each delays by a sample, or roughly by several."""
    sections = min(delay, _MOST_SECTIONS)
    for _ in range(sections):
        pole, n = (delay - sections) / (delay + sections), J.shape[1] - inputs
        gain, effect = np.sqrt(1 - pole**2), J[:, n + channel]
        J = np.insert(J, n, gain * scale * effect, axis=1)
        J[:, n + 1 + channel] = -pole * effect
        J = np.insert(J, n, 0, axis=0)
        J[n, [n, n + 1 + channel]] = pole, gain / scale
    return J
