"""N4SID–EM as a candidate."""

from itertools import takewhile

import numpy as np

from ..data.dataset import Dataset
from ..linear import StateSpace, predictor_gains, refit
from ..training.observers import Network, from_linear
from ..training.scores import mean_square
from .contest import Candidate, Contest, Finished, runner
from .holdout import longest_record

# The Kalman filter's own gains are kept for this many measurements; then it has settled enough.
_EXACT_GAINS = 100
_GAP_PERIODS, _GAP_SAMPLES = (2, 3, 4, 5, 7, 10, 15, 25), 2000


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
    keeping = from_linear(model, gains, steady, np.arange(1, _EXACT_GAINS + 1))
    # A high steady gain overshoots, and can diverge, if measurements come seldom. A filter that
    # starts afresh after each gap cannot, but it is noisier, so it is used only where needed.
    restarting = Network(keeping.architecture, keeping.weights | {"keep": np.zeros(data.outputs)})
    kept, restarted = (_worst_with_gaps(network, data) for network in (keeping, restarting))
    return restarting if kept > 1.5 * restarted else keeping


def _worst_with_gaps(network: Network, data: Dataset) -> float:
    """The largest mean squared error of filtering, over several ways to lose measurements."""
    u, y = (signal[:_GAP_SAMPLES] for signal in longest_record(data))
    periodic = np.arange(len(y)) % np.array(_GAP_PERIODS)[:, None] == 0
    random = np.random.default_rng(0).random((2, len(y))) < [[0.5], [0.8]]
    fed = np.where(np.vstack([periodic, random])[..., None], y, np.nan)
    runs = runner(network).run(np.broadcast_to(u, (len(fed), *u.shape)), fed).output
    return float(np.nan_to_num([mean_square(y, y_hat) for y_hat in runs], nan=np.inf).max())
