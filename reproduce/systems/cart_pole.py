"""A pole on a cart, beyond the paper: force in; position, and the angle's sine and cosine out."""

from typing import NamedTuple

import numpy as np
from numba import njit

from .plant import Plant

DT = 0.02  # s
MAX_FORCE = 10.0  # N
TRACK = 2.4  # m, to each side
NOISE = 0.01  # the standard deviation of each measurement


class Parameters(NamedTuple):
    """A uniform rod on a cart, without friction."""

    cart_mass: float = 1.0  # kg
    pole_mass: float = 0.1  # kg
    half_length: float = 0.5  # m, from the pivot to the centre of mass
    gravity: float = 9.81  # m/s²


@njit
def derivative(x: np.ndarray, u: np.ndarray, p: Parameters) -> tuple[float, ...]:
    """Return the rates of position, sine, cosine, speed and spin. The angle is 0 when upright."""
    sin, cos, speed, spin = x[1], x[2], x[3], x[4]
    mass = p.cart_mass + p.pole_mass
    share = p.pole_mass / mass
    push = u[0] / mass + share * p.half_length * spin**2 * sin
    turn = (p.gravity * sin - cos * push) / (p.half_length * (4 / 3 - share * cos**2))
    return speed, cos * spin, -sin * spin, push - share * p.half_length * turn * cos, turn


CART_POLE = Plant(
    derivative,
    Parameters(),
    states=5,
    measured=(0, 1, 2),
    inputs=("force (N)",),
    outputs=("position (m)", "sine of angle", "cosine of angle"),
    max_step=0.005,
)


def state_at(position: float, angle: float, speed: float, spin: float) -> np.ndarray:
    return np.array([position, np.sin(angle), np.cos(angle), speed, spin])


def advance(state: np.ndarray, force: float) -> np.ndarray:
    """The state one sample later."""
    return CART_POLE.trajectory(np.full((1, 1), force), DT, state)[1]


def measure(states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The outputs of states shaped (..., 5), with Laplace noise."""
    clean = states[..., CART_POLE.measured]
    return clean + rng.laplace(0, NOISE / np.sqrt(2), clean.shape)
