"""Forecasts from many origins along a record."""

import numpy as np

from ..compiler.runner import Runner

_STEPS_A_CALL = 1 << 18


def filtered(runner: Runner, u: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The state before each sample, having seen all earlier measurements."""
    path = runner.run(u[None], y[None], keep_path=True).path
    assert path is not None
    return path[0]


def forecast_ends(
    runner: Runner, u: np.ndarray, states: np.ndarray, targets: np.ndarray, horizon: int
) -> np.ndarray:
    """The prediction of each target row t from `states[t - horizon + 1]`, by a free run."""
    outputs = runner.program.output.rows
    predictions = np.empty((len(targets), outputs))
    batch = max(1, _STEPS_A_CALL // horizon)
    for first in range(0, len(targets), batch):
        origins = targets[first : first + batch] - horizon + 1
        inputs, no_y = (
            u[origins[:, None] + np.arange(horizon)],
            np.empty((len(origins), 0, outputs)),
        )
        predictions[first : first + batch] = runner.run_free(inputs, no_y, states[origins])[:, -1]
    return predictions


def predict_ahead(
    runner: Runner, u: np.ndarray, y: np.ndarray, horizon: int, state: np.ndarray | None = None
) -> np.ndarray:
    """Row t from measurements up to t − horizon; the first rows have none to use."""
    if horizon == 1:
        return runner.run(u[None], y[None], states=state).output[0]
    blind = min(horizon, len(y))
    predictions = np.empty(y.shape)
    predictions[:blind] = predict_ahead(
        runner, u[:blind], np.full_like(y[:blind], np.nan), 1, state
    )
    # In pieces, so that the states of a long record are never all held.
    piece = max(_STEPS_A_CALL, horizon)
    for first in range(0, len(y) - horizon + 1, piece):
        rows = slice(first, first + piece)
        _, state, path = runner.run(u[None, rows], y[None, rows], states=state, keep_path=True)
        assert path is not None
        targets = np.arange(horizon - 1, min(piece + horizon - 1, len(y) - first))
        predictions[first + targets] = forecast_ends(runner, u[first:], path[0], targets, horizon)
    return predictions
