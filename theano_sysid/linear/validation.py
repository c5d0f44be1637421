"""Scoring models on held-out records, and telling real differences from chance."""

from typing import NamedTuple

import numpy as np

from .kalman import free_run, outputs, predicted_states, state_drive
from .statespace import Records, StateSpace, with_wide_prior

# Steps ahead, and the weight of that error in the loss.
SIMULATION = {1: 0.15, 30: 0.2, 5000: 0.65}
PREDICTION = {1: 0.6, 8: 0.4}
# Under feedback, later inputs give the outputs away, and reward a wrong model at longer horizons.
FEEDBACK = {1: 1.0}

_WARM_UP = 100
_BLOCKS = 10
_NEGLIGIBLE = 0.005
# Errors below this are rounding, for whitened outputs.
_LOSS_FLOOR = 1e-9


class Score(NamedTuple):
    """The geometric mean, over outputs and horizons, of the mean square error."""

    loss: float
    shares: np.ndarray  # the part of the loss that each stretch of the records contributes

    def is_as_good_as(self, other: "Score", slack: float = 0.0) -> bool:
        """Whether the loss is within a standard error, plus a relative slack, of the other's."""
        standard_error = min(float(np.linalg.norm(self.shares - other.shares)), 0.1)
        return self.loss <= other.loss * np.exp(standard_error + slack + _NEGLIGIBLE)


def scored_count(y: Records) -> int:
    """Count the measurements that are left once each record's state is set."""
    return sum(int(np.isfinite(record[_warm_up(record) :]).sum()) for record in y)


def score(model: StateSpace, u: Records, y: Records, horizons: dict[int, float]) -> Score:
    """Score forecasts that start from the filter's state, on records whose start is unknown."""
    model = with_wide_prior(model)
    records = zip(u, y, strict=True)
    errors = np.concatenate([_errors(model, *record, list(horizons)) for record in records], axis=1)
    measured = np.concatenate([~np.isnan(record[_warm_up(record) :]) for record in y])
    seen = measured.any(axis=0)
    squares = np.where(measured, errors**2 + _LOSS_FLOOR, 0.0)[:, :, seen]
    edges = np.arange(_BLOCKS) * len(measured) // _BLOCKS
    blocks = np.add.reduceat(squares, np.unique(edges), axis=1)
    totals, weights = blocks.sum(axis=1), np.array(list(horizons.values()))
    loss = np.exp(weights @ np.log(totals / measured.sum(axis=0)[seen]).mean(axis=1))
    if not np.isfinite(loss):
        return Score(np.inf, np.zeros(blocks.shape[1]))
    return Score(float(loss), weights @ (blocks / totals[:, None]).mean(axis=2))


def _warm_up(y: np.ndarray) -> int:
    return min(len(y) // 3, _WARM_UP)


def _errors(model: StateSpace, u: np.ndarray, y: np.ndarray, horizons: list[int]) -> np.ndarray:
    """Return errors shaped (horizons, samples, outputs), for free runs of each length."""
    start = _warm_up(y)
    x, u, y = predicted_states(model, u, y)[start:], u[start:], y[start:]
    drive = state_drive(model, u)
    return np.array([y - outputs(model, free_run(model.A, drive, x[::k], k), u) for k in horizons])
