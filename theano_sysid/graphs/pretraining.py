"""The paper's three pretraining regressions (Figures 6 to 8). Each row of a table is one case."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from .loop import Loop, Shapes, States, scan
from .rnn import Rnn, next_state, observation
from .symbolic import Tensor, at


@dataclass(frozen=True)
class Autoencoder:
    """Step 1: squeeze `horizon` past samples into a state that predicts as many future outputs.

    The paper gives the future inputs to the encoder. The causal form gives them to the decoder,
    so that the state holds nothing that Equation (1) has yet to see.
    """

    rnn: Rnn
    horizon: int
    causal: bool

    @property
    def columns(self) -> dict[str, int]:
        m, p = self.horizon * self.rnn.inputs, self.horizon * self.rnn.outputs
        return {"past": m + p, "future_u": m, "future_y": p}

    @property
    def shapes(self) -> Shapes:
        n, hidden = self.rnn.state, 2 * self.rnn.state
        past, future_u, future_y = self.columns.values()
        return {
            "E_past": (hidden, past), "e_1": (hidden,), "E_out": (n, hidden), "e_2": (n,),
            "D_s": (hidden, n), "d_1": (hidden,), "D_out": (future_y, hidden), "d_2": (future_y,),
            "W_future": (hidden, future_u),
        }  # fmt: skip

    def encode(self, p: Any, past: Tensor, future_u: Tensor) -> Tensor:
        """Ends in tanh, so that Equation (1) can reach the states."""
        seen = p.E_past @ past if self.causal else p.E_past @ past + p.W_future @ future_u
        return at.tanh(p.E_out @ at.tanh(seen + p.e_1) + p.e_2)

    def decode(self, p: Any, s: Tensor, future_u: Tensor) -> Tensor:
        seen = p.D_s @ s + p.W_future @ future_u if self.causal else p.D_s @ s
        return p.D_out @ at.tanh(seen + p.d_1) + p.d_2


@cache
def representation_loop(coder: Autoencoder) -> Loop:
    """Figure 6: squared errors of the decoded future outputs."""

    def body(
        p: Any, _: States, past: Tensor, future_u: Tensor, future_y: Tensor
    ) -> tuple[States, Tensor]:
        return [], at.square(coder.decode(p, coder.encode(p, past, future_u), future_u) - future_y)

    return scan(body, dtype="float32", shapes=coder.shapes, streams=[coder.columns])


@cache
def encoding_loop(coder: Autoencoder) -> Loop:
    """The states that a trained encoder assigns."""

    def body(
        p: Any, _: States, past: Tensor, future_u: Tensor, future_y: Tensor
    ) -> tuple[States, Tensor]:
        return [], coder.encode(p, past, future_u)

    return scan(body, dtype="float32", shapes=coder.shapes, streams=[coder.columns])


@cache
def dynamics_loop(rnn: Rnn) -> Loop:
    """Figure 7: squared errors of Equation (1) against the encoder's next state."""

    def body(
        p: Any, _: States, s: Tensor, u: Tensor, y: Tensor, s_next: Tensor
    ) -> tuple[States, Tensor]:
        return [], at.square(next_state(p, s, u, y) - s_next)

    columns = {"s": rnn.state, "u": rnn.inputs, "y": rnn.outputs, "s_next": rnn.state}
    return scan(body, dtype="float32", shapes=rnn.dynamics_shapes, streams=[columns])


@cache
def observation_loop(rnn: Rnn) -> Loop:
    """Figure 8: squared errors of Equation (2) on the encoder's states."""

    def body(p: Any, _: States, s: Tensor, y: Tensor) -> tuple[States, Tensor]:
        return [], at.square(observation(p, s) - y)

    columns = {"s": rnn.state, "y": rnn.outputs}
    return scan(body, dtype="float32", shapes=rnn.observation_shapes, streams=[columns])
