"""A continuous-time plant, and the integrator that samples it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit


@dataclass(frozen=True)
class Plant:
    """An ordinary differential equation, some of whose states are measured.

    Attributes
    ----------
    derivative
        A Numba function ``(x, u, parameters)`` that returns dx/dt as a tuple of floats.
    parameters
        A named tuple of floats, in SI units.
    states
        The length of ``x``.
    measured
        The positions in ``x`` of the outputs.
    inputs, outputs
        The name and unit of each channel, such as ``"force (N)"``.
    max_step
        The longest Runge-Kutta step that is accurate enough, in seconds.
    """

    derivative: Callable[..., tuple[float, ...]]
    parameters: Any
    states: int
    measured: tuple[int, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    max_step: float

    def trajectory(self, u: np.ndarray, dt: float, start: np.ndarray | None = None) -> np.ndarray:
        """Integrate with each row of ``u`` held for ``dt`` seconds, from ``start`` or from zero.

        Returns
        -------
        ndarray, (samples + 1, states)
            Row t is the state just before ``u[t]`` acts.
        """
        x = np.zeros((len(u) + 1, self.states))
        if start is not None:
            x[0] = start
        substeps = int(np.ceil(round(dt / self.max_step, 9)))
        held = np.ascontiguousarray(u, dtype=np.float64)
        _runge_kutta(self.derivative, self.parameters, held, dt / substeps, substeps, x)
        return x

    def respond(self, u: np.ndarray, dt: float) -> np.ndarray:
        """Return the noise-free outputs, (samples, outputs), beside the inputs ``u``."""
        return self.trajectory(u, dt)[:-1, self.measured]


@njit
def _runge_kutta(f: Any, p: Any, u: np.ndarray, h: float, substeps: int, out: np.ndarray) -> None:
    """Fill ``out[1:]`` from ``out[0]`` by the classical fourth-order rule."""
    x, probe = out[0].copy(), out[0].copy()
    for t in range(len(u)):
        for _ in range(substeps):
            k1 = f(x, u[t], p)
            k2 = f(_along(x, k1, h / 2, probe), u[t], p)
            k3 = f(_along(x, k2, h / 2, probe), u[t], p)
            k4 = f(_along(x, k3, h, probe), u[t], p)
            for i in range(len(x)):
                x[i] += h / 6 * (k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i])
                out[t + 1, i] = x[i]


@njit
def _along(x: np.ndarray, slope: tuple[float, ...], h: float, out: np.ndarray) -> np.ndarray:
    for i in range(len(x)):
        out[i] = x[i] + h * slope[i]
    return out
