"""Least-squares ARX, with the order that does best on the last third of the training data."""

import time
from typing import Any

import numpy as np

from ..accuracy.exam import Exam
from ..worker import Arrays

_ORDERS = 1, 2, 3, 4, 6, 8, 12, 20, 32
_JUDGED_RECORDS = 4


def sit(seed: int, seconds: float, **arrays: Any) -> Arrays:
    exam, start = Exam(**arrays), time.perf_counter()
    records = list(zip(*exam.records, strict=True))
    heads = [(u[: 2 * len(u) // 3], y[: 2 * len(u) // 3]) for u, y in records]
    tails = [(u[2 * len(u) // 3 :], y[2 * len(u) // 3 :]) for u, y in records[:_JUDGED_RECORDS]]

    def predict(weights: np.ndarray, u: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _forecast(weights, u, y if exam.horizon else y[: exam.n], exam.horizon)

    @np.errstate(all="ignore")
    def loss(order: int) -> float:
        weights = _solve(heads, order)
        errors = np.vstack([(predict(weights, u, y) - y)[exam.n :] for u, y in tails])
        spread = np.vstack([y[exam.n :] for _, y in tails]).std(axis=0)
        return np.nan_to_num(np.mean(np.sqrt(np.mean(errors**2, axis=0)) / spread), nan=np.inf)

    weights = _solve(records, min((order for order in _ORDERS if order <= exam.n), key=loss))
    return exam.answer(predict, [(time.perf_counter() - start, weights)])


def _regressors(past_y: np.ndarray, u: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`past_y` is (rows, lags, outputs), the latest first."""
    inputs = u[rows[:, None] - np.arange(past_y.shape[1] + 1)]
    return np.c_[past_y.reshape(len(rows), -1), inputs.reshape(len(rows), -1), np.ones(len(rows))]


def _solve(records: list[tuple[np.ndarray, np.ndarray]], order: int) -> np.ndarray:
    parts = []
    for u, y in records:
        rows = np.arange(order, len(y))
        parts.append(_regressors(y[rows[:, None] - 1 - np.arange(order)], u, rows))
    design, target = np.vstack(parts), np.vstack([y[order:] for _, y in records])
    scale = np.abs(design).max(axis=0) + 1e-300
    return np.linalg.lstsq(design / scale, target, rcond=1e-10)[0] / scale[:, None]


def _forecast(weights: np.ndarray, u: np.ndarray, y: np.ndarray, horizon: int) -> np.ndarray:
    """A free run after the outputs `y`; or with a horizon, forecasts from every row."""
    inputs, outputs = u.shape[1], y.shape[1]
    order = (len(weights) - 1 - inputs) // (inputs + outputs)
    origins = np.arange(order, len(u) - horizon + 1) if horizon else np.array([len(y)])
    past, y_hat = y[origins[:, None] - 1 - np.arange(order)], np.zeros((len(u), outputs))
    for step in range(horizon or len(u) - len(y)):
        y_hat[origins + step] = _regressors(past, u, origins + step) @ weights
        past = np.concatenate([y_hat[origins + step, None], past[:, :-1]], axis=1)
    return y_hat
