"""Iterative LQR with bounds on the inputs, after Tassa, Mansard and Todorov (2014).

It is compiled once for all models, and calls a model's own kernels by address. The solver's state
is z = (x, previous u), so that a cost on input changes is a cost of one stage. A plan has N inputs
and N + 1 outputs; the last input is held for the last output. Nothing here checks a shape.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from ..compiler.cpu.simd import call
from ..compiler.machine_code import cached_njit

CONVERGED, ITERATION_LIMIT, FAILED = range(3)
_LEAST_DAMPING, _FIRST_DAMPING, _MOST_DAMPING = 1e-13, 1e-3, 1e8
_HALVINGS = 8
# Sums may be reordered and fused, but NaN and infinity must survive.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}, "no_cfunc_wrapper": True}
# Python never calls these, and wrappers for it would take most of the time to compile.
_compiled = njit(no_cpython_wrapper=True, **_OPTIONS)


class Kernels(NamedTuple):
    """The addresses of a model's two kernels, each with those of its weights and scratch."""

    step: tuple[int, int, int]
    linearize: tuple[int, int, int]


class Problem(NamedTuple):
    """Minimise Σ |ŷ − reference|²_Q + |u − u_reference|²_R + |Δu|²_S over low ≤ u ≤ high.

    Attributes
    ----------
    Q : (N + 1, outputs, outputs)
    reference, y : (N + 1, outputs)
        `y` holds what has been measured, and NaN elsewhere.
    drift : (N, order)
        Added to each next state.
    u_offset, y_offset
        Added to the model's inputs and outputs.
    rounding
        What errors in the last digits of the signals would cost.
    """

    state: np.ndarray
    previous_u: np.ndarray
    y: np.ndarray
    drift: np.ndarray
    u_offset: np.ndarray
    y_offset: np.ndarray
    reference: np.ndarray
    u_reference: np.ndarray
    Q: np.ndarray
    R: np.ndarray
    S: np.ndarray
    low: np.ndarray
    high: np.ndarray
    rounding: float


class Path(NamedTuple):
    """States (N + 2, size), inputs, what the model is `fed`, and outputs (N + 1, channels)."""

    x: np.ndarray
    u: np.ndarray
    fed: np.ndarray
    y: np.ndarray


class _Box(NamedTuple):
    """Minimise 2 gᵀ x + xᵀ H x over low ≤ x ≤ high; the rest is the answer, and room to work."""

    H: np.ndarray
    g: np.ndarray
    low: np.ndarray
    high: np.ndarray
    x: np.ndarray
    free: np.ndarray
    factors: np.ndarray
    direction: np.ndarray


@cached_njit(nogil=True, **_OPTIONS)
def solve(
    kernels: Kernels, problem: Problem, path: Path, K: np.ndarray, tolerance: float, most: int
) -> tuple[int, float, int]:
    """Improve a plan and its feedback gains `K` in place. Returns status, cost and iterations."""
    steps, inputs, size = K.shape
    trial = Path(path.x.copy(), path.u.copy(), path.fed.copy(), path.y.copy())
    J = np.empty((steps + 1, size - inputs + path.y.shape[1], size))
    k = np.zeros((steps, inputs))
    cost = _roll_out(kernels, problem, path, k, K, 0.0, trial)
    if not np.isfinite(cost):
        return FAILED, cost, 0
    _copy_path(trial, path)
    damping, moved = _LEAST_DAMPING, True
    for iteration in range(1, most + 1):
        if moved:
            address, w, x = kernels.linearize
            tables = _row(path.x, 0), _row(path.fed, 0), _row(problem.y, 0), _row(J, 0)
            call(address, (w, x, *tables, steps + 1))
        promised = _backward_pass(problem, path, J, damping, k, K)
        if not np.isfinite(promised):
            return FAILED, cost, iteration
        rounding = problem.rounding + np.sqrt(problem.rounding * abs(cost))
        # Damping shrinks the promise without the plan being any nearer to the optimum.
        done = promised * (1 + damping) <= tolerance * cost + rounding
        moved, step = False, 1.0
        for _ in range(_HALVINGS):
            new_cost = _roll_out(kernels, problem, path, k, K, step, trial)
            moved = new_cost < cost - 0.1 * step * promised
            if moved or done:
                break
            step /= 2
        if moved:
            cost, damping = new_cost, max(damping / 10, _LEAST_DAMPING)
            _copy_path(trial, path)
        else:
            damping = max(10 * damping, _FIRST_DAMPING)
        if done:
            return CONVERGED, cost, iteration
        if damping > _MOST_DAMPING:
            return FAILED, cost, iteration
    return ITERATION_LIMIT, cost, most


@_compiled
def _copy_path(source: Path, target: Path) -> None:
    for part in range(len(source)):
        a, b = source[part], target[part]
        for t in range(len(a)):
            for i in range(a.shape[1]):
                b[t, i] = a[t, i]


@_compiled
def _roll_out(
    kernels: Kernels, p: Problem, old: Path, k: np.ndarray, K: np.ndarray, step: float, new: Path
) -> float:
    """Run the model under u = old u + step·k + K (z − old z), clipped, and return the cost."""
    address, w, scratch = kernels.step
    (steps, m, size), x, u, y = K.shape, new.x, new.u, new.y
    n = size - m
    for i in range(x.shape[1]):
        x[0, i] = p.state[i]
    for t in range(steps + 1):
        for a in range(m):
            if t == steps:
                u[t, a] = u[t - 1, a]
                continue
            value = old.u[t, a] + step * k[t, a]
            for i in range(n):
                value += K[t, a, i] * (x[t, i] - old.x[t, i])
            for b in range(m if t else 0):
                value += K[t, a, n + b] * (u[t - 1, b] - old.u[t - 1, b])
            u[t, a] = min(max(value, p.low[a]), p.high[a])
        for a in range(m):
            new.fed[t, a] = u[t, a] + p.u_offset[a]
        for i in range(x.shape[1]):
            x[t + 1, i] = x[t, i]
        rows = _row(x, t + 1), _row(new.fed, t), _row(p.y, t), _row(y, t)
        call(address, (w, scratch, *rows, 0, 1, 1, 0))
        for i in range(n if t < steps else 0):
            x[t + 1, i] += p.drift[t, i]
        for i in range(y.shape[1]):
            y[t, i] += p.y_offset[i]
    return _cost(p, u, y)


@_compiled
def _row(table: np.ndarray, t: int) -> int:
    return int(np.int64(table.ctypes.data) + t * table.strides[0])


@_compiled
def _cost(p: Problem, u: np.ndarray, y: np.ndarray) -> float:
    total = 0.0
    for t in range(len(y)):
        for i in range(y.shape[1]):
            for j in range(y.shape[1]):
                total += (
                    (y[t, i] - p.reference[t, i]) * p.Q[t, i, j] * (y[t, j] - p.reference[t, j])
                )
    for t in range(len(u) - 1):
        for a in range(u.shape[1]):
            change = u[t, a] - (u[t - 1, a] if t else p.previous_u[a])
            for b in range(u.shape[1]):
                total += change * p.S[a, b] * (u[t, b] - (u[t - 1, b] if t else p.previous_u[b]))
                total += (u[t, a] - p.u_reference[a]) * p.R[a, b] * (u[t, b] - p.u_reference[b])
    return total


@_compiled
def _backward_pass(
    p: Problem, path: Path, J: np.ndarray, damping: float, k: np.ndarray, K: np.ndarray
) -> float:
    """The Riccati recursion. Fills `k` and `K`, and returns the fall in cost that they promise.

    The cost to go is 2 vᵀ δz + δzᵀ V δz. With the outputs' cost it is 2 gᵀ δ + δᵀ H δ, where
    δ = (δx, δu), and F = [[A, B], [0, I]] takes δ to the next δz.
    """
    steps, m, size = K.shape
    v, g = np.zeros(size), np.zeros(size)
    V, H, VF, F = np.zeros((size, size)), np.zeros((size, size)), np.eye(size), np.eye(size)
    coupling = np.zeros((m, size))
    box = _Box(
        np.zeros((m, m)), np.zeros(m), np.zeros(m), np.zeros(m),
        np.zeros(m), np.zeros(m, np.bool_), np.zeros((m, m)), np.zeros(m),
    )  # fmt: skip
    promised = 0.0
    _add_output_cost(p, path.y, J, steps, v, V)
    for t in range(steps - 1, -1, -1):
        for i in range(size - m):
            for j in range(size):
                F[i, j] = J[t, i, j]
        np.dot(v, F, g)
        np.dot(F.T, np.dot(V, F, VF), H)
        _add_output_cost(p, path.y, J, t, g, H)
        _add_input_cost(p, path.u, t, g, H, box, coupling, v, V)
        for a in range(m):
            box.H[a, a] *= 1 + damping
        _minimise(box)
        promised += _eliminate_input(box, coupling, k[t], K[t], v, V)
    return promised


@_compiled
def _add_output_cost(
    p: Problem, y: np.ndarray, J: np.ndarray, t: int, g: np.ndarray, H: np.ndarray
) -> None:
    outputs, size = y.shape[1], len(g)
    n = J.shape[1] - outputs
    for r in range(outputs):
        for i in range(size):
            weighted = 0.0
            for s in range(outputs):
                weighted += p.Q[t, r, s] * J[t, n + s, i]
            g[i] += weighted * (y[t, r] - p.reference[t, r])
            for j in range(size):
                H[i, j] += weighted * J[t, n + r, j]


@_compiled
def _add_input_cost(
    p: Problem, u: np.ndarray, t: int, g: np.ndarray, H: np.ndarray,
    box: _Box, coupling: np.ndarray, v: np.ndarray, V: np.ndarray,
) -> None:  # fmt: skip
    """Split a stage's whole cost into its parts in δu (`box`), δz (`v`, `V`) and both."""
    m, size = coupling.shape
    n = size - m
    for i in range(size):
        v[i] = g[i] if i < n else 0.0
        for j in range(size):
            V[i, j] = (H[i, j] + H[j, i]) / 2 if max(i, j) < n else 0.0
    for a in range(m):
        box.g[a], box.low[a], box.high[a] = g[n + a], p.low[a] - u[t, a], p.high[a] - u[t, a]
        for i in range(n):
            coupling[a, i] = H[n + a, i]
        for b in range(m):
            pull = p.S[a, b] * (u[t, b] - (u[t - 1, b] if t else p.previous_u[b]))
            box.g[a] += pull + p.R[a, b] * (u[t, b] - p.u_reference[b])
            box.H[a, b] = H[n + a, n + b] + p.R[a, b] + p.S[a, b]
            v[n + a] -= pull
            V[n + a, n + b], coupling[a, n + b] = p.S[a, b], -p.S[a, b]


@_compiled
def _eliminate_input(
    box: _Box, coupling: np.ndarray, k: np.ndarray, K: np.ndarray, v: np.ndarray, V: np.ndarray
) -> float:
    """Put the best δu = k + K δz into the cost, and return the fall at δz = 0."""
    m, size = K.shape
    for i in range(size):
        for a in range(m):
            box.direction[a] = -coupling[a, i]
        _substitute(box)
        for a in range(m):
            K[a, i] = box.direction[a]
    fall = 0.0
    for a in range(m):
        k[a] = box.x[a]
        fall -= k[a] * (box.g[a] + _slope(box, a))
        for i in range(size):
            v[i] += coupling[a, i] * k[a]
            for j in range(size):
                V[i, j] += coupling[a, i] * K[a, j]
    return fall


@_compiled
def _minimise(box: _Box) -> None:
    """An active-set search from x = 0. It leaves the factors of the block of free inputs."""
    m = len(box.x)
    for a in range(m):
        box.x[a], box.free[a] = 0.0, box.low[a] < 0 < box.high[a]
    for _ in range(10 * m):
        _factorise(box)
        for a in range(m):
            box.direction[a] = -_slope(box, a)
        _substitute(box)
        if not _step_to_bound(box) and not _release(box):
            return
    _factorise(box)


@_compiled
def _step_to_bound(box: _Box) -> bool:
    """Take the Newton step, or as much of it as fits; then clamp the input that stopped it."""
    share, blocked = 1.0, -1
    for a in range(len(box.x)):
        room = (box.high[a] if box.direction[a] > 0 else box.low[a]) - box.x[a]
        if abs(room) < share * abs(box.direction[a]):
            share, blocked = room / box.direction[a], a
    for a in range(len(box.x)):
        box.x[a] += share * box.direction[a]
        if a == blocked:
            box.x[a], box.free[a] = box.high[a] if box.direction[a] > 0 else box.low[a], False
    return blocked >= 0


@_compiled
def _release(box: _Box) -> bool:
    """Free one clamped input that the cost pulls away from its bound, if there is one."""
    for a in range(len(box.x)):
        if not box.free[a]:
            slope = _slope(box, a)
            if (slope < 0 and box.x[a] < box.high[a]) or (slope > 0 and box.x[a] > box.low[a]):
                box.free[a] = True
                return True
    return False


@_compiled
def _slope(box: _Box, a: int) -> float:
    total = box.g[a]
    for b in range(len(box.x)):
        total += box.H[a, b] * box.x[b]
    return total


@_compiled
def _factorise(box: _Box) -> None:
    """L D Lᵀ, with 1 / D on the diagonal. That is 0 for a clamped or useless input."""
    H, L = box.H, box.factors
    for a in range(len(H)):
        pivot = H[a, a]
        for b in range(a):
            L[b, a] = H[a, b]
            for c in range(b):
                L[b, a] -= L[b, c] * L[c, a]
            L[a, b] = L[b, a] * L[b, b]
            pivot -= L[a, b] * L[b, a]
        L[a, a] = 1 / pivot if box.free[a] and pivot > 0 else 0.0


@_compiled
def _substitute(box: _Box) -> None:
    """Replace `direction` by H⁻¹ direction on the free inputs, and by 0 on the others."""
    L, x = box.factors, box.direction
    for a in range(len(x)):
        for b in range(a):
            x[a] -= L[a, b] * x[b]
    for a in range(len(x) - 1, -1, -1):
        x[a] *= L[a, a]
        for b in range(a + 1, len(x)):
            x[a] -= L[b, a] * x[b]
