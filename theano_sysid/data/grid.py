"""Put a log's rows on an even grid, and say what that took."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from .dataset import check_samples
from .dates import IGNORE
from .resampling import held, interpolated
from .sampling import find_breaks, find_sampling, is_even, mean_step

# Stamps that are off by less than this share of a step are not worth a note.
_SLIGHT = 0.05
# So many rows are enough to judge a log by.
_JUDGED = 20_000


class Rows(NamedTuple):
    """A log's rows: stamps in seconds, signals, numbers in the file, and stamps as written there.

    `leads` marks the rows that set the rate.
    """

    seconds: np.ndarray
    u: np.ndarray
    y: np.ndarray
    numbers: np.ndarray
    written: np.ndarray
    leads: np.ndarray

    def take(self, at: np.ndarray | slice) -> Rows:
        return Rows._make(values[at] for values in self)


class Experiment(NamedTuple):
    """Evenly spaced samples. They have stamps as `written` only if they are the rows themselves."""

    seconds: np.ndarray
    u: np.ndarray
    y: np.ndarray
    written: np.ndarray | None


class Gridded(NamedTuple):
    experiments: list[Experiment]
    dt: float | None
    notes: list[str]


def on_even_grid(
    log: Rows, split_gaps: bool, preferred: float | None, where: Callable[[int], str]
) -> Gridded:
    """Evenly sampled experiments. An input is NaN in a row that does not give it.

    `where` names the stamp in the row of a given number, for an error.
    """
    steps = np.diff(log.seconds)
    if is_even(steps) and not np.isnan(log.u).any():
        dt = mean_step(steps, 1, preferred) if len(steps) else None
        return Gridded([Experiment(log.seconds, log.u, log.y, log.written)], dt, [])
    notes = []
    if (steps <= 0).all() and steps.any():
        log = log.take(slice(None, None, -1))
        notes.append("the rows were newest first, and were reversed")
    log = _hold_inputs(log, notes)
    runs = _split(_without_copies(log, notes), split_gaps, where, notes)
    stamps = [run.seconds[run.leads] for run in runs]
    if not any(len(one) and one[-1] > one[0] for one in stamps):
        raise ValueError(f"{where(log.numbers[0])}: time stands still; {IGNORE}")
    _refuse_interleaved(log, where)
    dt, positions = find_sampling(stamps, preferred)
    positions = [_as_stamped(run, at, dt) for run, at in zip(runs, positions, strict=True)]
    experiments = [_place(run, at, dt) for run, at in zip(runs, positions, strict=True)]
    return Gridded(experiments, dt, notes + _changes(stamps, positions, experiments, dt))


def _hold_inputs(log: Rows, notes: list[str]) -> Rows:
    """The rows from the first at which all inputs are known. The fastest channel leads."""
    logged = ~np.isnan(log.u)
    if logged.all():
        return log
    if first := int(logged.argmax(axis=0).max()):
        notes.append(f"left out {_count(first, 'row')} before every input had a value")
    if blank := np.count_nonzero(~logged[first:]):
        notes.append(f"held the inputs over {_count(blank, 'empty cell')}")
    present = np.hstack([~np.isnan(log.y), logged])
    leads = present[:, present.sum(axis=0).argmax()]
    log = log._replace(u=pd.DataFrame(log.u).ffill().to_numpy(), leads=leads)
    return log.take(slice(first, None))


def _without_copies(log: Rows, notes: list[str]) -> Rows:
    """Drop rows that were written twice, unless a coarse clock may have made them look so."""
    repeats = np.flatnonzero(log.seconds[1:] == log.seconds[:-1]) + 1
    if not len(repeats) or not all(
        np.array_equal(side[repeats], side[repeats - 1], equal_nan=True)
        for side in (log.u, log.y, log.leads)
    ):
        return log
    notes.append(f"left out {_count(len(repeats), 'row')} that repeated the one above")
    return log.take(np.delete(np.arange(len(log.seconds)), repeats))


def _split(
    log: Rows, every_jump: bool, where: Callable[[int], str], notes: list[str]
) -> list[Rows]:
    """The experiments, each in the order of time."""
    seconds = log.seconds
    if len(seconds) < 2:
        return [log]
    breaks = find_breaks(seconds, every_jump)
    jumps = seconds[breaks] - seconds[breaks - 1]
    if len(resets := breaks[jumps < 0]) > max(3, len(seconds) / 10):
        raise ValueError(
            f"{where(log.numbers[resets[0]])}: time runs backwards, as it does {len(resets)} "
            f"times in all; sort the rows by time, or {IGNORE}"
        )
    if gaps := np.count_nonzero(jumps > 0):
        notes.append(
            f"began a new experiment after {_count(gaps, 'gap')} of up to {max(jumps):g} s"
        )
    if others := len(breaks) - gaps:
        notes.append(f"began a new experiment at {_count(others, 'reset')} of the clock")
    runs = [log.take(slice(*ends)) for ends in pairwise([0, *breaks, len(seconds)])]
    if swapped := np.count_nonzero(seconds[1:] < seconds[:-1]) - len(resets):
        notes.append(f"put {_count(swapped, 'row')} in the order of time")
        runs = [run.take(np.argsort(run.seconds, kind="stable")) for run in runs]
    return runs


def _refuse_interleaved(log: Rows, where: Callable[[int], str]) -> None:
    """Refuse rows that share each stamp because they come from several sensors in turn."""
    log = log if log.leads.all() else log.take(log.leads)
    rows = round(len(log.seconds) / (np.count_nonzero(log.seconds[1:] != log.seconds[:-1]) + 1))
    if 1 < rows < len(log.seconds) / 2:
        next_row, next_stamp = (np.nansum(np.abs(log.y[n:] - log.y[:-n]), 0) for n in (1, rows))
        if (next_row > 2 * next_stamp).any():
            raise ValueError(
                f"{where(log.numbers[0])}: each time has {rows} rows, which look like different "
                f"signals; give each signal a column of its own, or {IGNORE}"
            )


def _as_stamped(run: Rows, at: np.ndarray, dt: float) -> np.ndarray:
    """Whole positions, unless the outputs show that the readings jitter, and not just the stamps.

    A reading is then nearer to the line through its neighbours if the stamps are believed.
    """
    seconds, y = run.seconds[:_JUDGED], run.y[:_JUDGED]
    steps = np.diff(seconds)
    if len(steps) < 30 or not run.leads.all() or (at % 1).any() or steps.min() <= 0:
        return at
    if np.abs(steps - dt * np.diff(at[:_JUDGED])).mean() < _SLIGHT * dt / 2:
        return at

    def roughness(steps: np.ndarray) -> np.ndarray:
        share = (steps[:-1] / (steps[:-1] + steps[1:]))[:, None]
        return np.nansum(np.abs(y[1:-1] - y[:-2] - share * (y[2:] - y[:-2])), axis=0)

    if not (roughness(steps) < 0.8 * roughness(np.diff(at[:_JUDGED]))).any():
        return at
    exact = (run.seconds - run.seconds[0]) / dt
    return exact - np.mean(exact - at)


def _place(run: Rows, at: np.ndarray, dt: float) -> Experiment:
    """One experiment on the grid, given the positions of its leading rows."""
    if run.leads.all() and np.array_equal(at, np.arange(len(at))):
        return Experiment(run.seconds, run.u, run.y, run.written)
    stamps, at = (run.seconds[run.leads], at) if len(at) else (run.seconds[:1], np.zeros(1))
    outside = run.seconds - run.seconds.clip(stamps[0], stamps[-1])
    positions = np.interp(run.seconds, stamps, at) + outside / dt
    if run.leads.any():
        positions[run.leads] = at
    # A step test often logs the input before and after its step under one stamp.
    if len(positions) > 1 and positions[0] == positions[1] and (run.u[0] != run.u[1]).any():
        positions[0] -= 1
    order = np.argsort(positions, kind="stable")
    first = np.floor(positions[order[0]] + 0.5)
    positions, run = positions[order] - first, run.take(order)
    samples = int(positions[-1] + 0.5) + 1
    check_samples(samples, "the even grid")
    grid = np.arange(samples) + first
    seconds = np.interp(grid, at, stamps) + (grid - grid.clip(at[0], at[-1])) * dt
    u, y = held(positions, run.u, samples), interpolated(positions, run.y, samples)
    return Experiment(seconds, u, y, written=None)


def _changes(
    stamps: list[np.ndarray], positions: list[np.ndarray], experiments: list[Experiment], dt: float
) -> list[str]:
    if all(run.written is not None for run in experiments):
        steps = np.concatenate([np.diff(run) for run in stamps])
        low, high = steps.min(), steps.max()
        uneven = f"took steps of {low:.3g} to {high:.3g} s as even ones of {dt:g} s"
        return [uneven] if max(dt - low, high - dt) > _SLIGHT * dt else []
    counts = np.concatenate([np.diff(run) for run in positions])
    notes = [f"put the rows on an even grid of {dt:g} s, with the inputs held"]
    if repeated := np.count_nonzero(counts == 0):
        notes.append(f"{_count(repeated, 'stamp')} came twice")
    if (counts % 1).any():
        notes.append("outputs were interpolated between neighbouring readings")
    if unmeasured := sum(np.isnan(run.y).all(axis=1).sum() for run in experiments):
        notes.append(f"no output is measured at {_count(unmeasured, 'sample')}")
    return notes


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
