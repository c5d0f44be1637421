"""N4SID–EM with every choice made on validation records."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .gains import state_moments
from .kinds import search_kinds
from .limits import MAX_ORDER, SEARCH_SAMPLES, excited_order, horizons, sample_count, subset
from .output_error import fit_drift
from .poles import Kind, PoleRule, spectral_radius
from .search import Search
from .statespace import Records, StateSpace, standardised, with_wide_prior
from .subspace import Subspace
from .validation import scored_count

_VALIDATION_SAMPLES = 8_000
_FINISH_SAMPLES = 400_000


class LinearFit(NamedTuple):
    """A fitted linear model, and the evidence for it.

    Attributes
    ----------
    model : StateSpace
        Its states are white on the training data, and its prior is wide.
    singular_values : ndarray
        Those of N4SID, at the chosen horizon.
    order_scores : dict
        The validation loss of each order that was tried.
    curve : ndarray
        The validation loss of N4SID, then of each EM iteration, then of any later refit.
    kind : {"stable", "integrating", "unstable"}
    notes : tuple of str
        What the user should know.
    output_error : bool
        Whether the refit to the free-run error did better than EM alone.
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
    """Fit a linear model, and choose its horizon, order, kind and stopping on held-out records.

    Parameters
    ----------
    u, y : sequence of ndarray, shape (samples, channels)
        Whitened training records.
    u_val, y_val : sequence of ndarray, shape (samples, channels)
        Validation records, whose first states are unknown. If they hold no measurement to score,
        the training records stand in.
    order : int, optional
        By default, the least order that is statistically as good as the best.
    stop : callable
        Once it returns true, the best model so far is returned.

    Raises
    ------
    ValueError
        If the order is out of range, or the records are too short for it.
    """
    if order is not None and not 1 <= order <= MAX_ORDER:
        raise ValueError(f"the order of a linear model must be from 1 to {MAX_ORDER}, not {order}")
    if not scored_count(y):
        raise ValueError("the training records hold too few measured outputs")
    if not scored_count(y_val):
        u_val, y_val = u, y
    rule = PoleRule.for_length("stable", max(map(len, y)))
    training = subset(u, y, SEARCH_SAMPLES)
    search = Search(*training, *subset(u_val, y_val, _VALIDATION_SAMPLES), rule, stop)
    excited = excited_order(search.u)
    highest = min(order or MAX_ORDER, excited or MAX_ORDER)
    orders = range(highest if order else 1, highest + 1)

    subspaces: list[Subspace] = []
    for horizon in horizons(*training, order):
        if not (subspaces and stop()):
            subspaces.append(Subspace(*training, horizon))
    search, found = search_kinds(search, subspaces, orders)
    chosen = search.simplest(found)
    if not stop() and (sample_count(y) > sample_count(search.y) or not chosen.output_error):
        model = _finish(search, chosen.model, chosen.output_error, u, y)
        score = search.score(model)
        finished = chosen._replace(model=model, score=score, curve=(*chosen.curve, score.loss))
        if score.is_as_good_as(chosen.score):
            chosen = found[model.order] = finished
    return LinearFit(
        _deliver(search, chosen.model, u, y),
        chosen.subspace.singular_values,
        {n: candidate.score.loss for n, candidate in found.items()},
        np.array(chosen.curve),
        search.rule.kind,
        _notes(chosen.model, search.rule.kind, excited),
        chosen.output_error,
    )


@np.errstate(all="ignore")
def refit(fit: LinearFit, u: Records, y: Records, stop: Callable[[], bool] = _never) -> StateSpace:
    """Polish a fit on all records, training and validation, keeping its order and kind.

    A polish that does worse on these records, or that is stopped, is discarded.
    """
    rule = PoleRule.for_length(fit.kind, max(map(len, y)))
    judges = subset(u, y, _FINISH_SAMPLES // 4)
    search = Search(u, y, *judges, rule, stop)
    model = _finish(search, fit.model, fit.output_error, u, y)
    if stop():
        return fit.model
    if not search.score(model).loss < 1.005 * search.score(fit.model).loss:
        model = fit.model
    return _deliver(search, model, u, y)


def _finish(
    search: Search, model: StateSpace, output_error: bool, u: Records, y: Records
) -> StateSpace:
    """Carry on with the method that won, on as many samples as the order allows."""
    u, y = _finishing_subset(model, u, y)
    search, model = replace(search, u=u, y=y), with_wide_prior(model)
    if output_error:
        return search.polish(model)
    model = search.fit_noise(search.after_em(model))
    if not search.simulates or search.stop():
        return model
    # With little process noise EM stalls, and least squares reaches a higher likelihood.
    return max(model, search.polish(model), key=search.likelihood)


def _finishing_subset(model: StateSpace, u: Records, y: Records) -> tuple[Records, Records]:
    return subset(u, y, max(_FINISH_SAMPLES * 8 // max(model.C.size, 8), SEARCH_SAMPLES))


def _deliver(search: Search, model: StateSpace, u: Records, y: Records) -> StateSpace:
    """Cancel an integrator's drift, and whiten the states."""
    if search.rule.kind == "integrating" and search.simulates and not search.stop():
        model = fit_drift(model, *_finishing_subset(model, u, y))
    return standardised(model, *state_moments(with_wide_prior(model), u, y))


def _notes(model: StateSpace, kind: Kind, excited: int | None) -> tuple[str, ...]:
    notes = []
    if excited is not None:
        notes.append(
            f"The input excites too little: it has so few frequencies that it supports order "
            f"{excited} at most, and the model has order {model.order}. Do not trust it at other "
            "frequencies; record with a richer input, such as noise or a sweep."
        )
    if kind == "integrating":
        notes.append(
            "The plant integrates (a pole at 1), so small errors add up in a long free run."
        )
    if kind == "unstable":
        notes.append(
            f"The plant is unstable (a pole of modulus {spectral_radius(model.A):.4g}). A free run "
            "diverges, so the model was judged by prediction a few steps ahead."
        )
    return tuple(notes)
