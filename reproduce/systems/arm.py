"""The three-mass flexible arm of Wernholt and Gunnarsson (2006): torque in, motor speed out."""

from typing import NamedTuple

import numpy as np
from numba import njit

from .plant import Plant


class Parameters(NamedTuple):
    """The arm's coefficients, in SI units.

    Friction and total inertia are the fixed values of MATLAB's example "Modeling an Industrial
    Robot Arm". The rest are a least-squares fit to that example's measured record.
    """

    Fv: float = 0.00986346744839  # viscous friction
    Fc: float = 0.74302635727901  # Coulomb friction
    Fcs: float = 3.98628540790595  # Stribeck friction
    alpha: float = 3.24015074090438
    beta: float = 0.79943497008153
    J: float = 0.03291699877416  # total inertia
    am: float = 0.25204  # the motor's share of J
    ag: float = 0.62773  # the gear's share of J
    kg1: float = 20.564  # gear stiffness, linear
    kg3: float = 13.528  # gear stiffness, cubic
    dg: float = 0.046630  # gear damping
    ka: float = 15.159  # arm stiffness
    da: float = 0.005332  # arm damping


@njit
def derivative(x: np.ndarray, u: np.ndarray, p: Parameters) -> tuple[float, ...]:
    """Return the rates of the gear's twist, the arm's twist, and the three speeds."""
    gear_twist, arm_twist, motor, gear, arm = x[0], x[1], x[2], x[3], x[4]
    friction = p.Fv * motor + (p.Fc + p.Fcs / np.cosh(p.alpha * motor)) * np.tanh(p.beta * motor)
    gear_torque = p.kg1 * gear_twist + p.kg3 * gear_twist**3 + p.dg * (motor - gear)
    arm_torque = p.ka * arm_twist + p.da * (gear - arm)
    return (
        motor - gear,
        gear - arm,
        (u[0] - friction - gear_torque) / (p.J * p.am),
        (gear_torque - arm_torque) / (p.J * p.ag),
        arm_torque / (p.J * (1 - p.am - p.ag)),
    )


ARM = Plant(
    derivative,
    Parameters(),
    states=5,
    measured=(2,),
    inputs=("torque (N m)",),
    outputs=("motor speed (rad/s)",),
    max_step=0.0005,
)
