"""A controller's cost, kept in step with what it is asked to do at each sample."""

import math

import numpy as np

from .estimator import Estimate
from .planner import Planner
from .plant import Plant
from .regulator import Regulator, Weights, matrix_root
from .steady import SteadyInput

# With a price and no reference, the default cost of a typical change of input is this share of
# the price of a typical input. It only picks the smoothest of the cheapest plans.
_SMOOTHING = 0.01
# A nonlinear model is linearised again when the reference has moved by this share of its spread.
_FAR = 0.25


class Objective:
    """The weights for tracking a reference, or for doing without one."""

    def __init__(
        self, plant: Plant, weights: Weights, terminal: np.ndarray | None, default_S: bool,
        u_reference: np.ndarray, offset_free: bool,
    ) -> None:  # fmt: skip
        if terminal is None and not plant.long_range:
            terminal = 0 * weights.Q
        self._plant, self._weights, self._terminal = plant, weights, terminal
        self._default_S, self._u_reference = default_S, u_reference
        self._u_scale, self._y_scale = plant.scales
        needs_target = offset_free and weights.R.any()
        self._steady = SteadyInput(self._last_weights, *plant.scales) if needs_target else None
        self._first_regulator = plant.regulator(weights, plant.rest)
        self.reset()

    @property
    def _last_weights(self) -> Weights:
        extra = 0 if self._terminal is None else self._terminal
        return self._weights._replace(Q=self._weights.Q + extra)

    def reset(self) -> None:
        self.regulator, self._linearised_at = (
            self._first_regulator,
            np.full_like(self._y_scale, np.inf),
        )
        self._in_force: tuple[bool, float, Regulator, Planner] | None = None

    def update(self, planner: Planner, estimate: Estimate, tracking: bool, priced: bool) -> None:
        """Bring the planner's cost up to date with the reference and prices that it holds."""
        cost = planner.problem.cost
        price_scale = float(np.abs(cost.price).max(axis=0) @ self._u_scale) if priced else 0.0
        # Rounded, so that the matrices seldom change.
        price_scale = price_scale and 2.0 ** round(math.log2(price_scale))
        wanted = tracking, price_scale, self.regulator, planner
        if wanted != self._in_force:
            planner.weigh(*self._matrices(tracking, price_scale), price_scale)
            self._in_force = wanted
        cost.u_reference[:] = (
            self._input_target(planner, estimate) if tracking else self._u_reference
        )

    def _matrices(self, tracking: bool, price_scale: float) -> tuple[Weights, np.ndarray]:
        (Q, R, S), n = self._weights, self._plant.dynamics.order
        if not tracking:
            if self._default_S and price_scale:
                S = _SMOOTHING * price_scale * S
            return Weights(0 * Q, R, S), np.zeros((0, n + len(Q) + len(R)))
        if self._terminal is None:
            return self._weights, self.regulator.terminal
        root = matrix_root(self._last_weights.Q, self._y_scale)
        return self._weights, np.pad(root, [(0, 0), (n, len(R))])

    def follow_reference(self, planner: Planner) -> bool:
        """Linearise a nonlinear model again if its reference has moved. Returns whether it did."""
        plant, reference = self._plant, planner.problem.cost.reference[-1]
        if plant.linear or self._terminal is not None:
            return False
        if (abs(reference - self._linearised_at) > _FAR * self._y_scale).any():
            self._linearised_at = reference.copy()
            u = planner.problem.situation.inputs[-1].copy()
            u[plant.free] = planner.path.u[-1]
            if point := plant.equilibrium(u, reference):
                self.regulator = plant.regulator(self._weights, point)
                return True
        return False

    def _input_target(self, planner: Planner, estimate: Estimate) -> np.ndarray:
        """u₀: the input that holds the last reference, under the last forecast."""
        if self._steady is None:
            return self._u_reference
        plant, (_, _, now, cost, limits) = self._plant, planner.problem
        inputs, dynamics = now.inputs[-1].copy(), plant.dynamics
        u = inputs[plant.free] = now.inputs[-len(now.y) - 1, plant.free]
        point = estimate.state, inputs + estimate.input_offset
        following, y_hat = dynamics.step(*point, dynamics.unmeasured)
        with np.errstate(all="ignore"):
            motion = (following - estimate.state)[: dynamics.order] + estimate.free_drift
            error = y_hat + estimate.output_offset - cost.reference[-1]
            return u + self._steady.change(
                plant.jacobian(*point), motion, error, u - self._u_reference, limits.inputs - u
            )
