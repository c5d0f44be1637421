"""Dead times, and directions of the input that show no effect.

Both come from a regression on past outputs and on a bank of lags of each input, which spans most
responses with few columns.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import chdtri

from ..linear.arx import RIDGE, bridged, past
from ..linear.kalman import free_run
from ..linear.limits import MAX_DELAY
from ..optimise.samples import Samples, ages_in, lengths_of, rows_of

_MOST_DELAYED_INPUTS, _MOST_OUTPUTS, _OUTPUT_LAGS = 10, 3, 6
# A shorter delay costs a model little.
_LEAST_DELAY = 3
# The chance of mistaking noise for an effect.
_FALSE_ALARM = 1e-3
# An input of which the others leave less than this share unexplained moves together with them.
_COLLINEAR = 0.05


class _Regression(NamedTuple):
    """What every regression here shares: rows, past outputs and a constant, and targets."""

    rows: np.ndarray
    base: np.ndarray
    targets: np.ndarray


def _regression(samples: Samples, windows: np.ndarray) -> _Regression:
    y = np.vstack([bridged(record) for record in samples.cut(windows)[1]])
    measured = np.isfinite(samples.y[rows_of(windows)]).mean(axis=0)
    # Lines across gaps would let the past of an output give its future away.
    dense = y[:, measured > 0.7]
    if dense.shape[1] > _MOST_OUTPUTS:
        dense = dense @ np.linalg.eigh(dense.T @ dense)[1][:, -_MOST_OUTPUTS:]
    lags = int(np.clip(len(y) // 60, 1, _OUTPUT_LAGS))
    kept = ages_in(windows)[lags:] >= lags
    base = np.column_stack([past(dense, lags), np.ones(len(kept))])
    targets = dense if dense.shape[1] else y
    return _Regression(rows_of(windows)[lags:][kept], base[kept], targets[lags:][kept])


def _bank(u: np.ndarray, longest: int) -> np.ndarray:
    """One input at rest before its first sample, through ever slower first-order lags."""
    time_constants = [tau for tau in 3.0 ** np.arange(7) if tau <= max(longest / 8, 3)]
    poles = np.exp(-1 / np.array(time_constants))
    lagged = free_run(np.diag(poles), np.outer(u, 1 - poles), np.full(len(poles), u[0]))
    return np.column_stack([u, np.r_[u[0], u[:-1]], lagged])


def _banks(samples: Samples, windows: np.ndarray, channel: int, lead: int = 0) -> np.ndarray:
    """The banks of the windows end to end, each begun `lead` samples early."""
    firsts = samples.bounds[np.searchsorted(samples.bounds, windows[:, 0], "right") - 1]
    longest, parts = lengths_of(windows).max(), []
    for (a, b), first in zip(windows, firsts, strict=True):
        # The lags need a past of their own.
        early = min(a - first, longest)
        u = samples.u[np.maximum(np.arange(a - lead - early, b), first), channel]
        parts.append(_bank(u, longest)[early:])
    return np.vstack(parts)


def find_delays(samples: Samples, windows: np.ndarray) -> tuple[int, ...]:
    """For each input, the longest shift that loses nothing, if it gains more than luck would."""
    inputs, regression = samples.u.shape[1], _regression(samples, windows)
    delays = [0] * inputs
    most = min(MAX_DELAY // max(inputs, 1), lengths_of(windows).max() // 3)
    if inputs > _MOST_DELAYED_INPUTS or most < _LEAST_DELAY or len(regression.rows) < 30 * inputs:
        return tuple(delays)
    used = np.isin(rows_of(windows), regression.rows)
    banks = [_banks(samples, windows, channel, most) for channel in range(inputs)]
    window = np.repeat(np.arange(len(windows)), lengths_of(windows))
    places = (np.arange(len(used)) + most * (window + 1))[used]
    for turn, channel in enumerate([*range(inputs)] * min(inputs, 2)):
        # The second pass is for what the other inputs' delays have changed.
        if turn == inputs and not any(delays):
            break
        others = [banks[i][places - delays[i]] for i in range(inputs) if i != channel]
        base = np.hstack([regression.base, *others])
        deviances = _deviances(base, regression.targets, banks[channel], places, most)
        count = regression.targets.shape[1]
        longest = np.flatnonzero(deviances <= deviances.min() + 2 * count)[-1]
        luck = chdtri(count * banks[channel].shape[1], _FALSE_ALARM / most)
        # A sample less, so that the model may do without a direct term.
        gains = deviances[0] - deviances[longest] > luck and longest > _LEAST_DELAY
        delays[channel] = int(longest - 1) if gains else 0
    return tuple(delays)


def _deviances(
    base: np.ndarray, targets: np.ndarray, bank: np.ndarray, places: np.ndarray, most: int
) -> np.ndarray:
    """N log of the residual sum of squares, with the bank shifted by 0 to `most` samples."""
    left, singular, _ = np.linalg.svd(base, full_matrices=False)
    left = left[:, singular > 1e-9 * singular[0]]
    targets = targets - left @ (left.T @ targets)
    size, columns = fft.next_fast_len(len(bank), True), bank.shape[1]

    def spectra(values: np.ndarray) -> np.ndarray:
        spread = np.zeros((values.shape[1], size))
        spread[:, places] = values.T
        return fft.rfft(spread)

    def correlations(fixed: np.ndarray, shifted: np.ndarray) -> np.ndarray:
        shifted = fft.rfft(shifted.T, size).conj()
        return np.transpose([fft.irfft(each * shifted, size)[:, : most + 1] for each in fixed])

    products = (bank[:, :, None] * bank[:, None]).reshape(len(bank), -1)
    gram = correlations(spectra(np.ones((len(places), 1))), products).reshape(-1, columns, columns)
    shared, slopes = correlations(spectra(left), bank), correlations(spectra(targets), bank)
    gram += 1e-9 * len(places) * np.eye(columns) - shared @ shared.transpose(0, 2, 1)
    explained = np.sum(slopes * np.linalg.solve(gram, slopes), axis=1)
    total = np.sum(targets**2, axis=0) + RIDGE
    return len(places) * np.log(np.maximum(total - explained, 1e-6 * total)).sum(axis=1)


def find_ignored(samples: Samples, windows: np.ndarray) -> np.ndarray:
    """Orthonormal rows: single inputs, and differences of inputs that move together.

    Wald's test finds no effect of them, so a model could only fit noise to them.
    """
    inputs, regression = samples.u.shape[1], _regression(samples, windows)
    if inputs < 2 or samples.y.shape[1] > _MOST_OUTPUTS:
        return np.zeros((0, inputs))
    used = np.isin(rows_of(windows), regression.rows)
    banks = np.stack([_banks(samples, windows, i)[used] for i in range(inputs)], axis=1)
    design = np.hstack([banks.reshape(len(banks), -1), regression.base])
    if len(design) < 2 * design.shape[1] or regression.targets.shape[1] < samples.y.shape[1]:
        return np.zeros((0, inputs))
    inverse = np.linalg.inv(design.T @ design + RIDGE * len(design) * np.eye(design.shape[1]))
    weights = inverse @ design.T @ regression.targets
    variances = np.sum((regression.targets - design @ weights) ** 2, axis=0) + RIDGE
    variances /= len(design) - design.shape[1]

    def has_effect(direction: np.ndarray) -> bool:
        pick = np.kron(direction, np.eye(banks.shape[2]))
        pick = np.pad(pick, [(0, 0), (0, regression.base.shape[1])])
        effect = pick @ weights / np.sqrt(variances)
        wald = np.sum(effect * np.linalg.solve(pick @ inverse @ pick.T, effect))
        return wald > chdtri(effect.size, _FALSE_ALARM)

    covariance = np.cov(samples.u, rowvar=False) + RIDGE * np.eye(inputs)
    own_shares = 1 / np.linalg.inv(covariance).diagonal()
    idle = np.array(
        [own_shares[i] > _COLLINEAR and not has_effect(e) for i, e in enumerate(np.eye(inputs))]
    )
    if idle.all():
        return np.zeros((0, inputs))
    shares, axes = np.linalg.eigh(covariance[~idle][:, ~idle])
    minor = axes.T[shares < _COLLINEAR] @ np.eye(inputs)[~idle]
    return np.vstack([np.eye(inputs)[idle], *(axis for axis in minor if not has_effect(axis))])
