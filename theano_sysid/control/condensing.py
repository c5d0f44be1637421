"""The quadratic program for a step from a plan, in the moves alone (Bock and Plitt, 1984).

Its rows are the moves, their changes, then the outputs. Tables of derivatives have a column for
each move, and a last one for what closing the gaps between the states would do.
"""

from typing import NamedTuple

import numpy as np

from . import qp
from .compiled import (
    add,
    clear,
    compiled,
    copy,
    dot,
    multiply,
)
from .shooting import Layout, Path, Problem, samples_to


class Work(NamedTuple):
    """Derivatives at the plan, the step from it, and room to work.

    Attributes
    ----------
    J
        The Jacobians of each step; for a linear model, of the first and of any other.
    before, after
        The derivatives of a step's (state, inputs), and of its (next state, outputs).
    merit_weights
        What the line search charges for a unit past each output bound.
    """

    J: np.ndarray
    first_J: np.ndarray
    before: np.ndarray
    after: np.ndarray
    d_end: np.ndarray
    d_residuals: np.ndarray
    hessian: np.ndarray
    gradient: np.ndarray
    direction: np.ndarray
    dx: np.ndarray
    costates: np.ndarray
    merit_weights: np.ndarray
    end: np.ndarray
    spare: np.ndarray


@compiled
def condense(problem: Problem, path: Path, work: Work, program: qp.Program) -> None:
    """The derivatives of the outputs and the residuals, and half the cost's Hessian."""
    layout, cost, before, after = problem.layout, problem.cost, work.before, work.after
    last, p, n, m = len(path.y) - 1, path.y.shape[1], path.gaps.shape[1], len(layout.free)
    variables = len(program.x)
    clear(before.reshape(-1))
    clear(work.d_residuals.reshape(-1))
    for t in range(last + 1):
        for a, channel in enumerate(layout.free):
            clear(before[n + channel])
            if t >= layout.delays[channel]:
                _add_at_sample(layout, before[n + channel], t - layout.delays[channel], a, 1.0)
        multiply(work.J[min(t, len(work.J) - 1)], before, after)
        for i in range(p):
            row, columns = 2 * variables + t * p + i, min((layout.before[t] + 2) * m, variables)
            copy(program.rows[row], after[n + i])
            while columns and after[n + i, columns - 1] == 0:
                columns -= 1
            program.last[row] = columns
            for j in range(p if cost.counted_from <= t < last else 0):
                if cost.root[i, j]:
                    add(work.d_residuals[t * p + i], cost.root[i, j], after[n + j])
        for i in range(n if t < last else 0):
            copy(before[i], after[i])
            before[i, variables] += path.gaps[t, i]

    copy(work.d_end.reshape(-1), after.reshape(-1))
    add(work.d_end[:n].reshape(-1), -1.0, before.reshape(-1))
    for a, channel in enumerate(layout.free):
        copy(work.d_end[n + p + a], before[n + channel])
    multiply(cost.terminal, work.d_end, work.d_residuals[last * p :])
    multiply(work.d_residuals.T, work.d_residuals, work.hessian)
    for i in range(variables):
        add(work.hessian[i], 1.0, cost.input_hessian[i])


@compiled
def _add_at_sample(layout: Layout, of_moves: np.ndarray, t: int, a: int, value: float) -> None:
    """Share a derivative by input `a` at sample `t` between the moves on either side."""
    m, share = len(layout.free), layout.share[t]
    of_moves[layout.before[t] * m + a] += (1 - share) * value
    if share:
        of_moves[(layout.before[t] + 1) * m + a] += share * value


@compiled
def pose(problem: Problem, path: Path, work: Work, program: qp.Program) -> None:
    """The program's gradient and limits, for a change of the moves."""
    layout, cost, limits, u = problem.layout, problem.cost, problem.limits, path.u
    variables, m, p = len(program.x), len(layout.free), path.y.shape[1]
    inputs = problem.situation.inputs[len(problem.situation.inputs) - len(u) - 1 :]
    clear(work.gradient)
    for row, residual in enumerate(path.residuals):
        if residual:
            add(work.gradient, residual, work.d_residuals[row])
    for t in range(len(u) - 1):
        for a in range(m):
            slope = cost.price[t, a] / 2
            for b, channel in enumerate(layout.free):
                slope += cost.R[a, b] * (u[t, b] - cost.u_reference[b])
                slope += cost.S[a, b] * ((u[t, b] - inputs[t, channel]) - (u[t + 1, b] - u[t, b]))
            _add_at_sample(layout, work.gradient, t, a, slope)
    for i in range(variables):
        program.g[i] = work.gradient[i] + work.hessian[i, variables]

    for k in range(len(path.moves)):
        for a, channel in enumerate(layout.free):
            row, move, samples = k * m + a, path.moves[k, a], samples_to(layout, k)
            program.low[row] = limits.inputs[0, a] - move
            program.high[row] = limits.inputs[1, a] - move
            change = move - (path.moves[k - 1, a] if k else inputs[0, channel])
            # From an input far out of its bounds, the bounds come before the rate.
            program.low[variables + row] = min(samples * limits.rates[0, a] - change, 0.0)
            program.high[variables + row] = max(samples * limits.rates[1, a] - change, 0.0)
    for t in range(len(path.y)):
        for i in range(p):
            row = 2 * variables + t * p + i
            y = path.y[t, i] + program.rows[row, variables]
            counts = t >= cost.counted_from and program.last[row] > 0
            program.low[row] = limits.outputs[0, t, i] - y if counts else -np.inf
            program.high[row] = limits.outputs[1, t, i] - y if counts else np.inf


@compiled
def follow_states(problem: Problem, path: Path, work: Work, program: qp.Program) -> None:
    """The change of each state with the step, and the multiplier of each gap after it."""
    layout, cost, variables = problem.layout, problem.cost, len(program.x)
    last, p, n, m = len(path.y) - 1, path.y.shape[1], path.gaps.shape[1], len(layout.free)
    change = work.spare[: work.J.shape[2]]
    clear(change)
    for t in range(last):
        for a, channel in enumerate(layout.free):
            if t >= layout.delays[channel]:
                sample = t - layout.delays[channel]
                column, share = layout.before[sample] * m + a, layout.share[sample]
                change[n + channel] = (1 - share) * program.x[column]
                if share:
                    change[n + channel] += share * program.x[column + m]
        for i in range(n):
            work.dx[t + 1, i] = dot(change, work.J[t, i]) + path.gaps[t, i]
        copy(change, work.dx[t + 1])

    # `slopes` are those of the Lagrangian in a step's next state and outputs.
    slopes = work.end
    clear(slopes)
    for row in range(len(cost.terminal)):
        add(slopes, _expected_residual(path, work, last * p + row), cost.terminal[row])
    for t in range(last, 0, -1):
        add(slopes[n : n + p], 1.0, program.multipliers[2 * variables + t * p :])
        costate = work.costates[t - 1]
        clear(costate)
        if t == last:
            add(costate, -1.0, slopes)
        for i in range(n + p):
            add(costate, slopes[i], work.J[t, i])
        clear(slopes)
        copy(slopes, costate)
        for i in range(p):
            add(slopes[n:], _expected_residual(path, work, (t - 1) * p + i), cost.root[i])


@compiled
def _expected_residual(path: Path, work: Work, row: int) -> float:
    return path.residuals[row] + dot(work.direction, work.d_residuals[row])
