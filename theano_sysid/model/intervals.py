"""Prediction intervals: the noise, the weights' uncertainty, and conditions new to the model."""

from collections.abc import Callable, Iterator, Sequence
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
from ..optimise.samples import Samples, is_settled, warm_up
from .forecast import filtered, predict_ahead

LEVELS = np.array([0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.995, 0.999])
_LONGEST_HORIZON = 4096
_STEPS_A_HORIZON, _LEAST_ORIGINS = 30_000, 30
# An envelope outlasts a few swings of the output. These shares of the variance may follow it.
_ENVELOPE_MEMORIES, _SHARES = 4, np.array([0, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99])
# A fresh draw of the same random input overshoots the old extremes by about this share of the span.
RANGE_MARGIN = 0.1
# Beyond the training range, the output is in doubt by this many of its standard deviations for
# each of the signal's: where the data showed an effect, where they showed none, and at the most.
_DOUBT, _IGNORED_DOUBT, _MOST_DOUBT = 0.2, 1.0, 3.0
_ANY_LEVEL = np.array([[-np.inf], [np.inf]])


class Interval(NamedTuple):
    """Bounds on the measured output, each shaped (samples, outputs)."""

    low: np.ndarray
    high: np.ndarray


class Envelope(NamedTuple):
    """Errors that grow with the signal, as those of a wrong resonance do.

    Their variance is scaled by ``1 − share + share · power / typical``, where the power is the
    square of the whitened prediction, held at its peaks and fading over `memory` samples.
    `shares` is (horizons, outputs).
    """

    shares: np.ndarray
    typical: np.ndarray
    memory: np.ndarray

    def powers(self, y_hat: np.ndarray) -> np.ndarray:
        """Relative to the typical one, for each sample of a prediction."""
        fading = np.arange(len(y_hat))[:, None] / self.memory
        logs = 2 * np.log(np.abs(np.nan_to_num(y_hat)).clip(1e-9, 1e9))
        return np.exp(np.maximum.accumulate(logs + fading, axis=0) - fading) / self.typical


class ErrorTable(NamedTuple):
    """Quantiles of the absolute error, (horizons, `LEVELS`, outputs), in whitened units.

    With an `envelope`, they are those at the typical power.
    """

    horizons: np.ndarray
    quantiles: np.ndarray
    envelope: Envelope | None = None

    @classmethod
    def measure(
        cls, network: Network, u: Sequence[np.ndarray], y: Sequence[np.ndarray],
        y_hat: Sequence[np.ndarray], optimism: np.ndarray | float,
    ) -> "ErrorTable":  # fmt: skip
        """From forecasts along records. New records' squared errors are `optimism` times larger.

        Half of that excess is the weights' variance, which `Replicates` adds sample by sample.
        `y_hat` holds the model's runs along the records, which give the envelope.
        """
        runner = CpuRunner(prediction_loop(network.architecture, "float64"), network.weights)
        samples, lengths = Samples.of(u, y), np.array([len(record) for record in y])
        states = np.vstack([filtered(runner, *record) for record in zip(u, y, strict=True)])
        settled = np.flatnonzero(is_settled(samples.records))
        left = np.repeat(samples.bounds[1:], lengths)[settled] - settled
        horizons = 2 ** np.arange(int(np.clip(left.max() // 2, 1, _LONGEST_HORIZON)).bit_length())

        outputs = samples.y.shape[1]
        memory = _ENVELOPE_MEMORIES * correlation_length(bridged(samples.y))
        envelope = Envelope(np.zeros((len(horizons), outputs)), np.ones(outputs), memory)
        powers = np.vstack([envelope.powers(run) for run in y_hat])
        envelope = envelope._replace(typical=powers.mean(axis=0))
        powers /= envelope.typical
        table = np.empty((len(horizons), len(LEVELS), outputs))
        for h, horizon in enumerate(horizons):
            rows, errors = _forecast_errors(
                runner, samples, states, settled[left >= horizon], horizon
            )
            by_sample = np.full(samples.y.shape, np.nan)
            by_sample[rows] = errors
            by_sample = by_sample[np.unique(rows)]
            independent = np.isfinite(by_sample).sum(axis=0) / correlation_length(by_sample)
            for i in range(outputs):
                known = ~np.isnan(errors[:, i])
                error, power = errors[known, i], powers[rows[known], i]
                envelope.shares[h, i] = share = _likeliest_share(error, power, independent[i])
                table[h, :, i] = _quantiles(error / _spread(share, power), independent[i])
        # A longer horizon is never surer; NaN, where nothing was measured, is passed over.
        table = np.fmax.accumulate(table, axis=0)
        excess = np.fmax(optimism - np.ones(outputs), 0) / 2
        table = table * np.sqrt(1 + excess * np.nan_to_num(table / table[-1]) ** 2)
        return cls(horizons, np.where(np.isnan(table), np.inf, table), envelope)

    def half_widths(
        self, y_hat: np.ndarray, ages: np.ndarray, level: float, growth: float
    ) -> np.ndarray:
        """For whitened predictions made `ages` (samples, outputs) after the last measurement.

        Past the longest horizon measured, widths grow as the age to the power `growth`.
        """
        if not LEVELS[0] <= level <= LEVELS[-1]:
            raise ValueError(f"level must be from {LEVELS[0]} to {LEVELS[-1]}, not {level!r}")
        widths, shares = np.empty(ages.shape), np.zeros(ages.shape)
        for channel, age in enumerate(ages.T):
            at_level = [np.interp(level, LEVELS, row) for row in self.quantiles[..., channel]]
            beyond = np.maximum(age / self.horizons[-1], 1) ** growth
            widths[:, channel] = np.interp(age, self.horizons, at_level) * beyond
            if self.envelope:
                shares[:, channel] = np.interp(age, self.horizons, self.envelope.shares[:, channel])
        return widths * _spread(shares, self.envelope.powers(y_hat)) if self.envelope else widths


def runs_from_zero(
    runner: CpuRunner, u: Sequence[np.ndarray], y: Sequence[np.ndarray], free: bool
) -> list[np.ndarray]:
    """Along each record: one step ahead; or, if `free`, with no measurement after the warm-up."""
    runs = []
    for inputs, fed in zip(u, map(np.copy, y), strict=True):
        if free:
            fed[warm_up(len(fed)) :] = np.nan
        runs.append(predict_ahead(runner, inputs, fed, 1))
    return runs


def _forecast_errors(
    runner: CpuRunner, samples: Samples, states: np.ndarray, origins: np.ndarray, horizon: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the errors of the last quarter of forecasts, which stands for their end."""
    count = max(_STEPS_A_HORIZON // horizon, _LEAST_ORIGINS)
    origins = origins[:: len(origins) // count + 1]
    rows = origins[:, None] + np.arange(horizon)
    run = runner.run(samples.u[rows], np.nan * samples.y[rows], states=states[origins])
    errors = np.nan_to_num(run.output, nan=1e100).clip(-1e100, 1e100) - samples.y[rows]
    last = slice(horizon * 3 // 4, None)
    return rows[:, last].ravel(), errors[:, last].reshape(-1, errors.shape[2])


def _spread(share: np.ndarray | float, power: np.ndarray) -> np.ndarray:
    return np.sqrt(1 - share + share * power)


def _likeliest_share(errors: np.ndarray, powers: np.ndarray, independent: float) -> float:
    """By Laplace's likelihood, which a few large errors do not sway, and Schwarz's criterion."""
    if not errors.any():
        return 0.0
    spreads = _spread(_SHARES[:, None], powers)
    deviances = 2 * (np.log(spreads).mean(axis=1) + np.log(np.mean(abs(errors) / spreads, axis=1)))
    price = np.log(len(errors)) * (_SHARES > 0)
    return float(_SHARES[np.argmin(independent * deviances + price)])


def _quantiles(errors: np.ndarray, independent: float) -> np.ndarray:
    """Those of the absolute errors, widened as Student's t says for so few independent ones."""
    if not len(errors):
        return np.full(len(LEVELS), np.nan)
    tails = (1 + LEVELS) / 2
    # A mean is known half as well as a variance, if errors are correlated; and it was fitted.
    n = max(independent / 2, 5)
    widening = np.sqrt((n + 1) / (n - 1)) * stdtrit(n, tails) / ndtri(tails)
    return np.quantile(np.abs(errors), LEVELS) * widening


class Replicates(NamedTuple):
    """For the weights that were fitted, how they move when each fold is left out (the jackknife).

    Each array has a row for each fold, and in a mean of models one for each member too.
    `scales` are factors on the variance that they give each output.
    """

    shifts: Weights
    scales: np.ndarray | float = 1.0

    @classmethod
    def of(cls, network: Network, replicates: Sequence[Network]) -> "Replicates":
        shifts = {
            name: np.array([each.weights[name] - w for each in replicates])
            for name, w in network.weights.items()
        }
        return cls({name: shift for name, shift in shifts.items() if shift.any()})

    def calibration(
        self, network: Network, predict: Callable[[CpuRunner], np.ndarray], held_out: np.ndarray
    ) -> np.ndarray:
        """The `scales`, from predictions of records whose `held_out` mean square errors are known.

        The weights' variance makes up at most half of those. Slopes can overstate it a thousand
        times, where a pole is slow or a unit is steep.
        """
        typical = np.atleast_2d(self.variances(network, predict)).mean(axis=0)
        return np.fmin(held_out / 2 / typical, 1)

    def student(self, level: float) -> float:
        """The half-width in standard deviations: a variance from so few folds is itself unsure."""
        folds = max(map(len, self.shifts.values()), default=2)
        return float(stdtrit(folds - 1, (1 + level) / 2))

    def variances(
        self, network: Network, predict: Callable[[CpuRunner], np.ndarray]
    ) -> np.ndarray | float:
        """Of what `predict` makes of a runner of the whitened model, to first order."""
        if not self.shifts:
            return 0.0
        loop = prediction_loop(network.architecture, "float64")
        centre, total = predict(CpuRunner(loop, network.weights)), 0.0
        for weights, share in self.nudged(network):
            total += ((predict(CpuRunner(loop, weights)) - centre) / share) ** 2
        return self.scales * total

    def nudged(self, network: Network) -> Iterator[tuple[Weights, float]]:
        """For each fold, the weights after a small share of its shift, and that share."""
        weights = network.weights
        for rows in zip(*self.shifts.values(), strict=True):
            share, moves = linear_share(*rows), zip(self.shifts, rows, strict=True)
            yield weights | {name: weights[name] + share * row for name, row in moves}, share


class Coverage(NamedTuple):
    """Where the whitened training inputs lay, along each input and each principal axis.

    `doubts` is the output's uncertainty for each unit beyond, and `memory` the samples it lasts.
    `levels` bounds the whitened outputs: familiar inputs, held longer, take a slow plant past them.
    """

    axes: np.ndarray
    bounds: np.ndarray
    doubts: np.ndarray
    memory: np.ndarray
    levels: np.ndarray = _ANY_LEVEL

    @classmethod
    def of(cls, samples: Samples, ignored: np.ndarray, delay: int, stable: bool) -> "Coverage":
        u = samples.u
        axes = np.vstack([np.eye(u.shape[1]), np.linalg.eigh(u.T @ u)[1].T, ignored])
        bounds = np.transpose([(along.min(), along.max()) for along in map(u.dot, axes)]).reshape(
            2, -1
        )
        bounds += RANGE_MARGIN * np.ptp(bounds, axis=0) * [[-1], [1]]
        doubts = np.where(np.arange(len(axes)) < 2 * u.shape[1], _DOUBT, _IGNORED_DOUBT)
        memory = correlation_length(bridged(samples.y[:100_000])) + delay
        levels = np.array([np.nanmin(samples.y, axis=0), np.nanmax(samples.y, axis=0)])
        return cls(axes, bounds, doubts, memory, levels if stable else _ANY_LEVEL)

    def variances(self, u: np.ndarray, y_hat: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """What new conditions add to the variance of whitened predictions of these `ages`."""
        along = u @ self.axes.T
        beyond = np.abs(along - along.clip(*self.bounds))
        doubt = np.minimum((beyond * self.doubts).max(axis=1, initial=0), _MOST_DOUBT)
        share = 1 / self.memory
        drive = np.outer(np.r_[doubt**2, 0], share)
        built_up = free_run(np.diag(1 - share), drive, 0 * share)
        of_levels = np.fmin(_DOUBT * np.abs(y_hat - y_hat.clip(*self.levels)), _MOST_DOUBT) ** 2
        # The last measurement took out what had built up until then.
        measured = (np.arange(1, len(u) + 1)[:, None] - ages).clip(0).astype(int)
        fading = (1 - share) ** ages
        of_inputs = built_up[1:] - fading * np.take_along_axis(built_up, measured, axis=0)
        return of_inputs.clip(0) + of_levels * (1 - fading) ** 2


def ages(y: np.ndarray, horizon: int) -> np.ndarray:
    """How many samples old the newest measurement is that each row may use, channel by channel."""
    rows = np.arange(len(y))[:, None]
    newest = np.maximum.accumulate(np.where(np.isnan(y), -np.inf, rows), axis=0)
    usable = np.full(y.shape, -np.inf)
    usable[horizon:] = newest[: max(len(y) - horizon, 0)]
    # With no measurement yet, the most that is known is the error of a long free run.
    return np.minimum(rows - usable, rows + _LONGEST_HORIZON)
