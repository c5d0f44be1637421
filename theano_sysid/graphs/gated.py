"""Gated cells in place of Equation (1). The observation layer and the loop stay the paper's."""

from dataclasses import dataclass
from typing import Any

from .loop import Shapes, States
from .rnn import Rnn, observation
from .symbolic import Tensor, at


def _drive(p: Any, gate: str, s: Tensor, u: Tensor, y: Tensor) -> Tensor:
    """What Equation (1) has inside its tanh, with one gate's own weights."""
    W_s, W_u, W_y, b = (getattr(p, f"{name}_{gate}") for name in ("W_s", "W_u", "W_y", "b_s"))
    return W_s @ s + W_u @ u + W_y @ y + b


def _for_each(gates: str, shapes: Shapes) -> Shapes:
    return {f"{name}_{gate}": shape for gate in gates for name, shape in shapes.items()}


@dataclass(frozen=True)
class Gru(Rnn):
    """The gated recurrent unit (Cho et al., 2014): reset, update and new state."""

    @property
    def dynamics_shapes(self) -> Shapes:
        return _for_each("rzn", super().dynamics_shapes)

    def step(
        self, p: Any, states: States, u: Tensor, y: Tensor, measured: Tensor
    ) -> tuple[States, Tensor]:
        (s,) = states
        y_hat = observation(p, s)
        y = at.switch(measured, y, y_hat)
        reset, update = (at.sigmoid(_drive(p, gate, s, u, y)) for gate in "rz")
        new = at.tanh(_drive(p, "n", reset * s, u, y))
        return [new + update * (s - new)], y_hat


@dataclass(frozen=True)
class Lstm(Rnn):
    """Long short-term memory (Gers et al., 2000): input, forget and output gates, and new cell."""

    @property
    def dynamics_shapes(self) -> Shapes:
        return _for_each("ifon", super().dynamics_shapes)

    @property
    def state_sizes(self) -> tuple[int, ...]:
        return self.state, self.state

    def step(
        self, p: Any, states: States, u: Tensor, y: Tensor, measured: Tensor
    ) -> tuple[States, Tensor]:
        s, cell = states
        y_hat = observation(p, s)
        y = at.switch(measured, y, y_hat)
        admit, forget, emit, new = (_drive(p, gate, s, u, y) for gate in "ifon")
        # The 1 makes a fresh network remember (Jozefowicz et al., 2015).
        cell = at.sigmoid(forget + 1) * cell + at.sigmoid(admit) * at.tanh(new)
        return [at.sigmoid(emit) * at.tanh(cell), cell], y_hat


CELLS: dict[str, type[Rnn]] = {"rnn": Rnn, "gru": Gru, "lstm": Lstm}
