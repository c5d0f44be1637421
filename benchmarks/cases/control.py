"""MPC: the warm-started solves of a closed-loop run, on the learned cart-pole and linear models."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from theano_sysid.reproduce.control.experiment import MODEL_FILE
from theano_sysid.reproduce.control.task import CONTROLLER, REFERENCE, WATCHED_SAMPLES
from theano_sysid.reproduce.systems.cart_pole import advance, measure, state_at

import theano_sysid as ts
from theano_sysid.control.export import export
from theano_sysid.data.whitening import Whitening
from theano_sysid.optimise.networks import blank, delayed

from ..harness import ROOT, Task, Timing, best_times, check_agreement, ours, peer, started
from ..ours.control import controller_for
from ..rows import Cases, Figure, Rows, ratio
from ..solves import solves_work

_SOLVES = 200
_CART_POLE = ROOT / "results" / MODEL_FILE
_IPOPT = peer("CasADi with IPOPT", "casadi_mpc:solves")
_NO_LIMITS = {
    "output_bounds": np.outer([-1, 1], [np.inf] * 3),
    "rate_bounds": np.outer([-1, 1], [np.inf]),
}
_LIMITS = {
    "bounds": (-2, 2),
    "output_bounds": np.outer([-1, 1], [0.9, 0.9]),
    "rate_bounds": np.outer([-1, 1], [0.2, 0.2]),
}
# Each step of the reference runs into the rate limit, and one output's lies past its bound.
_REFERENCES = np.repeat([[1, 0.5], [-0.5, 1], [-1, -0.5], [0.5, -1]], _SOLVES // 4, axis=0)

Plant = Callable[[np.ndarray | None], np.ndarray]


def _closed_loop(model: ts.Model, problem: dict[str, Any], plant: Plant) -> dict[str, Any]:
    """`problem`, with what a run met. `plant` takes the last input, and gives a measurement."""
    controller, watched, rows = controller_for(model, problem), problem["watched"], []
    controller.reset(np.zeros((len(watched), len(model.input_names))), watched)
    u = None
    for reference in problem["references"]:
        y = plant(u)
        u = controller.step(y, reference)
        assert controller.plan is not None and controller.plan.status == "converged"
        rows.append((y, controller.state.copy(), controller.plan.u, controller.plan.cost))
    y, states, plans, costs = map(np.array, zip(*rows, strict=True))
    found = {"y": y, "states": states, "applied": plans[:, 0], "first_plan": plans[0]}
    return problem | found | {"costs": costs}


def _for_casadi(model: ts.Model, path: Path) -> dict[str, Any]:
    """Both sides start from the plan of the first solve, and do the rest."""
    with TemporaryDirectory() as folder:
        source = export(model, "numpy", folder)[0].read_text(encoding="ascii")
    order = model.runner.loop.state_sizes[0]
    return {"path": str(path), "source": source, "order": order, "skipped": 1}


def _swing_up() -> dict[str, Any]:
    model, rng = ts.load(_CART_POLE), np.random.default_rng(0)
    state = state_at(0.3, np.pi, 0, 0)
    watched = measure(np.tile(state, (WATCHED_SAMPLES, 1)), rng)

    def plant(u: np.ndarray | None) -> np.ndarray:
        nonlocal state
        state = state if u is None else advance(state, *u)
        return measure(state, rng)

    run = {"watched": watched, "references": np.tile(REFERENCE, (1 + _SOLVES, 1))}
    return _closed_loop(
        model, CONTROLLER | _NO_LIMITS | _for_casadi(model, _CART_POLE) | run, plant
    )


def _model(order: int, dead_time: int = 0, hidden: int = 0) -> ts.Model:
    """Two inputs and outputs, coupled by random damped modes, with the identity as their gain.

    `hidden` units make it a network.
    """
    rng, network = np.random.default_rng(0), blank(2, 2, order, hidden)
    poles = rng.uniform(0.8, 0.95, order // 2) * np.exp(1j * rng.uniform(0, 0.3, order // 2))
    A = block_diag(*([[z.real, z.imag], [-z.imag, z.real]] for z in poles))
    basis = np.linalg.qr(rng.normal(size=(order, order)))[0]
    A, B = basis @ A @ basis.T, 0.1 * rng.normal(size=(order, 2))
    weights = network.weights
    weights.update(A=A, B=B, C=np.linalg.pinv(np.linalg.solve(np.eye(order) - A, B)))
    for name, size in ("W_x", 0.3), ("W_u", 0.3), ("V_x", 0.005):
        weights[name] = size * rng.normal(size=weights[name].shape)
    template = ts.load(_CART_POLE)
    errors = template.errors._replace(quantiles=template.errors.quantiles[..., :2])
    return ts.Model(
        delayed(network, [dead_time] * 2), Whitening(*np.outer([0, 1, 0, 1], [1.0, 1.0])),
        ("u0", "u1"), ("y0", "y1"), 1.0, np.outer([-2, 2], [1.0, 1.0]),
        errors, template.summary,
    )  # fmt: skip


def _limited_run(model: ts.Model, horizon: int, problem: dict[str, Any]) -> dict[str, Any]:
    """The plant is the model, without noise, so that a peer may take the limits as hard."""
    plant = model.stepper()

    def following(u: np.ndarray | None) -> np.ndarray:
        if u is not None:
            plant.step(u)
        return deepcopy(plant).step(np.zeros(2))

    problem = problem | _LIMITS | {
        "horizon": horizon, "output_weight": np.ones(2), "terminal_weight": np.full(2, 5.0),
        "input_weight": 0.0, "change_weight": 1.0, "watched": np.zeros((1, 2)),
        "references": np.r_[_REFERENCES[: problem["skipped"]], _REFERENCES],
    }  # fmt: skip
    return _closed_loop(model, problem, following)


def _race(case: str, other: Task, problem: dict[str, Any], target: float) -> Rows:
    """The mean solve, then the median and the worst."""
    with ExitStack() as stack:
        workers = [
            stack.enter_context(started(t, problem)) for t in (ours("control:solves"), other)
        ]
        costs = {"log costs": workers[0].results["log costs"]}
        check_agreement(other.name, costs, workers[1].results, 1e-3)
        first, second = best_times(workers)
    yield ratio(f"{case}: mean", first, second, target, _SOLVES)
    for name, statistic in ("median", np.median), ("worst", np.max):
        first, second = (
            Timing(w.task.name, w.form, float(statistic(w.results["seconds"]))) for w in workers
        )
        yield ratio(f"{case}: {name}", first, second, target)


def _swing_up_against_ipopt() -> Rows:
    case = f"MPC solve, cart-pole, horizon {CONTROLLER['horizon']}"
    yield from _race(case, _IPOPT, _swing_up(), 10)


def _limits_against_ipopt() -> Rows:
    with TemporaryDirectory() as folder:
        model, path = _model(8, hidden=16), Path(folder, "model.h5")
        model.save(path)
        problem = _limited_run(model, 30, _for_casadi(model, path))
        yield from _race("MPC with limits, network of 8 states, horizon 30", _IPOPT, problem, 10)


def _limits_against_osqp() -> Rows:
    for order, horizon in (4, 20), (12, 50):
        with TemporaryDirectory() as folder:
            model, path = _model(order), Path(folder, "model.h5")
            model.save(path)
            matrices = {name: model.network.weights[name] for name in "ABC"}
            problem = _limited_run(model, horizon, {"path": str(path), "skipped": 0, **matrices})
            case = f"MPC with limits, {order} linear states, horizon {horizon}"
            yield from _race(case, peer("OSQP", "osqp_mpc:solves"), problem, 1)


def _step_times(model: ts.Model, horizon: int) -> np.ndarray:
    """Of a whole `step` under default weights, with the model as the plant."""
    controller = ts.MPC(model, horizon, delay=1, **_LIMITS)  # type: ignore[arg-type]
    plant, y = model.stepper(), [np.full(2, np.nan)]
    plant.step(np.zeros(2))
    for reference in _REFERENCES:
        y.append(plant.step(controller.step(y[-1], reference)))

    def start() -> Iterator[float]:
        controller.reset()
        return (controller.step(*sample).size for sample in zip(y, _REFERENCES, strict=False))

    return solves_work(start).run()["seconds"]


def _growth() -> Rows:
    sizes = [
        (8, 0, 50),
        (8, 0, 150),
        (8, 0, 1000),
        (32, 0, 50),
        (64, 0, 50),
        (8, 55, 150),
        (8, 300, 400),
    ]
    for kind, hidden in ("linear", 0), ("network", 16):
        for order, dead_time, horizon in sizes:
            seconds = _step_times(_model(order, dead_time, hidden), horizon)
            case = f"MPC.step, {kind}, {order} states, dead time {dead_time}, horizon {horizon}"
            for name, statistic in ("median", np.median), ("worst", np.max):
                yield Figure(f"{case}: {name}", 1e3 * float(statistic(seconds)), "ms")


CASES: Cases = {
    "mpc-swing-up": _swing_up_against_ipopt,
    "mpc-network": _limits_against_ipopt,
    "mpc-linear": _limits_against_osqp,
    "mpc-growth": _growth,
}
