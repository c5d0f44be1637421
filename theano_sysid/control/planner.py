"""A plan that is solved again at every sample, starting from the last one."""

from typing import NamedTuple

import numpy as np

from ..model.operating_point import Dynamics
from . import ilqr

_STATUS = {
    ilqr.CONVERGED: "converged",
    ilqr.ITERATION_LIMIT: "iteration limit",
    ilqr.FAILED: "failed",
}


class Plan(NamedTuple):
    """The result of one solve. Row k is for the sample k steps from now.

    Attributes
    ----------
    u : ndarray, shape (horizon, inputs)
        Always finite and within the bounds.
    y : ndarray, shape (horizon + 1, outputs)
        The outputs expected; NaN if the model gave none.
    status : str
        "converged", "iteration limit" or "failed".
    """

    u: np.ndarray
    y: np.ndarray
    cost: float
    iterations: int
    status: str


class Planner:
    def __init__(self, dynamics: Dynamics, horizon: int, tolerance: float, most: int) -> None:
        self._dynamics, self._limits = dynamics, (tolerance, most)
        runner, jacobian = dynamics.runner, dynamics.jacobian
        self._kernels = ilqr.Kernels(
            (runner.address, runner.packed_weights.ctypes.data, dynamics.scratch.ctypes.data),
            (jacobian.address, jacobian.packed_weights.ctypes.data, jacobian.scratch.ctypes.data),
        )
        outputs, inputs = (size - dynamics.order for size in jacobian.shape)
        self._path = ilqr.Path(
            np.zeros((horizon + 2, runner.state_size)),
            np.zeros((horizon + 1, inputs)),
            np.zeros((horizon + 1, inputs)),
            np.zeros((horizon + 1, outputs)),
        )
        self._gains = np.zeros((horizon, inputs, dynamics.order + inputs))

    def restart(self, u: np.ndarray) -> None:
        """Start the next solve from these inputs, one row or a row for each step."""
        self._path.x[:], self._path.y[:], self._gains[:] = 0, np.nan, 0
        self._path.u[:-1] = u
        self._path.u[-1] = self._path.u[-2]

    def solve(self, problem: ilqr.Problem) -> Plan:
        """Solve, and shift the plan by one sample for next time."""
        path = self._path
        code, cost, iterations = ilqr.solve(
            self._kernels, problem, path, self._gains, *self._limits
        )
        u = np.clip(path.u[:-1], problem.low, problem.high)
        y = path.y.copy() if np.isfinite(cost) else np.full_like(path.y, np.nan)
        if code == ilqr.FAILED:
            self.restart(u)
        # The gains come along: on an unstable plant, old inputs alone would be a poor start.
        for table in (path.x, path.u, self._gains):
            table[:-1] = table[1:]
        return Plan(u, y, cost, iterations, _STATUS[code])
