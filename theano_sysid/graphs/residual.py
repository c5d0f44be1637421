"""A linear state-space model plus a tanh network, and ensembles of them."""

from dataclasses import dataclass
from typing import Any

from .architecture import Architecture
from .loop import Shapes, States
from .symbolic import Tensor, at

RESTART = -1e15


@dataclass(frozen=True)
class Residual(Architecture):
    """An observer around a linear model and `hidden` tanh units; with none, a Kalman predictor.

    The state gates the units on their way to the output (`G`), which gives rectifiers and
    saturations their corners, and the units steer part of the gain (`K_h`, `W_e`). Only bounded
    terms are added to ``A x``, so a stable `A` bounds every free run.

    A record's first measurements deserve a higher gain than later ones. So the second state
    counts each output's measurements, and `K_start` adds gain along `ramps` lines that fall to
    zero as the counts grow: `fade` holds their slopes, and `spread` gives each its output's error.
    Once an output's count has begun, each missing measurement adds `skip` to it, which hurries
    past the highest gains; with `RESTART` it begins again.
    """

    order: int
    hidden: int
    ramps: int

    @property
    def shapes(self) -> Shapes:
        n, m, p, h, r = self.order, self.inputs, self.outputs, self.hidden, self.ramps
        return {
            "A": (n, n), "B": (n, m), "V_x": (n, h), "b": (n,),
            "C": (p, n), "D": (p, m), "V_y": (p, h), "d": (p,),
            "W_x": (h, n), "W_u": (h, m), "c": (h,), "G": (h, n),
            "K_h": (n, h), "W_e": (h, p),
            "K": (n, p), "K_start": (n, r), "fade": (r, p), "spread": (r, p), "skip": (p,),
        }  # fmt: skip

    @property
    def fixed(self) -> frozenset[str]:
        return frozenset({"fade", "spread", "skip"})

    @property
    def state_sizes(self) -> tuple[int, ...]:
        return self.order, self.outputs

    @property
    def is_linear(self) -> bool:
        return not self.hidden

    def known_terms(self, p: Any, x: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        """What prior knowledge adds to the next state and to the output."""
        return 0, 0

    def step(
        self, p: Any, states: States, u: Tensor, y: Tensor, measured: Tensor
    ) -> tuple[States, Tensor]:
        x, count = states
        known_x, known_y = self.known_terms(p, x, u)
        h = at.tanh(p.W_x @ x + p.W_u @ u + p.c)
        y_hat = p.C @ x + p.D @ u + p.V_y @ (h * (1 + p.G @ x)) + p.d + known_y
        error = measured * (y - y_hat)
        early_error = at.maximum(1 - p.fade @ count, 0) * (p.spread @ error)
        correction = p.K @ error + p.K_start @ early_error + p.K_h @ (h * at.tanh(p.W_e @ error))
        x = p.A @ x + p.B @ u + p.V_x @ h + p.b + known_x + correction
        skipped = (1 - measured) * p.skip * at.lt(0, count)
        return [x, at.maximum(count + measured + skipped, 0)], y_hat


@dataclass(frozen=True)
class Ensemble(Architecture):
    """Residual models stacked into one block-diagonal model, with their outputs averaged."""

    stack: Residual

    @property
    def shapes(self) -> Shapes:
        stacked = self.stack.outputs
        mixing = {"copies": (stacked, self.outputs), "average": (self.outputs, stacked)}
        return {**self.stack.shapes, **mixing}

    @property
    def fixed(self) -> frozenset[str]:
        return self.stack.fixed | {"copies", "average"}

    @property
    def state_sizes(self) -> tuple[int, ...]:
        return self.stack.state_sizes

    def step(
        self, p: Any, states: States, u: Tensor, y: Tensor, measured: Tensor
    ) -> tuple[States, Tensor]:
        states, y_hats = self.stack.step(p, states, u, p.copies @ y, p.copies @ measured)
        return states, p.average @ y_hats
