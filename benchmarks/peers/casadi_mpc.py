"""The same MPC problems in CasADi, by multiple shooting, solved by IPOPT.

The functions are compiled to machine code, and each solve starts from the last one's shifted
solution and multipliers. Output limits are hard, which spares it slack variables. The faster
of the exact and the Gauss-Newton Hessian is reported.
"""

import contextlib
from collections.abc import Callable, Iterator
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import casadi as ca
import numpy as np

from ..solves import Solves, fastest_solves
from ..worker import Work

_COMPILED = {
    "jit": True,
    "jit_cleanup": False,
    "compiler": "shell",
    "jit_options": {"flags": ["-O2", "-march=native"], "cleanup": False},
}
_OPTIONS = {
    **_COMPILED,
    "print_time": False,
    "calc_lam_p": False,
    "no_nlp_grad": True,
    "ipopt": {
        "print_level": 0, "sb": "yes", "tol": 1e-3, "mu_init": 1e-4, "warm_start_init_point": "yes",
        "warm_start_bound_push": 1e-6, "warm_start_mult_bound_push": 1e-6,
    },
}  # fmt: skip


def _symbolic_step(source: str) -> Callable[..., Any]:
    """The exported model's `advance`, with CasADi's functions standing in for NumPy's."""
    module: dict[str, Any] = {}
    exec(source, module)
    module["np"] = SimpleNamespace(
        dot=lambda matrix, x: ca.sparsify(ca.DM(matrix)) @ x,
        isnan=lambda y: np.isnan(y) if isinstance(y, np.ndarray) else np.zeros(y.numel()),
        concatenate=ca.vcat, maximum=ca.fmax, tanh=ca.tanh, where=ca.if_else, zeros=np.zeros,
    )  # fmt: skip
    return module["advance"]


def _limited(p: SimpleNamespace) -> tuple[list[int], np.ndarray]:
    """Which of a sample's (outputs, changes of input) have limits, and those limits."""
    limits = np.hstack([p.output_bounds, p.rate_bounds])
    rows = np.flatnonzero(np.isfinite(limits).any(axis=0))
    return rows.tolist(), limits[:, rows]


def _least_squares(p: SimpleNamespace) -> tuple[Any, Any, Any, Any]:
    """Variables (u₀, x₁, u₁, …, x_N), parameters, residuals, and the constraints of each sample.

    Those are the defects of the dynamics, then whatever has limits.
    """
    advance, n, m, N = _symbolic_step(p.source), p.order, p.applied.shape[1], p.horizon
    size, outputs = p.states.shape[1], p.y.shape[1]
    x, u, state, y = (ca.SX.sym("v", rows) for rows in (n, m, size, outputs))
    following, y_hat = advance(ca.vertcat(x, np.zeros(size - n)), u, np.full(outputs, np.nan))
    dynamics, output = (ca.Function("f", [x, u], [f]) for f in (following[:n], y_hat))
    corrected = ca.Function("corrected", [state, u, y], [advance(state, u, y)[0][:n]])

    variables, parameters = ca.MX.sym("z", m + n, N), ca.MX.sym("p", size + 2 * outputs + m)
    ends = np.cumsum([0, size, outputs, outputs, m]).tolist()
    state, y, reference, previous = ca.vertsplit(parameters, ends)
    U, X = variables[:m, :], variables[m:, :]
    reached = ca.horzcat(corrected(state, U[:, 0], y), dynamics.map(N - 1)(X[:, :-1], U[:, 1:]))
    weights = np.tile(p.output_weight, (N, 1))
    weights[-1] += p.terminal_weight
    y_hat = output.map(N)(X, ca.horzcat(U[:, 1:], U[:, -1]))
    changes = U - ca.horzcat(previous, U[:, :-1])
    residuals = ca.veccat(
        np.sqrt(weights.T) * (y_hat - ca.repmat(reference, 1, N)),
        np.sqrt(p.input_weight) * U,
        np.sqrt(p.change_weight) * changes,
    )
    limited = ca.vertcat(y_hat, changes)[_limited(p)[0], :]
    return ca.vec(variables), parameters, residuals, ca.vec(ca.vertcat(reached - X, limited))


def _solver(p: SimpleNamespace, hessian: str) -> Any:
    z, parameters, residuals, constraints = _least_squares(p)
    options: dict[str, Any] = dict(_OPTIONS)
    problem = {"x": z, "p": parameters, "f": ca.sumsqr(residuals), "g": constraints}
    # The compiler writes into the current folder.
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        if hessian == "Gauss-Newton":
            J, sigma = ca.jacobian(residuals, z), ca.MX.sym("sigma")
            arguments = [z, parameters, sigma, ca.MX.sym("multipliers", constraints.numel())]
            H = ca.triu(2 * sigma * (J.T @ J))
            options["hess_lag"] = ca.Function("hessian", arguments, [H], _COMPILED)
        return ca.nlpsol("solver", "ipopt", problem, options)


def _first_guess(p: SimpleNamespace) -> np.ndarray:
    module: dict[str, Any] = {}
    exec(p.source, module)
    state, y, rows = p.states[0], p.y[0], []
    for u in p.first_plan:
        state, y = module["advance"](state, u, y)[0], y * np.nan
        rows.append([*u, *state[: p.order]])
    return np.ravel(rows)


def solves(**problem: Any) -> Work:
    p = SimpleNamespace(**problem)
    guess, parameters = (
        _first_guess(p),
        np.hstack([p.states[1:], p.y[1:], p.references[1:], p.applied[:-1]]),
    )
    low, high = (
        ca.DM(np.tile([bound] * p.applied.shape[1] + [free] * p.order, p.horizon))
        for bound, free in zip(p.bounds, (-np.inf, np.inf), strict=True)
    )
    least, most = (ca.DM(np.tile(np.pad(side, (p.order, 0)), p.horizon)) for side in _limited(p)[1])

    def shifted(values: Any) -> np.ndarray:
        rows = np.reshape(np.array(values), (p.horizon, -1))
        return np.vstack([rows[1:], rows[-1]]).ravel()

    def build(hessian: str) -> Solves:
        solver = _solver(p, hessian)

        def run() -> Iterator[float]:
            found = {"x": guess, "lam_x": 0 * guess, "lam_g": np.zeros(least.numel())}
            for row in parameters:
                start = {f"{name}0": shifted(found[name]) for name in ("x", "lam_x", "lam_g")}
                found = solver(**start, p=row, lbx=low, ubx=high, lbg=least, ubg=most)
                yield float(found["f"])

        return run

    forms = {
        f"multiple shooting, compiled, warm start, {hessian} Hessian": build(hessian)
        for hessian in ("exact", "Gauss-Newton")
    }
    return fastest_solves(forms)
