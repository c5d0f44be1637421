"""MPC through its public interface, state estimation and checks included."""

from typing import Any

import numpy as np
from theano_sysid.reproduce.control.task import CONTROLLER

import theano_sysid as ts

from ..worker import Arrays, Work


def started_controller(model: ts.Model, watched: np.ndarray) -> ts.MPC:
    """The swing-up's controller, on the bare model that the peer has, and solved more finely."""
    changes = {"disturbance_rate": 0, "tolerance": 1e-6, "max_iterations": 100}
    controller = ts.MPC(model, **CONTROLLER | changes)
    controller.reset(np.zeros(len(watched)), watched)
    return controller


def solves(path: str, watched: np.ndarray, y: np.ndarray, reference: np.ndarray, **_: Any) -> Work:
    model = ts.load(path)

    def run() -> Arrays:
        # Setting up and the first, cold solve are timed too, though the peer is spared them.
        controller, costs = started_controller(model, watched), []
        for measurement in y:
            controller.step(measurement, reference)
            costs.append(controller.plan.cost)  # type: ignore[union-attr]
        # As logarithms, so that the cheap solves of balancing must agree as well.
        return {"log costs": np.log(costs[1:])}

    return Work(run)
