"""Readings that no plant gave: wild values, and a sensor that stopped."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d

from ..data.dataset import Dataset
from ..linear.arx import bridged

# A wild value lies this many robust deviations from the median of its neighbours.
_NEIGHBOURS, _WILD = 11, 8.0
# Past this share of the samples, spikes are the signal.
_MOST_WILD = 0.05
# The inputs may have caused a spike up to so many samples before it.
_CAUSE_LAGS, _MOST_COLUMNS = 32, 256
# The chance that a run of equal readings is luck must be below this.
_LEAST_CHANCE = 1e-6


class Screened(NamedTuple):
    data: Dataset
    notes: list[str]


def screen(data: Dataset) -> Screened:
    """The data with bad readings marked as not measured, and a note on each kind found."""
    y, notes = [record.copy() for record in data.y], []
    for channel, name in enumerate(data.output_names):
        for finder, what in (
            (_frozen, "repeated one value"),
            (_wild, "lay far from their neighbours"),
        ):
            signals = [record[:, channel] for record in y]
            found = finder(signals, list(data.u))
            places = [(i, row) for i, rows in enumerate(found) for row in rows[:1]]
            for signal, rows in zip(signals, found, strict=True):
                signal[rows] = np.nan
            if places:
                record, row = places[0]
                where = f"row {row}" + f" of experiment {record}" * (len(y) > 1)
                notes.append(
                    f"Set aside {sum(map(len, found))} of the readings of {name!r}, which {what} "
                    f"for no cause in the inputs; the first is in {where}."
                )
    return Screened(data.with_records(list(data.u), y) if notes else data, notes)


def _frozen(signals: list[np.ndarray], inputs: list[np.ndarray]) -> list[np.ndarray]:
    """Runs of one value that a noisy sensor cannot give, but for those at its limits."""
    rows = [np.flatnonzero(np.isfinite(signal)) for signal in signals]
    values = [signal[measured] for signal, measured in zip(signals, rows, strict=True)]
    starts = [np.flatnonzero(np.diff(each, prepend=np.nan) != 0) for each in values]
    runs = [np.diff(first, append=len(each)) for first, each in zip(starts, values, strict=True)]
    lengths = np.concatenate(runs)
    levels = np.concatenate([each[first] for first, each in zip(starts, values, strict=True)])
    if len(levels) < 20:
        return [each[:0] for each in rows]
    repeats = (np.count_nonzero(lengths > 1) + 1) / (len(lengths) + 2)
    least = 1 + np.log(_LEAST_CHANCE / len(lengths)) / np.log(repeats)
    # White noise makes third differences three times the first; a smooth signal, far smaller.
    rough = np.median(np.abs(np.diff(levels, 3))) > np.median(np.abs(np.diff(levels))) / 2
    low, high = np.quantile(levels, [0.02, 0.98])
    found = []
    for measured, each, first, length in zip(rows, values, starts, runs, strict=True):
        level = each[first]
        # A plant may rest before it moves, or sit at a limit. An error code is far beyond those.
        inside = (levels.min() < level) & (level < levels.max()) & (first > 0) & rough
        # A coarse sensor on a steady plant repeats itself in the neighbouring runs too.
        inside &= uniform_filter1d(1.0 * (length > 1), _NEIGHBOURS) < 3.5 / _NEIGHBOURS
        code = np.abs(level - (low + high) / 2) > 3 * (high - low)
        code &= np.abs(level - each[np.maximum(first - 1, 0)]) > 2 * (high - low)
        stuck = (length > least) & (inside | code)
        found.append(measured[np.repeat(stuck, length)])
    return found


def _wild(signals: list[np.ndarray], inputs: list[np.ndarray]) -> list[np.ndarray]:
    """Values far from their neighbours (Hampel's test), unless the inputs explain them."""
    whole = [bridged(signal[:, None])[:, 0] for signal in signals]
    spikes = [each - median_filter(each, _NEIGHBOURS, mode="mirror") for each in whole]
    moves = [np.abs(np.diff(each, prepend=each[:1])) for each in whole]
    # The usual move, here and overall. The second is a quantile that a quantised signal reaches.
    usual = np.concatenate(moves)
    floor = np.median(usual[usual > 0]) if usual.any() else 0.0
    limits = [
        _WILD * np.maximum(median_filter(each, 2 * _NEIGHBOURS + 1, mode="mirror"), floor)
        for each in moves
    ]
    spike, limit = np.concatenate(spikes), np.concatenate(limits)
    wild = (np.abs(spike) > limit) & np.isfinite(np.concatenate(signals))
    # A plant's own peak is reached in several steps, and a wild value in one.
    wild &= maximum_filter1d(usual, _NEIGHBOURS) > 0.8 * np.abs(spike)
    if wild.any() and inputs[0].shape[1]:
        span = np.ptp(np.quantile(np.concatenate(whole), [0.02, 0.98]))
        wild &= ~_is_caused(spike, wild, inputs, span)
    wild &= wild.mean() < _MOST_WILD
    return list(map(np.flatnonzero, np.split(wild, np.cumsum([len(s) for s in signals])[:-1])))


def _is_caused(
    spike: np.ndarray, wild: np.ndarray, inputs: list[np.ndarray], span: float
) -> np.ndarray:
    """Whether the latest changes of the inputs, or their sizes, predict half of a spike.

    `span` is the usual range of the signal.
    """
    changes = np.vstack([np.diff(u, axis=0, prepend=u[:1]) for u in inputs])
    changes = np.hstack([changes, np.abs(changes)]) / np.tile(changes.std(axis=0) + 1e-300, 2)
    lags = int(np.clip(min(_MOST_COLUMNS, len(spike) // 10) // changes.shape[1], 1, _CAUSE_LAGS))
    padded = np.pad(changes, [(lags - 1, 1), (0, 0)])
    # Every spike, and enough of the other samples, which stand for the rest.
    stride = len(spike) // 20_000 + 1
    rows = np.flatnonzero(wild | (np.arange(len(spike)) % stride == 0))
    design = padded[rows[:, None] + np.arange(lags)].reshape(len(rows), -1)
    weights, caused = np.where(wild[rows], 1.0, stride), np.zeros(len(spike), bool)
    # Clipped, so that one huge error code cannot hide the causes of the others.
    target = spike[rows].clip(*3 * np.median(np.abs(spike[wild])) * np.array([-1, 1]))
    inverse = np.linalg.inv(design.T * weights @ design + 1e-6 * np.eye(design.shape[1]))
    leverage = np.sum(design @ inverse * design, axis=1)
    # Each is predicted from the others. What follows a unique change has the benefit of the doubt.
    predicted = (design @ inverse @ (design.T * weights @ target) - leverage * target) / (
        1 - leverage
    )
    unique = (leverage > 0.9) & (np.abs(spike[rows]) < _WILD * span)
    caused[rows] = unique | (predicted * spike[rows] > np.abs(spike[rows] * target) / 2)
    caused[rows] &= np.abs(spike[rows]) < _WILD * np.maximum(np.abs(predicted), span)
    return caused
