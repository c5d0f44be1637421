"""A model whose first state holds lines of past inputs."""

from dataclasses import dataclass
from typing import Any

from .architecture import Architecture
from .loop import Shapes, States
from .symbolic import Tensor, at


@dataclass(frozen=True)
class Delayed(Architecture):
    """Takes the input to have been constant before a record: the first one fills the lines.

    `lines` marks the states of each input's line. The last state is 1 once a step has been made.
    """

    inner: Architecture

    @property
    def shapes(self) -> Shapes:
        return {**self.inner.shapes, "lines": (self.inner.state_sizes[0], self.inputs)}

    @property
    def fixed(self) -> frozenset[str]:
        return self.inner.fixed | {"lines"}

    @property
    def state_sizes(self) -> tuple[int, ...]:
        return *self.inner.state_sizes, self.inputs

    def step(
        self, p: Any, states: States, u: Tensor, y: Tensor, measured: Tensor
    ) -> tuple[States, Tensor]:
        x, *others, begun = states
        x = x + p.lines @ ((1 - begun) * u)
        states, y_hat = self.inner.step(p, [x, *others], u, y, measured)
        return [*states, at.maximum(begun, 1)], y_hat
