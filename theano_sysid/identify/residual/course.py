"""The least-squares problems that one set of records offers."""

import copy
from dataclasses import replace

import numpy as np

from ...data.dataset import Dataset
from ...linear.limits import subset
from ...training.objective import Objective, Rhythm
from ...training.residual import LANES, Learner, Windows
from ...training.windows import RecordTable
from ..contest import runner
from ..gaps import with_best_skip
from ..holdout import typical_length, warm_up
from .survey import Survey

_MOST_SAMPLES = 200_000
_LONGEST_WINDOW = 20_000
_REDRAWN = 0.3
_CHECKED_RECORDS, _CHECKED_SAMPLES = 50, 50_000
_GAPS = (0.07, 0), (0.01, 1), (0.01, 4), (0.01, 11)


class Course:
    def __init__(self, survey: Survey, data: Dataset) -> None:
        if data.samples > _MOST_SAMPLES:
            data = data.with_records(*map(list, subset(data.u, data.y, _MOST_SAMPLES)))
        self.survey, self.data, self.samples = survey, data, data.samples
        self.typical = typical_length(data)
        self.warm = max(min(warm_up(survey.longest), self.typical // 3), 1)
        self.table = RecordTable(
            data, min(self.typical, _LONGEST_WINDOW) + 2 * self.warm, "float64"
        )
        lengths = self.table.lengths
        longest = np.argsort(-lengths, kind="stable")[:_CHECKED_RECORDS]
        longest = longest[np.cumsum(lengths[longest]) - lengths[longest] < _CHECKED_SAMPLES]
        self._checked = [
            (data.u[i][:_CHECKED_SAMPLES], data.y[i][:_CHECKED_SAMPLES]) for i in longest
        ]

    def windows(self, length: float, samples: float = np.inf, least: int = LANES) -> Windows:
        """Free runs of up to `length` steps, that score up to `samples` samples in all."""
        horizon = self.survey.contest.horizon
        if horizon:
            # Shorter forecasts stand for shorter runs, in windows long enough to train the gain.
            horizon, length = max(int(horizon * min(length / 400, 1)), 1), max(200, 4 * horizon)
        length = min(length, _LONGEST_WINDOW, samples / LANES, self.typical - self.warm)
        objective = Objective(self.warm, max(int(length), 1), Rhythm.of_forecasts(horizon))
        return self._covering(objective, least, samples)

    def _covering(self, objective: Objective, least: int, samples: float) -> Windows:
        most = LANES * max(int(min(samples, 1e9) / objective.length / LANES), 1)
        return Windows(self.table, objective, objective.covering(self.table, least, most))

    def with_observer(self, learner: Learner, samples: float) -> Learner:
        """Tune the gains to set the state from few measurements or many, and to predict."""
        long = self.windows(400, samples, 2 * LANES)
        brief = long.objective._replace(
            warm=min(16, self.warm), length=min(200, long.objective.length)
        )
        problems = [(0.5, long), (0.4, self._covering(brief, 4 * LANES, samples))]
        # Feeding every sample, and every few: a gain tuned to the first alone can diverge on gaps.
        for share, gap in _GAPS:
            objective = long.objective._replace(rhythm=Rhythm(gap, 1))
            if not gap or self.survey.contest.horizon is None:
                problems.append((share, self._covering(objective, LANES, samples / 4)))
        tuned = learner.with_observer(problems, 30, self.survey.stop)
        # Whole records can show a slow growth that windows do not.
        for option in [m for m in tuned.calmed() if self.filters_safely(m)] or [tuned]:
            network, bears_gaps = with_best_skip(option.padded, self.data)
            # A plant that is fit for forecasts may be unstable, and then needs all of its gain.
            if bears_gaps or self.survey.contest.horizon:
                break
        return replace(tuned, padded=network)

    def probe(self) -> RecordTable:
        """The table with a part of each input redrawn: the same spectrum, with other phases."""
        probe, rng = copy.deepcopy(self.table), np.random.default_rng(0)
        for first, length in zip(probe.firsts, probe.lengths, strict=True):
            u = probe.rows[first : first + length, : self.survey.contest.data.inputs]
            spectrum = np.fft.rfft(u, axis=0)
            redrawn = np.fft.irfft(
                spectrum * np.exp(2j * np.pi * rng.random(spectrum.shape)), length, 0
            )
            u[:] = np.sqrt(1 - _REDRAWN**2) * u + _REDRAWN * redrawn
        return probe

    def filters_safely(self, learner: Learner) -> bool:
        """Whether a model that is fed every measurement predicts about as well as in training."""
        run, squares = runner(learner.padded), []
        for u, y in self._checked:
            errors = (run.run(u[None], y[None]).output[0] - y)[self.warm :]
            squares.append(errors[~np.isnan(y[self.warm :])] ** 2)
        return bool(np.concatenate(squares).mean() < 4 * learner.mean_square + 1e-3)
