"""The paper's two-layer tanh network."""

from dataclasses import dataclass
from typing import Any

from .architecture import Architecture
from .loop import Shapes, States
from .symbolic import Tensor, at


def next_state(p: Any, s: Tensor, u: Tensor, y: Tensor) -> Tensor:
    """Equation (1): the state after one input and one fed-back observation."""
    return at.tanh(p.W_s @ s + p.W_u @ u + p.W_y @ y + p.b_s)


def observation(p: Any, s: Tensor) -> Tensor:
    """Equation (2): the observation that a state predicts."""
    return p.C @ at.tanh(p.W_h @ s + p.b_h) + p.d


@dataclass(frozen=True)
class Rnn(Architecture):
    """Figure 1: the network in its loop. Both layers have `state` units."""

    state: int

    @property
    def dynamics_shapes(self) -> Shapes:
        n = self.state
        return {"W_s": (n, n), "W_u": (n, self.inputs), "W_y": (n, self.outputs), "b_s": (n,)}

    @property
    def observation_shapes(self) -> Shapes:
        n = self.state
        return {"W_h": (n, n), "b_h": (n,), "C": (self.outputs, n), "d": (self.outputs,)}

    @property
    def shapes(self) -> Shapes:
        return {**self.dynamics_shapes, **self.observation_shapes}

    @property
    def state_sizes(self) -> tuple[int, ...]:
        return (self.state,)

    def step(
        self, p: Any, states: States, u: Tensor, y: Tensor, measured: Tensor
    ) -> tuple[States, Tensor]:
        (s,) = states
        y_hat = observation(p, s)
        return [next_state(p, s, u, at.switch(measured, y, y_hat))], y_hat
