"""Model predictive control with any fitted model."""

import numbers
import warnings
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import as_signal
from ..model.model import Model, whole_number
from . import sqp
from .arguments import (
    change_limits,
    fill_output_bounds,
    fill_schedule,
    fixed_bounds,
    output_limits,
    per_channel,
    sample,
    split_inputs,
    weight_matrix,
)
from .dead_time import InputHistory
from .estimator import Estimator
from .horizon import MAX_HORIZON, choose_schedule, slewing_time
from .objective import Objective
from .planner import Outcome, Planner
from .plant import Plant
from .regulator import Weights
from .tuning import robust_tuning

# An output this share of its spread past a bound is at the bound, to the solver's precision.
_AT_BOUND = 1e-4


class SolveWarning(UserWarning):
    """A solve did not converge. The input returned is within its bounds all the same."""


class Plan(NamedTuple):
    """The result of one solve. Row k is for the sample k steps from now.

    Attributes
    ----------
    u : ndarray, shape (horizon, free inputs)
        Always finite, and within the bounds and the rate bounds.
    y : ndarray, shape (horizon + 1, outputs)
        The outputs expected; NaN if the model gave none.
    cost : float
        With the terminal cost, and without any penalty for passing the output bounds.
    status : str
        "converged", "bounds not met", "iteration limit" or "failed".
    violation : ndarray, shape (outputs,)
        The furthest that each output is expected to pass its bounds; 0 if it keeps them.
    """

    u: np.ndarray
    y: np.ndarray
    cost: float
    iterations: int
    status: str
    violation: np.ndarray


class MPC:
    """A controller. At each sample it plans the inputs ahead, and `step` returns the first.

    The plan minimises the sum of |ŷ − reference|²_Q + |u − u₀|²_R + |Δu|²_S + price · u, in the
    user's units. A weight is one number, one for each channel, or a matrix. Bounds are
    (low, high), each None, one number or one for each channel. Settings for inputs are for the
    free ones: those that are not `disturbances`. Not shared between threads.

    Parameters
    ----------
    horizon
        The samples in a plan; by default, from the model's dead time and settling time. If it is
        too short to see the loop settle, the controller looks further in a few long blocks.
    disturbances
        The names of inputs that are measured and not ours to set. `step` takes their forecast.
    bounds
        Hard limits on the inputs. By default, the training range.
    rate_bounds
        Hard limits on an input's change from one sample to the next.
    output_bounds
        Limits on the outputs. They are met if they can be, and else passed as little as possible.
    output_weight
        Q; by default 1 over each output's variance in the training data.
    input_weight
        R. While `disturbance_rate` is above 0, u₀ is the input that holds the reference, so that R
        causes no offset; of several such, the nearest to `input_reference`.
    change_weight
        S; by default 1 over each input's variance in the training data. With a price and no
        reference, the default is small beside the price.
    terminal_weight
        Added to Q for the last output. Then nothing past the horizon counts, and a horizon that
        is too short is refused. By default the plan ends with the linearised model's cost to go.
    input_reference
        u₀ if `disturbance_rate` is 0, or there is no reference.
    disturbance_rate
        How fast constant disturbances are learned, roughly the share for each sample. By default
        0.05, or less if the loop is slow.
    delay
        0 if `y` is measured just before the new input acts. 1 if it is the last sample's, taken
        under the previous input, as it must be where an input acts on an output at once.
    moves
        At how many samples of the horizon the inputs are chosen; they ramp in between. By default
        50, or 100 for a linear model with a given `horizon`.
    tolerance, max_iterations
        A solve ends when less than this share of the cost is left to gain.

    Attributes
    ----------
    plan : Plan or None
        The last solve: its inputs, outputs, cost, iterations, status and violation.
    input_names : tuple of str
        The free inputs, in the order that `step` returns them.
    horizon, disturbance_rate
        As given or chosen.

    Examples
    --------
    >>> controller = MPC(model, bounds=(0, 12))  # doctest: +SKIP
    >>> u = controller.step(measured_speed, reference=150)  # doctest: +SKIP
    """

    def __init__(
        self,
        model: Model,
        horizon: int | None = None,
        *,
        disturbances: Any = None,
        bounds: Any = None,
        rate_bounds: Any = None,
        output_bounds: Any = None,
        output_weight: Any = None,
        input_weight: Any = 0.0,
        change_weight: Any = None,
        terminal_weight: Any = None,
        input_reference: Any = 0.0,
        disturbance_rate: float | None = None,
        delay: int = 0,
        moves: int | None = None,
        tolerance: float = 1e-6,
        max_iterations: int = 100,
    ) -> None:
        _check(model, horizon, moves, disturbance_rate, delay, tolerance)
        self.model, self._delay = model, int(delay)
        self._stopping = float(tolerance), whole_number(max_iterations, "max_iterations", 1)
        self._free, self._measured = free, measured = split_inputs(model.input_names, disturbances)
        self.input_names = tuple(model.input_names[place] for place in free)
        self._disturbance_names = tuple(model.input_names[place] for place in measured)
        u_scale, y_scale = model.whitening.u_scale[free], model.whitening.y_scale

        bounds = _default(bounds, model.input_range[:, free])
        bounds = fixed_bounds(bounds, "bounds", self.input_names, "input")
        rates = change_limits(rate_bounds, self.input_names)
        self._output_bounds = output_limits(output_bounds, model.output_names)
        weights = Weights(
            weight_matrix(_default(output_weight, y_scale**-2.0), "output_weight", y_scale),
            weight_matrix(input_weight, "input_weight", u_scale),
            weight_matrix(_default(change_weight, u_scale**-2.0), "change_weight", u_scale),
        )
        if terminal_weight is not None:
            terminal_weight = weight_matrix(terminal_weight, "terminal_weight", y_scale)
        u_reference = per_channel(input_reference, "input_reference", len(free))

        plant = Plant(model, free)
        self._dynamics = plant.dynamics
        tunes_S = change_weight is None and terminal_weight is None
        weights, self.disturbance_rate = robust_tuning(plant, weights, tunes_S, disturbance_rate)
        self._objective = Objective(
            plant, weights, terminal_weight, change_weight is None, u_reference,
            offset_free=self.disturbance_rate > 0,
        )  # fmt: skip
        slewing = slewing_time(bounds, rates, u_scale)
        self._schedule = choose_schedule(plant, weights, terminal_weight, slewing, horizon, moves)
        self.horizon, self._plant, self._hard_limits = (
            self._schedule.horizon,
            plant,
            (bounds, rates),
        )
        self._estimator = Estimator(plant.dynamics, model.whitening, self.disturbance_rate)
        self._lay_out_plan()
        self.reset()

    def _lay_out_plan(self) -> None:
        """A new planner, which looks as far ahead as the present linearisation allows."""
        plant, past = self._plant, self._plant.delays.max() + 1
        times = self._schedule.times(plant, self._objective.regulator)
        self._planner = Planner(plant, self._estimator.estimate, times, 1 - self._delay)
        _, _, now, _, limits = self._planner.problem
        limits.inputs[:], limits.rates[:] = self._hard_limits
        self._history, self._ahead = (
            InputHistory(now.inputs[:past], plant.dead_times),
            now.inputs[past:],
        )
        self._forecast = np.zeros((len(self._ahead), len(self._measured)))
        self._shown = np.minimum(np.arange(self.horizon + 1), len(self._ahead) - 1)

    @property
    def state(self) -> np.ndarray:
        """The model's state, as a stepper's, at the start of the last plan. It may be written.

        If the model has dead times this is a copy, so assign it whole.
        """
        state, history = self._estimator.estimate.state, self._history
        if not len(history.states):
            return state
        whole = np.ones(sum(self.model.network.architecture.state_sizes))
        whole[history.states] = self.model.whitening.inputs(history.rows)[history.in_transit]
        whole[self._own_states] = state
        whole.flags.writeable = False
        return whole

    @state.setter
    def state(self, values: np.ndarray) -> None:
        whole = np.broadcast_to(values, len(self.state))
        history, (u_mean, u_scale, _, _) = self._history, self.model.whitening
        channels = history.in_transit[1]
        history.rows[history.in_transit] = (
            u_mean[channels] + u_scale[channels] * whole[history.states]
        )
        self._estimator.estimate.state[:] = whole[self._own_states]

    @property
    def _own_states(self) -> np.ndarray:
        """Where the whole model has the estimator's states."""
        taken_out = self._history.states
        return np.delete(np.arange(len(self._dynamics.start) + len(taken_out)), taken_out)

    def reset(self, u: Any = None, y: Any = None) -> None:
        """Forget everything. Then take in the plant's recent inputs and outputs, if given.

        `u` holds all of the model's inputs, the disturbances too.
        """
        if u is not None or y is not None:
            u = np.ascontiguousarray(as_signal(u, "u", self.model.input_names))
            y = np.ascontiguousarray(as_signal(y, "y", self.model.output_names, missing=True))
            if len(u) != len(y):
                raise ValueError(f"u has {len(u)} samples but y has {len(y)}")
        self.plan: Plan | None = None
        self._estimator.reset()
        self._objective.reset()
        self._y, history = self._dynamics.unmeasured, self._history
        self._has_past = u is not None and len(u) > 0
        if self._has_past:
            history.rows[:] = u[0]
            for inputs, outputs in zip(u, y, strict=True):
                history.push(inputs)
                self._estimator.advance(history.acting(), outputs)
        else:
            history.rows[:] = u_mean = self.model.whitening.u_mean
            limits = self._planner.problem.limits.inputs
            history.rows[:, self._free] = np.clip(u_mean[self._free], *limits)
        self._u = history.rows[-1].copy()
        self._planner.restart(self._u[self._free])

    def step(
        self,
        y: Any,
        reference: Any = None,
        applied: Any = None,
        *,
        forecast: Any = None,
        price: Any = None,
        output_bounds: Any = None,
    ) -> np.ndarray:
        """Take in a measurement, and return the free inputs to apply now.

        `reference`, `forecast`, `price` and each side of `output_bounds` are one row, or rows from
        this sample on, of which the last is held. A refused call changes nothing.

        Parameters
        ----------
        y
            The outputs; None or NaN where not measured. With ``delay=1`` the first is not used.
        reference
            The outputs wanted. Without one, the outputs only have to keep their bounds.
        applied
            The free inputs that the plant got at the last sample, if not those that were returned.
        forecast
            The disturbances. The first row is what is measured now.
        price
            The cost of a unit of each free input, for a sample.
        output_bounds
            (low, high), in place of the controller's own for this call.

        Warns
        -----
        SolveWarning
            If the solve did not converge; `plan.status` says so too.
        """
        unmeasured = self._dynamics.unmeasured
        y = unmeasured if y is None else sample(y, "y", self.model.output_names, missing=True)
        if applied is not None:
            applied = sample(applied, "applied", self.input_names)
        self._read_schedules(reference, forecast, price, output_bounds)
        if reference is not None and self._objective.follow_reference(self._planner):
            self._adapt_lookahead()
            self._read_schedules(reference, forecast, price, output_bounds)
        self._observe(y, applied)
        planner, estimate = self._planner, self._estimator.estimate
        self._objective.update(planner, estimate, reference is not None, price is not None)

        outcome = planner.solve(*self._stopping)
        self.plan = self._plan(outcome)
        self._u = self._ahead[0].copy()
        if outcome.status != sqp.CONVERGED:
            self._report(self.plan)
        return self.plan.u[0].copy()

    def _adapt_lookahead(self) -> None:
        """A nonlinear plant may be unstable at one reference, and stable at another."""
        times = self._schedule.times(self._plant, self._objective.regulator)
        if not np.array_equal(times, self._planner.problem.layout.times):
            past = self._history.rows
            self._lay_out_plan()
            self._history.rows[:] = past
            self._planner.restart(self._u[self._free])

    def _read_schedules(self, reference: Any, forecast: Any, price: Any, bounds: Any) -> None:
        names, (_, _, _, cost, limits) = self.model.output_names, self._planner.problem
        if reference is not None:
            fill_schedule(cost.reference, reference, "reference", names)
        elif bounds is None and np.isinf(self._output_bounds).all():
            raise ValueError("step needs a reference, or output_bounds to keep")
        if bounds is None:
            limits.outputs[:] = self._output_bounds
        else:
            fill_output_bounds(limits.outputs, bounds, names)
        if price is None:
            cost.price.fill(0)
        else:
            fill_schedule(cost.price, price, "price", self.input_names)

        if not self._disturbance_names:
            if forecast is not None:
                raise ValueError("step got a forecast, but the controller has no disturbances")
        elif forecast is None:
            raise ValueError(
                f"step needs a forecast of {', '.join(self._disturbance_names)}: "
                "the values now, or rows from this sample on"
            )
        else:
            fill_schedule(self._forecast, forecast, "forecast", self._disturbance_names)
            self._ahead[:, self._measured] = self._forecast

    def _observe(self, y: np.ndarray, applied: np.ndarray | None) -> None:
        """Bring the past inputs and the estimate up to this sample."""
        history, now = self._history, self._planner.problem.situation
        if applied is not None:
            self._u[self._free] = applied
        if self.plan is not None:
            history.push(self._u)
            self._estimator.advance(history.acting(), y if self._delay else self._y)
        else:
            if not self._has_past:
                history.rows[:, self._measured] = self._forecast[0]
            if applied is not None:
                history.rows[-1 if self._has_past else 0 :, self._free] = applied
                self._planner.restart(applied)
        now.y[0] = self._y = self._dynamics.unmeasured if self._delay else y
        estimate = self._estimator.estimate
        now.drift[:] = estimate.free_drift
        if not np.isnan(self._y).all():
            now.drift[0] = estimate.measured_drift

    def _plan(self, outcome: Outcome) -> Plan:
        path, (low, high) = self._planner.path, self._planner.problem.limits.outputs
        y = path.y if np.isfinite(outcome.cost) else np.full_like(path.y, np.nan)
        violation = np.maximum(low - y, y - high)[1 - self._delay :].max(axis=0)
        violation[violation <= _AT_BOUND * self.model.whitening.y_scale] = 0
        status = {
            sqp.CONVERGED: "bounds not met" if violation.any() else "converged",
            sqp.ITERATION_LIMIT: "iteration limit",
            sqp.FAILED: "failed",
        }[outcome.status]
        u = path.u.take(self._shown[:-1], axis=0)
        return Plan(
            u, y.take(self._shown, axis=0), outcome.cost, outcome.iterations, status, violation
        )

    def _report(self, plan: Plan) -> None:
        if plan.status == "iteration limit":
            message = "the solve stopped at max_iterations; this input is from the best plan so far"
        elif np.isfinite(plan.cost):
            message = "the solve failed; this input is from the best plan so far"
        else:
            message = (
                "the solve failed: the model's forecast overflows; this input is from the last "
                "plan, and the state estimate starts again"
            )
            self._estimator.reset()
            self._y = self._dynamics.unmeasured
        warnings.warn(message, SolveWarning, stacklevel=3)


def _default(value: Any, default: Any) -> Any:
    return default if value is None else value


def _check(model: Any, horizon: Any, moves: Any, rate: Any, delay: Any, tolerance: Any) -> None:
    if not isinstance(model, Model):
        raise ValueError(f"MPC takes a model from fit or load, not {type(model).__name__}")
    if horizon is not None and whole_number(horizon, "horizon", 1) > MAX_HORIZON:
        raise ValueError(f"horizon {horizon} is past the limit of {MAX_HORIZON}")
    if moves is not None:
        whole_number(moves, "moves", 2)
    if whole_number(delay, "delay", 0) > 1:
        raise ValueError(f"delay must be 0 or 1, not {delay}")
    for what, value in [("disturbance_rate", _default(rate, 0)), ("tolerance", tolerance)]:
        if not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
            raise ValueError(f"{what} must be a number from 0 to 1, not {value!r}")
