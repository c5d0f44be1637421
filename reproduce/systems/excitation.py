"""Random input signals. Each is called as ``signal(rng, samples, dt)`` and gives one channel."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Multisine:
    """Sines of equal amplitude and random phase from ``low`` to ``high`` Hz, ``rms`` in all."""

    low: float
    high: float
    rms: float

    def __call__(self, rng: np.random.Generator, samples: int, dt: float) -> np.ndarray:
        frequency = np.fft.rfftfreq(samples, dt)
        in_band = (frequency >= self.low) & (frequency <= self.high)
        phase = rng.uniform(0, 2 * np.pi, len(frequency))
        signal = np.fft.irfft(in_band * np.exp(1j * phase), samples)
        return signal * self.rms / signal.std()


@dataclass(frozen=True)
class SquareWave:
    """±``amplitude``, each level held for a time from ``shortest`` to ``longest`` seconds."""

    amplitude: float
    shortest: float
    longest: float

    def __call__(self, rng: np.random.Generator, samples: int, dt: float) -> np.ndarray:
        holds = rng.uniform(self.shortest, self.longest, int(samples * dt / self.shortest) + 1)
        switches = np.searchsorted(np.cumsum(holds), np.arange(samples) * dt)
        return self.amplitude * rng.choice([-1.0, 1.0]) * (-1.0) ** switches
