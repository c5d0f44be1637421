"""The search on short records: recipes judged on every fifth in turn, and an ensemble of the best.

Few samples leave many models equally good on them, so single fits scatter; their mean does not.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...linear import LinearFit
from ...training.observers import Network
from ...training.residual import Form, Learner
from ..watch import on_all_cores
from .course import Course
from .survey import Outcome, Survey

_HIDDEN = 5
_CAUTIONS = 40.0, 300.0
_FIRST_FOLDS, _SURVIVORS, _RECIPES_KEPT = 2, 6, 3
_MEMBERS = 3
_STARTS, _FINAL_STARTS = 8, 24
_ITERATIONS = 20, 40
_WORK = 2.5e10


class Recipe(NamedTuple):
    """A form, and whether it starts from the linear model or from nothing."""

    form: Form
    from_linear: bool


def cross_validate(survey: Survey) -> Outcome:
    contest = survey.contest
    folds, recipes = contest.folds, _recipes(survey)
    courses = [Course(survey, fold.train) for fold in folds]
    teams: dict[tuple[Recipe, int], list[Learner]] = {}
    jobs = len(recipes) * _FIRST_FOLDS + _SURVIVORS * (len(folds) - _FIRST_FOLDS)

    def train(job: tuple[Recipe, int]) -> list[Learner]:
        recipe, k = job
        team = _team(recipe, courses[k], contest.linear_fits[k], _STARTS, recipes.index(recipe), k)
        contest.watch.advance(1 / jobs)
        return team

    def loss(chosen: Sequence[Recipe], count: int) -> float:
        """The geometric mean over folds: a fifth with a unique event must not decide alone."""
        members = [[m.padded for recipe in chosen for m in teams[recipe, k]] for k in range(count)]
        return float(
            np.exp(np.mean(np.log([f.loss(*m) for f, m in zip(folds, members, strict=False)])))
        )

    field = recipes
    for count in (min(_FIRST_FOLDS, len(folds)), len(folds)):
        pending = [(r, k) for r in field for k in range(count) if (r, k) not in teams]
        teams |= zip(pending, on_all_cores(train, pending), strict=True)
        field = sorted(field, key=lambda recipe: loss([recipe], count))[:_SURVIVORS]

    best = loss(field[:1], len(folds))
    chosen = [r for r in field[:_RECIPES_KEPT] if loss([r], len(folds)) <= 2 * best] or field[:1]

    def members(course: Course, learners: list[Learner]) -> list[Network]:
        return on_all_cores(lambda m: course.with_observer(m, np.inf).network, learners)

    judged = [
        members(course, [m for recipe in chosen for m in teams[recipe, k]])
        for k, course in enumerate(courses)
    ]

    def finish() -> list[Network]:
        whole = Course(survey, contest.data)
        final = on_all_cores(
            lambda r: _team(r, whole, contest.linear, _FINAL_STARTS, recipes.index(r), len(folds)),
            chosen,
        )
        networks = members(whole, [member for team in final for member in team])
        return judged[0] if survey.stop() else networks

    curve = [loss(chosen[: i + 1], len(folds)) for i in range(len(chosen))]
    forms = [member.form for recipe in chosen for member in teams[recipe, 0]]
    return Outcome(forms, judged, curve, finish)


def _recipes(survey: Survey) -> list[Recipe]:
    linear, recipes = survey.contest.linear, []
    for caution in _CAUTIONS:
        recipes.append(
            Recipe(Form(linear.model.order, _HIDDEN, "full", True, linear.kind, caution), True)
        )
        for order in survey.plain_orders([1, 2, 3]):
            for poles in survey.poles(order, None):
                recipes.append(Recipe(Form(order, _HIDDEN, "full", True, poles, caution), False))
    # Linear dynamics under a nonlinear sensor.
    return recipes + [
        recipe._replace(form=recipe.form._replace(wiring="output"))
        for recipe in recipes
        if recipe.form.caution == _CAUTIONS[0]
    ]


def _team(
    recipe: Recipe, course: Course, linear: LinearFit, starts: int, *seed: int
) -> list[Learner]:
    """The best few of several starts, by their cost on the training data alone."""
    survey, form, origin = course.survey, recipe.form, None
    if recipe.from_linear:
        form, origin = form._replace(order=linear.model.order), linear
    room = max(form.order, *survey.plain_orders([3])), _HIDDEN
    length = np.clip(30 / survey.step(form), 100, 250)
    short, long = course.windows(length / 2, least=14), course.windows(length, least=14)
    first = survey.learner(form, origin, room, *seed, 0)
    affordable = _WORK / (first.work(long) * sum(_ITERATIONS))
    starts = int(np.clip(affordable, 1, _STARTS) * starts / _STARTS)
    brief, full = (max(int(count * min(affordable, 1)), 3) for count in _ITERATIONS)

    learners = [first, *(survey.learner(form, origin, room, *seed, i) for i in range(1, starts))]
    learners = sorted(
        (m.training(short, brief, survey.stop)[-1] for m in learners), key=lambda m: m.cost
    )
    kept = learners[: max(starts // 2, _MEMBERS)]
    learners = sorted((m.training(long, full, survey.stop)[-1] for m in kept), key=lambda m: m.cost)
    return ([m for m in learners if course.filters_safely(m)] or learners[:1])[:_MEMBERS]
