"""Model predictive control with any fitted model."""

import numbers
import warnings
from typing import Any

import numpy as np

from ..data.dataset import as_signal
from ..model.model import Model, whole_number
from ..model.operating_point import Dynamics, as_sample
from .costs import SteadyInput, input_bounds, per_channel, weight_matrix
from .estimator import Estimator
from .ilqr import Problem
from .planner import Plan, Planner

MAX_HORIZON = 10_000
_LAST_DIGITS = 1e-13


class SolveWarning(UserWarning):
    """A solve did not converge. The input returned is within its bounds all the same."""


class MPC:
    """A controller. At each sample it plans `horizon` inputs, and `step` returns the first.

    The plan minimises the sum of |ŷ − reference|²_Q + |u − u₀|²_R + |Δu|²_S, in the user's units.
    A weight is one number, one for each channel, or a matrix. Not shared between threads.

    Parameters
    ----------
    bounds
        (low, high), each one number or one for each input. By default, the training range.
    output_weight
        Q; by default 1 over each output's variance in the training data.
    input_weight
        R. While `disturbance_rate` is above 0, u₀ is the input that holds the reference, so that R
        causes no offset; of several such, the nearest to `input_reference`.
    change_weight
        S; by default 1 over each input's variance in the training data.
    terminal_weight
        Added to Q for the last output of the plan.
    input_reference
        u₀ if `disturbance_rate` is 0.
    disturbance_rate
        How fast constant disturbances are learned, roughly the share for each sample.
    delay
        0 if `y` is measured just before the new input acts. 1 if it is the last sample's, taken
        under the previous input, as it must be where an input acts on an output at once.
    tolerance, max_iterations
        A solve ends when an iteration promises less than this share of the cost.

    Attributes
    ----------
    plan : Plan or None
        The last solve: its inputs, outputs, cost, iterations and status.

    Examples
    --------
    >>> controller = MPC(model, horizon=30, bounds=(0, 12))  # doctest: +SKIP
    >>> u = controller.step(measured_speed, reference=150)  # doctest: +SKIP
    """

    def __init__(
        self,
        model: Model,
        horizon: int = 50,
        *,
        bounds: Any = None,
        output_weight: Any = None,
        input_weight: Any = 0.0,
        change_weight: Any = None,
        terminal_weight: Any = 0.0,
        input_reference: Any = 0.0,
        disturbance_rate: float = 0.05,
        delay: int = 0,
        tolerance: float = 1e-6,
        max_iterations: int = 100,
    ) -> None:
        _check(model, horizon, disturbance_rate, delay, tolerance)
        self.model, self.horizon, self._delay = model, int(horizon), delay
        _, u_scale, _, y_scale = model.whitening
        Q = weight_matrix(_default(output_weight, y_scale**-2.0), "output_weight", y_scale)
        self._R = weight_matrix(input_weight, "input_weight", u_scale)
        self._S = weight_matrix(_default(change_weight, u_scale**-2.0), "change_weight", u_scale)
        self._Q = np.tile(Q, (horizon + 1, 1, 1))
        self._Q[0] *= delay  # An output that has been measured cannot be changed.
        self._Q[-1] += weight_matrix(terminal_weight, "terminal_weight", y_scale)
        self._low, self._high = input_bounds(_default(bounds, model.input_range), len(u_scale))
        self._u_reference = per_channel(input_reference, "input_reference", len(u_scale))
        needs_target = disturbance_rate and self._R.any()
        self._steady = SteadyInput(self._Q[-1], self._R, model.whitening) if needs_target else None
        self._rounding = self._cost_of_rounding()

        self._dynamics = dynamics = Dynamics(model)
        self._estimator = Estimator(dynamics, model.whitening, disturbance_rate)
        most = whole_number(max_iterations, "max_iterations", 1)
        self._planner = Planner(dynamics, self.horizon, float(tolerance), most)
        self.reset()

    @property
    def state(self) -> np.ndarray:
        """The model's state, as a stepper's, at the start of the last plan. It may be written."""
        return self._estimator.state

    @state.setter
    def state(self, values: np.ndarray) -> None:
        self._estimator.state[:] = values

    def reset(self, u: Any = None, y: Any = None) -> None:
        """Forget everything. Then take in the plant's recent inputs and outputs, if given."""
        if u is not None or y is not None:
            u = np.ascontiguousarray(as_signal(u, "u", self.model.input_names))
            y = as_signal(y, "y", self.model.output_names, missing=True)
            if len(u) != len(y):
                raise ValueError(f"u has {len(u)} samples but y has {len(y)}")
        self.plan: Plan | None = None
        self._u = np.clip(self.model.whitening.u_mean, self._low, self._high)
        self._y = self._dynamics.unmeasured
        self._estimator.reset()
        for inputs, outputs in () if u is None else zip(u, y, strict=True):
            self._estimator.advance(inputs, outputs)
            self._u = inputs
        self._planner.restart(self._u)

    def step(self, y: Any, reference: Any, applied: Any = None) -> np.ndarray:
        """Take in a measurement, and return the input to apply now.

        Parameters
        ----------
        y
            The outputs; None or NaN where not measured. With ``delay=1`` the first is not used.
        reference
            The outputs wanted, or rows of them from this sample on; the last row is held.
        applied
            The input that the plant got at the last sample, if not the one that was returned.

        Warns
        -----
        SolveWarning
            If the solve did not converge; `plan.status` says so too.
        """
        model, unmeasured = self.model, self._dynamics.unmeasured
        y = unmeasured if y is None else as_sample(y, "y", model.output_names, missing=True)
        reference = self._reference(reference)
        if applied is not None:
            self._u = as_sample(applied, "applied", model.input_names)
        if self.plan is not None:
            self._estimator.advance(self._u, y if self._delay else self._y)
        self._y = unmeasured if self._delay else y

        self.plan = plan = self._planner.solve(self._problem(reference))
        self._u = plan.u[0].copy()
        if plan.status != "converged":
            self._report(plan)
        return self._u.copy()

    def _reference(self, reference: Any) -> np.ndarray:
        names = self.model.output_names
        if np.ndim(reference) < 2 and (len(names) > 1 or np.size(reference) == 1):
            return np.tile(as_sample(reference, "reference", names), (self.horizon + 1, 1))
        rows = as_signal(reference[: self.horizon + 1], "reference", names)
        if not len(rows):
            raise ValueError("reference is empty")
        return rows[np.minimum(np.arange(self.horizon + 1), len(rows) - 1)]

    def _problem(self, reference: np.ndarray) -> Problem:
        estimate = self._estimator
        y = np.full(reference.shape, np.nan)
        y[0] = self._y
        drift = np.tile(estimate.free_drift, (self.horizon, 1))
        if not np.isnan(self._y).all():
            drift[0] = estimate.measured_drift
        return Problem(
            estimate.state, self._u, y, drift, estimate.input_offset, estimate.output_offset,
            reference, self._input_target(reference[-1]),
            self._Q, self._R, self._S, self._low, self._high, self._rounding,
        )  # fmt: skip

    def _input_target(self, reference: np.ndarray) -> np.ndarray:
        if self._steady is None:
            return self._u_reference
        estimate, dynamics, u = self._estimator, self._dynamics, self._u
        point = estimate.state, u + estimate.input_offset, dynamics.unmeasured
        following, y_hat = dynamics.step(*point)
        with np.errstate(all="ignore"):
            motion = (following - estimate.state)[: dynamics.order] + estimate.free_drift
            return u + self._steady.change(
                dynamics.jacobian(*point), motion, y_hat + estimate.output_offset - reference,
                u - self._u_reference, (self._low - u, self._high - u),
            )  # fmt: skip

    def _cost_of_rounding(self) -> float:
        u_mean, u_scale, y_mean, y_scale = self.model.whitening
        u, y = _LAST_DIGITS * (abs(u_mean) + u_scale), _LAST_DIGITS * (abs(y_mean) + y_scale)
        inputs = self.horizon * (self._R + self._S).diagonal() @ u**2
        return float(inputs + self._Q.sum(axis=0).diagonal() @ y**2)

    def _report(self, plan: Plan) -> None:
        if plan.status != "failed":
            message = "the solve reached max_iterations; this input is from the best plan so far"
        elif np.isfinite(plan.cost):
            message = "the solve failed to improve its plan; this input is from the best one so far"
        else:
            message = (
                "the solve failed: the model's forecast overflows; this input is from the last "
                "plan, and the state estimate starts again"
            )
            self._estimator.reset()
            self._y = self._dynamics.unmeasured
        warnings.warn(message, SolveWarning, stacklevel=3)


def _default(value: Any, default: np.ndarray) -> Any:
    return default if value is None else value


def _check(model: Any, horizon: Any, rate: Any, delay: Any, tolerance: Any) -> None:
    if not isinstance(model, Model):
        raise ValueError(f"MPC takes a model from fit or load, not {type(model).__name__}")
    if not model.input_names:
        raise ValueError("the model has no input to control")
    if whole_number(horizon, "horizon", 1) > MAX_HORIZON:
        raise ValueError(f"horizon {horizon} is past the limit of {MAX_HORIZON}")
    if whole_number(delay, "delay", 0) > 1:
        raise ValueError(f"delay must be 0 or 1, not {delay}")
    for what, value in [("disturbance_rate", rate), ("tolerance", tolerance)]:
        if not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
            raise ValueError(f"{what} must be a number from 0 to 1, not {value!r}")
