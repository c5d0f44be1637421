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

_HIDDEN, _LARGEST_ORDER = 5, 20
_CAUTIONS = 40.0, 300.0
_FIRST_FOLDS, _SURVIVORS, _RECIPES_KEPT = 2, 6, 3
_MEMBERS = 3
_STARTS, _FINAL_STARTS = 8, 24
_ITERATIONS = 20, 40
_WORK = 3.4e10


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

    def train(job: tuple[Recipe, int]) -> None:
        recipe, k = job
        team = _team(recipe, courses[k], contest.linear_fits[k], _STARTS, recipes.index(recipe), k)
        # A team that was cut short is kept only so that there is one.
        if not survey.stop() or job == (recipes[0], 0):
            teams[job] = team
        contest.watch.advance(1 / jobs)

    def loss(chosen: Sequence[Recipe], count: int) -> float:
        """The geometric mean over folds: a fifth with a unique event must not decide alone."""
        losses = [
            fold.loss(*(member.padded for recipe in chosen for member in teams[recipe, k]))
            for k, fold in enumerate(folds[:count])
        ]
        return float(np.exp(np.mean(np.log(losses))))

    field, count = recipes, 0
    for k in range(len(folds)):
        on_all_cores(train, [(recipe, k) for recipe in field])
        done = [recipe for recipe in field if (recipe, k) in teams]
        if k and done != field:
            break
        count = k + 1
        losses = {recipe: loss([recipe], count) for recipe in done}
        field = sorted(done, key=losses.__getitem__)
        field = field[: _SURVIVORS if count >= _FIRST_FOLDS else None]
    best = loss(field[:1], count)
    chosen = [field[0], *(r for r in field[1:_RECIPES_KEPT] if loss([r], count) <= 2 * best)]

    def members(course: Course, learners: list[Learner]) -> list[Network]:
        return on_all_cores(lambda m: course.with_observer(m, np.inf).network, learners)

    judged = [members(courses[k], [m for r in chosen for m in teams[r, k]]) for k in range(count)]

    def finish() -> list[Network]:
        whole = Course(survey, contest.data)
        final = on_all_cores(
            lambda r: _team(r, whole, contest.linear, _FINAL_STARTS, recipes.index(r), len(folds)),
            chosen,
        )
        return judged[0] if survey.stop() else members(whole, [m for team in final for m in team])

    return Outcome(judged, [loss(chosen[: i + 1], count) for i in range(len(chosen))], finish)


def _recipes(survey: Survey) -> list[Recipe]:
    linear = survey.contest.linear
    starts = [(linear.model.order, linear.kind, True)] * (linear.model.order <= _LARGEST_ORDER)
    for order in survey.plain_orders([2, 1, 3]):
        starts += [(order, poles, False) for poles in survey.poles(order, None)]
    recipes = [
        Recipe(Form(order, _HIDDEN, "full", True, poles, caution), from_linear)
        for caution in _CAUTIONS
        for order, poles, from_linear in starts
    ]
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
        (m.training([(1, short)], brief, survey.stop)[-1] for m in learners), key=lambda m: m.cost
    )
    kept = learners[: max(starts // 2, _MEMBERS)]
    learners = sorted(
        (m.training([(1, long)], full, survey.stop)[-1] for m in kept), key=lambda m: m.cost
    )
    return ([m for m in learners if course.filters_safely(m)] or learners[:1])[:_MEMBERS]
