"""The ground on which candidate models are compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..compiler.cpu.runner import CpuRunner
from ..data.dataset import Dataset
from ..graphs.losses import prediction_loop
from ..linear import LinearFit, fit_linear
from ..training.observers import Network
from .holdout import Holdout, holdouts, in_sample, trial
from .watch import Watch, on_all_cores

# A free run says little of an unstable plant, or of one with no input; short forecasts do.
_SHORT_HORIZON = 8
# One fifth of so few samples is too noisy a judge, so each fifth takes a turn.
_CROSS_VALIDATED = range(150, 4001)


class Request(NamedTuple):
    """What the user passed to `fit`."""

    method: str
    order: int | None
    horizon: int | None
    seed: int
    device: str


def runner(network: Network) -> CpuRunner:
    return CpuRunner(prediction_loop(network.architecture, "float64"), network.weights)


class Fold:
    """One split of the data, and the free runs that judge a model on it."""

    def __init__(self, holdout: Holdout, horizon: int | None) -> None:
        self.train, self.held = holdout
        self.trial = trial(self.held, horizon)

    def predictions(self, network: Network) -> np.ndarray:
        return runner(network).run(self.trial.u, self.trial.fed).output

    def loss(self, *members: Network) -> float:
        """The held-out mean squared error of a model, or of the mean of several."""
        return self.trial.loss(np.mean([self.predictions(member) for member in members], axis=0))


@dataclass(frozen=True)
class Contest:
    """Whitened data, their splits, and the linear fit, which tells what kind of plant it is."""

    data: Dataset
    request: Request
    watch: Watch

    @cached_property
    def _holdouts(self) -> list[Holdout]:
        searches = self.request.method in ("auto", "residual")
        most = 5 if searches and self.data.samples in _CROSS_VALIDATED else 1
        return holdouts(self.data, most) or [in_sample(self.data)]

    @property
    def holds_out(self) -> bool:
        """Whether any part of the data could be spared for judging."""
        return self._holdouts[0].train is not self.data

    @cached_property
    def linear(self) -> LinearFit:
        order = None if self.request.method == "rnn" else self.request.order
        return self._fit_linear(self._holdouts[0], order)

    def linear_fit(self, order: int, fold: Fold) -> LinearFit:
        """A linear model of this order; the chosen one, if the fold is too short or time is up."""
        if self.watch.stop() or (fold is self.folds[0] and order == self.linear.model.order):
            return self.linear
        try:
            return self._fit_linear(Holdout(fold.train, fold.held), order)
        except ValueError:
            return self.linear

    def _fit_linear(self, holdout: Holdout, order: int | None) -> LinearFit:
        train, held = holdout
        u, y, _ = zip(*held, strict=True)
        return fit_linear(train.u, train.y, u, y, order, self.watch.stop)

    @property
    def horizon(self) -> int | None:
        """After how many samples a held-out free run begins again; None for never."""
        short = self.linear.kind == "unstable" or not self.data.inputs
        return self.request.horizon or (_SHORT_HORIZON if short else None)

    @cached_property
    def folds(self) -> list[Fold]:
        return [Fold(holdout, self.horizon) for holdout in self._holdouts]

    @cached_property
    def linear_fits(self) -> list[LinearFit]:
        """One for each fold, all of one order."""
        return on_all_cores(lambda fold: self.linear_fit(self.linear.model.order, fold), self.folds)


class Finished(NamedTuple):
    network: Network
    description: str
    order: int


class Candidate(NamedTuple):
    """The best model of one family.

    Attributes
    ----------
    judged
        For each of the first folds, the model as trained without that fold's held-out samples:
        the source of scores and intervals.
    curve
        Held-out losses along its training.
    finish
        Makes the final model, which may learn from the held-out samples too.
    """

    method: str
    judged: Sequence[Network]
    curve: Sequence[float]
    finish: Callable[[], Finished]
