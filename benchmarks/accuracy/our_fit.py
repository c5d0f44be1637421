"""Our side: the public interface, with default settings."""

import time
from typing import Any

from theano_sysid import Dataset, Model, fit

from ..worker import Arrays
from .exam import Exam


def sit(method: str, seed: int, seconds: float | None = None, **arrays: Any) -> Arrays:
    exam = Exam(**arrays)
    data = Dataset(exam.u, exam.y, exam.dt or None)
    start = time.perf_counter()
    model = fit(data, method, seed=seed, time_limit=seconds, progress=False)
    return exam.answer(Model.simulate, [(time.perf_counter() - start, model)])
