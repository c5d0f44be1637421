"""Prediction intervals, from the sizes of a model's errors on held-out data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..compiler.runner import Runner
from .forecast import filtered, forecast_ends
from .holdout import Stretch

LEVELS = np.array([0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.995, 0.999])
_LONGEST_HORIZON = 4096
_STEPS_A_HORIZON = 400_000
_MOST_TARGETS = 20_000


class Interval(NamedTuple):
    """Bounds on the measured output, each shaped (samples, outputs)."""

    low: np.ndarray
    high: np.ndarray


class ErrorTable(NamedTuple):
    """Quantiles of the absolute error, (horizons, `LEVELS`, outputs), in whitened units."""

    horizons: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def measure(cls, runs: Sequence[tuple[Runner, Stretch]]) -> "ErrorTable":
        """From models, each with a stretch that it was not trained on."""
        states = [filtered(runner, stretch.u, stretch.y) for runner, stretch in runs]
        longest = max(len(stretch.y) - stretch.lead for _, stretch in runs)
        horizons = 2 ** np.arange(int(np.clip(longest // 2, 1, _LONGEST_HORIZON)).bit_length())
        quantiles = []
        for horizon in horizons:
            most = -(-min(_STEPS_A_HORIZON // horizon, _MOST_TARGETS) // len(runs))
            errors = []
            for (runner, (u, y, lead)), path in zip(runs, states, strict=True):
                targets = np.arange(lead + horizon - 1, len(y))
                targets = targets[:: max(1, len(targets) // most)]
                y_hat = forecast_ends(runner, u, path, targets, horizon)
                errors.append(np.abs(np.nan_to_num(y_hat, nan=1e300) - y[targets]))
            quantiles.append([_quantiles(channel) for channel in np.concatenate(errors).T])
        # A longer horizon is never surer; NaN, where nothing was measured, is passed over.
        table = np.fmax.accumulate(np.transpose(quantiles, (0, 2, 1)), axis=0)
        return cls(horizons, np.where(np.isnan(table), np.inf, table))

    def half_widths(self, ages: np.ndarray, level: float, growth: float) -> np.ndarray:
        """For predictions made `ages` (samples, outputs) after the last measurement.

        Past the longest horizon measured, widths grow as the age to the power `growth`.
        """
        if not LEVELS[0] <= level <= LEVELS[-1]:
            raise ValueError(f"level must be from {LEVELS[0]} to {LEVELS[-1]}, not {level!r}")
        widths = np.empty(ages.shape)
        for channel, age in enumerate(ages.T):
            at_level = [np.interp(level, LEVELS, row) for row in self.quantiles[..., channel]]
            beyond = np.maximum(age / self.horizons[-1], 1) ** growth
            widths[:, channel] = np.interp(age, self.horizons, at_level) * beyond
        return widths


def _quantiles(errors: np.ndarray) -> np.ndarray:
    """Split-conformal ranks: the (n + 1)·level-th smallest of n errors."""
    errors = np.sort(errors[~np.isnan(errors)])
    if not len(errors):
        return np.full(len(LEVELS), np.nan)
    count = len(errors)
    ranks = np.ceil((count + 1) * LEVELS).astype(int)
    # Too few errors to reach a level: Student's t extends them.
    tail = np.fmax(errors[-1], stdtrit(count, (1 + LEVELS) / 2) * np.sqrt(np.mean(errors**2)))
    return np.where(ranks > count, tail, errors[np.minimum(ranks, count) - 1])


def ages(y: np.ndarray, horizon: int) -> np.ndarray:
    """How many samples old the newest measurement is that each row may use, channel by channel."""
    rows = np.arange(len(y))[:, None]
    newest = np.maximum.accumulate(np.where(np.isnan(y), -np.inf, rows), axis=0)
    usable = np.full(y.shape, -np.inf)
    usable[horizon:] = newest[: max(len(y) - horizon, 0)]
    # With no measurement yet, the most that is known is the error of a long free run.
    return np.minimum(rows - usable, rows + _LONGEST_HORIZON)
