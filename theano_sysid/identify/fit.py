"""From a dataset to a model, with every choice made on held-out training data."""

import numbers
import sys
import warnings
from typing import Any

import numpy as np

from .. import __version__
from ..compiler.backends import require
from ..data.dataset import Dataset
from ..data.whitening import Whitening
from ..linear import MAX_ORDER, fit_linear
from ..training.scores import mean_square
from .contest import Candidate, Contest, runner
from .holdout import split, trial
from .intervals import ErrorTable
from .linear_candidate import linear_candidate
from .model import Model, whole_number
from .rnn_candidate import rnn_candidate
from .summary import Summary
from .watch import Watch

MAX_ORDERS = {"auto": 32, "n4sid-em": MAX_ORDER, "rnn": 256, "residual": 32}
# A network must lower the linear model's held-out squared error by this share to replace it.
_MARGIN = 0.1


class PoorFitWarning(UserWarning):
    """A model is hardly better than predicting the mean."""


def fit(
    data: Dataset,
    method: str = "auto",
    order: int | None = None,
    seed: int = 0,
    *,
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
    time_limit
        Seconds after which the fit winds up with the best model so far, as it does on Ctrl-C.
    device
        "cuda" runs gradient training on an NVIDIA GPU.
    progress
        Show a progress bar, and print the summary at the end, both on standard error.
    """
    _check(data, method, order, seed, time_limit, device)
    watch = Watch(time_limit, progress)
    model = watch.supervise(lambda: _identify(data, method, order, int(seed), device, watch))
    if progress:
        print(model.summary, file=sys.stderr)
    else:
        for verdict in model.summary.verdicts:
            warnings.warn(verdict, PoorFitWarning, stacklevel=2)
    return model


def _check(data: Any, method: Any, order: Any, seed: Any, time_limit: Any, device: Any) -> None:
    if not isinstance(data, Dataset):
        raise ValueError(f"fit takes a Dataset(u, y) or what read gives, not {type(data).__name__}")
    if not isinstance(method, str) or method not in MAX_ORDERS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(MAX_ORDERS)}")
    if order is not None and whole_number(order, "order", 1) > MAX_ORDERS[method]:
        raise ValueError(f"order {order} is past the limit of {MAX_ORDERS[method]} for {method}")
    whole_number(seed, "seed", 0)
    if time_limit is not None and not (isinstance(time_limit, numbers.Real) and time_limit > 0):  # type: ignore[operator]
        raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
    if device not in ("cpu", "cuda"):
        raise ValueError(f"unknown device {device!r}; choose from cpu, cuda")
    require(device)


def _identify(
    data: Dataset, method: str, order: int | None, seed: int, device: str, watch: Watch
) -> Model:
    whitening = Whitening.of(data)
    white = whitening.apply(data)
    train, held = holdout = split(white)
    watch.phase("linear model", 0.8 if method == "n4sid-em" else 0.05)
    linear = fit_linear(
        train.u, train.y, [stretch.u for stretch in held], [stretch.y for stretch in held],
        None if method == "rnn" else order, watch.stop,
    )  # fmt: skip
    contest = Contest(white, holdout, linear, order and int(order), seed, device, watch)
    candidates = _race(contest, method)
    winner, reason = _choose(candidates)
    watch.phase("refining", 1.0)
    network = winner.finish()
    runs = [(runner(model), stretch) for model, part in winner.judged for stretch in part]
    inputs = np.concatenate([[u.min(axis=0), u.max(axis=0)] for u in data.u])
    return Model(
        network, whitening, data.input_names, data.output_names, data.dt,
        np.array([inputs.min(axis=0), inputs.max(axis=0)]), ErrorTable.measure(runs),
        _summarise(contest, candidates, winner, reason, method, whitening.y_scale),
    )  # fmt: skip


def _race(contest: Contest, method: str) -> list[Candidate]:
    watch, candidates = contest.watch, []
    if method in ("auto", "n4sid-em"):
        candidates.append(linear_candidate(contest))
    if method == "rnn" or (method == "auto" and not watch.stop()):
        watch.phase("the paper's network", 0.98 if method == "rnn" else 0.12)
        candidates.append(rnn_candidate(contest, effort=1.0 if method == "rnn" else 0.3))
    return candidates


def _choose(candidates: list[Candidate]) -> tuple[Candidate, str]:
    first, best = candidates[0], min(candidates, key=lambda candidate: candidate.loss)
    if len(candidates) == 1:
        return first, "The method was given."
    winner = best if best.loss < (1 - _MARGIN) * first.loss else first
    others = " and ".join(
        f"{np.sqrt(other.loss / max(winner.loss, 1e-300)):.3g} times as large for {other.method}"
        for other in candidates
        if other is not winner
    )
    lead = "It did best" if winner is best else "No network did clearly better"
    return winner, f"{lead} on held-out data: the RMSE was {others}."


def _summarise(
    contest: Contest, candidates: list[Candidate], winner: Candidate, reason: str, method: str,
    scales: np.ndarray,
) -> Summary:  # fmt: skip
    targets, predictions = [], []
    for network, held in winner.judged:
        u, fed, target = trial(held, contest.horizon)
        targets.append(target.reshape(-1, len(scales)))
        predictions.append(runner(network).run(u, fed).output.reshape(-1, len(scales)))
    pairs = list(zip(np.concatenate(targets).T, np.concatenate(predictions).T, strict=True))
    linear, stopped = contest.linear, contest.watch.stopped
    return Summary(
        method=winner.method,
        asked_for=method,
        description=winner.description,
        reason=reason,
        order=winner.order,
        kind=linear.kind,
        horizon=contest.horizon,
        outputs=list(contest.data.output_names),
        held_out_rmse=(np.sqrt([mean_square(y, y_hat) for y, y_hat in pairs]) * scales).tolist(),
        mean_rmse=(np.sqrt([mean_square(y, np.zeros(1)) for y, _ in pairs]) * scales).tolist(),
        candidates={candidate.method: float(np.sqrt(candidate.loss)) for candidate in candidates},
        curve=[float(loss) for loss in winner.curve],
        singular_values=linear.singular_values.tolist(),
        order_scores=[[int(n), float(loss)] for n, loss in sorted(linear.order_scores.items())],
        notes=[*linear.notes, *["The fit was cut short; this is the best model so far."] * stopped],
        samples=contest.data.samples,
        seed=contest.seed,
        device=contest.device,
        stopped=stopped,
        version=__version__,
    )
