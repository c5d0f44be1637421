"""What the families of state-space models share: Levenberg–Marquardt, and an observer after it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from ..compiler.cpu.sensitivities import Simulator
from ..compiler.layout import FlatWeights
from ..graphs.architecture import Network
from ..graphs.loop import Weights
from ..graphs.losses import prediction_loop
from ..linear.poles import Kind, slowest_radius, spectral_radius
from ..optimise.jackknife import jackknife, response
from ..optimise.marquardt import FRESH_DAMPING, minimise
from ..optimise.networks import averaged, is_linear, padded, resized, sizes, towards_each_member
from ..optimise.noise import MOST_LAGS, correlation_length, fit_noise
from ..optimise.objective import Objective, spacing
from ..optimise.observer import with_disturbance, with_observer
from ..optimise.posterior import Parameters, Point, Posterior, Start
from ..optimise.samples import Samples, ages_in, is_settled, lengths_of, rows_of, warm_up
from ..optimise.threads import on_all_cores
from .family import BLOCKS_A_FOLD, FOLDS, Family, Finished, Folds, Inputs, Trial, Validation

# The errors of a free run, taken as white or as an autoregression; or those of a predictor.
Loss = Literal["output error", "Box–Jenkins", "prediction error"]
# Multiply-adds a second, and the seconds that Python adds to an iteration, on a modest core.
_RATE, _OVERHEAD = 2.1e10, 9e-4
_MOST_ITERATIONS, _TYPICAL_STATES = 300, 2000
# A run from zero over so many samples gives a state good enough to start from.
_LONGEST_LEAD = 50_000
# What judging costs, in iterations.
_JUDGING = 2
# The held-out errors hold part of the weights' variance already, and slopes overstate the rest.
_DOUBT_SHARE, _REVERSED_SAMPLES = 1 / 3, 8000
# For a slow pole they overstate it without bound, so it adds at most so many times those errors.
_MOST_DOUBT = 3.0
# With so many parameters for each value, the errors fall to rounding, and the jackknife's too.
_INTERPOLATES = 0.75
# In the logarithm of the squared error: twice the error.
_LOST = np.log(4)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model in training.

    Attributes
    ----------
    spreads, centre
        The Gaussian prior of each weight. One whose spread is zero, or not given, is fixed.
    kind
        An integrator is the first state, and feeds no other.
    radius
        The most that the modulus of a stable pole of A may be.
    horizon
        A predictor is trained on forecasts of up to so many samples, unless the user names another.
    windows, x0
        Where it was last trained, and the first state of each window.
    shifts, x0_shifts
        How the flat weights, and `x0`, move when each fold is left out.
    determined
        For each weight, how far the data and not the prior determine it: 0 to 1.
    """

    network: Network
    spreads: Mapping[str, np.ndarray | float]
    centre: Weights
    inputs: Inputs
    loss: Loss
    kind: Kind
    start: Start = "free"
    radius: float = 1.0
    horizon: int = 1
    damping: float = FRESH_DAMPING
    windows: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), int))
    x0: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    shifts: Sequence[np.ndarray] = ()
    x0_shifts: Sequence[np.ndarray] = ()
    determined: Weights = field(default_factory=dict)

    @property
    def order(self) -> int:
        return sizes(self.network)[0]

    @cached_property
    def large(self) -> Network:
        """The network as it is run: padded to a size that is compiled."""
        return padded(self.network)

    @cached_property
    def flat(self) -> FlatWeights:
        return FlatWeights(self.large.architecture.shapes)

    def pack(self, values: Mapping[str, np.ndarray | float]) -> np.ndarray:
        """Values for some of the weights, flat, in the padded architecture."""
        flat = np.zeros(self.flat.size)
        for name, value in values.items():
            large = flat[self.flat.slices[name]].reshape(self.flat.shapes[name])
            large[tuple(map(slice, self.network.weights[name].shape))] = value
        return flat

    def at(self, w: np.ndarray) -> Network:
        large = Network(self.large.architecture, self.flat.unpack(w))
        return resized(large, *sizes(self.network))

    @cached_property
    def w(self) -> np.ndarray:
        return self.flat.pack(self.large.weights)

    @cached_property
    def parameters(self) -> Parameters:
        spreads, architecture = self.pack(self.spreads), self.large.architecture
        free = np.flatnonzero(spreads)
        first = {"stable": 0, "integrating": 1, "unstable": self.order}[self.kind]
        # Units are bounded, so a stable A bounds every free run.
        stable = slice(first, self.order)
        bounded = self.flat.unpack(np.arange(self.flat.size))["A"][stable, stable]
        return Parameters(
            architecture, self.order, free, self.pack(self.centre)[free],
            spreads[free] ** -2.0, self.start, bounded,
            min(self.radius, slowest_radius(self.inputs.raw.longest)),
            integrates=self.kind == "integrating" and self.loss == "output error",
        )  # fmt: skip

    @property
    def is_fed(self) -> bool:
        return self.loss == "prediction error"

    def typical_states(self) -> np.ndarray:
        rows = rows_of(self.windows)
        return self.states(rows[:: len(rows) // _TYPICAL_STATES + 1])

    def states(self, rows: np.ndarray) -> np.ndarray:
        """Its state at these rising rows, by a run from the last known state before each."""
        samples = self.inputs.samples
        far = np.diff(rows, prepend=0) > _LONGEST_LEAD
        edges = np.unique(np.r_[samples.bounds, self.windows[:, 0], rows[far] - _LONGEST_LEAD])
        used = np.unique(np.searchsorted(edges, rows, "right") - 1)
        spans = np.column_stack([edges[used], edges[used + 1]])
        spans[:, 1] = rows[np.searchsorted(rows, spans[:, 1]) - 1] + 1
        x0 = np.zeros((len(spans), self.order))
        if len(self.x0):
            known = np.isin(spans[:, 0], self.windows[:, 0])
            x0[known] = self.x0[np.searchsorted(self.windows[:, 0], spans[known, 0])]
        wanted = np.isin(rows_of(spans), rows)
        objective = Objective.of(samples, spans, self.is_fed, cuts=wanted)
        model = Simulator(prediction_loop(self.parameters.architecture, "float64"))
        x = model.entries(self.w, objective.runs, x0)[wanted[objective.segment_points]]
        # A run that overflowed says nothing.
        return np.where(np.abs(x).max(axis=1, keepdims=True) < 1e3, x, 0)


class StateSpaceFamily(Family[Candidate]):
    # The share of a fold's information that the jackknife leaves out.
    left_out = 1.0

    def seconds(self, candidate: Candidate, samples: int) -> float:
        (n, h), p = sizes(candidate.network), candidate.network.architecture.outputs
        wide, many = sizes(candidate.large)
        columns = len(candidate.parameters.free) + n + 12
        derivatives = (n + p) * (
            columns * (n + 20 if h else 10) + bool(h) * wide * (wide + 5 * many)
        )
        point = p * columns**2 / 2 + derivatives + 6 * wide**2 + 300 * many + 2500
        horizon = self.problem.known.horizon or candidate.horizon
        points = samples * (1 + (horizon > 1) * horizon / spacing(horizon, samples))
        return (points * point + columns**3) / _RATE + _OVERHEAD

    def train(self, candidate: Candidate, folds: Folds, seconds: float) -> Trial[Candidate]:
        iterations = int(seconds / self.seconds(candidate, len(folds.blocks))) - _JUDGING
        # A model too large for even one iteration is judged as it is.
        held = iterations < -1
        trained = self.trained(
            candidate, folds.windows, 0 if held else iterations, folds.blocks // BLOCKS_A_FOLD
        )
        return self._judge(*trained, folds, held)

    def descend(
        self, candidate: Candidate, windows: np.ndarray, iterations: int, horizon: int | None = None
    ) -> Candidate:
        return self.trained(candidate, windows, iterations, None, horizon)[0]

    def trained(
        self, candidate: Candidate, windows: np.ndarray, iterations: int, folds: np.ndarray | None,
        horizon: int | None = None,
    ) -> tuple[Candidate, Posterior, Point]:  # fmt: skip
        """After at most so many iterations; with its cost, and the point that it reached."""
        horizon = horizon or self.problem.known.horizon or candidate.horizon
        samples, stop = candidate.inputs.samples, self.problem.stop
        objective = Objective.of(samples, windows, candidate.is_fed, horizon, folds=folds)
        point = Point(candidate.w, candidate.x0)
        if candidate.start == "zero":
            # Its own gain has to find the state, and gets the warm-up to do so.
            objective = objective.without_warm_up()
            point = Point(candidate.w, np.zeros((len(windows), candidate.order)))
        elif not np.array_equal(windows, candidate.windows):
            point = _settled(candidate, objective, candidate.states(windows[:, 0]))
        # An integrator's errors add up, so even its output error is that of its rate.
        lags = MOST_LAGS if candidate.loss == "Box–Jenkins" else candidate.parameters.integrates
        posterior = Posterior(candidate.parameters, objective, point.w, lags)
        steps = min(iterations, _MOST_ITERATIONS)
        point, damping = minimise(posterior, point, steps, stop, candidate.damping)
        trained = replace(
            candidate, network=candidate.at(point.w), windows=windows, x0=point.x0, damping=damping
        )
        return trained, posterior, point

    def _judge(
        self, candidate: Candidate, posterior: Posterior, point: Point, folds: Folds, held: bool
    ) -> Trial[Candidate]:
        problem, model = self.problem, posterior.model
        posterior.adapt(point)
        objective = Objective.of_use(candidate.inputs.samples, folds.windows, problem.horizon)
        y_hat = model.outputs(point.w, objective.runs, point.x0)
        errors = objective.errors_at(self.problem.horizon or 1, y_hat)
        errors[folds.blocks < 0] = np.nan
        fitted = np.nanmean(errors**2, axis=0)
        parameters = float(len(candidate.parameters.free))
        if held:
            # Akaike's final prediction error stands in for the jackknife.
            independent = (np.isfinite(errors).sum(axis=0) / correlation_length(errors)).sum()
            errors *= np.exp(parameters / independent)
        else:
            shifts, determined = jackknife(posterior, point, FOLDS, self.left_out)
            parameters = determined.sum()
            candidate = replace(
                candidate, shifts=[s.w for s in shifts], x0_shifts=[s.x0 for s in shifts],
                determined=candidate.at(determined).weights,
            )  # fmt: skip
            fold = (folds.blocks // BLOCKS_A_FOLD)[objective.origins]
            change = np.zeros(y_hat.shape)
            for k, shift in enumerate(shifts * (problem.validation is None)):
                change[fold == k] = response(model, objective.runs, point, y_hat, shift)[fold == k]
            errors = objective.errors_at(self.problem.horizon or 1, y_hat + change)
        if problem.validation is not None:
            errors = self._validate(candidate, problem.validation)

        own, ages = posterior.residuals(point)[: len(folds.blocks)], ages_in(folds.windows)
        if problem.horizon:
            own[folds.blocks < 0] = np.nan
        else:
            parameters += candidate.order * posterior.free_starts
        noise = fit_noise(own, ages, MOST_LAGS * (not candidate.is_fed))
        parameters += noise.parameters
        deviance = noise.deviance(own, ages) + parameters * np.log(len(ages))
        if parameters > _INTERPOLATES * np.isfinite(own).sum():
            raise np.linalg.LinAlgError("the model could fit any values at all")
        trial = Trial(candidate, errors, fitted, deviance, parameters)
        # Slopes say little of how far bounded units can stray.
        if problem.horizon or problem.validation or self.is_nonlinear:
            return trial
        most = _MOST_DOUBT * np.nanmean(errors**2, axis=0)
        return trial._replace(doubt=np.fmin(_doubt(candidate, model), most))

    def _validate(self, candidate: Candidate, validation: Validation) -> np.ndarray:
        """The errors on other records, whose first samples set the state."""
        samples, windows = candidate.inputs.apply(validation.samples), validation.folds.windows
        leads = np.column_stack(
            [windows[:, 0], windows[:, 0] + warm_up(lengths_of(windows)).clip(1)]
        )
        zeros = np.zeros((len(leads), candidate.order))
        free_start = replace(candidate, start="zero" if candidate.start == "zero" else "free")
        point = _settled(free_start, Objective.of(samples, leads, candidate.is_fed), zeros)
        objective = Objective.of_use(samples, windows, self.problem.horizon)
        model = Simulator(prediction_loop(candidate.parameters.architecture, "float64"))
        return objective.errors_at(
            self.problem.horizon or 1, model.outputs(point.w, objective.runs, point.x0)
        )

    def finish(self, members: Sequence[Candidate]) -> Finished:
        observed = on_all_cores(self._observer, members)
        losses = np.array([loss for _, loss in observed])
        # A member whose state cannot be found from measurements would spoil the mean.
        kept = np.flatnonzero(losses <= losses.min() + _LOST)
        members, observers = [members[i] for i in kept], [observed[i][0] for i in kept]

        def assembled(shifts: Sequence[np.ndarray]) -> Network:
            parts = []
            for member, observer, shift in zip(members, observers, shifts, strict=True):
                change = resized(member.at(shift), *sizes(observer)).weights
                weights = dict(observer.weights)
                for name in member.spreads:
                    weights[name] = weights[name] + change[name]
                for name in ("B", "D", "W_u"):
                    weights[name] = weights[name] @ member.inputs.projection
                parts.append(Network(observer.architecture, weights))
            return averaged(parts)

        best, network = members[0], assembled([0 * member.w for member in members])
        shifts = zip(*(member.shifts for member in members), strict=False)
        return Finished(
            network, [*map(assembled, shifts), *towards_each_member(network)],
            best.inputs.delays, best.inputs.ignored, self.describe(members), best.order,
            self.kind_of(best), self._notes(best), losses[kept].mean(),
        )  # fmt: skip

    def describe(self, members: Sequence[Candidate]) -> str:
        raise NotImplementedError

    def errors(self, candidate: Candidate, samples: Samples) -> np.ndarray:
        """y − ŷ along the windows that it was last trained on."""
        objective = Objective.of(samples, candidate.windows, candidate.is_fed)
        model = Simulator(prediction_loop(candidate.parameters.architecture, "float64"))
        return -objective.errors_at(1, model.outputs(candidate.w, objective.runs, candidate.x0))

    def _observer(self, candidate: Candidate) -> tuple[Network, float]:
        problem, windows = self.problem, candidate.windows
        samples = candidate.inputs.apply(problem.measured)
        errors = self.errors(candidate, samples)
        if candidate.start == "zero":
            errors[~is_settled(windows)] = np.nan
        noise = fit_noise(errors, ages_in(windows), MOST_LAGS * (not candidate.is_fed))
        network = with_disturbance(candidate.network, noise)
        return with_observer(
            network, noise.variances, samples, windows, candidate.x0, problem.horizon, problem.stop
        )

    def kind_of(self, candidate: Candidate) -> Kind:
        """A model that was free to be unstable may not be."""
        linear = self.earlier[0].candidate if self.earlier else candidate
        if candidate.kind != "unstable":
            return candidate.kind
        return "unstable" if spectral_radius(linear.network.weights["A"]) >= 1 else "stable"

    def _notes(self, candidate: Candidate) -> tuple[str, ...]:
        starts = {
            "rest": ("The records were taken to begin at rest.",),
            "common": ("The experiments were taken to begin in one and the same state.",),
        }
        return starts.get(candidate.start, ())


def _doubt(candidate: Candidate, model: Simulator) -> np.ndarray | float:
    """From the jackknife's variance of a free run under the training inputs played backwards.

    Those have the same range and spectrum, but are new to the model. In a short record a fold lies
    so close to its neighbours that a model of too many modes can still interpolate it.
    """
    u = candidate.inputs.samples.u[rows_of(candidate.windows)[::-1][:_REVERSED_SAMPLES]]
    y = np.full((len(u), candidate.network.architecture.outputs), np.nan)
    backwards = Samples.of([u], [y])
    runs = Objective.of(backwards, backwards.records, False).runs
    point = Point(candidate.w, candidate.typical_states().mean(axis=0, keepdims=True))
    y_hat = model.outputs(point.w, runs, point.x0)
    changes = (
        response(model, runs, point, y_hat, Point(w, 0 * point.x0)) for w in candidate.shifts
    )
    variance = sum(np.mean(change**2, axis=0) for change in changes)
    return _DOUBT_SHARE * variance


def _settled(candidate: Candidate, objective: Objective, x0: np.ndarray) -> Point:
    """The first states that suit the windows best, at the present weights."""
    none = np.zeros(0, int)
    fixed = replace(candidate.parameters, free=none, centre=none, precision=none)
    posterior = Posterior(fixed, objective, candidate.w)
    steps = 1 if is_linear(candidate.network) else 3
    return minimise(posterior, Point(candidate.w, x0), steps, lambda: False, 1e-12)[0]
