"""From a dataset to a model, with every choice made on held-out training data."""

import sys
import warnings
from typing import Any

import numpy as np

from .. import __version__
from ..compiler.backends import require
from ..data.dataset import Dataset
from ..data.whitening import Whitening
from ..linear import MAX_ORDER
from ..training.scores import mean_square
from .choice import choose
from .contest import Candidate, Contest, Finished, Request, runner
from .holdout import measured_part
from .intervals import ErrorTable
from .linear_candidate import linear_candidate
from .model import Model, whole_number
from .residual import MAX_OUTPUTS, residual_candidate
from .rnn_candidate import rnn_candidate
from .summary import Summary
from .watch import Watch

MAX_ORDERS = {"auto": 32, "n4sid-em": MAX_ORDER, "rnn": 256, "residual": 32}
_IN_SAMPLE = (
    "The inputs change too seldom for any part to be held out, so the score and the intervals "
    "come from the training data, and flatter the model. Record more changes of input."
)
_CUT_SHORT = "The fit was cut short; this is the best model so far."


class PoorFitWarning(UserWarning):
    """A model is hardly better than predicting the mean."""


def fit(
    data: Dataset,
    method: str = "auto",
    order: int | None = None,
    seed: int = 0,
    *,
    horizon: int | None = None,
    time_limit: float | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Model:
    """Identify a model. A fifth of the data is held out to choose it, and to score it.

    Parameters
    ----------
    data
        From `Dataset` or `read`.
    method
        "n4sid-em" (linear), "rnn" (the paper's network), "residual" (linear plus a network), or
        "auto" for whichever does best on the held-out data.
    order
        The number of states; by default it is chosen.
    seed
        The same seed gives the same model on one machine, unless the fit is cut short.
    horizon
        Train networks, and judge all candidates, by forecasts of this many samples: for a plant
        on which a long free run means little.
    time_limit
        Seconds after which the fit winds up with the best model so far, as it does on Ctrl-C.
    device
        "cuda" trains the paper's network on an NVIDIA GPU.
    progress
        Show a progress bar, and print the summary at the end, both on standard error.
    """
    if not isinstance(data, Dataset):
        raise ValueError(f"fit takes a Dataset(u, y) or what read gives, not {type(data).__name__}")
    request = _checked(method, order, horizon, seed, device)
    if method == "residual" and data.outputs > MAX_OUTPUTS:
        raise ValueError(f"{data.outputs} outputs are past the limit of {MAX_OUTPUTS} for residual")
    watch = Watch(time_limit, progress)
    model = watch.supervise(lambda: _identify(data, request, watch))
    if progress:
        print(model.summary, file=sys.stderr)
    else:
        for verdict in model.summary.verdicts:
            warnings.warn(verdict, PoorFitWarning, stacklevel=2)
    return model


def _checked(method: Any, order: Any, horizon: Any, seed: Any, device: Any) -> Request:
    if not isinstance(method, str) or method not in MAX_ORDERS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(MAX_ORDERS)}")
    if order is not None and (order := whole_number(order, "order", 1)) > MAX_ORDERS[method]:
        raise ValueError(f"order {order} is past the limit of {MAX_ORDERS[method]} for {method}")
    if horizon is not None:
        horizon = whole_number(horizon, "horizon", 1)
    if device not in ("cpu", "cuda"):
        raise ValueError(f"unknown device {device!r}; choose from cpu, cuda")
    require(device)
    return Request(method, order, horizon, whole_number(seed, "seed", 0), device)


def _identify(data: Dataset, request: Request, watch: Watch) -> Model:
    whitening = Whitening.of(data)
    contest = Contest(whitening.apply(measured_part(data)), request, watch)
    candidates = _candidates(contest)
    winner, reason = choose(contest, candidates)
    watch.phase("refining", 1.0)
    finished = winner.finish()
    judged = zip(map(runner, winner.judged), contest.folds, strict=False)
    errors = ErrorTable.measure([(run, stretch) for run, fold in judged for stretch in fold.held])
    inputs = np.concatenate([[u.min(axis=0), u.max(axis=0)] for u in data.u])
    return Model(
        finished.network, whitening, data.input_names, data.output_names, data.dt,
        np.array([inputs.min(axis=0), inputs.max(axis=0)]), errors,
        _summarise(contest, candidates, winner, finished, reason, whitening.y_scale),
    )  # fmt: skip


def _candidates(contest: Contest) -> list[Candidate]:
    method, watch = contest.request.method, contest.watch
    watch.phase("linear model", 0.8 if method == "n4sid-em" else 0.03)
    if method == "rnn":
        watch.phase("the paper's network", 0.98)
        return [rnn_candidate(contest, brief=False)]
    if method == "residual":
        watch.phase("residual networks", 0.85)
        return [residual_candidate(contest)]
    candidates = [linear_candidate(contest)]
    # The likelier winner goes first, in case the fit is cut short.
    if method == "n4sid-em" or not contest.holds_out:
        return candidates
    if contest.data.outputs <= MAX_OUTPUTS and not watch.stop():
        watch.phase("residual networks", 0.8)
        candidates.append(residual_candidate(contest))
    if not watch.stop():
        watch.phase("the paper's network", 0.85)
        candidates.append(rnn_candidate(contest, brief=True))
    return candidates


def _summarise(
    contest: Contest,
    candidates: list[Candidate],
    winner: Candidate,
    finished: Finished,
    reason: str,
    scales: np.ndarray,
) -> Summary:
    judged = list(zip(contest.folds, winner.judged, strict=False))
    targets, predictions = (
        np.concatenate([values.reshape(-1, len(scales)) for values in side]).T
        for side in zip(*((f.trial.target, f.predictions(n)) for f, n in judged), strict=True)
    )
    linear, request, stopped = contest.linear, contest.request, contest.watch.stopped
    return Summary(
        method=winner.method,
        asked_for=request.method,
        description=finished.description,
        reason=reason,
        order=finished.order,
        kind=linear.kind,
        horizon=contest.horizon,
        outputs=list(contest.data.output_names),
        held_out_rmse=(np.sqrt(list(map(mean_square, targets, predictions))) * scales).tolist(),
        mean_rmse=(np.sqrt([mean_square(y, np.zeros(1)) for y in targets]) * scales).tolist(),
        candidates={
            c.method: float(np.sqrt(contest.folds[0].loss(c.judged[0]))) for c in candidates
        },
        curve=[float(loss) for loss in winner.curve],
        singular_values=linear.singular_values.tolist(),
        order_scores=[[int(n), float(loss)] for n, loss in sorted(linear.order_scores.items())],
        notes=[*linear.notes, *[_IN_SAMPLE] * (not contest.holds_out), *[_CUT_SHORT] * stopped],
        samples=contest.data.samples,
        seed=request.seed,
        device=request.device,
        stopped=stopped,
        version=__version__,
    )
