"""Find the sample time in a run of time stamps, and the places where it does not hold."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# A step may be off by this share of the usual one. One lost sample puts it off by all of it.
_JITTER = 0.45
# The mean step over a window of samples may be off by only this share.
_DRIFT = 0.05
_WINDOW = 50


class Sampling(NamedTuple):
    """The usual step, the samples that follow a jump, and where the rate changes, if it does."""

    dt: float
    jumps: np.ndarray
    drift: int | None


def find_sampling(seconds: np.ndarray) -> Sampling:
    """Examine two or more stamps. `dt` is NaN if time does not mostly advance."""
    steps = np.diff(seconds)
    usual = np.quantile(steps, 0.5, method="lower")
    if usual <= 0:
        return Sampling(np.nan, np.flatnonzero(steps <= 0) + 1, None)
    even = np.abs(steps - usual) <= _JITTER * usual
    if np.count_nonzero(~even) >= max(10, len(steps) / 10):
        even = _even_but_for_rounding(seconds, steps, even)
    jumps, regular = np.flatnonzero(~even) + 1, steps[even]
    uncertainty = np.ptp(regular) * np.sqrt(len(jumps) + 1) / len(regular) / 2
    drift = _drift(regular)
    return Sampling(
        _simplest(regular.mean(), uncertainty),
        jumps,
        None if drift is None else int(np.flatnonzero(even)[drift]) + 1,
    )


def _even_but_for_rounding(seconds: np.ndarray, steps: np.ndarray, even: np.ndarray) -> np.ndarray:
    """Stamps of 1.6 ms printed in whole ms step by 1 and 2, yet stay within 1 of a line."""
    short, long = np.quantile(steps, [0.05, 0.95], method="nearest")
    if not 0 < long <= 2.01 * short:
        return even
    rounded = (steps > 0.99 * short) & (steps < 1.01 * long)
    for run in np.split(seconds, np.flatnonzero(~rounded) + 1):
        if len(run) > 2 and np.ptp(_off_line(run)) > 1.1 * (long - short):
            return even
    return rounded


def _off_line(run: np.ndarray) -> np.ndarray:
    index = np.arange(len(run)) - (len(run) - 1) / 2
    centred = run - run.mean()
    return centred - index * (index @ centred) / (index @ index)


def _drift(steps: np.ndarray) -> int | None:
    """The step at which the rate changes, by too little to show as a jump."""
    window = min(_WINDOW, len(steps) // 4)
    if window < 2:
        return None
    means = steps[: len(steps) // window * window].reshape(-1, window).mean(axis=1)
    if np.ptp(means) <= _DRIFT * steps.mean() + 2 * np.ptp(steps) / np.sqrt(8 * window):
        return None
    return int(np.abs(np.cumsum(steps - steps.mean())).argmax()) + 1


def _simplest(value: float, uncertainty: float) -> float:
    """The number of fewest digits that the stamps allow: 0.01, not 0.00999999."""
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(x for x in rounded if abs(x - value) <= max(uncertainty, 1e-12 * value))
