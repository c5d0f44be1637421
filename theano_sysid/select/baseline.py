"""The linear family's search, for whitened arrays and with a `StateSpace` as its result."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.whitening import Whitening
from ..families.family import Known, Units
from ..families.linear import LinearFamily
from ..families.linear_starts import as_model
from ..families.statespace import Candidate
from ..linear.em import Held, em_step
from ..linear.gains import state_moments
from ..linear.kalman import kalman_predict, log_likelihood
from ..linear.limits import MAX_ORDER
from ..linear.poles import Kind, slowest_radius, stabilised
from ..linear.statespace import NOISE_FLOOR, Records, StateSpace, standardised, with_wide_prior
from ..optimise.networks import delayed
from ..optimise.noise import fit_noise
from ..optimise.observer import with_disturbance
from ..optimise.samples import Samples, ages_in
from ..optimise.scores import hide_second_half
from . import evidence
from .problem import Posed, pose
from .search import Search
from .watch import Watch

_EM_SAMPLES, _EM_STEPS, _STATE_PRICE = 20_000, 15, 0.1
# The weights of the filtering and the inference loss.
_HALVES = 0.2, 0.8
# EM changes the size of the process noise very slowly, so it starts from the best of these.
_PROCESS_NOISES = np.logspace(-10, 0, 11)


class LinearFit(NamedTuple):
    """A fitted linear model, and the evidence for it.

    Attributes
    ----------
    model : StateSpace
        Its states are white on the training data, and its prior is wide.
    singular_values : ndarray
        Those of N4SID.
    order_scores : dict
        The validation loss of each order that was tried, in the first round of the search.
    curve : ndarray
        The validation loss of the chosen model after each round.
    kind : {"stable", "integrating", "unstable"}
    notes : tuple of str
        What the user should know.
    output_error : bool
        Whether it was refitted to its free-run error, rather than to its one-step error.
    """

    model: StateSpace
    singular_values: np.ndarray
    order_scores: dict[int, float]
    curve: np.ndarray
    kind: Kind
    notes: tuple[str, ...]
    output_error: bool = False


def _never() -> bool:
    return False


# A poor candidate may overflow. It then scores infinity, and loses.
@np.errstate(all="ignore")
def fit_linear(
    u: Records,
    y: Records,
    u_val: Records,
    y_val: Records,
    order: int | None = None,
    stop: Callable[[], bool] = _never,
) -> LinearFit:
    """Fit a linear model, and choose its order and kind on held-out records.

    Parameters
    ----------
    u, y : sequence of ndarray, shape (samples, channels)
        Whitened training records.
    u_val, y_val : sequence of ndarray, shape (samples, channels)
        Validation records, whose first states are unknown. If they hold too few measurements,
        cross-validation on the training records stands in.
    order : int, optional
        By default, the most probable of those that the validation records cannot tell apart.
    stop : callable
        Once it returns true, the best model so far is returned.

    Raises
    ------
    ValueError
        If the order is out of range, or the records are too short for it.
    """
    if order is not None and not 1 <= order <= MAX_ORDER:
        raise ValueError(f"the order of a linear model must be from 1 to {MAX_ORDER}, not {order}")
    measured = sum(np.isfinite(record).any(axis=1).sum() for record in y_val)
    posed = _posed(u, y, Samples.of(u_val, y_val) if measured > 10 else None, Known(order), stop)
    search = Search(posed.problem, posed.information, Watch(None, False, stop))
    (result,) = search.run([LinearFamily], LinearFamily.method).results
    family = result.family
    assert isinstance(family, LinearFamily)
    judges = (u_val, y_val) if measured > 10 else (u, y)
    # The most probable model, and the one with the best free run, are both finished by EM.
    trials = [result.mean.trial, min(result.last, key=lambda each: each.loss).trial]
    trials = trials[: 1 + (trials[0].candidate is not trials[1].candidate and measured > 10)]
    options = [(t, m) for t in trials for m in _state_spaces(family, t.candidate, order is None)]
    # A further state must lower the loss by more than luck would.
    price, horizon = _STATE_PRICE / max(measured, 1) ** 0.5, posed.problem.horizon
    losses = [_loss(model, *judges, horizon) + price * model.order for _, model in options]
    losses = [
        loss + price * (trial is not trials[0])
        for loss, (trial, _) in zip(losses, options, strict=True)
    ]
    trial, best = options[np.argmin(losses)]
    kind = family.kind_of(trial.candidate)
    model = _white(best, u, y)
    return LinearFit(
        model, family.singular_values, evidence.order_scores(result), np.array(trial.curve), kind,
        tuple(evidence.plant_notes(kind, model.order, posed.excited)), not trial.candidate.is_fed,
    )  # fmt: skip


@np.errstate(all="ignore")
def refit(fit: LinearFit, u: Records, y: Records, stop: Callable[[], bool] = _never) -> StateSpace:
    """Train a fit further on all records, at its order and kind. If stopped, it is unchanged."""
    known = Known(fit.model.order, delay=(0,) * u[0].shape[1], stable=fit.kind != "unstable")
    posed = _posed(u, y, None, known, stop)
    family = LinearFamily(posed.problem, [], alone=True)
    start = family.from_model(fit.model, fit.kind, fit.output_error)
    if start is None or stop():
        return fit.model
    trained = family.descend(start, posed.information.windows(400_000), 3 * family.iterations)
    return fit.model if stop() else _white(next(_state_spaces(family, trained, False)), u, y)


def _posed(
    u: Records, y: Records, validation: Samples | None, known: Known, stop: Callable[[], bool]
) -> Posed:
    if not any(np.isfinite(record).any() for record in y):
        raise ValueError("the training records hold no measured outputs")
    # The model must hold any dead time in its own states.
    known = replace(known, delay=(0,) * u[0].shape[1]) if known.order else known
    m, p = u[0].shape[1], y[0].shape[1]
    whitening = Whitening(np.zeros(m), np.ones(m), np.zeros(p), np.ones(p))
    names = (tuple(f"{side}{i + 1}" for i in range(n)) for side, n in [("u", m), ("y", p)])
    posed = pose(
        Samples.of(u, y), validation, known, Units(whitening, None, *names), 0, "cpu", stop
    )
    # Validation records ask for the model that predicts them best, with or without feedback.
    feedback = posed.problem.feedback and (validation is None or posed.problem.unstable)
    return posed._replace(problem=replace(posed.problem, feedback=feedback))


def _state_spaces(
    family: LinearFamily, candidate: Candidate, may_grow: bool
) -> Iterator[StateSpace]:
    """The candidate with noises from EM; then with all from EM; then with states for the colour."""
    problem, inputs = family.problem, candidate.inputs
    u, y = problem.measured.cut(problem.informative(_EM_SAMPLES))
    errors = family.errors(candidate, inputs.samples)
    noise = fit_noise(errors, ages_in(candidate.windows), 2 * may_grow * (not candidate.is_fed))
    coloured = [with_disturbance(candidate.network, noise)] * (noise.parameters > 0)
    for network in candidate.network, *coloured:
        w = network.weights | {name: network.weights[name] @ inputs.projection for name in "BD"}
        w = delayed(network._replace(weights=w), inputs.delays).weights
        R = np.diag(np.maximum(noise.variances, NOISE_FLOOR))
        model = as_model(w)._replace(Q=w["K"] @ R @ w["K"].T, R=R)
        starts = [model]
        if problem.horizon:
            # Here the gain is the model. It may stand for noise that came in a step earlier.
            gain = np.linalg.lstsq(w["A"], w["K"], rcond=1e-3)[0]
            starts.append(model._replace(Q=gain @ R @ gain.T, R=R / 10))
        model = _with_noises(list(map(with_wide_prior, starts)), u, y)
        yield model
        if candidate.kind == "stable" and not problem.stop():
            polished = _after_em(model, u, y, "nothing")
            yield stabilised(polished, slowest_radius(problem.samples.longest))


def _loss(model: StateSpace, u: Records, y: Records, horizon: int | None) -> float:
    """The weighted log of the filtering loss and, without a horizon, of the inference loss."""
    runs = [
        kalman_predict(model, a, b if horizon else hide_second_half(b))
        for a, b in zip(u, y, strict=True)
    ]
    squares = [
        np.split((run - b) ** 2, [len(b) // 10, len(b) // 2])[1:]
        for run, b in zip(runs, y, strict=True)
    ]
    halves = [
        np.nanmean(np.concatenate(half)) + NOISE_FLOOR**2 for half in zip(*squares, strict=True)
    ]
    return (
        float(np.log(halves) @ _HALVES) if all(np.isfinite(run).all() for run in runs) else np.inf
    )


def _white(model: StateSpace, u: Records, y: Records) -> StateSpace:
    return standardised(model, *state_moments(model, u, y))


def _with_noises(models: list[StateSpace], u: Records, y: Records) -> StateSpace:
    size = models[0].R.diagonal().mean() * np.eye(models[0].order)
    starts = [m._replace(Q=m.Q + share * size) for m in models for share in _PROCESS_NOISES]
    model = max(starts, key=lambda start: np.nan_to_num(log_likelihood(start, u, y), nan=-1e300))
    return _after_em(model, u, y, "dynamics")


def _after_em(model: StateSpace, u: Records, y: Records, hold: Held) -> StateSpace:
    with suppress(np.linalg.LinAlgError):
        for _ in range(_EM_STEPS):
            model = em_step(model, u, y, hold=hold)[0]
    return with_wide_prior(model)
