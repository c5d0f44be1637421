"""Step and frequency responses, with their bands."""

from typing import NamedTuple

import numpy as np


class StepResponse(NamedTuple):
    """The change of each output after a unit step of each input at time 0, and its band.

    `time` is in seconds, or samples. The others are shaped (samples, outputs, inputs).
    """

    time: np.ndarray
    response: np.ndarray
    low: np.ndarray
    high: np.ndarray


class FrequencyResponse(NamedTuple):
    """`frequency` is in Hz, or cycles a sample.

    Attributes
    ----------
    response, radius : ndarray, shape (frequencies, outputs, inputs)
        The complex gain, and the radius of the band around it.
    coherence : ndarray, shape (frequencies, outputs)
        If it was measured: the share of each output's power that all the inputs explain.
    """

    frequency: np.ndarray
    response: np.ndarray
    radius: np.ndarray
    coherence: np.ndarray | None = None

    @property
    def magnitude(self) -> np.ndarray:
        return np.abs(self.response)

    @property
    def phase(self) -> np.ndarray:
        """In degrees, unwrapped."""
        return np.degrees(np.unwrap(np.angle(self.response), axis=0))

    @property
    def low(self) -> np.ndarray:
        """The band of the magnitude, with `high`."""
        return np.maximum(self.magnitude - self.radius, 0)

    @property
    def high(self) -> np.ndarray:
        return self.magnitude + self.radius


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level!r}")
