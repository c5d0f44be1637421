"""Prediction intervals: the noise, the weights' uncertainty, and inputs that training never saw."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from ..compiler.cpu.runner import CpuRunner
from ..graphs.architecture import Network
from ..graphs.loop import Weights
from ..graphs.losses import prediction_loop
from ..linear.arx import bridged
from ..linear.kalman import free_run
from ..optimise.jackknife import linear_share
from ..optimise.noise import correlation_length
from ..optimise.samples import Samples, is_settled
from .forecast import filtered

LEVELS = np.array([0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.995, 0.999])
_LONGEST_HORIZON = 4096
_STEPS_A_HORIZON, _LEAST_ORIGINS = 30_000, 30
# A fresh draw of the same random input overshoots the old extremes by about this share of the span.
RANGE_MARGIN = 0.1
# Beyond the training inputs, the output is in doubt by this many of its standard deviations for
# each of the input's: where the data showed an effect, where they showed none, and at the most.
_DOUBT, _IGNORED_DOUBT, _MOST_DOUBT = 0.2, 1.0, 3.0


class Interval(NamedTuple):
    """Bounds on the measured output, each shaped (samples, outputs)."""

    low: np.ndarray
    high: np.ndarray


class ErrorTable(NamedTuple):
    """Quantiles of the absolute error, (horizons, `LEVELS`, outputs), in whitened units."""

    horizons: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def measure(
        cls, network: Network, u: Sequence[np.ndarray], y: Sequence[np.ndarray],
        optimism: np.ndarray | float,
    ) -> "ErrorTable":  # fmt: skip
        """From forecasts along records. New records' squared errors are `optimism` times larger.

        Half of that excess is the weights' variance, which `Replicates` adds sample by sample.
        """
        runner = CpuRunner(prediction_loop(network.architecture, "float64"), network.weights)
        samples, lengths = Samples.of(u, y), np.array([len(record) for record in y])
        states = np.vstack([filtered(runner, *record) for record in zip(u, y, strict=True)])
        settled = np.flatnonzero(is_settled(samples.records))
        left = np.repeat(samples.bounds[1:], lengths)[settled] - settled
        horizons = 2 ** np.arange(int(np.clip(left.max() // 2, 1, _LONGEST_HORIZON)).bit_length())
        quantiles = []
        for horizon in horizons:
            origins = settled[left >= horizon]
            count = max(_STEPS_A_HORIZON // horizon, _LEAST_ORIGINS)
            origins = origins[:: len(origins) // count + 1]
            rows = origins[:, None] + np.arange(horizon)
            run = runner.run(samples.u[rows], np.nan * samples.y[rows], states=states[origins])
            # The last quarter of each forecast stands for its end.
            errors = (np.nan_to_num(run.output, nan=1e300) - samples.y[rows])[:, horizon * 3 // 4 :]
            by_sample = np.full(samples.y.shape, np.nan)
            by_sample[rows[:, horizon * 3 // 4 :]] = errors
            by_sample = by_sample[np.unique(rows[:, horizon * 3 // 4 :])]
            independent = np.isfinite(by_sample).sum(axis=0) / correlation_length(by_sample)
            channels = errors.reshape(-1, errors.shape[2]).T
            quantiles.append(
                [_quantiles(*each) for each in zip(channels, independent, strict=True)]
            )
        # A longer horizon is never surer; NaN, where nothing was measured, is passed over.
        table = np.fmax.accumulate(np.transpose(quantiles, (0, 2, 1)), axis=0)
        excess = np.fmax(optimism - np.ones(table.shape[2]), 0) / 2
        table = table * np.sqrt(1 + excess * np.nan_to_num(table / table[-1]) ** 2)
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


def _quantiles(errors: np.ndarray, independent: float) -> np.ndarray:
    """Those of the absolute errors, widened as Student's t says for so few independent ones."""
    errors = np.abs(errors[~np.isnan(errors)])
    if not len(errors):
        return np.full(len(LEVELS), np.nan)
    tails = (1 + LEVELS) / 2
    # A mean is known half as well as a variance, if errors are correlated; and it was fitted.
    n = max(independent / 2, 5)
    return (
        np.quantile(errors, LEVELS) * np.sqrt((n + 1) / (n - 1)) * stdtrit(n, tails) / ndtri(tails)
    )


class Replicates(NamedTuple):
    """For the weights that were fitted, how they move when each fold is left out (the jackknife).

    Each array has a row for each fold.
    """

    shifts: Weights

    @classmethod
    def of(cls, network: Network, replicates: Sequence[Network]) -> "Replicates":
        shifts = {
            name: np.array([each.weights[name] - w for each in replicates])
            for name, w in network.weights.items()
        }
        return cls({name: shift for name, shift in shifts.items() if shift.any()})

    def variances(
        self, network: Network, predict: Callable[[CpuRunner], np.ndarray]
    ) -> np.ndarray | float:
        """Of what `predict` makes of a runner of the whitened model, to first order."""
        if not self.shifts:
            return 0.0
        loop, weights = prediction_loop(network.architecture, "float64"), network.weights
        centre, total = predict(CpuRunner(loop, weights)), 0.0
        for rows in zip(*self.shifts.values(), strict=True):
            share, moves = linear_share(*rows), zip(self.shifts, rows, strict=True)
            nudged = weights | {name: weights[name] + share * row for name, row in moves}
            total += ((predict(CpuRunner(loop, nudged)) - centre) / share) ** 2
        return total


class Coverage(NamedTuple):
    """Where the whitened training inputs lay, along each input and each principal axis.

    `doubts` is the output's uncertainty for each unit beyond, and `memory` the samples it lasts.
    """

    axes: np.ndarray
    bounds: np.ndarray
    doubts: np.ndarray
    memory: np.ndarray

    @classmethod
    def of(cls, samples: Samples, ignored: np.ndarray, delay: int) -> "Coverage":
        u = samples.u
        axes = np.vstack([np.eye(u.shape[1]), np.linalg.eigh(u.T @ u)[1].T, ignored])
        bounds = np.transpose([(along.min(), along.max()) for along in map(u.dot, axes)]).reshape(
            2, -1
        )
        bounds += RANGE_MARGIN * np.ptp(bounds, axis=0) * [[-1], [1]]
        doubts = np.where(np.arange(len(axes)) < 2 * u.shape[1], _DOUBT, _IGNORED_DOUBT)
        memory = correlation_length(bridged(samples.y[:100_000])) + delay
        return cls(axes, bounds, doubts, memory)

    def variances(self, u: np.ndarray) -> np.ndarray:
        """What whitened inputs add to the variance of the whitened outputs, sample by sample."""
        along = u @ self.axes.T
        beyond = np.abs(along - along.clip(*self.bounds))
        doubt = np.minimum((beyond * self.doubts).max(axis=1, initial=0), _MOST_DOUBT)
        share = 1 / self.memory
        drive = np.outer(np.r_[doubt**2, 0], share)
        return free_run(np.diag(1 - share), drive, 0 * share)[1:]


def ages(y: np.ndarray, horizon: int) -> np.ndarray:
    """How many samples old the newest measurement is that each row may use, channel by channel."""
    rows = np.arange(len(y))[:, None]
    newest = np.maximum.accumulate(np.where(np.isnan(y), -np.inf, rows), axis=0)
    usable = np.full(y.shape, -np.inf)
    usable[horizon:] = newest[: max(len(y) - horizon, 0)]
    # With no measurement yet, the most that is known is the error of a long free run.
    return np.minimum(rows - usable, rows + _LONGEST_HORIZON)
