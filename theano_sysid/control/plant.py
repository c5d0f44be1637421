"""A model as a controller sees it: with its dead times apart, and only some inputs to set."""

from dataclasses import replace

import numpy as np

from ..model.model import Model
from ..model.operating_point import Dynamics, operating_point
from ..optimise.networks import is_linear
from .dead_time import DeadTimes
from .regulator import Regulator, Weights

Point = tuple[np.ndarray, np.ndarray]
# After so many measurements an observer has its lasting gain.
_OBSERVER_SETTLING = 1000


class Plant:
    """`free` holds the places of the inputs that are ours to set.

    Attributes
    ----------
    dynamics, delays
        The model's step for inputs that are already delayed, and the delay of each input.
    dead_time
        The longest delay of a free input.
    long_range
        Whether its linearisation may be believed far ahead. A network that was fitted to short
        forecasts has slow modes that the plant has not. If it has more outputs than free inputs,
        they decide which steady outputs seem within reach.
    rest
        The state and the inputs at an equilibrium near the mean input, or else their means.
    """

    def __init__(self, model: Model, free: np.ndarray) -> None:
        self.dead_times = DeadTimes.of(model.network)
        network, self.delays = self.dead_times.network, self.dead_times.delays
        self._model = model if network is model.network else replace(model, network=network)
        self.dynamics, self.free, self.whitening = Dynamics(self._model), free, model.whitening
        self.dead_time = int(self.delays[free].max())
        self.scales = self.whitening.u_scale[free], self.whitening.y_scale
        self.columns = np.r_[: self.dynamics.order, self.dynamics.order + free]
        inner = getattr(network.architecture, "inner", network.architecture)
        self.linear = is_linear(network._replace(architecture=inner))
        spare_outputs = len(model.output_names) > len(free)
        self.long_range = self.linear or model.summary.horizon is None or not spare_outputs
        rest = None if self.linear else self.equilibrium(None, None)
        self.rest = rest or (self.dynamics.start, self.whitening.u_mean)

    def equilibrium(self, u: np.ndarray | None, y: np.ndarray | None) -> Point | None:
        """The one nearest to those inputs and outputs, if any is found."""
        try:
            with np.errstate(all="ignore"):
                return operating_point(self._model, u, y)
        except ValueError:
            return None

    def jacobian(self, state: np.ndarray, u: np.ndarray) -> np.ndarray:
        """Of a free run, in the state and the free inputs."""
        return self.dynamics.jacobian(state, u, self.dynamics.unmeasured)[:, self.columns]

    def linearisations(self) -> tuple[np.ndarray, np.ndarray]:
        """The Jacobians at rest in all inputs: of a free run, and of the settled observer."""
        (state, u), dynamics, n = self.rest, self.dynamics, self.dynamics.order
        y = dynamics.step(state, u, dynamics.unmeasured)[1]
        held = (np.tile(values, (1, _OBSERVER_SETTLING, 1)) for values in (u, y))
        state = np.r_[state[:n], dynamics.runner.run(*held, states=state).final_states[0, n:]]
        free_run, observer = (_finite(dynamics.jacobian(state, u, v)) for v in (np.nan * y, y))
        return free_run, observer

    def regulator(self, weights: Weights, point: Point) -> Regulator:
        with np.errstate(all="ignore"):
            return Regulator(_finite(self.jacobian(*point)), weights, *self.scales)


def _finite(J: np.ndarray) -> np.ndarray:
    """Equations may have no slope at a point, and then say nothing of how to control them."""
    return np.nan_to_num(J, posinf=0, neginf=0)
