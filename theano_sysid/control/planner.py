"""A plan that is solved again at every sample, starting from the last one."""

from typing import NamedTuple

import numpy as np

from . import qp, sqp
from .blocks import input_curvatures, interpolation
from .compiled import kernels_of
from .condensing import Work
from .estimator import Estimate
from .plant import Plant
from .regulator import Weights, matrix_root
from .shooting import Cost, Layout, Limits, Path, Problem, Situation

# Passing an output bound by the output's spread, for a sample, costs this many typical errors.
_PENALTY = 1e6
_LAST_DIGITS = 1e-13
# A whitened gain below this gives the solver nothing to go by.
_FLAT = 1e-6


class Outcome(NamedTuple):
    """`status` is one of `sqp`'s."""

    status: int
    cost: float
    iterations: int


class Planner:
    """Owns the solver's arrays. The caller fills in those of `problem`, and reads `path`."""

    def __init__(
        self, plant: Plant, estimate: Estimate, times: np.ndarray, counted_from: int
    ) -> None:
        dynamics, free, delays = plant.dynamics, plant.free, plant.delays
        self._dynamics, self._whitening, self._linear = dynamics, plant.whitening, plant.linear
        self._curvatures = input_curvatures(times)
        n, m, p, rows = dynamics.order, len(free), len(dynamics.unmeasured), int(times[-1]) + 2
        variables, ends = len(times) * m, n + p + m
        situation = Situation(
            estimate.state, np.zeros((delays.max() + 1 + rows, len(delays))),
            np.full((rows, p), np.nan), np.zeros((2, n)),
            estimate.input_offset, estimate.output_offset,
        )  # fmt: skip
        cost = Cost(
            np.zeros((rows, p)), np.zeros(m), np.zeros((rows, m)), np.zeros((p, p)),
            np.zeros((m, m)), np.zeros((m, m)), np.zeros((max(n + m, p), ends)),
            np.zeros((variables, variables)), counted_from,
        )  # fmt: skip
        self.problem = Problem(
            kernels_of(dynamics), Layout(free, delays, times, *interpolation(times)),
            situation, cost, Limits(np.zeros((2, m)), np.zeros((2, m)), np.zeros((2, rows, p))),
        )  # fmt: skip
        self.path, self._trial = self._empty_path(), self._empty_path()
        self._work = self._empty_work()
        self._program, self._active = self._empty_program(), qp.empty_active_set(variables)
        self._cold = self._changed = True
        self._scale = self._rounding = 0.0

    def _empty_path(self) -> Path:
        layout, cost, dynamics = self.problem.layout, self.problem.cost, self._dynamics
        (rows, p), m = cost.reference.shape, len(layout.free)
        return Path(
            moves=np.zeros((len(layout.times), m)),
            x=np.zeros((rows + 1, len(dynamics.start))),
            gaps=np.zeros((rows, dynamics.order)),
            u=np.zeros((rows, m)),
            fed=np.zeros((rows, len(layout.delays))),
            y=np.zeros((rows, p)),
            residuals=np.zeros((rows - 1) * p + len(cost.terminal)),
        )

    def _empty_work(self) -> Work:
        path, (results, causes) = self.path, self._dynamics.jacobian.shape
        columns, ends = path.moves.size + 1, self.problem.cost.terminal.shape[1]
        return Work(
            J=np.zeros((2 if self._linear else len(path.y), results, causes)),
            first_J=np.zeros((1, results, causes)),
            before=np.zeros((causes, columns)),
            after=np.zeros((results, columns)),
            d_end=np.zeros((ends, columns)),
            d_residuals=np.zeros((len(path.residuals), columns)),
            hessian=np.zeros((columns, columns)),
            gradient=np.zeros(columns),
            direction=np.ones(columns),
            dx=np.zeros_like(path.gaps),
            costates=np.zeros_like(path.gaps),
            merit_weights=np.zeros(path.y.size),
            end=np.zeros(ends),
            spare=np.zeros(max(columns, causes)),
        )

    def _empty_program(self) -> qp.Program:
        (moves, m), y = self.path.moves.shape, self.path.y
        variables, each = moves * m, np.arange(moves * m)
        levels = np.eye(variables, variables + 1)
        changes = levels - np.eye(variables, variables + 1, k=-m)
        rows = np.vstack([levels, changes, np.zeros((y.size, variables + 1))])
        u_scale = self._whitening.u_scale[self.problem.layout.free]
        return qp.Program(
            L=np.zeros((variables, variables)),
            g=np.zeros(variables),
            rows=rows,
            first=np.r_[each, np.maximum(each - m, 0), np.zeros(y.size, int)],
            last=np.r_[each + 1, each + 1, np.zeros(y.size, int)],
            low=np.zeros(len(rows)),
            high=np.zeros(len(rows)),
            penalty=np.full(len(rows), np.inf),
            unit=np.r_[np.tile(u_scale, 2 * moves), np.tile(self._whitening.y_scale, len(y))],
            states=np.zeros(len(rows), int),
            x=np.zeros(variables),
            multipliers=np.zeros(len(rows)),
        )

    def weigh(self, weights: Weights, terminal: np.ndarray, price_scale: float) -> None:
        """Set the cost's matrices. `price_scale` is what a typical input costs for a sample."""
        cost, program, free = self.problem.cost, self._program, self.problem.layout.free
        u_mean, u_scale, y_mean, y_scale = self._whitening
        Q, R, S = weights
        cost.root[:], cost.R[:], cost.S[:] = matrix_root(Q, y_scale), R, S
        cost.terminal[: len(terminal)], cost.terminal[len(terminal) :] = terminal, 0
        cost.input_hessian[:] = np.kron(self._curvatures[0], R) + np.kron(self._curvatures[1], S)

        def cost_of(u: np.ndarray, y: np.ndarray) -> float:
            return float(y**2 @ Q.diagonal() + u[free] ** 2 @ (R + S).diagonal())

        self._scale = cost_of(u_scale, y_scale) + price_scale or 1.0
        digits = cost_of(abs(u_mean) + u_scale, abs(y_mean) + y_scale) + self._scale
        self._rounding = len(self.path.y) * _LAST_DIGITS**2 * digits
        outputs = slice(2 * len(program.x), None)
        program.penalty[outputs] = _PENALTY * self._scale / program.unit[outputs]
        self._changed = True

    def restart(self, u: np.ndarray) -> None:
        """Start the next solve from these inputs: one row, or those of a plan."""
        self.path.u[:], self._program.states[:] = u, qp.INSIDE
        self._cold = self._changed = True

    def solve(self, tolerance: float, max_iterations: int) -> Outcome:
        outcome = self._improve(tolerance, max_iterations)
        if outcome.status != sqp.FAILED and not self._is_flat():
            return outcome
        # The plan may lie where the model has no value or no slope, as with an empty tank.
        free, last_plan = self.problem.layout.free, self.path.u.copy()
        self.restart(self._whitening.u_mean[free])
        again = self._improve(tolerance, max_iterations)
        if not np.isfinite(again.cost):
            self.path.u[:] = self.problem.situation.inputs[-len(last_plan) :, free] = last_plan
        return again._replace(iterations=outcome.iterations + again.iterations)

    def _is_flat(self) -> bool:
        """Whether a nonlinear model's last outputs do not answer to any move."""
        if self._linear:
            return False
        program, y_scale = self._program, self._whitening.y_scale
        slopes = abs(program.rows[-len(y_scale) :, :-1]) @ program.unit[: len(program.x)]
        return bool((slopes < _FLAT * y_scale).all())

    def _improve(self, tolerance: float, max_iterations: int) -> Outcome:
        settings = sqp.Settings(
            self._linear, self._cold, self._changed, self._scale, self._rounding, tolerance,
            max_iterations,
        )  # fmt: skip
        status, cost, iterations = sqp.solve(
            self.problem, settings, self.path, self._trial, self._work, self._program, self._active
        )
        self._cold = self._changed = False
        if status == sqp.FAILED:
            self.restart(self.path.u)
        return Outcome(status, cost, iterations)
