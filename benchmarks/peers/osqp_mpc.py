"""The same linear MPC problems in OSQP, set up once and warm-started from the shifted solution.

Output limits are hard, which spares it slack variables. It is tried with the states as variables
and with them eliminated, and at several tolerances. The fastest form that reaches the costs and
keeps the limits, to a thousandth, is reported.
"""

import itertools
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import osqp
from scipy import sparse

from ..solves import Solves, fastest_solves
from ..worker import Work

_AGREEMENT = 1e-3


class _Form(NamedTuple):
    """In variables z, with a row for each sample, and from the state x.

    The inputs are U z and the outputs Y z + free x. The dynamics are E z = start x.
    """

    U: Any
    Y: Any
    free: np.ndarray
    E: Any
    start: np.ndarray


def _with_states(p: SimpleNamespace) -> _Form:
    """z = (u₀, x₁, u₁, …, x_N)."""
    (n, m), each = p.B.shape, sparse.eye(p.horizon)
    E = sparse.kron(each, np.hstack([-p.B, np.eye(n)]))
    E -= sparse.kron(sparse.eye(p.horizon, k=-1), np.pad(p.A, [(0, 0), (m, 0)]))
    Y = sparse.kron(each, np.pad(p.C, [(0, 0), (m, 0)]))
    start = np.pad(p.A, [(0, (p.horizon - 1) * n), (0, 0)])
    return _Form(sparse.kron(each, np.eye(m, m + n)), Y, np.zeros((Y.shape[0], n)), E, start)


def _condensed(p: SimpleNamespace) -> _Form:
    """z = (u₀, u₁, …)."""
    (n, m), N = p.B.shape, p.horizon
    seen = [p.C @ np.linalg.matrix_power(p.A, k) for k in range(N + 1)]
    Y = sum(sparse.kron(sparse.eye(N, k=-k), seen[k] @ p.B) for k in range(N))
    nothing = sparse.csc_matrix((0, N * m))
    return _Form(sparse.eye(N * m), Y, np.vstack(seen[1:]), nothing, np.zeros((0, n)))


def _build(p: SimpleNamespace, form: _Form, tolerance: float, check: int) -> tuple[Solves, list]:
    """Also returns a list that a run fills with its solutions and their limits."""
    N, m = p.horizon, p.B.shape[1]
    changes = (sparse.eye(N * m) - sparse.eye(N * m, k=-m)) @ form.U
    weights = np.tile(p.output_weight, (N, 1))
    weights[-1] += p.terminal_weight
    roots = np.r_[weights.ravel(), np.full(N * m, p.change_weight)] ** 0.5
    residuals = sparse.csr_matrix(sparse.diags(roots) @ sparse.vstack([form.Y, changes]))
    rows = sparse.csc_matrix(sparse.vstack([form.Y, changes, form.U, form.E]))
    rows.eliminate_zeros()
    limits = [p.output_bounds, p.rate_bounds, np.outer(p.bounds, np.ones(m))]
    low, high = np.hstack([*(np.tile(pair, N) for pair in limits), np.zeros((2, len(form.start)))])
    # What is added to the rows, as a function of (x, the last input).
    by_x = np.vstack([form.free, np.zeros((2 * N * m, len(p.A))), -form.start])
    offsets = np.hstack([by_x, -np.eye(len(by_x), m, k=-len(form.free))])
    to_gradient, solved = sparse.csr_matrix(2 * residuals.T), []
    hessian = sparse.csc_matrix(sparse.triu(2 * residuals.T @ residuals))
    later_z = np.r_[form.U.shape[1] // N : form.U.shape[1], -form.U.shape[1] // N : 0]
    parts = np.split(np.arange(len(low)), np.cumsum([len(form.free), N * m, N * m]))
    later_rows = np.concatenate([part.reshape(N, -1)[np.r_[1:N, N - 1]].ravel() for part in parts])
    previous = np.vstack([np.zeros(m), p.applied[:-1]])
    points, references = np.hstack([p.states[:, : len(p.A)], previous]), np.tile(p.references, N)

    solver = osqp.OSQP()
    solver.setup(
        hessian, np.zeros(rows.shape[1]), rows, low, high, verbose=False, max_iter=20_000,
        eps_abs=tolerance, eps_rel=tolerance, check_termination=check,
    )  # fmt: skip

    def run() -> Iterator[float]:
        z, multipliers = np.zeros(rows.shape[1]), np.zeros(len(low))
        solved.clear()
        for point, reference in zip(points, references, strict=True):
            offset = offsets @ point
            constant = offset[: len(roots)].copy()
            constant[: len(reference)] -= reference
            constant *= roots
            least, most = low - offset, high - offset
            solver.update(q=to_gradient @ constant, l=least, u=most)
            solver.warm_start(z[later_z], multipliers[later_rows])
            found = solver.solve(raise_error=False)
            z, multipliers = found.x, found.y
            solved.append((rows, z, least, most))
            yield found.info.obj_val + constant @ constant

    return run, solved


def solves(costs: np.ndarray, **problem: Any) -> Work:
    p, forms = SimpleNamespace(**problem), {}
    shapes = {"sparse": _with_states(p), "condensed": _condensed(p)}
    for (name, form), check in itertools.product(shapes.items(), (5, 25)):
        for tolerance in (1e-2, 1e-3, 1e-4, 1e-5, 1e-6):
            run, solved = _build(p, form, tolerance, check)
            error = np.abs(np.array(list(run())) / costs - 1).max()
            excess = np.max([np.maximum(low - A @ z, A @ z - high) for A, z, low, high in solved])
            if error <= _AGREEMENT and excess <= _AGREEMENT:
                forms[f"{name}, warm start, tolerance {tolerance:g}, checked every {check}"] = run
                break
    return fastest_solves(forms)
