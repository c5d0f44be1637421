"""Dead time, taken out of the data so that the network need not spend states on it."""

from dataclasses import replace

import numpy as np

from ...linear import StateSpace
from ..contest import Contest

_LAGS = 64
# An impulse response has begun once it reaches this share of its peak; less may be ripple.
_ONSET = 0.3
_SPARE_LAGS = 2
_STATES_SAVED = 3


def without_dead_time(contest: Contest) -> tuple[Contest, list[int]]:
    """A contest on delayed inputs, if the linear model is as good there with fewer states."""
    data, linear = contest.data, contest.linear
    delays, none = _quiet_lags(linear.model), [0] * data.inputs
    if max(delays, default=0) < _STATES_SAVED or linear.model.order <= _STATES_SAVED:
        return contest, none
    if contest.watch.stop():
        return contest, none
    inputs = [
        np.column_stack([np.pad(x, (d, 0))[: len(x)] for x, d in zip(u.T, delays, strict=True)])
        for u in data.u
    ]
    shifted = replace(contest, data=data.with_records(inputs, list(data.y)))
    fewer = shifted.linear.model.order <= linear.model.order - _STATES_SAVED
    before, after = (min(fit.order_scores.values()) for fit in (linear, shifted.linear))
    return (shifted, delays) if fewer and after < 1.05 * before else (contest, none)


def _quiet_lags(model: StateSpace) -> list[int]:
    """For each input, the lags before its impulse response begins."""
    responses, x = [model.D], model.B
    for _ in range(_LAGS):
        responses.append(model.C @ x)
        x = model.A @ x
    sizes = np.linalg.norm(responses, axis=1)
    onsets = np.argmax(sizes >= _ONSET * sizes.max(axis=0), axis=0)
    return np.maximum(onsets - _SPARE_LAGS, 0).tolist()
