"""A fitted model's small deviations from an operating point, and how unsure they are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from ..equations.estimates import PATH_NAMES, path_labels
from ..graphs.physical import Physical
from .continuous import Continuous, from_ratio, from_samples, side_by_side, static
from .conversion import Converted, LinearModel, in_units
from .dynamics import Mode, Undelayed
from .operating_point import Dynamics, operating_point
from .responses import FrequencyResponse, StepResponse, check_level

if TYPE_CHECKING:
    from .model import Model

# A state and an input.
Point = tuple[np.ndarray, np.ndarray]
# So small a share of a sample that a step's Jacobian is that of the rates.
_INSTANT = 1e-7


class Readout:
    """Made by `Model.at`. Times are in seconds, or in samples if the model has no `dt`."""

    def __init__(self, model: Model, u: Any, y: Any) -> None:
        self._model = model
        self._point = None if model.is_linear else operating_point(model, u, y)
        self._response = _response(model, self._point)

    @cached_property
    def linear(self) -> LinearModel:
        """The matrices, with the operating point as their offsets."""
        return self._model.linear if self._point is None else _linearized(self._model, self._point)

    @property
    def gain(self) -> np.ndarray:
        """Steady change of each output for each input, (outputs, inputs); infinite if it ramps."""
        return self._response.gain

    @property
    def gain_error(self) -> np.ndarray:
        """The standard error of `gain`."""
        with np.errstate(invalid="ignore"):
            return self._spread(lambda each: each.gain)

    @property
    def modes(self) -> list[Mode]:
        """The strongest first."""
        return self._response.modes

    @property
    def dead_times(self) -> np.ndarray:
        """Shaped (outputs, inputs). Only a process model's can be a fraction of a sample."""
        if self._model.method != "process":
            return self._response.dead_times
        return np.reshape([path.get("dead_time", 0) for path in self._paths()], self.linear.D.shape)

    def step_response(self, samples: int | None = None, level: float = 0.95) -> StepResponse:
        """By default, until it has settled. The band is for the uncertainty of the weights."""
        if samples is not None and (int(samples) != samples or not 1 <= samples <= 10**7):
            raise ValueError(
                f"samples must be a whole number from 1 to 10,000,000, not {samples!r}"
            )
        count = int(samples or self._response.settling_samples())
        response = self._response.step_response(count)
        width = self._half_width(lambda each: each.step_response(count), level)
        time = np.arange(count) * self._response.dt
        return StepResponse(time, response, response - width, response + width)

    def frequency_response(self, frequencies: Any = None, level: float = 0.95) -> FrequencyResponse:
        """At `frequencies` in Hz; by default from below the slowest mode up to Nyquist's."""
        hertz = self._response.frequencies() if frequencies is None else np.ravel(frequencies)
        nyquist = 0.5 / self._response.dt
        if not len(hertz) or not np.all((hertz >= 0) & (hertz <= nyquist * (1 + 1e-9))):
            raise ValueError(f"frequencies must lie from 0 to Nyquist's, {nyquist:g}")
        radius = self._half_width(lambda each: each.frequency_response(hertz), level)
        return FrequencyResponse(hertz, self._response.frequency_response(hertz), radius)

    def to_scipy(self, continuous: bool = False) -> Converted:
        """In continuous time, dead times become Padé approximations."""
        return self._converted(continuous).to_scipy()

    def to_control(self, continuous: bool = False) -> Converted:
        """In continuous time, dead times become Padé approximations."""
        return self._converted(continuous).to_control()

    def _converted(self, continuous: bool) -> LinearModel:
        return (
            self.linear._replace(**self._continuous()._asdict(), dt=0)
            if continuous
            else self.linear
        )

    def _continuous(self) -> Continuous:
        """Equations and process models give their own; other models, what gives their samples."""
        model = self._model
        if model.method == "process":
            return self._process()
        inner = getattr(model.network.architecture, "inner", model.network.architecture)
        if not isinstance(inner, Physical) or not inner.substeps or inner.hidden:
            return from_samples(self._response)
        instant = {"h": _INSTANT * model.network.weights["h"], "smooth": np.zeros(1)}
        brief = self._with_weights(model.network.weights | instant)
        A, B, C, D, delays, dt = _response(brief, self._point)
        rates = Continuous((A - np.eye(len(A))) / (_INSTANT * dt), B / (_INSTANT * dt), C, D)
        return rates.delayed(delays * dt)

    def _paths(self) -> list[dict[str, float]]:
        """A process model's parameters, for each output and input."""
        model = self._model
        labels = path_labels(model.input_names, model.output_names)
        return [
            {
                n: model.parameters[label + n].value
                for n in PATH_NAMES
                if label + n in model.parameters
            }
            for label in labels
        ]

    def _process(self) -> Continuous:
        systems = []
        for path in self._paths():
            denominator = [1.0, 0.0] if "integrator_gain" in path else [1.0]
            for name in ("time_constant", "time_constant_2") if path else ():
                denominator = np.polymul(denominator, [path.get(name, 0), 1]).tolist()
            gain = path.get("gain", path.get("integrator_gain"))
            system = from_ratio([gain], np.trim_zeros(denominator, "f")) if gain else static(0.0)
            systems.append(system.delayed([path.get("dead_time", 0)]))
        (outputs, inputs), (A, B, C, D) = self.linear.D.shape, side_by_side(systems)
        copies, sums = np.tile(np.eye(inputs), (outputs, 1)), np.eye(outputs).repeat(inputs, axis=1)
        return Continuous(A, B @ copies, sums @ C, sums @ D @ copies)

    def _with_weights(self, weights: dict[str, np.ndarray]) -> Model:
        return replace(self._model, network=self._model.network._replace(weights=weights))

    def _half_width(self, read: Callable[[Undelayed], np.ndarray], level: float) -> np.ndarray:
        check_level(level)
        replicates = self._model.replicates
        return self._spread(read) * (replicates.student(level) if replicates else 1)

    def _spread(self, read: Callable[[Undelayed], np.ndarray]) -> np.ndarray:
        """The standard error of what is read, by the jackknife; NaN if the model has none."""
        centre = read(self._response)
        squares = [np.abs((read(each) - centre) / share) ** 2 for each, share in self._replicates]
        return np.sqrt(sum(squares)) if squares else np.full(centre.shape, np.nan)

    @cached_property
    def _replicates(self) -> list[tuple[Undelayed, float]]:
        """A small share of the way to what each fold's absence would make of the response."""
        replicates, follow = self._model.replicates, self._follower()
        nudged = replicates.nudged(self._model.network) if replicates else ()
        models = ((self._with_weights(weights), share) for weights, share in nudged)
        return [(_response(model, follow(model)), share) for model, share in models]

    def _follower(self) -> Callable[[Model], Point | None]:
        """Where a nearby model has its equilibrium, by one step of Newton's method."""
        if self._point is None or self._model.summary.kind != "stable":
            return lambda _: self._point
        (state, u), ours = self._point, Dynamics(self._model)
        n, free = ours.order, ours.unmeasured
        leak = lu_factor((1 + 1e-9) * np.eye(n) - ours.jacobian(state, u, free)[:n, :n])

        def follow(model: Model) -> Point:
            push = (Dynamics(model).step(state, u, free)[0] - ours.step(state, u, free)[0])[:n]
            return state + np.pad(lu_solve(leak, push), (0, len(state) - n)), u

        return follow


def _linearized(model: Model, point: Point) -> LinearModel:
    return model.linearize(point[1] if len(point[1]) else None, state=point[0])


def _response(model: Model, point: Point | None) -> Undelayed:
    if point is None:
        A, B, C, D = (model.network.weights[name] for name in "ABCD")
        return Undelayed.of(*in_units(A, B, C, D, model.whitening), model.dt)
    return Undelayed.of(*_linearized(model, point)[:4], model.dt)
