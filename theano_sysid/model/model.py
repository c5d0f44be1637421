"""A fitted model, in the user's units."""

from __future__ import annotations

import numbers
import warnings
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri

from ..compiler.cpu.runner import CpuRunner
from ..data.dataset import Dataset, as_signal, check_samples
from ..data.files import PathLike
from ..data.whitening import Whitening
from ..equations.estimates import Estimates
from ..graphs.architecture import Network
from ..graphs.loop import Loop, Weights
from ..graphs.losses import prediction_loop
from ..graphs.units import InUnits
from ..optimise.scores import UNSCORED, hide_second_half
from . import storage
from .batches import as_batch, first_outputs, is_batch
from .conversion import Converted, LinearModel, about_equilibrium
from .dynamics import Mode
from .forecast import predict_ahead
from .intervals import RANGE_MARGIN, Coverage, ErrorTable, Interval, Replicates, ages
from .metrics import Score, channel_scores
from .operating_point import linearize, rest_state
from .readouts import Readout
from .responses import FrequencyResponse, StepResponse
from .stepper import Stepper
from .summary import Summary


class ExtrapolationWarning(UserWarning):
    """An input lies outside the range that the model was trained on."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by `fit` or `load`. Arrays are time first, and NaN in `y` means not measured.

    A model with no input takes None for `u` beside a `y`, and a number of samples in `simulate`.

    Attributes
    ----------
    input_range : ndarray, shape (2, inputs)
        The least and greatest training inputs.
    summary : Summary
        How it was fitted, and its held-out score; print it.
    """

    network: Network
    whitening: Whitening
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    dt: float | None
    input_range: np.ndarray
    errors: ErrorTable
    summary: Summary
    replicates: Replicates | None = None
    coverage: Coverage | None = None

    @property
    def method(self) -> str:
        return self.summary.method

    @property
    def order(self) -> int:
        return self.summary.order

    @property
    def parameters(self) -> Estimates:
        """Those of `Equations` or of a process model, each with its `value` and `error`."""
        return self.summary.estimates

    def __repr__(self) -> str:
        channels = f"{', '.join(self.input_names) or 'no input'} -> {', '.join(self.output_names)}"
        return f"Model({self.method}: {self.summary.description}; {channels}, dt={self.dt})"

    def __reduce__(self) -> tuple[Any, ...]:
        # Compiled code does not travel to a worker process; it is loaded again there.
        return Model, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def graph(self) -> tuple[Loop, Weights]:
        """The model's `scan`, in the user's units and float64, and the values of its weights."""
        whitened = self.network.architecture
        loop = prediction_loop(InUnits(whitened.inputs, whitened.outputs, whitened), "float64")
        return loop, self.network.weights | self.whitening._asdict()

    @cached_property
    def runner(self) -> CpuRunner:
        """The compiled `graph`."""
        return CpuRunner(*self.graph)

    def simulate(self, u: Any, y_init: Any = None, *, at_rest: bool = False) -> np.ndarray:
        """A free run, shaped (len(u), outputs).

        `y_init`, the outputs beside the first inputs, sets the state: those rows are predicted
        one step ahead. With `at_rest` the run starts in the equilibrium of the first input, and
        with neither from the mean state of the training data.

        Many records or candidate inputs run side by side if `u` is shaped (records, samples,
        inputs), and the result then has that first axis too. So may `y_init`; else all share it.
        """
        if is_batch(u):
            return self._simulate_batch(as_batch(u, "u", self.input_names), y_init, at_rest)
        u, y = self._free_run(u, y_init)
        return predict_ahead(self.runner, u, y, 1, self._first_state(u, at_rest))

    def predict(self, u: Any, y: Any, horizon: int = 1) -> np.ndarray:
        """Predictions shaped (len(u), outputs); row t uses `y` up to t − horizon."""
        return predict_ahead(self.runner, *self._record(u, y), whole_number(horizon, "horizon", 1))

    def simulate_interval(
        self, u: Any, y_init: Any = None, level: float = 0.95, *, at_rest: bool = False
    ) -> Interval:
        """Bounds around `simulate` that hold a measurement with probability `level`."""
        u, y = self._free_run(u, y_init)
        return self._interval(u, y, 1, level, self._first_state(u, at_rest))

    def predict_interval(self, u: Any, y: Any, horizon: int = 1, level: float = 0.95) -> Interval:
        """Bounds around `predict` that hold a measurement with probability `level`."""
        return self._interval(*self._record(u, y), whole_number(horizon, "horizon", 1), level)

    def stepper(self) -> Stepper:
        """A runner for one sample at a time: ``step(u, y)`` corrects, ``step(u)`` runs free."""
        names = self.input_names, self.output_names
        return Stepper(self.runner, names, self._trusted_inputs, self._check_range)

    def score(
        self, data: Dataset, init: int = UNSCORED, horizon: int | Literal["free"] | None = None
    ) -> dict[str, Score]:
        """Scores for each output, by name; the first `init` samples of a record set the state.

        RMSE and fit are those of the prediction `horizon` samples ahead, or of the "free" run.
        By default they are those that the model was judged by.
        """
        horizon = (self.summary.horizon or "free") if horizon is None else horizon
        data, init = self.matching(data), whole_number(init, "init", 0)
        if all(len(y) <= init for y in data.y):
            raise ValueError(f"no sample is left to score after the first {init}; lower init")
        records = list(zip(data.u, data.y, strict=True))
        predicted = [
            self.simulate(u, y[:init]) if horizon == "free" else self.predict(u, y, horizon)
            for u, y in records
        ]
        halves = [predict_ahead(self.runner, u, hide_second_half(y), 1) for u, y in records]
        scores = channel_scores(data.y, predicted, halves, init, self.whitening.y_scale)
        return dict(zip(self.output_names, scores, strict=True))

    def matching(self, data: Dataset) -> Dataset:
        """`data` with its channels in the model's order; refused if it does not suit the model."""
        if not isinstance(data, Dataset):
            raise ValueError(f"expected a Dataset, not {type(data).__name__}")
        return data.matching(self.input_names, self.output_names, self.dt)

    @property
    def is_linear(self) -> bool:
        return self.method in ("n4sid-em", "process")

    @property
    def linear(self) -> LinearModel:
        """The matrices and offsets of a linear model."""
        if not self.is_linear:
            raise ValueError(f"a {self.method} model is not linear; call linearize first")
        matrices = about_equilibrium(self.network.weights, self.whitening)
        return LinearModel._make([*matrices, self.dt, self.input_names, self.output_names])

    def linearize(self, u: Any = None, y: Any = None, *, state: Any = None) -> LinearModel:
        """The state-space model of small deviations from an operating point.

        That is the equilibrium of the constant input `u`; with `y`, the equilibrium nearest to
        those outputs, which may be unstable; with neither, the one nearest to the mean input.
        With a stepper's `state` and `u` it is that very point, at rest or not.
        """
        return linearize(self, u, y, state)

    def at(self, u: Any = None, y: Any = None) -> Readout:
        """The gain, modes, dead times and responses near the equilibrium that `linearize` takes.

        The model's own attributes of those names are for the one nearest to the mean input.
        """
        return self._readout if u is None and y is None else Readout(self, u, y)

    @cached_property
    def _readout(self) -> Readout:
        return Readout(self, None, None)

    @property
    def gain(self) -> np.ndarray:
        """The steady change of each output for a unit of each input, shaped (outputs, inputs)."""
        return self._readout.gain

    @property
    def modes(self) -> list[Mode]:
        """Time constants, or frequencies with damping ratios; the strongest first."""
        return self._readout.modes

    @property
    def dead_times(self) -> np.ndarray:
        """In seconds, shaped (outputs, inputs)."""
        return self._readout.dead_times

    def step_response(self, samples: int | None = None, level: float = 0.95) -> StepResponse:
        """To a unit step of each input, with a band; by default until it has settled."""
        return self._readout.step_response(samples, level)

    def frequency_response(self, frequencies: Any = None, level: float = 0.95) -> FrequencyResponse:
        """At `frequencies` in Hz, with a band; by default up to Nyquist's."""
        return self._readout.frequency_response(frequencies, level)

    def to_scipy(self, continuous: bool = False) -> Converted:
        """As (`scipy.signal.StateSpace`, input offset, output offset)."""
        return self._readout.to_scipy(continuous)

    def to_control(self, continuous: bool = False) -> Converted:
        """As (`control.StateSpace`, input offset, output offset)."""
        return self._readout.to_control(continuous)

    def save(self, path: PathLike) -> None:
        """Write the model to one HDF5 file, atomically."""
        storage.save({field.name: getattr(self, field.name) for field in fields(self)}, path)

    def _simulate_batch(self, u: np.ndarray, y_init: Any, at_rest: bool) -> np.ndarray:
        records, samples, inputs = u.shape
        first_y, states = first_outputs(y_init, self.output_names, records, samples), None
        self._check_range(u.reshape(records * samples, inputs))
        if at_rest and records and samples:
            firsts, which = np.unique(u[:, 0], axis=0, return_inverse=True)
            states = np.array([rest_state(self, first) for first in firsts])[which.ravel()]
        return self.runner.run_free(u, first_y, states)

    def _first_state(self, u: np.ndarray, at_rest: bool) -> np.ndarray | None:
        return rest_state(self, u[0]) if at_rest and len(u) else None

    def _interval(
        self, u: np.ndarray, y: np.ndarray, horizon: int, level: float,
        state: np.ndarray | None = None,
    ) -> Interval:  # fmt: skip
        centre, scale = predict_ahead(self.runner, u, y, horizon, state), self.whitening.y_scale
        growth = 0.0 if self.summary.kind == "stable" else 1.0
        y_hat, age = self.whitening.outputs(centre), ages(y, horizon)
        squares = self.errors.half_widths(y_hat, age, level, growth) ** 2
        u, y = self.whitening.inputs(u), self.whitening.outputs(y)
        if self.replicates:
            variances = self.replicates.variances(
                self.network, lambda runner: predict_ahead(runner, u, y, horizon, state)
            )
            squares += self.replicates.student(level) ** 2 * variances
        if self.coverage:
            squares += ndtri((1 + level) / 2) ** 2 * self.coverage.variances(u, y_hat, age)
        width = np.sqrt(squares) * scale
        return Interval(centre - width, centre + width)

    def _record(self, u: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        y = as_signal(y, "y", self.output_names, missing=True)
        u = self._inputs(len(y) if u is None and not self.input_names else u)
        if len(u) != len(y):
            raise ValueError(
                f"u has {len(u)} samples but y has {len(y)}; fill y with NaN where it was not "
                "measured, or pass it to simulate as y_init"
            )
        return u, y

    def _free_run(self, u: Any, y_init: Any) -> tuple[np.ndarray, np.ndarray]:
        u = self._inputs(u)
        y = np.full((len(u), len(self.output_names)), np.nan)
        (start,) = first_outputs(y_init, self.output_names, 1, len(u))
        y[: len(start)] = start
        return u, y

    def _inputs(self, u: Any) -> np.ndarray:
        if not self.input_names and np.ndim(u) == 0:
            samples = whole_number(u, "with no input, u is the number of samples, and", 0)
            check_samples(samples, "the run")
            return np.empty((samples, 0))
        u = as_signal(u, "u", self.input_names)
        self._check_range(u)
        return u

    @cached_property
    def _trusted_inputs(self) -> np.ndarray:
        return self.input_range + RANGE_MARGIN * np.ptp(self.input_range, axis=0) * [[-1], [1]]

    def _check_range(self, u: np.ndarray) -> None:
        low, high = self._trusted_inputs
        for channel in np.flatnonzero(((u < low) | (u > high)).any(axis=0)):
            least, most = self.input_range[:, channel]
            warnings.warn(
                f"input {self.input_names[channel]!r} leaves the range that the model was trained "
                f"on, {least:.4g} to {most:.4g}; the model extrapolates there",
                ExtrapolationWarning,
                stacklevel=5,
            )


def load(path: PathLike) -> Model:
    """Open a file that `Model.save` wrote, on any device."""
    return Model(**storage.load(path))


def whole_number(value: Any, what: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{what} must be a whole number of at least {least}, not {value!r}")
    return int(value)
