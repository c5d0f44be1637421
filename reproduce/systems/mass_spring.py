"""One mass on a spring and a damper: force in, position out."""

from typing import NamedTuple

import numpy as np
from numba import njit

from .plant import Plant


class Parameters(NamedTuple):
    """The coefficients of ``m·x'' + c·x' + k·x + k3·x³ = force``."""

    m: float  # kg
    c: float  # N s/m
    k: float  # N/m
    k3: float  # N/m³


@njit
def derivative(x: np.ndarray, u: np.ndarray, p: Parameters) -> tuple[float, float]:
    """Return the rates of position and velocity."""
    position, velocity = x[0], x[1]
    spring = p.k * position + p.k3 * position**3
    return velocity, (u[0] - p.c * velocity - spring) / p.m


def mass_spring_damper(k3: float) -> Plant:
    """Return a 1 Hz oscillator with 10% damping, whose spring has the cubic coefficient ``k3``."""
    return Plant(
        derivative,
        Parameters(m=1.0, c=1.25, k=40.0, k3=k3),
        states=2,
        measured=(0,),
        inputs=("force (N)",),
        outputs=("position (m)",),
        max_step=0.005,
    )
