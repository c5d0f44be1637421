"""What plain regressions show before any model is fitted: feedback, instability and drift."""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.signal import lfilter
from scipy.special import chdtri

from ..families.linear_starts import arx_predictor, filtered_states
from ..linear.arx import RIDGE, affordable_lags, bridged, fit_arx, past
from ..linear.limits import MAX_ORDER
from ..linear.poles import STRAY, variance_beyond
from ..linear.statespace import Records, with_ones
from ..optimise.samples import Samples, warm_up
from ..optimise.threads import on_all_cores
from .comparison import SLOW_DEVIANCE

_FALSE_ALARM = 1e-6
# A controller's law is taken to need no more lags than this.
_LAW_LAGS = 4
# A relation that leaves this share of a signal's own innovation is exact, up to rounding.
_EXACT = 1e-3
# A free-run fit is biased by about the share of the input that feedback causes. A smaller share
# also comes from signals that were not sampled at the same instant.
_FED_BACK = 0.15
# Shares of a signal's largest move. A smooth signal goes half as far in half the time.
_MOVED, _QUIET = 0.2, 0.04
_LEAST_QUIET = 4
_DRIFT_DEGREE, _DRIFT_LAGS, _DRIFT_ROWS = 3, 16, 20_000
# What may be left of the plant's first state at the end of a record.
_SETTLED = 1e-3


class UnexcitedLoop(ValueError):
    """An input is a function of the outputs alone."""


def dense_outputs(y: Records) -> list[np.ndarray]:
    """The outputs that have few gaps, with those bridged."""
    measured = np.isfinite(np.vstack(y)).mean(axis=0) > 0.7
    return [bridged(record[:, measured]) for record in y]


def _weights(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    ridge = RIDGE * len(design) * np.eye(design.shape[1])
    return np.linalg.solve(design.T @ design + ridge, design.T @ target)


def _residuals(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    return target - design @ _weights(design, target)


def has_feedback(u: Records, y: Records, names: tuple[str, ...], may_be_direct: bool) -> bool:
    """Whether the inputs react to the outputs' disturbances.

    Raises
    ------
    UnexcitedLoop
        If one does nothing else, unless it `may_be_direct`: a plant's own noise-free feedthrough.
    """
    y = dense_outputs(y)
    m, p = u[0].shape[1], y[0].shape[1]
    lags = min(_LAW_LAGS, affordable_lags(y, 4 * (m + p)))
    if not m or not p or sum(map(len, y)) < 20 * (m + p):
        return False
    long = [i for i, record in enumerate(y) if len(record) > lags]
    now = np.vstack([u[i][lags:] for i in long])
    own = np.vstack([with_ones(past(u[i], lags)) for i in long])
    seen = np.hstack([own, np.vstack([np.hstack([y[i][lags:], past(y[i], lags)]) for i in long])])
    found = False
    for channel, (name, alone, law) in enumerate(
        zip(names, _trimmed(own, now), _trimmed(seen, now), strict=True)
    ):
        typical = np.median(np.abs(alone))
        if typical < 1e-5 or np.median(np.abs(law)) > 30 * _EXACT * typical:
            continue
        if law.std() > 10 * np.median(np.abs(law)) and law.std() > 30 * _EXACT * typical:
            # The law holds, but for a few changes of set-point.
            found = True
        elif (
            law.std() < _EXACT * typical
            and not may_be_direct
            and not _is_designed(now[:, channel], alone, seen[:, own.shape[1] : own.shape[1] + p])
        ):
            raise UnexcitedLoop(
                f"input {name!r} follows from the outputs alone, as under feedback with a fixed "
                "set-point, so the data show the controller and not the plant. Record again while "
                "the set-point moves, or with a test signal added to the input. If there is no "
                "feedback and the data are free of noise, say feedthrough=True"
            )
    return found or _granger(u, y)


def _is_designed(u: np.ndarray, innovation: np.ndarray, outputs: np.ndarray) -> bool:
    """Whether an input is white, which in a loop only proportional control brings about."""
    proportional = _residuals(with_ones(outputs), u).std() < _EXACT * u.std()
    return innovation.var() > 0.95 * u.var() and not proportional


def _trimmed(design: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
    """For each target, the residuals of a regression on the four fifths that it fits best."""
    first = _residuals(design, targets)

    def refitted(column: int) -> np.ndarray:
        target, residuals = targets[:, column], first[:, column]
        for _ in range(5):
            kept = np.abs(residuals) <= np.quantile(np.abs(residuals), 0.8)
            residuals = target - design @ _weights(design[kept], target[kept])
        return residuals

    return on_all_cores(refitted, range(targets.shape[1]))


def _granger(u: Records, y: Records) -> bool:
    """Whether the outputs' innovations predict a share of the later inputs."""
    arx = fit_arx(u, y)
    lags, skipped = affordable_lags(y, 4 * (u[0].shape[1] + y[0].shape[1])), len(arx.a)
    inputs = [record[skipped:] for record in u if len(record) > skipped]
    pairs = [pair for pair in zip(inputs, arx.errors, strict=True) if len(pair[0]) > lags]
    scale = np.vstack(arx.errors).std(axis=0) + 1e-300
    # Without noise there is no disturbance to feed back.
    if not pairs or scale.max() < _EXACT / 10:
        return False
    now = np.vstack([record[lags:] for record, _ in pairs])
    own = np.vstack([with_ones(past(record, lags)) for record, _ in pairs])
    shocks = np.vstack([past(errors / scale, lags) for _, errors in pairs])
    alone, helped = (
        _residuals(d, now).var(axis=0) + RIDGE for d in (own, np.hstack([own, shocks]))
    )
    significance = len(now) * np.log(alone / helped) / chdtri(shocks.shape[1], _FALSE_ALARM)
    share = 1 - _residuals(with_ones(shocks), now).var(axis=0) / (now.var(axis=0) + RIDGE)
    return bool(np.any((significance > 1) & (share > _FED_BACK)))


def is_unstable(u: Records, y: Records) -> bool:
    """Whether ARX finds growth too fast for an integrator: in all the data, and in one half."""
    y = dense_outputs(y)
    m, p = u[0].shape[1], y[0].shape[1]
    if not m or not p or max(map(len, y)) < 60 or sum(map(len, y)) < 30 * (m + p):
        return False
    growth = 1 + 3 / min(max(map(len, y)), 2000)
    first, second = ([np.array_split(s, 2)[k] for s in (*u, *y)] for k in (0, 1))
    whole, *halves = (
        _growing_share(part[: len(u)], part[len(u) :], growth) for part in ([*u, *y], first, second)
    )
    return min(whole, max(halves)) > STRAY


def _growing_share(u: Records, y: Records, growth: float) -> float:
    """The variance of an output that is due to the modes of ARX that grow faster than this."""
    network = arx_predictor(u, y, feedthrough=False, most_states=MAX_ORDER)
    x = np.vstack(
        [
            filtered_states(network, *record)[len(record[0]) // 10 :]
            for record in zip(u, y, strict=True)
            if len(record[0])
        ]
    )
    return variance_beyond(growth, network.weights["A"], network.weights["C"], x)


def begins_at_rest(samples: Samples) -> bool:
    """Whether all is quiet in each record until the input first moves."""
    if not samples.u.shape[1]:
        return False
    least = 1 if moves_early(samples) else _LEAST_QUIET
    for u, y in zip(*samples.cut(samples.records), strict=True):
        moves = [np.abs(signal - signal[0]).max(axis=1) for signal in (u, bridged(y))]
        lead = np.argmax(moves[0] > _MOVED * moves[0].max())
        quiet = moves[0][: (lead + 1) // 2], moves[1][: max(lead, 1)]
        if lead < least or any(
            a.max() > _QUIET * b.max() for a, b in zip(quiet, moves, strict=True)
        ):
            return False
    return True


def moves_early(samples: Samples) -> bool:
    """Whether most of the input happens during the warm-ups, where a free state could mimic it."""
    moves = [np.diff(u, axis=0) ** 2 for u in samples.cut(samples.records)[0]]
    early = sum(each[: warm_up(len(each))].sum() for each in moves)
    return bool(early > sum(each.sum() for each in moves) / 2)


def find_drift(samples: Samples) -> np.ndarray:
    """A slow course of each output in each record that no input explains; mostly zero."""
    drift = np.zeros(samples.y.shape)
    for first, end in samples.records:
        u, y = samples.u[first:end], samples.y[first:end]
        if not u.shape[1] or len(y) < 10 * _DRIFT_LAGS * (u.shape[1] + 1):
            continue
        trend = legvander(np.linspace(-1, 1, len(y)), _DRIFT_DEGREE)
        # Where the inputs have a course of their own, the plant's answer to it may look the same.
        if (_residuals(trend, u).var(axis=0) < 0.7 * u.var(axis=0)).any():
            continue
        dense = np.flatnonzero(np.isfinite(y).mean(axis=0) > 0.7)
        rows = np.arange(_DRIFT_LAGS, len(y), len(y) // _DRIFT_ROWS + 1)
        before = rows[:, None] - np.arange(_DRIFT_LAGS + 1)
        # All outputs' regressions share the inputs, so those are taken out once (Frisch–Waugh).
        histories = bridged(y[:, dense])[before].transpose(0, 2, 1).reshape(len(rows), -1)
        inputs = with_ones(u[before].reshape(len(rows), -1))
        left = _residuals(inputs, np.hstack([trend[rows, 1:], histories]))
        integrals = _residuals(inputs, np.cumsum(u - u.mean(axis=0), axis=0)[rows] / len(y) ** 0.5)
        for i, channel in enumerate(dense):
            own = left[:, _DRIFT_DEGREE + i * (_DRIFT_LAGS + 1) :][:, : _DRIFT_LAGS + 1]
            drift[first:end, channel] = _drift(
                own, left[:, :_DRIFT_DEGREE], integrals, trend[:, 1:]
            )
    return drift


def _drift(
    history: np.ndarray, courses: np.ndarray, integrals: np.ndarray, trend: np.ndarray
) -> np.ndarray | float:
    """The trend that an ARX model needs, if it is significant and not lost in the other noise.

    `history` is what the inputs leave of an output and its lags, `courses` of the `trend`, and
    `integrals` of their own running sums. An output that follows those makes its own trend.
    """
    target, design = history[:, 0], np.hstack([history[:, 1:], courses])
    weights = _weights(design, target)
    variance = np.var(target - design @ weights) + RIDGE
    without = _residuals(history[:, 1:], target).var()
    taps = np.r_[1, -weights[:_DRIFT_LAGS]]
    drift = trend @ weights[_DRIFT_LAGS:] / taps.sum()
    noise = variance * np.sum(lfilter([1], taps, np.arange(len(trend)) == 0) ** 2)
    significant = len(target) * np.log(without / variance) > chdtri(_DRIFT_DEGREE, _FALSE_ALARM)
    summed = _residuals(np.hstack([design, integrals]), target).var() + RIDGE
    # Slow noise resembles the sums by chance, so they must also gain what a slow pole has to.
    luck = chdtri(integrals.shape[1], _FALSE_ALARM) / len(target)
    integrates = np.log(variance / summed) > max(luck, SLOW_DEVIANCE)
    # A plant that outlasts the record would sum a drift up, and not settle to it.
    integrates |= np.abs(np.roots(taps)).max() ** len(trend) > _SETTLED
    return drift if significant and not integrates and drift.var() > noise / 10 else 0.0
