"""The search on long records: many starts on a sample of the data, fewer and fewer on more."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...linear import LinearFit
from ...training.observers import Network
from ...training.residual import Form, Learner, Windows
from ..contest import Fold
from ..linear_candidate import kalman_predictor
from ..watch import on_all_cores
from .course import Course
from .survey import Outcome, Recipe, Survey

_HIDDEN = 12
_FEW_UNITS = 2, 2, 2, 3, 3, 4, 4
_CAUTION = 3.0
_SMALL_ORDER = 8
_OBSERVER_SAMPLES = 16_000
_CORRELATION_BLOCK = 1000


class _Round(NamedTuple):
    """How many take part, on how many samples, with the most multiply-adds and steps for each."""

    entrants: int | None
    samples: float
    work: float
    iterations: int


_OPENING = _Round(None, 4000, 1.2e10, 30)
_HEATS = _Round(None, 8000, 3e10, 70)
_QUARTER_FINAL = _Round(8, 16_000, 1.2e11, 120)
_SEMI_FINAL = _Round(2, 32_000, 3.5e11, 150)
_FINAL = _Round(2, np.inf, 7e11, 150)
_FINISH = _Round(2, np.inf, 4e11, 60)


class _Entrant(NamedTuple):
    """`risk` is the held-out loss plus the variance that the data leave on somewhat new inputs."""

    learner: Learner
    curve: tuple[float, ...] = ()
    risk: float = np.inf


def race(survey: Survey) -> Outcome:
    contest = survey.contest
    fold, course = contest.folds[0], Course(survey, contest.folds[0].train)
    probe, full_length = course.probe(), max(400, 8 * survey.memory)

    def run(
        field: Sequence[_Entrant], stage: _Round, length: float, share: float
    ) -> list[_Entrant]:
        def train(entrant: _Entrant) -> _Entrant:
            learner, windows = _trained(entrant.learner, course, stage, length)
            risk = loss = fold.loss(learner.padded)
            if np.isfinite(loss) and not (stage is _OPENING or contest.horizon or survey.stop()):
                independent = windows.samples / _correlation_length(fold, learner)
                risk += learner.mean_square * learner.leverage(windows, probe) / independent
            contest.watch.advance(share / len(field))
            return _Entrant(learner, (*entrant.curve, loss), risk)

        if survey.stop() and field[0].curve:
            return list(field)
        # The largest first, so that no core is left waiting for it.
        by_size = sorted(field, key=lambda entrant: -entrant.learner.size)
        return sorted(on_all_cores(train, by_size), key=lambda entrant: entrant.risk)

    # Short windows first: their cost has fewer valleys.
    field = run([_Entrant(learner) for learner in _starts(survey)], _OPENING, 60, 0.05)
    field = run(field, _HEATS, min(full_length, 1000), 0.2)
    if _hopeless(survey, field):
        best = field[0]
        networks = [best.learner.network]
        return Outcome([best.learner.form], [networks], list(best.curve), lambda: networks)
    field = run(field[: _QUARTER_FINAL.entrants], _QUARTER_FINAL, full_length, 0.25)
    leaders, rng = field[: _SEMI_FINAL.entrants], np.random.default_rng([contest.request.seed, 1])
    larger = [e._replace(learner=e.learner.grown(2 * e.learner.form.hidden, rng)) for e in leaders]
    field = run([*leaders, *larger], _SEMI_FINAL, full_length, 0.25)
    field = run(field[: _FINAL.entrants], _FINAL, full_length, 0.25)

    finalists = [e.learner for e in field[: _FINAL.entrants] if e.risk <= 2 * field[0].risk]
    team = on_all_cores(lambda learner: course.with_observer(learner, _OBSERVER_SAMPLES), finalists)
    # Two models cost more to run than one, so their mean must be worth it.
    if not fold.loss(*(learner.padded for learner in team)) < 0.98 * fold.loss(team[0].padded):
        team = team[:1]

    def finish() -> list[Network]:
        whole = Course(survey, contest.data)

        def refine(learner: Learner) -> Network:
            learner, _ = _trained(learner, whole, _FINISH, full_length)
            return whole.with_observer(learner, _OBSERVER_SAMPLES).network

        return on_all_cores(refine, team)

    forms, judged = [learner.form for learner in team], [learner.network for learner in team]
    return Outcome(forms, [judged], list(field[0].curve), finish)


def _hopeless(survey: Survey, field: Sequence[_Entrant]) -> bool:
    """Whether "auto" may drop them all: they fit even their own data no better than linearly."""
    contest = survey.contest
    if contest.request.method != "auto" or survey.stop():
        return False
    linear = contest.folds[0].loss(kalman_predictor(contest.linear.model, contest.folds[0].train))
    return all(min(e.curve[-1], e.learner.mean_square) > 0.9 * linear for e in field)


def _trained(
    learner: Learner, course: Course, stage: _Round, length: float
) -> tuple[Learner, Windows]:
    windows = course.windows(length, stage.samples)
    shortfall = stage.work / learner.work(windows) / 8
    if shortfall < 1:  # a large model: fewer samples, so that it still takes some steps
        windows = course.windows(length, min(stage.samples, course.samples) * max(shortfall, 0.1))
    iterations = int(np.clip(stage.work / learner.work(windows), 2, stage.iterations))
    return learner.trained(windows, iterations, course.survey.stop), windows


def _correlation_length(fold: Fold, learner: Learner) -> float:
    """How many held-out errors are worth one independent one."""
    errors = np.nan_to_num(fold.predictions(learner.padded) - fold.trial.target)
    sums = np.add.reduceat(errors, np.arange(0, errors.shape[1], _CORRELATION_BLOCK), axis=1)
    return max(float(np.sum(sums**2) / max(np.sum(errors**2), 1e-300)), 1.0)


def _starts(survey: Survey) -> list[Learner]:
    """From linear models of the likely orders, with few units and many, and from nothing."""
    contest = survey.contest
    least, chosen = survey.linear_order(slack=1.15), contest.linear.model.order
    orders = [contest.request.order or n for n in (least, least + 1, max(least + 2, chosen))]
    fits = on_all_cores(lambda order: contest.linear_fit(order, contest.folds[0]), orders)
    lean = contest.linear_fit(survey.linear_order(slack=3), contest.folds[0])

    recipes: list[tuple[Recipe, LinearFit | None]] = []

    def add(fit: LinearFit | None, order: int, hidden: int, wiring: str, gated: bool) -> None:
        kinds = survey.poles(order, from_linear=fit is not None)
        # Each start from nothing comes twice, so both likely kinds get one; others take turns.
        poles = kinds[len(recipes) % 2 % len(kinds)] if wiring == "full" else kinds[0]
        recipes.append(
            (Recipe(Form(order, hidden, wiring, gated, poles, _CAUTION), bool(fit)), fit)
        )

    for fit, copies in zip(fits, (5, 3, 2), strict=True):
        for copy in range(copies):
            add(fit, fit.model.order, _HIDDEN, "full", gated=copy % 3 == 1)
    for hidden in _FEW_UNITS:
        add(lean, lean.model.order, hidden, "state", gated=False)
    for order in survey.plain_orders([1, 2, 4]):
        for gated in (False, True):
            add(None, order, _HIDDEN, "full", gated)

    # Two sizes of kernel at most: small models must not pay for the states of large ones.
    sizes = [recipe.form.order for recipe, _ in recipes]
    small = max((n for n in sizes if n <= _SMALL_ORDER), default=0)
    return [
        survey.learner(recipe, fit, (small if n <= small else max(sizes), 2 * _HIDDEN), i)
        for i, (n, (recipe, fit)) in enumerate(zip(sizes, recipes, strict=True))
    ]
