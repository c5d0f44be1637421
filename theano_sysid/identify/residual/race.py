"""The search on long records: many starts on a sample of the data, fewer and fewer on more."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.dataset import Dataset
from ...training.observers import Network
from ...training.residual import Learner, Windows
from ..contest import Fold
from ..holdout import Holdout, Stretch, longest_record
from ..linear_candidate import kalman_predictor
from ..watch import on_all_cores
from .course import Course
from .line_up import line_up
from .survey import Outcome, Survey

_QUARTER_FINALISTS, _FINALISTS = 8, 2
_SMALL_FINALISTS, _SMALL_SIZE = 5, 60
_CHECK_EVERY = 8
_OBSERVER_SAMPLES = 16_000
_JUDGED_SAMPLES = 100_000
# Fewer independent held-out errors than this, as under slow disturbances, rank models by luck.
_LEAST_INDEPENDENT = 100


class _Round(NamedTuple):
    """The length of the free runs, and the most samples, multiply-adds and steps for an entrant."""

    length: float
    samples: float
    work: float
    iterations: int


# Short runs first: their cost has fewer valleys.
_OPENING = _Round(60, 4000, 1.2e10, 30)
_HEATS = _Round(500, 8000, 3e10, 70)
_QUARTER_FINAL = _Round(4000, 16_000, 1.2e11, 120)
_SEMI_FINAL = _Round(4000, 32_000, 3.5e11, 150)
_FINAL = _Round(4000, np.inf, 7e11, 150)
_FINISH = _Round(4000, np.inf, 4e11, 60)


class _Entrant(NamedTuple):
    """`risk` is the held-out loss plus the variance that the data leave on somewhat new inputs."""

    learner: Learner
    curve: tuple[float, ...] = ()
    risk: float = np.inf
    windows: Windows | None = None


def eliminate(survey: Survey) -> Outcome:
    contest = survey.contest
    fold, course = contest.folds[0], Course(survey, contest.folds[0].train)
    probe, through = course.probe(), _run_through(course, fold.train)
    flatters = survey.held_out_flatters()

    def run(field: Sequence[_Entrant], stage: _Round, share: float) -> list[_Entrant]:
        def train(entrant: _Entrant) -> _Entrant:
            learner, windows = _trained(entrant.learner, course, stage, fold)
            contest.watch.advance(share / len(field))
            loss = fold.loss(learner.padded)
            return _Entrant(learner, (*entrant.curve, loss), loss, windows)

        def doubted(entrant: _Entrant) -> _Entrant:
            learner, _, risk, windows = entrant
            if windows and np.isfinite(risk) and not survey.stop():
                independent = windows.samples / _correlation_length(fold, learner)
                risk += learner.variance(windows, probe) / independent
                if learner.form.poles == "integrating" and stage is not _HEATS:
                    risk += through.loss(learner.padded)
            return entrant._replace(risk=risk)

        if survey.stop() and field[0].curve:
            return list(field)
        # The largest first, so that no core is left waiting for it.
        field = on_all_cores(train, sorted(field, key=lambda entrant: -entrant.learner.size))
        if contest.horizon is None and stage is not _OPENING:
            leader = min(field, key=lambda entrant: entrant.risk).learner
            if flatters or _independent_errors(fold, leader) < _LEAST_INDEPENDENT:
                field = on_all_cores(doubted, field)
        return sorted(field, key=lambda entrant: entrant.risk)

    field = run([_Entrant(learner) for learner in line_up(survey)], _OPENING, 0.05)
    field = run(field, _HEATS, 0.2)
    if _hopeless(survey, field):
        networks = [field[0].learner.network]
        return Outcome([networks], list(field[0].curve), lambda: networks)
    field = run(field[:_QUARTER_FINALISTS], _QUARTER_FINAL, 0.25)
    leaders, rng = _leaders(field), np.random.default_rng([contest.request.seed, 1])
    larger = [e._replace(learner=e.learner.grown(2 * e.learner.form.hidden, rng)) for e in leaders]
    field = run([*leaders, *larger[:_FINALISTS]], _SEMI_FINAL, 0.25)
    best, *others = run(_leaders(field), _FINAL, 0.25)

    finalists = [best.learner, *(e.learner for e in others if e.risk <= 3 * best.risk)]
    team = on_all_cores(lambda learner: course.with_observer(learner, _OBSERVER_SAMPLES), finalists)
    team = [learner for learner in team if course.filters_safely(learner)] or team
    # Several models cost more to run than one, so their mean must do better, or average out drift.
    better = fold.loss(*(learner.padded for learner in team)) < fold.loss(team[0].padded)
    if not (better or best.learner.form.poles == "integrating"):
        team = team[:1]

    def finish() -> list[Network]:
        whole = Course(survey, contest.data)
        judge = _run_through(whole, contest.data)

        def refine(learner: Learner) -> Network:
            learner, _ = _trained(learner, whole, _FINISH, judge)
            return whole.with_observer(learner, _OBSERVER_SAMPLES).network

        return on_all_cores(refine, team)

    return Outcome([[learner.network for learner in team]], list(best.curve), finish)


def _leaders(field: Sequence[_Entrant]) -> list[_Entrant]:
    """The first few; small models are cheap, and more of them go on."""
    further = field[_FINALISTS:_SMALL_FINALISTS]
    return [*field[:_FINALISTS], *(e for e in further if e.learner.size <= _SMALL_SIZE)]


def _run_through(course: Course, data: Dataset) -> Fold:
    """A judge that runs through the longest record, in which any drift shows."""
    u, y = (signal[:_JUDGED_SAMPLES] for signal in longest_record(data))
    return Fold(Holdout(data, [Stretch(u, y, course.warm)]), course.survey.contest.horizon)


def _hopeless(survey: Survey, field: Sequence[_Entrant]) -> bool:
    """Whether "auto" may drop them all: they fit even their own data no better than linearly."""
    contest = survey.contest
    if contest.request.method != "auto" or survey.stop():
        return False
    linear = contest.folds[0].loss(kalman_predictor(contest.linear.model, contest.folds[0].train))
    return all(min(e.curve[-1], e.learner.mean_square) > 0.9 * linear for e in field)


def _trained(
    learner: Learner, course: Course, stage: _Round, judge: Fold
) -> tuple[Learner, Windows]:
    """The learner after a round, and the windows that pin its dynamics down."""
    samples = min(stage.samples, course.samples)
    shortfall = stage.work / learner.work(course.windows(stage.length, samples)) / 8
    if shortfall < 1:  # a large model: fewer samples, so that it still takes some steps
        samples *= max(shortfall, 0.1)
    else:
        samples = stage.samples
    lengths = [min(stage.length, course.samples / 3)]
    # Errors pile up in an integrator, so long runs hold few independent ones. Short runs then
    # pin down the dynamics, and long ones the drift.
    if learner.form.poles == "integrating" and stage.length > _HEATS.length:
        lengths = [_HEATS.length, max(stage.length, 0.7 * course.typical)]
    blend = [(1 / len(lengths), course.windows(length, samples)) for length in lengths]
    work = sum(learner.work(windows) for _, windows in blend)
    iterations = int(np.clip(stage.work / work, 2, stage.iterations))
    states = learner.training(blend, iterations, course.survey.stop)
    return (states[-1] if stage is _OPENING else _last_sound(states, judge)), blend[0][1]


def _last_sound(states: Sequence[Learner], fold: Fold) -> Learner:
    """The last state whose held-out loss is the best, up to chance.

    Weights that have only noise left to fit can wreck runs that are longer than the windows.
    """
    checked = [*states[:-1:_CHECK_EVERY], states[-1]]
    losses = np.array([fold.loss(state.padded) for state in checked])
    if not np.isfinite(losses.min()):
        return states[-1]
    spread = np.sqrt(2 / _independent_errors(fold, checked[losses.argmin()]))
    return checked[np.flatnonzero(losses <= losses.min() * np.exp(2 * spread))[-1]]


def _independent_errors(fold: Fold, learner: Learner) -> float:
    return np.count_nonzero(~np.isnan(fold.trial.target)) / _correlation_length(fold, learner)


def _correlation_length(fold: Fold, learner: Learner) -> float:
    """How many held-out errors are worth one independent one: Σ autocorrelation², by Parseval."""
    errors = np.nan_to_num(fold.predictions(learner.padded) - fold.trial.target)
    power = np.abs(np.fft.fft(errors / max(np.abs(errors).max(), 1e-300), axis=1)) ** 2
    # A periodogram's square is twice that of the spectrum, on average.
    return max(float(np.mean(power**2) / (2 * power.mean() ** 2 + 1e-300)), 1.0)
