"""The comparison of models: by held-out error, and where that cannot tell, by probability."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..families.family import BLOCKS_A_FOLD, FOLDS, Trial
from ..optimise.noise import correlation_length

# The jackknife's own rounding reaches this squared error, so smaller ones are all alike.
_RESOLUTION = 1e-12
# The best of many models gains about this many independent errors' worth by luck alone.
_LUCK = 4.0
# A fold's mean error counts by this factor. There are only so many of them, and a slow mode can
# fit them all as a clock would, so slow dynamics are left mostly to the likelihood.
_LEVEL_WEIGHT = 0.3
# A slow pole that is missing costs little, and a false one ramps for ever. So each must lower the
# held-out error by a tenth, or the one-step error by a hundredth.
_SLOW_LOSS, SLOW_DEVIANCE = 0.2, 0.02
# The independent errors that luck explains for the best of a family, which tries about 200 models.
_EXPLAINED = 2 * np.log(200)
# A factor in the squared error that is no luck, however little the data show.
_DECISIVE = 100.0
# A model that fails in one block alone has a large standard error, which is no excuse.
_MOST_DOUBT = 0.2
# So many standard errors keep a model out of a mean, and so does this factor in the squared error.
_CLEARLY, _FAR_WORSE = 4.0, 5.0
# Under feedback the input gives the disturbance away, so a wrong model has the better free run.
# Only a gain past this factor in the squared error then counts.
_FEEDBACK_GAIN = 4.0
# In the log of the squared one-step error: more than a better model of the noise would gain.
_LIKELIER = 0.1


class Estimate(NamedTuple):
    """For each output, a root mean square error and its standard error."""

    rmse: np.ndarray
    standard_error: np.ndarray


def _by_group(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    columns = np.nan_to_num(values).T
    return np.transpose([np.bincount(groups, each, FOLDS * BLOCKS_A_FOLD) for each in columns])


class Scored:
    """A trial's squared held-out errors, summed in each block: `totals`, and weighted `sums`."""

    def __init__(self, trial: Trial, blocks: np.ndarray) -> None:
        self.trial = trial
        errors = np.where(blocks[:, None] >= 0, trial.held_out, np.nan)
        measured, blocks = np.isfinite(errors), blocks.clip(0)
        folds = blocks // BLOCKS_A_FOLD
        self.counts = _by_group(measured, blocks)
        means = _by_group(errors, folds) / np.maximum(_by_group(measured, folds), 1)
        self._errors = errors - (1 - _LEVEL_WEIGHT) * means[folds]
        self.totals, self.sums = (
            _by_group(e**2 + _RESOLUTION, blocks) for e in (errors, self._errors)
        )
        self.sums += self.counts * trial.doubt

    @cached_property
    def loss(self) -> float:
        """The mean over the outputs of the log mean square error."""
        return self.loss_on(self.counts > 0)

    @property
    def mean_squares(self) -> np.ndarray:
        return self.totals.sum(axis=0) / self.counts.sum(axis=0)

    def loss_on(self, cells: np.ndarray) -> float:
        sums, counts = (self.sums * cells).sum(axis=0), (self.counts * cells).sum(axis=0)
        return float(np.log(sums[counts > 0] / counts[counts > 0]).mean()) if counts.any() else 0.0

    @cached_property
    def independent(self) -> float:
        """How many independent errors its held-out errors are worth."""
        return float((self.counts.sum(axis=0) / correlation_length(self._errors)).sum()) or 1.0

    def behind(self, other: "Scored") -> tuple[float, float]:
        """How far its loss is above the other's on common blocks, and the standard error."""
        common = (self.counts > 0) & (other.counts > 0)
        ours, theirs = (
            each.sums * common / ((each.sums * common).sum(axis=0) + 1e-300)
            for each in (self, other)
        )
        spread = np.linalg.norm((ours - theirs).mean(axis=1))
        return self.loss_on(common) - other.loss_on(common), float(spread)


def _gap(one: Scored, other: Scored) -> float:
    return one.behind(other)[0] + _SLOW_LOSS * (one.trial.slow_poles - other.trial.slow_poles)


def _deviance(scored: Scored) -> float:
    return scored.trial.deviance + SLOW_DEVIANCE * scored.trial.slow_poles * scored.counts.sum()


class Comparison(NamedTuple):
    """`blocks` gives the block of each held-out error.

    `excursions` counts the independent values of the signals: the conditions that the data show.
    """

    blocks: np.ndarray
    feedback: bool
    excursions: float = np.inf

    def score(self, trial: Trial) -> Scored:
        return Scored(trial, self.blocks)

    def is_tied(self, one: Scored, best: Scored) -> bool:
        """Whether the data cannot tell that `best` is better."""
        # The jackknife does not see that each further parameter was searched for.
        searched = _LUCK + 2 * max(best.trial.parameters - one.trial.parameters, 0)
        luck = min(one.behind(best)[1], _MOST_DOUBT) + min(searched / best.independent, 1)
        return _gap(one, best) <= luck + self.feedback * np.log(_FEEDBACK_GAIN)

    def least_gain(self, simple: Scored, judged: float = 1.0) -> float:
        """What the best of a family of richer models must gain in loss on a simpler one.

        By luck it explains about `_EXPLAINED` of the simple one's independent errors, or of
        the conditions met, if those are fewer. Outside those, a richer model strays further.
        The richer one is judged on this share of the samples.
        """
        luck = _EXPLAINED / min(simple.independent, self.excursions) / judged
        return -np.log(max(1 - luck, 1 / _DECISIVE)) + self.feedback * np.log(_FEEDBACK_GAIN)

    def beats(self, rich: Scored, simple: Scored) -> bool:
        # Networks are charged no doubt, so here their rival is not either.
        simple = self.score(simple.trial._replace(doubt=0.0))
        gap, standard_error = simple.behind(rich)
        judged = min(rich.counts.sum() / simple.counts.sum(), 1)
        return gap > min(standard_error, _MOST_DOUBT) + self.least_gain(simple, judged)

    def is_likelier(self, rich: Scored, simple: Scored) -> bool:
        """Whether its one-step predictions are clearly better, with its parameters paid for.

        That counts for nothing among so few conditions that a network could learn each by heart.
        """
        gain = (simple.trial.deviance - rich.trial.deviance) / simple.counts.sum()
        return gain > _LIKELIER and self.excursions > _EXPLAINED

    def rank(self, field: Sequence[Scored]) -> Iterator[Scored]:
        """Each is the most probable of those that are tied with the best that is left."""
        left = list(field)
        while left:
            best = left[0]
            for other in left[1:]:
                best = other if _gap(other, best) < 0 else best
            tied = [each for each in left if self.is_tied(each, best)] or [best]
            first = min(tied, key=lambda each: (_deviance(each), each.loss))
            left.remove(first)
            yield first

    def averaged(self, members: Sequence[Scored]) -> Scored:
        """The mean of several models, as the first one's trial."""
        trials = [member.trial for member in members]
        errors = np.mean([trial.held_out for trial in trials], axis=0)
        return self.score(trials[0]._replace(held_out=errors))

    def team(self, ranking: Sequence[Scored], most: int) -> list[Scored]:
        """The first, and the next that are not clearly worse.

        The first owes some of its lead to luck, and models that err apart make a better mean.
        """
        gaps, errors = np.transpose([each.behind(ranking[0]) for each in ranking])
        allowed = np.minimum(self.least_gain(ranking[0]) + _CLEARLY * errors, np.log(_FAR_WORSE))
        return [ranking[i] for i in np.flatnonzero(gaps <= allowed)[:most]]


def estimate(winner: Scored, rivals: Sequence[Scored]) -> Estimate:
    """The winner's held-out error, raised by what choosing the best of `rivals` gains by luck.

    That gain is measured by choosing without each fold in turn, and scoring on it.
    """
    complete = [each for each in rivals if np.array_equal(each.counts > 0, winner.counts > 0)]
    complete = [each for each in complete if each.loss <= winner.loss + 2 * _MOST_DOUBT]
    folds, nested = np.arange(len(winner.counts)) // BLOCKS_A_FOLD, np.zeros(winner.sums.shape)
    for fold in range(FOLDS):
        others = (folds != fold)[:, None]
        chosen = min(complete, key=lambda each: each.loss_on(others))
        nested[folds == fold] = chosen.sums[folds == fold]
    best = min(complete, key=lambda each: each.loss).sums.sum(axis=0)
    total, counts = winner.totals.sum(axis=0), winner.counts.sum(axis=0)
    rmse = np.sqrt(total / counts * np.maximum(nested.sum(axis=0) / best, 1))
    scatter = np.linalg.norm(winner.totals / total - winner.counts / counts, axis=0)
    return Estimate(rmse, rmse * np.maximum(scatter, np.sqrt(2 / winner.independent)) / 2)
