"""MPC through its public interface, state estimation and checks included."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import theano_sysid as ts

from ..solves import solves_work
from ..worker import Work

SETTINGS = (
    "horizon", "bounds", "rate_bounds", "output_bounds",
    "output_weight", "terminal_weight", "input_weight", "change_weight",
)  # fmt: skip


def controller_for(model: ts.Model, problem: dict[str, Any]) -> ts.MPC:
    """On the bare model that the peer has, with no estimate of disturbances."""
    return ts.MPC(model, disturbance_rate=0, **{name: problem[name] for name in SETTINGS})


def solves(
    path: str, watched: np.ndarray, y: np.ndarray, references: np.ndarray, skipped: int,
    **problem: Any,
) -> Work:  # fmt: skip
    """The first `skipped` solves are part of the whole time, but are not reported one by one."""
    controller = controller_for(ts.load(path), problem)

    def costs(samples: slice) -> Iterator[float]:
        for measurement, reference in zip(y[samples], references[samples], strict=True):
            controller.step(measurement, reference)
            assert controller.plan is not None
            yield controller.plan.cost

    def start() -> Iterator[float]:
        controller.reset(np.zeros((len(watched), len(controller.input_names))), watched)
        list(costs(slice(skipped)))
        return costs(slice(skipped, None))

    return solves_work(start)
