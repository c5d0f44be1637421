"""The search on long records: many starts on a sample of the data, fewer and fewer on more."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...training.observers import Network
from ...training.residual import Form, Learner
from ..watch import on_all_cores
from .survey import Course, Outcome, Recipe, Survey

_HIDDEN, _GROWN = 12, 24
_CAUTION = 3.0
_OBSERVER_SAMPLES = 16_000


class _Round(NamedTuple):
    """How many go on, on how many samples, for how many multiply-adds and iterations each."""

    entrants: int
    samples: float
    work: float
    iterations: int


_OPENING = _Round(0, 4000, 1.5e10, 40)
_ROUNDS = _Round(0, 8000, 4e10, 80), _Round(6, 16_000, 1.6e11, 150), _Round(2, 32_000, 4e11, 200)
_FINAL = _Round(2, np.inf, 8e11, 200)
_FINISH = _Round(2, np.inf, 5e11, 80)


class _Entrant(NamedTuple):
    learner: Learner
    curve: tuple[float, ...]

    @property
    def loss(self) -> float:
        return self.curve[-1]


def race(survey: Survey) -> Outcome:
    contest = survey.contest
    fold, course = contest.folds[0], Course(survey, contest.folds[0].train)
    length = max(400, 8 * survey.memory)

    def run(
        entrants: Sequence[_Entrant], stage: _Round, length: float, share: float
    ) -> list[_Entrant]:
        def train(entrant: _Entrant) -> _Entrant:
            learner = _trained(entrant.learner, course, stage, length)
            contest.watch.advance(share / len(entrants))
            return _Entrant(learner, (*entrant.curve, fold.loss(learner.padded)))

        # The largest first, so that no core is left waiting for it.
        entrants = sorted(entrants, key=lambda entrant: -entrant.learner.size)
        return sorted(on_all_cores(train, entrants), key=lambda entrant: entrant.loss)

    entrants = [_Entrant(learner, ()) for learner in _field(survey)]
    # Short windows first: their cost has fewer valleys.
    entrants = run(entrants, _OPENING, 60, 0.05)
    entrants = run(entrants, _ROUNDS[0], min(length, 400), 0.15)
    entrants = run(entrants[: _ROUNDS[1].entrants], _ROUNDS[1], length, 0.2)
    leaders = entrants[: _ROUNDS[2].entrants]
    rng = np.random.default_rng([contest.request.seed, 1])
    larger = [e._replace(learner=e.learner.grown(2 * e.learner.form.hidden, rng)) for e in leaders]
    entrants = run([*leaders, *larger], _ROUNDS[2], length, 0.3)
    entrants = run(entrants[: _FINAL.entrants], _FINAL, length, 0.3)

    learners = on_all_cores(lambda e: course.with_observer(e.learner, _OBSERVER_SAMPLES), entrants)
    teams = [learners, *([learner] for learner in learners)]
    team = min(teams, key=lambda team: fold.loss(*(learner.padded for learner in team)))

    def finish() -> list[Network]:
        whole = Course(survey, contest.data)

        def refine(learner: Learner) -> Network:
            learner = _trained(learner, whole, _FINISH, length)
            return whole.with_observer(learner, _OBSERVER_SAMPLES).network

        return on_all_cores(refine, team)

    return Outcome(
        [learner.form for learner in team],
        [[learner.network for learner in team]],
        list(entrants[0].curve),
        finish,
    )


def _trained(learner: Learner, course: Course, stage: _Round, length: float) -> Learner:
    windows = course.windows(length, stage.samples)
    iterations = int(stage.work / learner.work(windows))
    if iterations < 8:  # a large model: fewer samples, so that it still takes some steps
        windows = course.windows(
            length, min(stage.samples, course.samples) * max(iterations, 1) / 8
        )
        iterations = max(int(stage.work / learner.work(windows)), 2)
    return learner.trained(windows, min(iterations, stage.iterations), course.survey.stop)


def _field(survey: Survey) -> list[Learner]:
    """Starts from linear models of the likely orders, and from nothing."""
    contest = survey.contest
    least = survey.linear_orders()[0]
    orders = [contest.request.order or order for order in (least, least, least + 1, least + 2)]
    if survey.linear_orders()[-1] > least + 2:
        orders[-1] = survey.linear_orders()[-1]
    distinct = sorted(set(orders))
    fits = dict(zip(distinct, on_all_cores(lambda n: _linear(survey, n), distinct), strict=True))

    recipes = []
    for i, order in enumerate(orders):
        for gated in (False, True, False)[: 3 - i // 2]:
            fit = fits[order]
            form = Form(fit.model.order, _HIDDEN, True, gated, fit.kind, _CAUTION)
            recipes.append((Recipe(form, True), fit))
    for order in survey.plain_orders([1, 2, 4]):
        for poles in survey.plain_poles(order):
            for gated in (False, True):
                recipes.append(
                    (Recipe(Form(order, _HIDDEN, True, gated, poles, _CAUTION), False), None)
                )

    small = max(
        recipe.form.order
        for recipe, _ in recipes
        if recipe.form.order <= 8 or not recipe.from_linear
    )
    large = max(recipe.form.order for recipe, _ in recipes)
    return [
        survey.learner(recipe, fit, (small if recipe.form.order <= small else large, _GROWN), i)
        for i, (recipe, fit) in enumerate(recipes)
    ]


def _linear(survey: Survey, order: int):
    contest = survey.contest
    if order != contest.linear.model.order and not survey.stop():
        try:
            return contest.fit_linear(order)
        except ValueError:
            pass
    return contest.linear
