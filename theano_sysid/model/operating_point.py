"""Equilibria of a model, and its Jacobians there."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import least_squares

from ..compiler.cpu.linearizer import Linearizer
from ..data.dataset import as_signal
from .conversion import LinearModel, driven_states
from .stepper import as_row

if TYPE_CHECKING:
    from .model import Model

# A slow network may need the longer run before the search finds its equilibrium.
_SETTLING_STEPS = 300, 30_000
# In the search for an equilibrium, what must hold outweighs what is wished, and that a tie-break.
_MUST, _WISH, _TIE = 1e4, 1.0, 1e-4
# The most that a whitened state may move in one step and still be at rest.
_AT_REST = 1e-6


class Dynamics:
    """A model's step and its Jacobians at one point. Not shared between threads.

    Attributes
    ----------
    order : int
        How many states hold the dynamics; counters may follow them.
    unmeasured : ndarray
        The `y` of a free run.
    start : ndarray
        The mean state, with nothing measured yet, and with the mean input in any dead time.
    """

    def __init__(self, model: Model) -> None:
        self.runner = runner = model.runner
        self.jacobian = Linearizer(*model.graph)
        self.order = self.jacobian.order
        self.unmeasured = np.full(len(model.output_names), np.nan)
        sizes = runner.state_size, len(model.input_names), *[len(self.unmeasured)] * 2
        self.scratch, self._buffers = runner.scratch(), [np.zeros(size) for size in sizes]
        self._step = runner.bind_step(self.scratch, *self._buffers)
        self.start = self.step(np.zeros(sizes[0]), model.whitening.u_mean, self.unmeasured)[0]
        self.start[: self.order] = 0

    def step(
        self, state: np.ndarray, u: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next state, and the prediction."""
        our_state, our_u, our_y, y_hat = self._buffers
        our_state[:], our_u[:], our_y[:] = state, u, y
        self._step()
        return our_state.copy(), y_hat.copy()


def as_sample(values: Any, what: str, names: tuple[str, ...], missing: bool = False) -> np.ndarray:
    """One checked value for each channel."""
    if np.size(values) != len(names):
        raise ValueError(
            f"{what} has {np.size(values)} values; expected {len(names)}: {', '.join(names)}"
        )
    return as_signal(as_row(values), what, names, missing)[0]


def linearize(model: Model, u: Any, y: Any, state: Any) -> LinearModel:
    """See `Model.linearize`."""
    dynamics = Dynamics(model)
    if state is None:
        state, u = operating_point(model, u, y)
    elif y is not None or (u is None and model.input_names):
        raise ValueError("a state goes with u, and without y")
    elif np.shape(state) != (model.runner.state_size,) or not np.isfinite(state).all():
        raise ValueError(f"state must be {model.runner.state_size} finite numbers, as a stepper's")
    elif u is not None:
        u = as_sample(u, "u", model.input_names)
    point = state, np.empty(0) if u is None else u, dynamics.unmeasured
    J, n = dynamics.jacobian(*point), dynamics.order
    kept = driven_states(J[:n, :n], J[:n, n:])
    return LinearModel(
        J[np.ix_(kept, kept)], J[kept, n:], J[n:, kept], J[n:, n:], point[1],
        dynamics.step(*point)[1], model.dt, model.input_names, model.output_names,
    )  # fmt: skip


def operating_point(model: Model, u: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The state and the input of the equilibrium that `Model.linearize` takes."""
    u = None if u is None else as_sample(u, "u", model.input_names)
    y = None if y is None else as_sample(y, "y", model.output_names, missing=True)
    return _equilibrium(model, Dynamics(model), u, y)


def rest_state(model: Model, u: np.ndarray) -> np.ndarray:
    """The equilibrium of a constant input, with nothing measured yet."""
    return _equilibrium(model, Dynamics(model), u, None)[0]


def _equilibrium(
    model: Model, dynamics: Dynamics, u: np.ndarray | None, y: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Least squares over the state and the whitened change of input, from a settled observer."""
    u_mean, u_scale, _, y_scale = model.whitening
    n, free = dynamics.order, dynamics.unmeasured
    u_weight = _TIE if u is None else _MUST if y is None else _WISH
    u_start, y_wish = u_mean if u is None else u, free if y is None else y
    weights = np.concatenate([np.full(n, _MUST), _WISH * ~np.isnan(y_wish) / y_scale])
    scales = np.concatenate([np.ones(n), u_scale])
    pull = np.diag(np.concatenate([np.full(n, _TIE**2), np.full(len(u_scale), u_weight)]))

    def point(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate([start[:n] + z[:n], start[n:]]), u_start + u_scale * z[n:]

    def residuals(z: np.ndarray) -> np.ndarray:
        state, u = point(z)
        following, y_hat = dynamics.step(state, u, free)
        errors = np.concatenate([(following - state)[:n], y_hat - np.nan_to_num(y_wish)])
        return np.concatenate([weights * errors, pull @ z])

    def jacobian(z: np.ndarray) -> np.ndarray:
        J = dynamics.jacobian(*point(z), free) * scales
        J[:n, :n] -= np.eye(n)
        return np.vstack([weights[:, None] * J, pull])

    for steps in _SETTLING_STEPS:
        start = _settled(model, dynamics, u_start, y_wish, steps)
        found = least_squares(residuals, 0 * scales, jacobian, method="lm", max_nfev=2000)
        if np.abs(found.fun[:n]).max() < _MUST * _AT_REST:
            state, u_found = point(found.x)
            return state, u_start if u_weight == _MUST else u_found
    raise ValueError("found no equilibrium there; give other values of u or y, or a state")


def _settled(
    model: Model, dynamics: Dynamics, u: np.ndarray, y: np.ndarray, steps: int
) -> np.ndarray:
    """The state after a while of constant `u` and `y`; zero if nothing would hold it."""
    if np.isnan(y).all() and model.summary.kind != "stable":
        return dynamics.start
    held = (np.tile(values, (1, steps, 1)) for values in (u, y))
    return model.runner.run(*held).final_states[0]
