"""What a record and its linear model suggest: time scales, orders, starts and windows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...data.dataset import Dataset
from ...linear import LinearFit
from ...linear.limits import subset
from ...linear.poles import PoleRule
from ...training.objective import Objective
from ...training.observers import Network
from ...training.residual import Form, Learner, Windows
from ...training.starts import linear_start, plain_start
from ...training.windows import RecordTable
from ..contest import Contest, runner
from ..holdout import warm_up

_MOST_SAMPLES = 200_000
_LONGEST_WINDOW = 4000
_LANES = 8


class Outcome(NamedTuple):
    """What a search found: its members' forms, and as in `Candidate`, with lists of members."""

    forms: list[Form]
    judged: list[list[Network]]
    curve: list[float]
    finish: Callable[[], list[Network]]


class Recipe(NamedTuple):
    """A form, and whether it starts from the linear model of its order or from nothing."""

    form: Form
    from_linear: bool


class Survey:
    def __init__(self, contest: Contest) -> None:
        self.contest, self.stop = contest, contest.watch.stop
        self.kind = contest.linear.kind
        self.longest = max(map(len, contest.data.y))
        moduli = np.sort(np.abs(contest.linear.model.poles))
        # The time constant of the slowest pole.
        self.memory = -1 / np.log(np.clip(moduli[-1], 0.1, 1 - 1e-9))
        self._changes = self._linear_changes()

    def _linear_changes(self) -> list[float]:
        """The spread of the linear model's output, and of its first and second differences."""
        contest = self.contest
        u, y = (records[0][:20_000] for records in _longest_record(contest.folds[0].train))
        network = linear_start(contest.linear.model, contest.folds[0].train, False)
        fed = y if contest.horizon else np.where(np.arange(len(y))[:, None] < 20, y, np.nan)
        y_hat = runner(network).run(u[None], fed[None]).output[0, min(20, len(y) // 2) :]
        return [max(float(np.diff(y_hat, k, axis=0).std()), 1e-6) for k in range(3)]

    def step(self, form: Form) -> float:
        """About how far the state moves in a sample, as a share of its range."""
        k = form.poles == "integrating"
        return float(np.clip(np.nan_to_num(2 * self._changes[k + 1] / self._changes[k]), 0.01, 1))

    def linear_orders(self) -> list[int]:
        """The least order that does nearly as well as the best, and the order that was chosen."""
        linear = self.contest.linear
        best = min(linear.order_scores.values())
        enough = [order for order, loss in linear.order_scores.items() if loss <= 1.15 * best]
        return sorted({min([*enough, linear.model.order]), linear.model.order})

    def plain_orders(self, extra: Sequence[int]) -> list[int]:
        """Orders for starts from nothing: a state for each output, and `extra` more."""
        given, outputs = self.contest.request.order, self.contest.data.outputs
        return [given] if given else [min(outputs, 12) + more for more in extra]

    def plain_poles(self, order: int) -> list[str]:
        """The kinds of A to try from nothing; a slow pole and an integrator look alike."""
        data = self.contest.data
        integrates = self.kind == "integrating" and data.outputs == 1 and order > 1
        free = self.kind == "unstable" or (self.kind == "integrating" and not integrates)
        return ["unstable" if free else "stable", *["integrating"] * integrates]

    def learner(
        self, recipe: Recipe, linear: LinearFit | None, room: tuple[int, int], *seed: int
    ) -> Learner:
        """A recipe's random start number `seed`; `linear` is needed if it starts from there."""
        form, train = recipe.form, self.contest.folds[0].train
        integrating = form.poles == "integrating"
        if linear is not None and recipe.from_linear:
            model = PoleRule.for_length(form.poles, self.longest).enforce(linear.model)  # type: ignore[arg-type]
            start = linear_start(model, train, integrating)
        else:
            start = plain_start(train, form.order, self.step(form), integrating * self._changes[1])
        rng = np.random.default_rng([self.contest.request.seed, *seed])
        return Learner.begin(form, start, room, self.step(form), rng)


def _longest_record(data: Dataset) -> tuple[list[np.ndarray], list[np.ndarray]]:
    longest = int(np.argmax([len(y) for y in data.y]))
    return [data.u[longest]], [data.y[longest]]


class Course:
    """The windows that one set of records offers."""

    def __init__(self, survey: Survey, data: Dataset) -> None:
        if data.samples > _MOST_SAMPLES:
            data = data.with_records(*map(list, subset(data.u, data.y, _MOST_SAMPLES)))
        self.survey, self.samples = survey, data.samples
        lengths = np.array([len(y) for y in data.y])
        self.typical = int(lengths @ lengths / lengths.sum())
        self.warm = max(min(warm_up(survey.longest), self.typical // 3), 1)
        self.table = RecordTable(
            data, min(self.typical, _LONGEST_WINDOW) + 2 * self.warm, "float64"
        )

    def windows(self, length: float, samples: float = np.inf, least: int = _LANES) -> Windows:
        """Free runs of up to `length` steps, that score up to `samples` samples in all."""
        horizon = self.survey.contest.horizon
        length = min(length, _LONGEST_WINDOW, samples / _LANES, self.typical - self.warm)
        if horizon:
            length = min(length, max(horizon, 200))
        objective = Objective(self.warm, max(int(length), 1), horizon)
        return self._covering(objective, least, samples)

    def _covering(self, objective: Objective, least: int, samples: float) -> Windows:
        most = _LANES * max(int(min(samples, 1e9) / objective.length / _LANES), 1)
        return Windows(self.table, objective, objective.covering(self.table, least, most))

    def with_observer(self, learner: Learner, samples: float) -> Learner:
        """Tune the gains to set the state from few measurements or many, and to predict."""
        long = self.windows(400, samples, 2 * _LANES)
        brief = long.objective._replace(
            warm=min(16, self.warm), length=min(200, long.objective.length)
        )
        fed = long.objective._replace(horizon=0)
        problems = [
            (0.5, long),
            (0.4, self._covering(brief, 4 * _LANES, samples)),
            (0.1, self._covering(fed, _LANES, samples)),
        ]
        return learner.with_observer(problems, 20, self.survey.stop)

    def filters_safely(self, learner: Learner) -> bool:
        """Whether a model that is fed every measurement predicts about as well as in training."""
        inputs, rows = learner.padded.architecture.inputs, self.table.rows[:50_000]
        firsts = self.table.firsts[self.table.firsts < len(rows)][:50]
        run, squares = runner(learner.padded), []
        for first, length in zip(firsts, self.table.lengths, strict=False):
            u, y = np.hsplit(rows[first : first + length], [inputs])
            errors = (run.run(u[None], y[None]).output[0] - y)[self.warm :]
            squares.append(errors[~np.isnan(y[self.warm :])] ** 2)
        return bool(np.concatenate(squares).mean() < 4 * learner.mean_square + 1e-3)
