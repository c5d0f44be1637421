"""The search on long records: many starts on a sample of the data, fewer and fewer on more."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...training.observers import Network
from ...training.residual import Learner, Windows
from ..contest import Fold
from ..holdout import Holdout, Stretch, longest_record
from ..linear_candidate import kalman_predictor
from ..watch import on_all_cores
from .course import Course
from .line_up import line_up
from .survey import Outcome, Survey

_LONG_RUN = 4000
_CHECK_EVERY = 8
_OBSERVER_SAMPLES = 16_000
_JUDGED_SAMPLES = 100_000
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


def eliminate(survey: Survey) -> Outcome:
    contest = survey.contest
    fold, course = contest.folds[0], Course(survey, contest.folds[0].train)
    probe = course.probe()

    def run(
        field: Sequence[_Entrant], stage: _Round, length: float, share: float
    ) -> list[_Entrant]:
        def train(entrant: _Entrant) -> _Entrant:
            learner, windows = _trained(entrant.learner, course, stage, length, fold)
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
    field = run([_Entrant(learner) for learner in line_up(survey)], _OPENING, 60, 0.05)
    field = run(field, _HEATS, 500, 0.2)
    if _hopeless(survey, field):
        best = field[0]
        networks = [best.learner.network]
        return Outcome([networks], list(best.curve), lambda: networks)
    field = run(field[: _QUARTER_FINAL.entrants], _QUARTER_FINAL, _LONG_RUN, 0.25)
    leaders, rng = field[: _SEMI_FINAL.entrants], np.random.default_rng([contest.request.seed, 1])
    larger = [e._replace(learner=e.learner.grown(2 * e.learner.form.hidden, rng)) for e in leaders]
    field = run([*leaders, *larger], _SEMI_FINAL, _LONG_RUN, 0.25)
    field = run(field[: _FINAL.entrants], _FINAL, _LONG_RUN, 0.25)

    finalists = [e.learner for e in field[: _FINAL.entrants] if e.risk <= 2 * field[0].risk]
    team = on_all_cores(lambda learner: course.with_observer(learner, _OBSERVER_SAMPLES), finalists)
    team = [learner for learner in team if course.filters_safely(learner)] or team
    # Two models cost more to run than one, so their mean must be worth it.
    if not fold.loss(*(learner.padded for learner in team)) < 0.98 * fold.loss(team[0].padded):
        team = team[:1]

    def finish() -> list[Network]:
        whole = Course(survey, contest.data)
        u, y = (signal[:_JUDGED_SAMPLES] for signal in longest_record(contest.data))
        everything = Fold(Holdout(contest.data, [Stretch(u, y, whole.warm)]), contest.horizon)

        def refine(learner: Learner) -> Network:
            # An integrator's drift shows only in runs about as long as the record.
            drifts = learner.form.poles == "integrating"
            length = max(0.7 * whole.typical, _LONG_RUN) if drifts else _LONG_RUN
            learner, _ = _trained(learner, whole, _FINISH, length, everything)
            return whole.with_observer(learner, _OBSERVER_SAMPLES).network

        return on_all_cores(refine, team)

    return Outcome([[learner.network for learner in team]], list(field[0].curve), finish)


def _hopeless(survey: Survey, field: Sequence[_Entrant]) -> bool:
    """Whether "auto" may drop them all: they fit even their own data no better than linearly."""
    contest = survey.contest
    if contest.request.method != "auto" or survey.stop():
        return False
    linear = contest.folds[0].loss(kalman_predictor(contest.linear.model, contest.folds[0].train))
    return all(min(e.curve[-1], e.learner.mean_square) > 0.9 * linear for e in field)


def _trained(
    learner: Learner, course: Course, stage: _Round, length: float, fold: Fold
) -> tuple[Learner, Windows]:
    windows = course.windows(length, stage.samples)
    shortfall = stage.work / learner.work(windows) / 8
    if shortfall < 1:  # a large model: fewer samples, so that it still takes some steps
        windows = course.windows(length, min(stage.samples, course.samples) * max(shortfall, 0.1))
    iterations = int(np.clip(stage.work / learner.work(windows), 2, stage.iterations))
    states = learner.training(windows, iterations, course.survey.stop)
    return (states[-1] if stage is _OPENING else _last_sound(states, fold)), windows


def _last_sound(states: Sequence[Learner], fold: Fold) -> Learner:
    """The last state whose held-out loss is the best, up to chance.

    Weights that have only noise left to fit can wreck runs that are longer than the windows.
    """
    checked = [*states[:-1:_CHECK_EVERY], states[-1]]
    losses = np.array([fold.loss(state.padded) for state in checked])
    if not np.isfinite(losses.min()):
        return states[-1]
    scored = np.count_nonzero(~np.isnan(fold.trial.target))
    spread = np.sqrt(2 * _correlation_length(fold, checked[losses.argmin()]) / scored)
    return checked[np.flatnonzero(losses <= losses.min() * np.exp(2 * spread))[-1]]


def _correlation_length(fold: Fold, learner: Learner) -> float:
    """How many held-out errors are worth one independent one."""
    errors = np.nan_to_num(fold.predictions(learner.padded) - fold.trial.target)
    sums = np.add.reduceat(errors, np.arange(0, errors.shape[1], _CORRELATION_BLOCK), axis=1)
    return max(float(np.sum(sums**2) / max(np.sum(errors**2), 1e-300)), 1.0)
