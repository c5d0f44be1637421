"""From time stamps to experiments, a sample time, and each row's position in samples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A pause of more steps than this ends an experiment.
LONG_GAP = 10
# A step may be off by this share of the usual one. One lost sample puts it off by all of it.
_JITTER = 0.45
# A step is steady if it is off by no more than this share, and a clock if most of its steps are.
_STEADY, _MOST = 0.25, 0.9
# The mean step over a window of samples may be off by only this share.
_DRIFT, _WINDOW = 0.05, 50
# Rows that are out of order by more steps than this come from a clock that was reset.
_REORDERED = 2.5
_ENOUGH_STEPS = 20_000


class Sampling(NamedTuple):
    """The sample time, and for each experiment its rows' positions, counted in samples."""

    dt: float
    positions: list[np.ndarray]


def usual_step(steps: np.ndarray, quantile: float = 0.5) -> float:
    """The median step forward, or NaN if there is none."""
    forward = steps[steps > 0]
    # A sample of a long log is as good. It is random, so that it shares no period with the log.
    if len(forward) > _ENOUGH_STEPS:
        forward = np.random.default_rng(0).choice(forward, _ENOUGH_STEPS)
    return float(np.quantile(forward, quantile, method="lower")) if len(forward) else np.nan


def is_even(steps: np.ndarray) -> bool:
    """Whether all steps are within 1% of each other, as in most files."""
    return not len(steps) or bool(steps.min() > 0.99 * steps.max())


def find_breaks(seconds: np.ndarray, every_jump: bool) -> np.ndarray:
    """The rows that begin a new experiment: after a long gap, or where the clock was reset."""
    steps = np.diff(seconds)
    long = usual_step(steps, _MOST)
    if every_jump:
        short = np.quantile(np.abs(steps), 1 - _MOST, method="higher")
        return np.flatnonzero((steps > (1 + _JITTER) * long) | (steps < (1 - _JITTER) * short)) + 1
    breaks = (steps < -_REORDERED * long) | ((steps < 0) & (seconds[1:] <= seconds[0]))
    # Long steps among others like them are a slower rate, not gaps.
    at = np.flatnonzero(steps > LONG_GAP * long)
    around = np.pad(steps, 4, "reflect")[at[:, None] + np.arange(9)]
    breaks[at] = steps[at] > LONG_GAP * np.median(around, axis=1)
    return np.flatnonzero(breaks) + 1


def find_sampling(runs: Sequence[np.ndarray], preferred: float | None) -> Sampling:
    """Examine each experiment's sorted stamps, of which some must differ.

    The sample time is `preferred` where the stamps allow that.
    """
    steps = np.concatenate([np.diff(run) for run in runs])
    if not is_even(steps):
        usual = usual_step(steps)
        if dt := _step_behind_noisy_stamps(runs, steps, usual):
            return Sampling(dt, [np.arange(len(run), dtype=float) for run in runs])
        if np.abs(steps / usual - 1).max() > _JITTER or _drifts(steps):
            return _with_lost_rows(runs, steps, usual) or _irregular(runs, usual, preferred)
    dt = mean_step(steps, len(runs), preferred)
    return Sampling(dt, [np.arange(len(run), dtype=float) for run in runs])


def mean_step(steps: np.ndarray, runs: int, preferred: float | None) -> float:
    """The sample time of rows that are taken as evenly spaced."""
    dt = _simplest(steps.mean(), np.ptp(steps) * np.sqrt(runs) / len(steps) / 2)
    if preferred and abs(preferred - dt) < 4 * steps.std() / np.sqrt(len(steps)):
        return preferred
    return dt


def _step_behind_noisy_stamps(
    runs: Sequence[np.ndarray], steps: np.ndarray, usual: float
) -> float | None:
    """The step of rows that are evenly spaced, though their stamps are late, early or rounded.

    Such stamps stay near a line, whereas lost rows and a wandering clock lead away from it.
    """
    ticks = steps / usual
    if np.count_nonzero(np.abs(ticks - 1) > _STEADY) < max(10, (1 - _MOST) * len(steps)):
        return None
    whole = np.allclose(ticks, np.rint(ticks), atol=1e-3)
    if whole and 0 < ticks.min() <= ticks.max() <= LONG_GAP and not _is_power_of_ten(usual):
        return None  # Rounding cannot have made these.
    index = np.concatenate([np.arange(len(run)) - (len(run) - 1) / 2 for run in runs])
    centred = np.concatenate([run - run.mean() for run in runs if len(run)])
    dt = (index @ centred) / (index @ index)
    off_line = np.std(centred - dt * index)
    # Rounding to a tick leaves 0.29 of it, however many rows share the tick.
    if off_line > max(steps.std(), 0.35 * usual * whole):
        return None
    return _simplest(dt, 3 * off_line / np.sqrt(index @ index))


def _with_lost_rows(runs: Sequence[np.ndarray], steps: np.ndarray, usual: float) -> Sampling | None:
    """The sampling of a steady clock, some of whose rows were lost, repeated or added."""
    counts, steady = _whole_steps(steps, usual)
    if steady.sum() < _MOST * np.count_nonzero(steps) or np.mean(steps == 0) > 1 / 3:
        return None
    single = steps[steady] / counts[steady]
    if _drifts(single) or counts.mean() > LONG_GAP:
        return None
    uncertainty = np.ptp(single) * np.sqrt(np.sum(~steady) + len(runs)) / len(single)
    dt = _simplest(steps[steady].sum() / counts[steady].sum(), uncertainty)
    return Sampling(dt, [_count_steps(run, dt) for run in runs])


def _count_steps(run: np.ndarray, dt: float) -> np.ndarray:
    """Whole positions where the clock is steady, and exact ones between such stretches."""
    steps = np.diff(run)
    counts, steady = _whole_steps(steps, dt)
    padded = np.pad(steady | (steps == 0), 1, constant_values=True)
    steady = padded[:-2] & padded[1:-1] & padded[2:]
    positions = np.cumsum(np.r_[0, np.where(steady, counts, steps / dt)])
    on_grid = np.r_[steady, False] | np.r_[False, steady]
    on_grid |= np.abs(positions - np.rint(positions)) < _STEADY
    return np.where(on_grid, np.floor(positions + 0.5), positions)[: len(run)]


def _whole_steps(steps: np.ndarray, dt: float) -> tuple[np.ndarray, np.ndarray]:
    counts = np.rint(steps / dt)
    return counts, (counts > 0) & (np.abs(steps / dt - counts) <= _STEADY)


def _irregular(runs: Sequence[np.ndarray], tick: float, preferred: float | None) -> Sampling:
    """Stamps that are taken at their word. Any grid will do, so it has a round step."""
    if np.mean(np.concatenate([np.diff(run) for run in runs]) == 0) > 1 / 3:
        runs = [_spread(run, tick) for run in runs]
    steps = np.concatenate([np.diff(run) for run in runs])
    single = steps[np.abs(steps / usual_step(steps) - 1) < 1 - _STEADY]
    dt = max(single.mean(), steps.mean() / LONG_GAP)
    dt = _simplest(dt, max(3 * single.std() / np.sqrt(len(single)), 0.01 * dt))
    if preferred and abs(preferred / dt - 1) < _STEADY:
        dt = preferred
    return Sampling(dt, [(run - run[:1]) / dt for run in runs])


def _spread(run: np.ndarray, tick: float) -> np.ndarray:
    """Rows that share a stamp of a coarse clock, spread evenly over its tick."""
    first, end = np.searchsorted(run, run), np.searchsorted(run, run, "right")
    room = np.minimum(np.r_[run, np.inf][end] - run, tick)
    return run + room * (np.arange(len(run)) - first) / (end - first)


def _drifts(steps: np.ndarray) -> bool:
    """Whether the rate changes, by too little to show as a jump."""
    window = min(_WINDOW, len(steps) // 4)
    if window < 2:
        return False
    means = steps[: len(steps) // window * window].reshape(-1, window).mean(axis=1)
    return np.ptp(means) > _DRIFT * steps.mean() + 2 * np.ptp(steps) / np.sqrt(8 * window)


def _is_power_of_ten(value: float) -> bool:
    return abs(np.log10(value) - np.rint(np.log10(value))) < 1e-3


def _simplest(value: float, uncertainty: float) -> float:
    """The number of fewest digits that the stamps allow: 0.01, not 0.00999999."""
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(x for x in rounded if abs(x - value) <= max(uncertainty, 1e-12 * value))
