"""What the search and a family say to each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from ..data.whitening import Whitening
from ..equations.tracing import Traced
from ..graphs.architecture import Network
from ..linear.poles import Kind
from ..optimise.samples import Samples

FOLDS, BLOCKS_A_FOLD = 8, 2
C = TypeVar("C")


@dataclass(frozen=True)
class Known:
    """What the user said of the plant. None is for the data to tell."""

    order: int | None = None
    horizon: int | None = None
    at_rest: bool | None = None
    delay: tuple[int, ...] | None = None
    feedthrough: bool | None = None
    stable: bool | None = None
    equations: Traced | None = None


class UnstablePlant(Exception):
    """A family found that free runs cannot judge the plant, so the problem must be posed again."""


class Units(NamedTuple):
    """How whitened samples stand to the user's channels."""

    whitening: Whitening
    dt: float | None
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Inputs:
    """A way to feed the inputs to a model: delayed, and without the `ignored` directions."""

    raw: Samples
    delays: tuple[int, ...]
    ignored: np.ndarray

    @cached_property
    def projection(self) -> np.ndarray:
        # Rounded, so that an ignored input has no effect at all, however far it moves.
        return np.round(np.eye(len(self.delays)) - self.ignored.T @ self.ignored, 14)

    @cached_property
    def samples(self) -> Samples:
        return self.apply(self.raw)

    def apply(self, samples: Samples) -> Samples:
        late = samples.delayed(self.delays) if any(self.delays) else samples
        return Samples(late.u @ self.projection, late.y, late.bounds)


class Folds(NamedTuple):
    """The windows that a round trains on, and the block of each of their samples.

    `BLOCKS_A_FOLD` consecutive blocks form a fold. Block −1 is never held out.
    """

    windows: np.ndarray
    blocks: np.ndarray


class Validation(NamedTuple):
    """The user's own held-out records."""

    samples: Samples
    folds: Folds


@dataclass(frozen=True)
class Problem:
    """The data, and what is known or has been found of the plant before any model is fitted.

    Attributes
    ----------
    samples, measured
        The training records without any drift, and with it.
    informative
        Gives windows of about so many samples in all, where the most happens.
    least_samples
        Fewer than these cannot tell models of this plant apart.
    inputs
        The ways to feed the inputs that are worth a try, the plainest last.
    horizon
        Models are judged by forecasts of so many samples; None for free runs.
    at_rest
        The records begin at rest, or look so.
    """

    samples: Samples
    measured: Samples
    validation: Validation | None
    informative: Callable[[float], np.ndarray]
    least_samples: int
    inputs: Sequence[Inputs]
    known: Known
    horizon: int | None
    at_rest: bool
    feedback: bool
    unstable: bool
    highest_order: int
    seed: int
    device: str
    stop: Callable[[], bool]
    units: Units


class Trial(NamedTuple, Generic[C]):
    """A trained candidate, and how it did.

    Attributes
    ----------
    held_out
        For each sample of the folds, or of the validation records, its error when it was not
        trained on; NaN where there is none.
    fitted
        The mean square error of each output on the samples that were trained on.
    deviance
        Schwarz's criterion for its one-step predictions: the less, the more probable the model.
    parameters
        How many of its numbers the data determine.
    slow_poles
        How many of its poles are too slow for the records to show more than a few swings of.
    doubt
        What the uncertainty of its weights adds to each output's squared error, on other inputs.
    """

    candidate: C
    held_out: np.ndarray
    fitted: np.ndarray
    deviance: float
    parameters: float
    curve: tuple[float, ...] = ()
    slow_poles: int = 0
    doubt: np.ndarray | float = 0.0


class Round(NamedTuple):
    """Seconds of one core that a round may take, and how many candidates leave it."""

    seconds: float
    survivors: int


class Named(NamedTuple):
    """Parameters that mean something to the user: for each, its value, standard error and unit.

    `first_states` holds, for each named state, its value at the start of each experiment.
    """

    parameters: dict[str, list]
    correlations: list[list[float]]
    first_states: dict[str, list[float]] | None = None


class Finished(NamedTuple):
    """A model ready for use, on inputs that are `delays` samples late.

    `replicates` are what leaving out each fold would make of it, and for a mean of models, leaning
    towards each. `cold_loss` is the log mean square error of its runs on the training data, when
    its observer has to find the state.
    """

    network: Network
    replicates: list[Network]
    delays: tuple[int, ...]
    ignored: np.ndarray
    description: str
    order: int
    kind: Kind
    notes: tuple[str, ...] = ()
    cold_loss: float = -np.inf
    named: Named = Named({}, [])


class Family(Generic[C]):
    """One search's view of a family, whose candidates are of type `C`.

    `earlier` holds the trials of the linear family: the winner, then those of the first round.
    `alone` says that the user asked for this family.
    """

    method: ClassVar[str]
    most_states: ClassVar[int]
    # A nonlinear family starts from the linear models, and must do clearly better to be chosen.
    is_nonlinear: ClassVar[bool] = True
    # How many of its models may be averaged.
    most_members: ClassVar[int] = 1
    # About how many iterations a candidate needs in a round to show what it is worth.
    iterations: ClassVar[int] = 40

    def __init__(self, problem: Problem, earlier: Sequence[Trial], alone: bool) -> None:
        self.problem, self.earlier, self.alone = problem, earlier, alone

    @classmethod
    def objection(cls, known: Known, inputs: int, outputs: int) -> str | None:
        """Why the family cannot model such a plant, if it cannot."""
        return None

    def is_worth_trying(self) -> bool:
        """When it was not asked for, and the linear family has been tried."""
        return True

    def rounds(self, values: int) -> list[Round]:
        """The schedule for so many measured values."""
        raise NotImplementedError

    def propose(self, number: int, seconds: float, leaders: Sequence[C]) -> list[C]:
        """New candidates for a round: starts, and variations of those that lead so far."""
        raise NotImplementedError

    def ancestor(self, candidate: C) -> object:
        """The start that a candidate descends from, if variations of one start are much alike."""
        return id(candidate)

    def seconds(self, candidate: C, samples: int) -> float:
        """About how long an iteration takes. Budgets count this, and not the clock."""
        raise NotImplementedError

    def train(self, candidate: C, folds: Folds, seconds: float) -> Trial[C]:
        raise NotImplementedError

    def finish(self, members: Sequence[C]) -> Finished:
        """One model from one or more trained candidates."""
        raise NotImplementedError
