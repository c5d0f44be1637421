"""The user's equations, with the observer and the network of a residual model around them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .loop import Shapes
from .residual import Residual
from .symbolic import Tensor, at, number
from .trace import Trace

MOST_SUBSTEPS = 32


def runge_kutta(
    rates: Callable[[Tensor, Tensor], Tensor], x: Tensor, u: list[Tensor], h: Tensor
) -> Tensor:
    """One classical step of length `h`. `u` holds the input at its start, middle and end."""
    k1 = rates(x, u[0])
    k2 = rates(x + h / 2 * k1, u[1])
    k3 = rates(x + h / 2 * k2, u[1])
    k4 = rates(x + h * k3, u[2])
    return x + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@dataclass(frozen=True)
class Physical(Residual):
    """The equations drive the leading states, and see all signals in the user's units.

    `dynamics` gives dx/dt, or, with no `substeps`, the next state. `limits` keeps a state in its
    bounds. Their parameters are ``theta * theta_scale``, and their input is ``P_u u + P_x x``, so
    that it can come through a dead time.

    A held input takes the state from this sample to the next. A `smooth` one runs in a line from
    the last input, which `P_last` reads from further states. The state then lags by a sample, and
    the step brings it up to this one before it gives the output.
    """

    dynamics: Trace
    measurement: Trace
    limits: Trace
    substeps: int

    def __post_init__(self) -> None:
        states, inputs, _ = sizes = self.dynamics.sizes
        found = [(each.sizes, len(each.results)) for each in self._traces]
        fits = found == [(sizes, states), (sizes, self.outputs), (sizes, states)]
        if not fits or inputs != self.inputs or not 0 <= self.substeps <= MOST_SUBSTEPS:
            raise ValueError("the equations do not fit the model")

    @property
    def _traces(self) -> tuple[Trace, ...]:
        return self.dynamics, self.measurement, self.limits

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def _settings(self) -> Shapes:
        (n, m, k), p = self.dynamics.sizes, self.outputs
        return {
            "theta_scale": (k,), "x_centre": (n,), "x_spread": (n,), "embed": (self.order, n),
            "u_centre": (m,), "u_spread": (m,), "y_centre": (p,), "y_spread": (p,),
            "P_u": (m, m), "P_x": (m, self.order), "P_last": (m, self.order),
            "h": (1,), "smooth": (1,),
        }  # fmt: skip

    @property
    def shapes(self) -> Shapes:
        return {**super().shapes, "theta": (self.dynamics.sizes[2],), **self._settings}

    @property
    def fixed(self) -> frozenset[str]:
        return super().fixed | set(self._settings)

    def known_terms(self, p: Any, x: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        theta, now = p.theta * p.theta_scale, p.P_u @ u + p.P_x @ x
        last = at.switch(p.smooth, p.P_last @ x, now)
        last, now = (p.u_centre + p.u_spread * each for each in (last, now))
        rows = at.stack([x[i] for i in range(self.dynamics.sizes[0])])
        state = self.limits(p.x_centre + p.x_spread * rows, now, theta)
        following = self._advance(state, last, now, theta, p.h)
        y_hat = self.measurement(at.switch(p.smooth, following, state), now, theta)
        x_next = (following - p.x_centre) * (1 / p.x_spread)
        return p.embed @ x_next, (y_hat - p.y_centre) / p.y_spread

    def _advance(self, x: Tensor, start: Tensor, end: Tensor, theta: Tensor, h: Tensor) -> Tensor:
        def rates(x: Tensor, u: Tensor) -> Tensor:
            return self.dynamics(self.limits(x, u, theta), u, theta)

        if not self.substeps:
            return self.limits(self.dynamics(x, end, theta), end, theta)
        halves = 2 * self.substeps
        u = [start + (end - start) * number(i / halves, x) for i in range(halves)] + [end]
        for i in range(0, halves, 2):
            x = self.limits(runge_kutta(rates, x, u[i : i + 3], h / self.substeps), end, theta)
        return x
