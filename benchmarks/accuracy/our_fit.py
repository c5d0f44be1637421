"""Our side: the public interface, with nothing set but the horizon that a record names."""

import resource
import time
from typing import Any

import numpy as np

from theano_sysid import Dataset, fit

from ..worker import Arrays
from .exam import Exam


def sit(method: str, seed: int, seconds: float | None = None, **arrays: Any) -> Arrays:
    exam = Exam(**arrays)
    data, horizon = Dataset(*exam.records, exam.dt or None), exam.horizon or None
    start = time.perf_counter()
    model = fit(data, method, seed=seed, horizon=horizon, time_limit=seconds, progress=False)
    elapsed = time.perf_counter() - start

    def interval(u: np.ndarray, y: np.ndarray) -> np.ndarray:
        bounds = model.predict_interval(u, y, horizon) if horizon else model.simulate_interval(u, y)
        return np.stack(bounds, axis=-1)

    return {
        "seconds": [elapsed],
        "predicted": [
            exam.run(lambda u, y: model.predict(u, y, horizon) if horizon else model.simulate(u, y))
        ],
        "interval": exam.run(interval),
        "gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }
