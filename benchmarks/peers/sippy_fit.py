"""SIPPY's N4SID, with the order that does best on the last third of the last record.

SIPPY takes one record, so several are given end to end.
"""

import time
from typing import Any

import numpy as np
from sippy_unipi import OLSims_methods

from ..accuracy.exam import Exam
from ..worker import Arrays

_ORDERS = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32
_HORIZON = 20


def sit(seed: int, seconds: float, **arrays: Any) -> Arrays:
    exam, start = Exam(**arrays), time.perf_counter()
    u_mean, u_scale, y_mean, y_scale = (
        f(s, axis=0) for s in (exam.u, exam.y) for f in (np.mean, np.std)
    )
    u, y = (exam.u - u_mean) / u_scale, (exam.y - y_mean) / y_scale
    cut = len(y) - exam.lengths[-1] // 3
    horizon = min(_HORIZON, cut // (4 * (u.shape[1] + y.shape[1])))
    orders = [order for order in _ORDERS if order <= (horizon - 1) * y.shape[1]]

    @np.errstate(all="ignore")
    def loss(model: tuple[np.ndarray, ...]) -> float:
        errors = (_simulate(model, u[cut:], y[cut : cut + exam.n]) - y[cut:])[exam.n :]
        return np.nan_to_num(np.sqrt(np.mean(errors**2, axis=0)).mean(), nan=np.inf)

    order = len(min(_models(u[:cut], y[:cut], horizon, orders), key=loss)[0])

    def simulate(model: tuple[np.ndarray, ...], u: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _simulate(model, (u - u_mean) / u_scale, (y - y_mean) / y_scale) * y_scale + y_mean

    (model,) = _models(u, y, horizon, [order])
    return exam.answer(simulate, [(time.perf_counter() - start, model)])


def _models(u: np.ndarray, y: np.ndarray, horizon: int, orders: list[int]) -> list[tuple]:
    """(A, B, C, D) for each order. The public call would factorise the data again for each."""
    m, p, windows = u.shape[1], y.shape[1], len(y) - 2 * horizon + 1
    factors = OLSims_methods.SVD_weighted(y.T, u.T, horizon, p)
    fits = (
        OLSims_methods.algorithm_1(y.T, u.T, p, m, horizon, windows, *factors, 0.0, order, True)
        for order in orders
    )
    return [OLSims_methods.extracting_matrices(M, n) for _, _, M, n, _ in fits]


def _simulate(model: tuple[np.ndarray, ...], u: np.ndarray, first_y: np.ndarray) -> np.ndarray:
    """From the first state that fits the first outputs best."""
    A, B, C, D = model

    def run(x: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        states = [x]
        for drive in inputs[:-1] @ B.T:
            states.append(A @ states[-1] + drive)
        return np.array(states) @ C.T + inputs @ D.T

    lead = u[: len(first_y)]
    transients = np.transpose([run(x, 0 * lead).ravel() for x in np.eye(len(A))])
    misfit = (first_y - run(np.zeros(len(A)), lead)).ravel()
    if not np.isfinite(transients).all() or not np.isfinite(misfit).all():
        return np.full((len(u), len(C)), np.nan)
    return run(np.linalg.lstsq(transients, misfit, rcond=1e-3)[0], u)
