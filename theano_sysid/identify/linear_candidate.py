"""N4SID–EM as a candidate."""

import numpy as np

from ..data.dataset import Dataset
from ..linear import StateSpace, predictor_gains, refit
from ..training.observers import Network, from_linear
from .contest import Candidate, Contest

# The Kalman filter's own gains are kept for this many measurements; then it has settled enough.
_EXACT_GAINS = 100


def linear_candidate(contest: Contest) -> Candidate:
    fit, data = contest.linear, contest.data
    fits = zip(contest.linear_fits, contest.folds, strict=True)
    return Candidate(
        "n4sid-em",
        f"a linear model of order {fit.model.order}",
        fit.model.order,
        [_kalman_predictor(each.model, fold.train) for each, fold in fits],
        fit.curve.tolist(),
        lambda: _kalman_predictor(refit(fit, data.u, data.y, contest.watch.stop), data),
    )


def _kalman_predictor(model: StateSpace, data: Dataset) -> Network:
    gains, steady = predictor_gains(model, data.y, _EXACT_GAINS, u=data.u)
    return from_linear(model, gains, steady, np.arange(1, _EXACT_GAINS + 1))
