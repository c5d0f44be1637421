"""A model of whitened signals, wrapped to take and give the user's units."""

from dataclasses import dataclass
from typing import Any

from .architecture import Architecture
from .loop import Shapes, States
from .symbolic import Tensor


@dataclass(frozen=True)
class InUnits(Architecture):
    whitened: Architecture

    @property
    def _whitening_shapes(self) -> Shapes:
        m, p = (self.inputs,), (self.outputs,)
        return {"u_mean": m, "u_scale": m, "y_mean": p, "y_scale": p}

    @property
    def shapes(self) -> Shapes:
        return {**self.whitened.shapes, **self._whitening_shapes}

    @property
    def fixed(self) -> frozenset[str]:
        return self.whitened.fixed | set(self._whitening_shapes)

    @property
    def state_sizes(self) -> tuple[int, ...]:
        return self.whitened.state_sizes

    def step(
        self, p: Any, states: States, u: Tensor, y: Tensor, measured: Tensor
    ) -> tuple[States, Tensor]:
        u, y = (u - p.u_mean) / p.u_scale, (y - p.y_mean) / p.y_scale
        states, y_hat = self.whitened.step(p, states, u, y, measured)
        return states, y_hat * p.y_scale + p.y_mean
