"""N4SID–EM as a candidate."""

from itertools import takewhile

import numpy as np

from ..data.dataset import Dataset
from ..linear import StateSpace, predictor_gains, refit
from ..training.observers import Network, from_linear
from .contest import Candidate, Contest, Finished
from .gaps import with_best_skip

# The Kalman filter's own gains are kept for this many measurements; then it has settled enough.
_EXACT_GAINS = 100


def linear_candidate(contest: Contest) -> Candidate:
    fit, data = contest.linear, contest.data
    # Where a later fold had to fall back on the first fit, that fit has seen its samples.
    own = [fit, *takewhile(lambda other: other is not fit, contest.linear_fits[1:])]
    fits = zip(own, contest.folds, strict=False)
    judged = [kalman_predictor(each.model, fold.train) for each, fold in fits]

    def finish() -> Finished:
        model = refit(fit, data.u, data.y, contest.watch.stop)
        description = f"a linear model of order {model.order}"
        return Finished(kalman_predictor(model, data), description, model.order)

    return Candidate("n4sid-em", judged, fit.curve.tolist(), finish)


def kalman_predictor(model: StateSpace, data: Dataset) -> Network:
    gains, steady = predictor_gains(model, data.y, _EXACT_GAINS, u=data.u)
    network = from_linear(model, gains, steady, np.arange(1, _EXACT_GAINS + 1))
    return with_best_skip(network, data)[0]
