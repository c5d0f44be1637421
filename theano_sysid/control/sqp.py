"""Sequential quadratic programming with a Gauss–Newton Hessian.

For a linear model the program's matrices never change, and one iteration is exact.
"""

from typing import NamedTuple

import numpy as np

from . import qp
from .compiled import (
    add,
    compiled,
    copy,
    dot,
    entry_point,
    linearize,
)
from .condensing import Work, condense, follow_states, pose
from .shooting import Layout, Path, Problem, copy_path, evaluate, input_cost, spread_moves

CONVERGED, ITERATION_LIMIT, FAILED = range(3)
# As a share of the cost's scale. It settles moves that nothing else does.
_LEAST_DAMPING = 1e-12
_HALVINGS, _SUFFICIENT = 8, 0.1
_FASTEST_SHRINKING, _MOST_STALLS = 0.01, 5


class Settings(NamedTuple):
    """`scale` is the cost of a typical error, and `rounding` that of errors in the last digits.

    `cold` says that the path has no states yet, and `changed` that the cost's matrices are new.
    """

    linear: bool
    cold: bool
    changed: bool
    scale: float
    rounding: float
    tolerance: float
    max_iterations: int


class _Progress(NamedTuple):
    """After an iteration: the cost, the fall that it promised, and the damping for the next."""

    cost: float
    promised: float
    damping: float
    done: bool


@entry_point
def solve(
    problem: Problem, settings: Settings, path: Path, trial: Path, work: Work,
    program: qp.Program, active: qp.ActiveSet,
) -> tuple[int, float, int]:  # fmt: skip
    """Move the last plan on by a sample, and improve it. Returns status, cost and iterations."""
    _shift(problem.layout, path, program)
    cost = evaluate(problem, path, settings.cold or settings.linear)
    progress, stalls = _Progress(cost, 0.0, 0.0, False), 0
    for iteration in range(1, settings.max_iterations + 1):
        cost = progress.cost
        if not np.isfinite(cost):
            return FAILED, cost, iteration - 1
        if _update_jacobians(problem, settings, path, work):
            condense(problem, path, work, program)
            damping = progress.damping + _LEAST_DAMPING * settings.scale
            for i in range(len(program.x)):
                work.spare[i] = damping / program.unit[i] ** 2
            qp.factorise(work.hessian, work.spare, program.L)
            active.size[0] = 0
        pose(problem, path, work, program)
        solved = qp.minimise(program, active)
        copy(work.direction, program.x)
        if not np.isfinite(dot(program.x, program.x)):
            return FAILED, cost, iteration
        if settings.linear:
            cost = _take_exact_step(problem, path, work, program)
            return CONVERGED if solved else ITERATION_LIMIT, cost, iteration
        progress = _search(problem, settings, path, trial, work, program, progress)
        if progress.done and solved:
            return CONVERGED, progress.cost, iteration
        stalls = stalls + 1 if progress.cost == cost else 0
        if stalls == _MOST_STALLS:
            return FAILED, cost, iteration
    return ITERATION_LIMIT, progress.cost, settings.max_iterations


@compiled
def _shift(layout: Layout, path: Path, program: qp.Program) -> None:
    """The plan one sample later, and the guess at which limits bind.

    Among blocks, the limits that bind keep their places, so the guess moves only before them.
    """
    (moves, m), p, states = path.moves.shape, path.y.shape[1], program.states
    for k in range(moves):
        copy(path.moves[k], path.u[layout.times[k] + 1])
        if layout.times[min(k + 1, moves - 1)] == k + 1:
            for row in range(k * m, (k + 1) * m):
                states[row], states[moves * m + row] = states[row + m], states[moves * m + row + m]
            for row in range(2 * moves * m + k * p, 2 * moves * m + (k + 1) * p):
                states[row] = states[row + p]
    for t in range(len(path.x) - 1):
        copy(path.x[t], path.x[t + 1])


@compiled
def _update_jacobians(problem: Problem, settings: Settings, path: Path, work: Work) -> bool:
    """Returns whether the program's matrices must be built again."""
    if settings.changed or not settings.linear:
        linearize(problem.kernels, path.x, path.fed, problem.situation.y, work.J)
        return True
    # Even in a linear model, the observer's gain has a part in how the first input acts.
    linearize(problem.kernels, path.x, path.fed, problem.situation.y, work.first_J)
    old, new, n, changed = work.J[0], work.first_J[0], path.gaps.shape[1], False
    for i in range(n):
        for j in range(n, old.shape[1]):
            changed |= old[i, j] != new[i, j]
            old[i, j] = new[i, j]
    return changed


@compiled
def _take_exact_step(problem: Problem, path: Path, work: Work, program: qp.Program) -> float:
    """For a linear model. Returns the new cost."""
    add(path.moves.reshape(-1), 1.0, program.x)
    spread_moves(problem, path)
    y, outputs = path.y.reshape(-1), program.rows[2 * len(program.x) :]
    for row in range(len(y)):
        y[row] += dot(program.x, outputs[row])
    for row in range(len(path.residuals)):
        path.residuals[row] += dot(program.x, work.d_residuals[row])
    return dot(path.residuals, path.residuals) + input_cost(problem, path)


@compiled
def _search(
    problem: Problem, settings: Settings, path: Path, trial: Path, work: Work,
    program: qp.Program, last: _Progress,
) -> _Progress:  # fmt: skip
    """A line search along the program's answer.

    The merit is half the cost, with an augmented Lagrangian of the gaps and an exact penalty of
    the output bounds.
    """
    follow_states(problem, path, work, program)
    cost, gap_weight = last.cost, settings.scale
    for costate in work.costates.reshape(-1):
        gap_weight = max(gap_weight, abs(costate))
    expected_penalty = _weigh_bounds(work, program)
    expected = cost / 2 + dot(work.direction, work.gradient) + expected_penalty
    for i in range(len(work.direction)):
        expected += work.direction[i] * dot(work.direction, work.hessian[i]) / 2
    merit = cost / 2 + _infeasibility(problem, path, work, gap_weight)
    promised, size = merit - expected, abs(cost) + expected_penalty
    rounding = settings.rounding + np.sqrt(settings.rounding * size)
    rounding += qp.TOLERANCE * dot(work.merit_weights, program.unit[2 * len(program.x) :])
    enough = (settings.tolerance * size + rounding) / 2

    length, surprise = 1.0, 0.0
    for _ in range(_HALVINGS):
        copy_path(trial, path)
        add(trial.moves.reshape(-1), length, program.x)
        for t in range(len(work.dx)):
            add(trial.x[t], length, work.dx[t])
        new_cost = evaluate(problem, trial, settings.linear)
        new_merit = new_cost / 2 + _infeasibility(problem, trial, work, gap_weight)
        if np.isfinite(new_merit):
            surprise = (new_merit - (merit - length * promised)) / length**2
        if new_merit <= merit - _SUFFICIENT * length * promised + rounding:
            copy_path(path, trial)
            cost = new_cost
            break
        if promised <= enough:
            break
        length /= 2
    # After a full step, the next one promises about as much less again.
    shrinking = max(promised / last.promised, _FASTEST_SHRINKING) if last.promised > 0 else 1.0
    done = promised <= enough or (length == 1 and promised * shrinking <= enough)
    if length >= 0.5:
        return _Progress(cost, promised, last.damping / 4 if length == 1 else last.damping, done)
    # The Hessian lacks the model's own curvature, so add what this step met of it.
    distance = 0.0
    for i in range(len(program.x)):
        distance += (program.x[i] / program.unit[i]) ** 2
    damping = max(2 * last.damping, surprise / distance if distance else 0.0)
    return _Progress(cost, promised, damping, done)


@compiled
def _weigh_bounds(work: Work, program: qp.Program) -> float:
    """Set the merit's weights above the multipliers. Returns the penalty left after the step."""
    penalty = 0.0
    for i in range(len(work.merit_weights)):
        row = 2 * len(program.x) + i
        work.merit_weights[i] = min(1.5 * abs(program.multipliers[row]), program.penalty[row])
        if abs(program.states[row]) == qp.PASSED:
            value = dot(program.x, program.rows[row])
            penalty += program.penalty[row] * max(
                value - program.high[row], program.low[row] - value
            )
    return penalty


@compiled
def _infeasibility(problem: Problem, path: Path, work: Work, gap_weight: float) -> float:
    gaps, y = path.gaps.reshape(-1), path.y.reshape(-1)
    low, high = problem.limits.outputs[0].reshape(-1), problem.limits.outputs[1].reshape(-1)
    total = dot(work.costates.reshape(-1), gaps) + gap_weight * dot(gaps, gaps) / 2
    for i in range(len(y)):
        total += work.merit_weights[i] * max(y[i] - high[i], low[i] - y[i], 0.0)
    return total
