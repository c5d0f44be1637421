"""Experiments on the cart-pole, which needs feedback to stay on its track or upright.

An operator with a fixed rule runs them. It sees the true state, so the force owes nothing to the
measurement noise, and dither keeps the force from being a function of the state.
"""

from typing import Any, NamedTuple

import numpy as np

from .cart_pole import CART_POLE, DT, MAX_FORCE, NOISE, TRACK, advance, measure, state_at
from .excitation import Multisine, SquareWave
from .experiment import Records, Split

TITLE = "Cart-pole"
SAMPLES, COUNTS, SEED = 200, (300, 40, 40), 4
_P = CART_POLE.parameters
_FREQUENCY_SQUARED = 3 * _P.gravity / (4 * _P.half_length)


class _Operator(NamedTuple):
    """Swings the pole to `energy` (−1 hanging, 1 upright) about `home`, and may catch it."""

    energy: float
    home: float
    catches: bool

    def force(self, state: np.ndarray) -> float:
        position, sin, cos, speed, spin = state
        if self.catches and cos > 0.8:
            return 4 * (position - self.home) + 6 * speed + 55 * sin + 14 * spin
        excess = spin**2 / (2 * _FREQUENCY_SQUARED) + cos - self.energy
        pumping = np.clip(4 * excess * spin * cos, -8, 8)
        return pumping - 3 * (position - self.home) - 2 * speed


def cart_pole_records(counts: tuple[int, int, int] = COUNTS, samples: int = SAMPLES) -> Records:
    """Records that swing, swing up, and balance, in turn. Every call gives the same numbers."""
    rng = np.random.default_rng(SEED)
    train, validation, test = (_split(count, samples, rng) for count in counts)
    return Records(train, validation, test, DT)


def describe_cart_pole() -> dict[str, Any]:
    """Return what defines the records, as plain values fit for HDF5 attributes."""
    return {
        "title": TITLE,
        "inputs": list(CART_POLE.inputs),
        "outputs": list(CART_POLE.outputs),
        "excitation": "feedback + multisine + square wave",
        "noise": "Laplace",
        "noise_deviation": NOISE,
        "seed": SEED,
        "parameter_units": "SI",
        **_P._asdict(),
    }


def _split(count: int, samples: int, rng: np.random.Generator) -> Split:
    runs: list[tuple[np.ndarray, np.ndarray]] = []
    while len(runs) < count:
        u, states = _run(*_draw(len(runs) % 3, rng), _dither(samples, rng))
        if np.abs(states[:, 0]).max() <= TRACK:
            runs.append((u, states))
    u, states = map(np.stack, zip(*runs, strict=True))
    return Split(u, measure(states, rng), states[..., CART_POLE.measured])


def _draw(kind: int, rng: np.random.Generator) -> tuple[_Operator, np.ndarray]:
    """An operator and a first state: to swing (0), to swing up (1) or to balance (2)."""
    angle, spread = [(np.pi, [1, 3, 1, 4]), (np.pi, [1, 0.3, 0.3, 0.3]), (0, [1, 0.2, 1, 1])][kind]
    position, tilt, speed, spin = rng.uniform(-1, 1, 4) * np.array(spread)
    energy = rng.uniform(-1, 2) if kind == 0 else 1.0
    operator = _Operator(energy, rng.uniform(-1.5, 1.5), catches=kind > 0)
    return operator, state_at(position, angle + tilt, speed, spin)


def _dither(samples: int, rng: np.random.Generator) -> np.ndarray:
    signals = Multisine(0.5, 15, rng.uniform(1, 4)), SquareWave(rng.uniform(0, 5), 0.06, 0.5)
    return np.sum([signal(rng, samples, DT) for signal in signals], axis=0)


def _run(
    operator: _Operator, state: np.ndarray, dither: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    u, states = np.empty((len(dither), 1)), np.empty((len(dither), len(state)))
    for t, extra in enumerate(dither):
        force = min(max(operator.force(state) + extra, -MAX_FORCE), MAX_FORCE)
        u[t], states[t], state = force, state, advance(state, force)
    return u, states
