"""The ground on which candidate models are compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..compiler.cpu.runner import CpuRunner
from ..data.dataset import Dataset
from ..graphs.losses import prediction_loop
from ..linear import LinearFit
from ..training.observers import Network
from ..training.windows import Trial
from .holdout import Holdout, Stretch, trial
from .watch import Watch

# A free run says little of an unstable plant, or of one with no input; short forecasts do.
_SHORT_HORIZON = 8


def runner(network: Network) -> CpuRunner:
    return CpuRunner(prediction_loop(network.architecture, "float64"), network.weights)


@dataclass(frozen=True)
class Contest:
    """Whitened data, their split, and the linear fit, which tells what kind of plant it is."""

    data: Dataset
    holdout: Holdout
    linear: LinearFit
    order: int | None
    seed: int
    device: str
    watch: Watch

    @property
    def horizon(self) -> int | None:
        """After how many samples a held-out free run begins again; None for never."""
        return _SHORT_HORIZON if self.linear.kind == "unstable" or not self.data.inputs else None

    @cached_property
    def trial(self) -> Trial:
        return trial(self.holdout.held, self.horizon)

    def predictions(self, network: Network) -> np.ndarray:
        return runner(network).run(self.trial.u, self.trial.fed).output

    def loss(self, network: Network) -> float:
        return self.trial.loss(self.predictions(network))


class Candidate(NamedTuple):
    """The best model of one family.

    Attributes
    ----------
    loss
        Its mean squared error on the contest's trial.
    curve
        Held-out losses along its training.
    judged
        Models, each with samples that it has not seen: the source of scores and intervals.
    finish
        Makes the final model, which may learn from the held-out samples too.
    """

    method: str
    description: str
    order: int
    loss: float
    curve: Sequence[float]
    judged: Sequence[tuple[Network, Sequence[Stretch]]]
    finish: Callable[[], Network]
