"""What every model is: one step, (state, u, y, measured) -> (next state, prediction)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from .loop import Shapes, States, Weights
from .symbolic import Tensor


@dataclass(frozen=True)
class Architecture:
    """The sizes and the step of a model, without the values of its weights."""

    inputs: int
    outputs: int

    @property
    def shapes(self) -> Shapes:
        """The shape of each weight."""
        raise NotImplementedError

    @property
    def fixed(self) -> frozenset[str]:
        """The weights that training leaves alone."""
        return frozenset()

    @property
    def state_sizes(self) -> tuple[int, ...]:
        """The length of each state vector. All start at zero; any counters come last."""
        raise NotImplementedError

    def step(
        self, p: Any, states: States, u: Tensor, y: Tensor, measured: Tensor
    ) -> tuple[States, Tensor]:
        """The next states, and this sample's prediction, made before `y` is seen.

        `y` counts where `measured` is 1, channel by channel, and is finite everywhere.
        """
        raise NotImplementedError


class Network(NamedTuple):
    """An architecture and its weights, on whitened signals."""

    architecture: Architecture
    weights: Weights
