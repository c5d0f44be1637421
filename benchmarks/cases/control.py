"""MPC on the learned cart-pole: the warm-started solves of one swing-up and its balancing."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from theano_sysid.reproduce.control.experiment import MODEL_FILE
from theano_sysid.reproduce.control.task import CONTROLLER, REFERENCE, WATCHED_SAMPLES
from theano_sysid.reproduce.systems.cart_pole import advance, measure, state_at

import theano_sysid as ts
from theano_sysid.control.export import export

from ..harness import ROOT, ours, peer, race
from ..ours.control import started_controller
from ..rows import Cases, Figure, Rows, ratio

_SOLVES = 200


def _problems(path: Path) -> dict[str, Any]:
    """One closed-loop run. Both sides start from the plan of its first solve, and do the rest."""
    model, rng = ts.load(path), np.random.default_rng(0)
    plant = state_at(0.3, np.pi, 0, 0)
    watched = measure(np.tile(plant, (WATCHED_SAMPLES, 1)), rng)
    controller = started_controller(model, watched)
    y, states, plans = [], [], []
    for _ in range(1 + _SOLVES):
        y.append(measure(plant, rng))
        plant = advance(plant, *controller.step(y[-1], REFERENCE))
        states.append(controller.state.copy())
        plans.append(controller.plan.u)  # type: ignore[union-attr]
    with TemporaryDirectory() as folder:
        source = export(model, "numpy", folder)[0].read_text(encoding="ascii")
    return {
        "path": str(path), "watched": watched, "y": np.array(y), "source": source,
        "order": model.runner.loop.state_sizes[0], "states": np.array(states),
        "applied": np.array(plans)[:, 0], "first_plan": plans[0], "reference": REFERENCE,
        **CONTROLLER,
    }  # fmt: skip


def _against_ipopt() -> Rows:
    tasks = [ours("control:solves"), peer("CasADi with IPOPT", "casadi_mpc:solves")]
    first, other = race(tasks, _problems(ROOT / "results" / MODEL_FILE), tolerance=1e-3)
    case = f"MPC solve, cart-pole, horizon {CONTROLLER['horizon']}"
    yield ratio(case, first, other, 10, _SOLVES)
    yield Figure(f"{case}: mean of MPC.step", 1e3 * first.seconds / _SOLVES, "ms", 2)


CASES: Cases = {"mpc": _against_ipopt}
