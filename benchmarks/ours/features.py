"""Each feature of the Python interface, in CPU seconds. Imports are not counted."""

import os
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import theano_sysid as ts
from theano_sysid import MPC, Dataset, Model
from theano_sysid.control.export import export
from theano_sysid.report.evaluation import Evaluation
from theano_sysid.report.page import write_report

from ..worker import Arrays

_INPUTS, _OUTPUTS = ["u0", "u1"], ["y0", "y1"]


def _control(model: Model, data: Dataset) -> None:
    controller, plant, y = MPC(model, 20, bounds=(-2, 2)), model.stepper(), None
    for reference in np.repeat(data.y[0][100::100], 10, axis=0)[:100]:
        y = plant.step(controller.step(y, reference))


_USES: dict[str, Callable[[Model, Dataset], object]] = {
    "simulate": lambda model, data: model.simulate(data.u[0], data.y[0][:50]),
    "interval": lambda model, data: model.simulate_interval(data.u[0], data.y[0][:50]),
    "forecast": lambda model, data: model.predict_interval(data.u[0], data.y[0], horizon=10),
    "score": lambda model, data: model.score(data),
    "report": lambda model, data: write_report(Evaluation(model, data), "out.html"),
    "export": lambda model, data: export(model, "c", "out", name="model"),
    "control": _control,
}


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def fit(u: np.ndarray, y: np.ndarray, method: str) -> Arrays:
    return {"seconds": _seconds(partial(ts.fit, Dataset(u, y), method, progress=False))}


def save_model(folder: str, samples: int) -> Arrays:
    os.chdir(folder)
    data = ts.read(f"{samples}.csv", _INPUTS, _OUTPUTS)
    ts.fit(data, "residual", order=4, progress=False).save("model.h5")
    return {}


def use(feature: str, folder: str, logs: np.ndarray) -> Arrays:
    """One call for each log, in turn."""
    os.chdir(folder)
    model, times = ts.load("model.h5"), []
    for log in logs.tolist():
        read = partial(ts.read, log, _INPUTS, _OUTPUTS)
        times.append(
            _seconds(read if feature == "read" else partial(_USES[feature], model, read()))
        )
    return {"seconds": np.array(times)}
