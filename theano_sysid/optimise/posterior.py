"""The cost that is minimised: −2 log posterior of the weights and the windows' first states."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ..compiler.cpu.propagation import Errors, sums_of_squares
from ..compiler.cpu.sensitivities import Sensitivities, Sums
from ..graphs.architecture import Architecture
from ..graphs.losses import prediction_loop
from ..linear.poles import spectral_radius
from .noise import ROUNDING, Noise, correlation_length, fit_noise, has_past
from .objective import Objective
from .samples import ages_in

# How records begin: each in a state of its own, all in the same one, in the equilibrium of their
# first input, or at zero, as a fitted model does. Windows inside a record are "free" or "zero".
Start = Literal["free", "common", "rest", "zero"]
# States are scaled to unit variance, and a window may start this many deviations out.
_START_SPREAD = 5.0
_NEWTON_STEPS, _AT_REST = 8, 1e-10


@dataclass(frozen=True, eq=False)
class Parameters:
    """What may move in a model, and what is believed of it beforehand.

    Attributes
    ----------
    order
        Only so many leading states are in use.
    free
        The indices of the flat weights that move.
    centre, precision
        Their Gaussian prior.
    bounded, radius
        The flat indices of a square matrix, which may be empty, and the most that the modulus of
        its eigenvalues may be.
    limits
        The least and the greatest value of each flat weight.
    integrates
        Its errors add up along a window, from the first.
    """

    architecture: Architecture
    order: int
    free: np.ndarray
    centre: np.ndarray
    precision: np.ndarray
    start: Start = "free"
    bounded: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), int))
    radius: float = 1.0
    limits: np.ndarray | None = None
    integrates: bool = False

    def project(self, w: np.ndarray) -> np.ndarray:
        w = np.nan_to_num(w)
        if self.bounded.size:
            w[self.bounded] *= self.radius / max(spectral_radius(w[self.bounded]), self.radius)
        return w if self.limits is None else w.clip(*self.limits)

    def pinned(self, w: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Which free weights lie on a limit that descent would cross."""
        if self.limits is None:
            return np.zeros(len(self.free), bool)
        low, high = self.limits[:, self.free]
        return np.where(gradient > 0, w[self.free] <= low, w[self.free] >= high)

    def constraint(self, w: np.ndarray) -> tuple[np.ndarray, float]:
        """The bound to first order: a step δ of the free weights keeps ``normal @ δ ≤ slack``."""
        normal = np.zeros(len(w))
        if not self.bounded.size or not len(self.free):
            return normal[self.free], 0.0
        poles, right = np.linalg.eig(w[self.bounded])
        k = np.abs(poles).argmax()
        left = np.linalg.lstsq(right.T, np.eye(len(poles))[k], rcond=1e-15)[0]
        slope = np.outer(left, right[:, k]) * np.exp(-1j * np.angle(poles[k]))
        normal[self.bounded] = slope.real
        return normal[self.free], max(self.radius - abs(poles[k]), 0)


class Point(NamedTuple):
    """Flat weights, and the first state of each window."""

    w: np.ndarray
    x0: np.ndarray


class Quadratic(NamedTuple):
    """Half the cost's Hessian and gradient by the weights, with the first states eliminated.

    A step δ of the weights takes the first states along by ``follow @ δ + drift``.
    """

    hessian: np.ndarray
    gradient: np.ndarray
    follow: np.ndarray
    drift: np.ndarray


class Posterior:
    """Errors are Gaussian, of unknown size, and an autoregression of up to `lags` (Box–Jenkins).

    Errors that are still correlated count as fewer. Not shared between threads.
    """

    def __init__(
        self, parameters: Parameters, objective: Objective, w: np.ndarray, lags: int = 0
    ) -> None:
        self.parameters, self.objective, self._lags = parameters, objective, lags
        loop = prediction_loop(parameters.architecture, "float64")
        self.model = Sensitivities(loop, w, parameters.free, parameters.order)
        firsts = objective.windows[:, 0]
        opens_record = np.isin(firsts, objective.samples.bounds)
        self._resting = np.flatnonzero(opens_record & (parameters.start == "rest"))
        self._rest_inputs = objective.samples.u[firsts[self._resting]]
        # Windows that share their first state share a slot.
        shared = opens_record & (parameters.start == "common")
        _, self._slots = np.unique(np.where(shared, -1, range(len(firsts))), return_inverse=True)
        slots = self._slots[objective.piece_windows]
        self._piece_order = np.argsort(slots, kind="stable")
        self._first_pieces = np.flatnonzero(np.diff(slots[self._piece_order], prepend=-1))
        self._ages, self._measured = objective.ages, ~np.isnan(objective.target)
        self._measured &= objective.classes[:, None] >= 0
        self._target = np.nan_to_num(objective.target)
        ones = np.ones(self._target.shape[1])
        self._use_noise(Noise(ones[:, None], ones, ones))
        self.repeats = 1.0
        self._last_run: tuple[Point, np.ndarray] | None = None

    @property
    def filters_errors(self) -> bool:
        """Whether the optimum moves as the noise's colour is estimated again."""
        return self._lags > 0

    @property
    def free_starts(self) -> int:
        """How many first states are estimated."""
        return int(self._slots.max()) + 1 - len(self._resting)

    def _outputs(self, point: Point) -> np.ndarray:
        """ŷ at each point. The last run is kept, since it is often asked for again."""
        if self._last_run is None or self._last_run[0] is not point:
            self._last_run = point, self.model.outputs(point.w, self.objective.runs, point.x0)
        return self._last_run[1]

    def residuals(self, point: Point) -> np.ndarray:
        """ŷ − y at each point; NaN where not measured, and huge where the run overflowed."""
        y_hat = self._outputs(point)
        return np.nan_to_num(y_hat, nan=1e30).clip(-1e30, 1e30) - self.objective.target

    def adapt(self, point: Point) -> None:
        """Estimate the colour of the errors at this point."""
        residuals = np.where(self._measured, self.residuals(point), np.nan)
        if self._lags:
            noise = fit_noise(residuals, self._ages, self._lags)
            self._use_noise(noise)
            residuals = noise.whitened(residuals, self._ages)
        self.repeats = float(np.exp(np.log(correlation_length(residuals)).mean()))

    def _use_noise(self, noise: Noise) -> None:
        """Each class has two unfiltered twins: for errors of unknown past, and those with none.

        An integrator's first error has no past to add up, and is all that fixes its first state.
        """
        (outputs, lags), kinds = noise.taps.shape, self.objective.classes.max() + 1
        classes = outputs * self.objective.classes[:, None] + np.arange(outputs)
        self._counts = np.bincount(classes[self._measured], minlength=kinds * outputs)
        twins = 1 * ~has_past(self._measured, self._ages, lags - 1)
        twins[(self._ages == 0) & self.parameters.integrates] = 2
        classes += kinds * outputs * twins
        classes[~self._measured] = -1
        first = np.eye(1, lags).repeat(outputs, axis=0)
        alone = np.sqrt(noise.variances / noise.marginals)[:, None] * first
        taps = np.vstack([noise.taps] * kinds + [alone] * kinds + [first] * kinds)
        self._errors = Errors(self._target, classes, np.ones(len(taps)), taps)

    def variances(self, point: Point) -> np.ndarray:
        """The mean square of each class of errors."""
        sums = sums_of_squares(self._outputs(point), self._errors).reshape(3, -1).sum(axis=0)
        return sums / np.maximum(self._counts, 1) + ROUNDING

    def cost(self, point: Point, variances: np.ndarray) -> float:
        p = self.parameters
        misfit = self._counts @ np.log(variances) / self.repeats
        prior = p.precision @ (point.w[p.free] - p.centre) ** 2
        total = misfit + prior + np.sum(self._free_x0(point) ** 2) / _START_SPREAD**2
        return float(total) if np.isfinite(total) else np.inf

    def noise_level(self) -> float:
        """A change of the cost that would move the mean square error by a share of 1."""
        return float(self._counts.sum() / self.repeats)

    def allowed(self, w: np.ndarray, x0: np.ndarray) -> Point:
        """The nearest point that obeys the model's constraints and its kind of start."""
        w, x0 = self.parameters.project(w), x0.copy()
        if self.parameters.start == "common":
            x0 = x0[np.unique(self._slots, return_index=True)[1][self._slots]]
        for _ in range(_NEWTON_STEPS if len(self._resting) else 0):
            x = x0[self._resting]
            following, leak, _ = self._rest_step(w, x)
            if not np.abs(following - x).max() > _AT_REST:
                break
            x0[self._resting] += np.linalg.solve(leak, (following - x)[:, :, None])[:, :, 0]
        return Point(w, x0)

    def sums(self, point: Point, variances: np.ndarray, groups: np.ndarray | None = None) -> Sums:
        errors = self._weighted(variances)
        groups = 0 * self.objective.piece_folds if groups is None else groups
        return self.model.sums(point.w, self.objective.runs, point.x0, errors, groups)

    def jacobian(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The weighted errors' derivatives by the free weights, and those errors; NaN if unscored.

        The first states follow the weights.
        """
        variances, objective, n = self.variances(point), self.objective, self.parameters.order
        # With the data weighted far above the prior, which would hide that a state has no scale.
        follow = self.quadratic(point, self.sums(point, 1e-6 * variances)).follow
        rows = self.model.jacobian(point.w, objective.runs, point.x0, self._weighted(variances))
        window = np.cumsum(ages_in(objective.windows) == 0)[objective.origins] - 1
        J = rows[:, :, n:-1]
        for i in range(n):
            J += rows[:, :, i, None] * follow[window, i][:, None]
        return J, np.where(self._measured, rows[:, :, -1], np.nan)

    def _weighted(self, variances: np.ndarray) -> Errors:
        return self._errors._replace(scales=np.tile(variances * self.repeats, 3) ** -0.5)

    def quadratic(self, point: Point, sums: Sums, pull: bool = True) -> Quadratic:
        """From sums over one group. Without `pull`, the priors add curvature but no slope."""
        p, slots = self.parameters, self._slots
        states, mixed = (self._by_slot(part) for part in (sums.states, sums.mixed))
        loose = np.eye(p.order) / _START_SPREAD**2
        np.add.at(mixed[:, :, -1], slots, pull * self._free_x0(point) / _START_SPREAD**2)
        states += loose + 1e-13 * states * np.eye(p.order)
        response = -np.linalg.solve(states, mixed) * (p.start != "zero")
        if len(self._resting):
            _, leak, direct = self._rest_step(point.w, point.x0[self._resting])
            states[self._resting] -= loose
            response[self._resting] = 0
            response[self._resting, :, :-1] = np.linalg.solve(leak, direct)
        half = (states @ response / 2 + mixed).reshape(-1, len(p.free) + 1)
        change = response.reshape(half.shape).T @ half
        total = sums.weights[0] + change + change.T
        hessian = total[:-1, :-1] + np.diag(p.precision)
        gradient = total[:-1, -1] + pull * p.precision * (point.w[p.free] - p.centre)
        return Quadratic(hessian, gradient, response[slots, :, :-1], response[slots, :, -1])

    def _free_x0(self, point: Point) -> np.ndarray:
        x0 = point.x0.copy()
        x0[self._resting] = 0
        return x0

    def _by_slot(self, pieces: np.ndarray) -> np.ndarray:
        return np.add.reduceat(pieces[self._piece_order], self._first_pieces)

    def _rest_step(self, w: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The next states under the first inputs, I − their Jacobians, and the weights' effect."""
        n = self.parameters.order
        following, jacobians = self.model.step(w, x, self._rest_inputs)
        # The trace of a leak keeps an integrator solvable.
        return following, (1 + 1e-12) * np.eye(n) - jacobians[:, :n, :n], jacobians[:, :n, n:]
