"""From a plant and its excitation to noisy training, validation and test records."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .plant import Plant

# Simulated and thrown away before each record, so that none starts at rest.
LEAD_IN = 500


class Split(NamedTuple):
    """Inputs, noisy outputs and noise-free outputs, each (records, samples, channels)."""

    u: np.ndarray
    y: np.ndarray
    y_clean: np.ndarray


class Records(NamedTuple):
    """Independent records in physical units, sampled every ``dt`` seconds."""

    train: Split
    validation: Split
    test: Split
    dt: float


@dataclass(frozen=True)
class Experiment:
    """An open-loop experiment on a plant with one input.

    Attributes
    ----------
    title
        The system's name in tables and figures.
    plant
        What is simulated.
    excitation
        Signals whose sum is the input.
    dt, samples
        The sample time in seconds, and the length of a record.
    counts
        The number of training, validation and test records.
    noise_share
        The share of each measured output's variance that is noise.
    seed
        Fixes the inputs and the noise.
    drive
        A factor on the input.
    """

    title: str
    plant: Plant
    excitation: tuple[Callable[[np.random.Generator, int, float], np.ndarray], ...]
    dt: float
    samples: int
    counts: tuple[int, int, int]
    noise_share: float
    seed: int
    drive: float = 1.0

    def run(self) -> Records:
        """Simulate every record."""
        rng = np.random.default_rng(self.seed)
        inputs = [np.stack([self._input(rng) for _ in range(count)]) for count in self.counts]
        outputs = [np.stack([self.plant.respond(u, self.dt) for u in split]) for split in inputs]
        clean = [(u[:, LEAD_IN:], y[:, LEAD_IN:]) for u, y in zip(inputs, outputs, strict=True)]
        return noisy_records(clean, self.noise_share, self.dt, rng)

    def describe(self) -> dict[str, Any]:
        """Return what defines the records, as plain values fit for HDF5 attributes."""
        return {
            "title": self.title,
            "inputs": list(self.plant.inputs),
            "outputs": list(self.plant.outputs),
            "excitation": " + ".join(map(repr, self.excitation)),
            "noise": "Laplace",
            "noise_share": self.noise_share,
            "seed": self.seed,
            "parameter_units": "SI",
            **self.plant.parameters._asdict(),
        }

    def _input(self, rng: np.random.Generator) -> np.ndarray:
        signals = [signal(rng, LEAD_IN + self.samples, self.dt) for signal in self.excitation]
        return self.drive * np.sum(signals, axis=0)[:, None]


def noisy_records(
    clean: list[tuple[np.ndarray, np.ndarray]], share: float, dt: float, rng: np.random.Generator
) -> Records:
    """Add Laplace noise to the outputs of the training, validation and test pairs ``(u, y)``.

    The noise is the same in every split, and makes up ``share`` of the training variance.
    """
    _, training_outputs = clean[0]
    variance = training_outputs.var(axis=(0, 1)) * share / (1 - share)
    scale = np.sqrt(variance / 2)
    train, validation, test = (Split(u, y + rng.laplace(0, scale, y.shape), y) for u, y in clean)
    return Records(train, validation, test, dt)
