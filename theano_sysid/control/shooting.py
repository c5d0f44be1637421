"""The problem of one sample, and a plan for it with its cost.

A plan has N inputs and N + 1 outputs; the last input is held for the last output. Its states are
unknowns beside the inputs (multiple shooting), so that the last plan is a good start even on an
unstable plant.
"""

from typing import NamedTuple

import numpy as np

from .compiled import (
    Kernels,
    add,
    clear,
    compiled,
    copy,
    dot,
    step,
)


class Layout(NamedTuple):
    """Where the inputs come from.

    Attributes
    ----------
    free, delays
        The model's inputs that are planned, and the dead time of every input.
    times
        The sample of each move.
    before, share
        The input at a sample lies `share` of the way from move `before` to the next.
    """

    free: np.ndarray
    delays: np.ndarray
    times: np.ndarray
    before: np.ndarray
    share: np.ndarray


class Situation(NamedTuple):
    """What is known at this sample.

    Attributes
    ----------
    inputs : (past + N + 1, the model's inputs)
        The past inputs, of which there is at least one, then the forecast beside the plan.
    y : (N + 1, outputs)
        What has been measured, and NaN elsewhere.
    drift : (2, order)
        Added to the first next state, and to each later one.
    u_offset, y_offset
        Added to the model's inputs and outputs.
    """

    state: np.ndarray
    inputs: np.ndarray
    y: np.ndarray
    drift: np.ndarray
    u_offset: np.ndarray
    y_offset: np.ndarray


class Cost(NamedTuple):
    """Σ |root (ŷ − reference)|² + |u − u_reference|²_R + |Δu|²_S + price · u, + |terminal @ end|².

    `end` is the state's motion, the outputs' error and u − u_reference at sample N.

    Attributes
    ----------
    counted_from
        The first output that counts.
    input_hessian
        Half the Hessian of the terms in R and S, in the moves.
    """

    reference: np.ndarray
    u_reference: np.ndarray
    price: np.ndarray
    root: np.ndarray
    R: np.ndarray
    S: np.ndarray
    terminal: np.ndarray
    input_hessian: np.ndarray
    counted_from: int


class Limits(NamedTuple):
    """Each is (low, high): of each input, of its change in a sample, and of each row of outputs."""

    inputs: np.ndarray
    rates: np.ndarray
    outputs: np.ndarray


class Problem(NamedTuple):
    kernels: Kernels
    layout: Layout
    situation: Situation
    cost: Cost
    limits: Limits


class Path(NamedTuple):
    """A plan. `gaps` are by how much each step misses the next state, and `fed` its inputs."""

    moves: np.ndarray
    x: np.ndarray
    gaps: np.ndarray
    u: np.ndarray
    fed: np.ndarray
    y: np.ndarray
    residuals: np.ndarray


@compiled
def evaluate(problem: Problem, path: Path, simulate: bool) -> float:
    """Fill in the path from its moves and states, or by a simulation, and return its cost."""
    now, x, last = problem.situation, path.x, len(path.y) - 1
    spread_moves(problem, path)
    copy(x[0], now.state)
    for t in range(last + 1):
        following, gap = x[t + 1], path.gaps[t]
        copy(gap, following)
        copy(following, x[t])
        step(problem.kernels, following, path.fed[t], now.y[t], path.y[t])
        add(following, 1.0, now.drift[min(t, 1)])
        add(path.y[t], 1.0, now.y_offset)
        for i in range(len(gap)):
            kept = following[i] if simulate or t == last else gap[i]
            gap[i], following[i] = following[i] - kept, kept
    _fill_residuals(problem, path)
    return dot(path.residuals, path.residuals) + input_cost(problem, path)


@compiled
def spread_moves(problem: Problem, path: Path) -> None:
    """Bring the moves within their hard limits, and fill `u` and `fed` from them."""
    layout, now, moves = problem.layout, problem.situation, path.moves
    past = len(now.inputs) - len(path.u)
    for a, channel in enumerate(layout.free):
        value = now.inputs[past - 1, channel]
        for k in range(len(moves)):
            samples = samples_to(layout, k)
            low = value + samples * problem.limits.rates[0, a]
            high = value + samples * problem.limits.rates[1, a]
            value = min(max(moves[k, a], low), high)
            value = min(max(value, problem.limits.inputs[0, a]), problem.limits.inputs[1, a])
            moves[k, a] = value
        for t in range(len(path.u)):
            k, value = layout.before[t], moves[layout.before[t], a]
            if layout.share[t]:
                value += layout.share[t] * (moves[k + 1, a] - value)
            path.u[t, a] = now.inputs[past + t, channel] = value
    for channel, delay in enumerate(layout.delays):
        for t in range(len(path.u)):
            path.fed[t, channel] = now.inputs[past + t - delay, channel] + now.u_offset[channel]


@compiled
def samples_to(layout: Layout, move: int) -> int:
    return layout.times[move] - layout.times[move - 1] if move else 1


@compiled
def _fill_residuals(problem: Problem, path: Path) -> None:
    cost, residuals, y = problem.cost, path.residuals, path.y
    last, p, n = len(y) - 1, y.shape[1], path.gaps.shape[1]
    clear(residuals)
    for t in range(cost.counted_from, last):
        for i in range(p):
            for j in range(p):
                residuals[t * p + i] += cost.root[i, j] * (y[t, j] - cost.reference[t, j])
    for row in range(len(cost.terminal)):
        weights, total = cost.terminal[row], 0.0
        for i in range(n):
            total += weights[i] * (path.x[last + 1, i] - path.x[last, i])
        for i in range(p):
            total += weights[n + i] * (y[last, i] - cost.reference[last, i])
        for a, channel in enumerate(problem.layout.free):
            u = path.fed[last, channel] - problem.situation.u_offset[channel]
            total += weights[n + p + a] * (u - cost.u_reference[a])
        residuals[last * p + row] = total


@compiled
def input_cost(problem: Problem, path: Path) -> float:
    cost, inputs, free = problem.cost, problem.situation.inputs, problem.layout.free
    past, u, total = len(inputs) - len(path.u), path.u, 0.0
    for a in range(len(free)):
        for t in range(len(u) - 1):
            total += cost.price[t, a] * u[t, a]
        for b in range(len(free)):
            for t in range(len(u) - 1):
                previous = inputs[past + t - 1]
                changes = (u[t, a] - previous[free[a]]) * (u[t, b] - previous[free[b]])
                levels = (u[t, a] - cost.u_reference[a]) * (u[t, b] - cost.u_reference[b])
                total += cost.S[a, b] * changes + cost.R[a, b] * levels
    return total


@compiled
def copy_path(target: Path, source: Path) -> None:
    tables = target.moves, target.x, target.gaps, target.u, target.fed, target.y
    for i, table in enumerate(
        (source.moves, source.x, source.gaps, source.u, source.fed, source.y)
    ):
        copy(tables[i].reshape(-1), table.reshape(-1))
    copy(target.residuals, source.residuals)
