"""The user's equations in training: how they are set up, rescaled and linearised."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...compiler.cpu.sensitivities import Sensitivities
from ...equations.tracing import Traced
from ...graphs.architecture import Network
from ...graphs.losses import prediction_loop
from ...graphs.physical import Physical
from ...linear.gains import steady_gain
from ...linear.poles import Kind, spectral_radius
from ...optimise.networks import resized
from ...optimise.samples import rows_of
from ..family import Inputs, Problem
from ..parametric import FLAT, BoundedCandidate, scale_of

_TYPICAL, _FOLLOWED = 200, 4000
# A guess is taken to be off by about this factor.
DOUBT = 3.0
# A free run is lost once its errors have grown twentyfold.
UNSTABLE_GROWTH = 3.0
# A pole this close to 1 is an integrator's.
_ROUNDING = 1e-8
# Relative to the measurement's, for states and outputs of unit variance.
_PROCESS_NOISES = np.logspace(-4, 6, 6)


def plain_network(traced: Traced, substeps: int, **given: np.ndarray | float) -> Network:
    """The equations alone, on unscaled signals unless other weights are `given`."""
    (n, m, _), outputs = traced.dynamics.sizes, len(traced.measurement.results)
    traces = traced.dynamics, traced.measurement, traced.limits
    architecture = Physical(m, outputs, n, 0, 0, *traces, substeps)
    ones = dict.fromkeys(["x_spread", "u_spread", "y_spread"], 1.0)
    values = {"embed": np.eye(n), "P_u": np.eye(m), **ones, **given}
    shapes = architecture.shapes.items()
    return Network(architecture, {name: np.zeros(s) + values.get(name, 0) for name, s in shapes})


@dataclass(frozen=True, eq=False, kw_only=True)
class PhysicalCandidate(BoundedCandidate):
    """`poles` says what the plant is like. The inherited `kind` would change the loss."""

    traced: Traced
    poles: Kind = "stable"

    @classmethod
    def guessed(cls, problem: Problem) -> "PhysicalCandidate":
        """At the user's guesses, with a held input and states that are not yet scaled."""
        traced, (whitening, dt, *_) = problem.known.equations, problem.units
        assert traced is not None
        substeps, guesses = traced.equations.substeps, traced.equations.parameters.values()
        low, value, high = np.array([(each.low, each.value, each.high) for each in guesses]).T
        scale, m = scale_of(value), len(whitening.u_mean)
        network = plain_network(
            traced, 1 if substeps is None else substeps, theta=value / scale, theta_scale=scale,
            u_centre=whitening.u_mean, u_spread=whitening.u_scale,
            y_centre=whitening.y_mean, y_spread=whitening.y_scale, h=dt or 1,
        )  # fmt: skip
        inputs = Inputs(problem.measured, problem.known.delay or (0,) * m, np.zeros((0, m)))
        return cls(
            network,
            {"theta": np.array([FLAT * (not each.fixed) for each in guesses])},
            {"theta": value / scale}, inputs, "output error", "stable",
            bounds={"theta": np.array([low, high]) / scale}, traced=traced,
        )  # fmt: skip

    @property
    def architecture(self) -> Physical:
        assert isinstance(self.network.architecture, Physical)
        return self.network.architecture

    @property
    def physical_order(self) -> int:
        return len(self.network.weights["x_centre"])

    @property
    def is_smooth(self) -> bool:
        return bool(self.network.weights["smooth"][0])

    def with_weights(self, **weights: np.ndarray) -> "PhysicalCandidate":
        return replace(self, network=Network(self.architecture, self.network.weights | weights))

    def with_substeps(self, substeps: int) -> "PhysicalCandidate":
        architecture = replace(self.architecture, substeps=substeps)
        return replace(self, network=Network(architecture, self.network.weights))

    def with_prior(self, near: bool) -> "PhysicalCandidate":
        """A flat one; or one that keeps what these samples hardly show `near` to where it is."""
        theta, guesses = self.network.weights["theta"], self.traced.equations.parameters.values()
        # A guess of zero tells no size.
        sizes = np.array([each.value != 0 for each in guesses]) & near
        spread = np.where(sizes, DOUBT * np.maximum(np.abs(theta), 1), FLAT)
        spreads = {**self.spreads, "theta": spread * [not each.fixed for each in guesses]}
        return replace(self, spreads=spreads, centre={"theta": theta})

    def with_hold(self, held: bool) -> "PhysicalCandidate":
        """A smooth input takes a state for its last value."""
        n, m = self.physical_order, self.architecture.inputs
        network = resized(self.network, n + m * (not held), 0)
        x0 = self.x0[:, :n]
        if not held:
            network.weights["B"][n:] = network.weights["P_last"][:, n:] = np.eye(m)
            x0 = np.hstack([x0, self.inputs.samples.u[self.windows[:, 0]]])
        network.weights["smooth"][:] = not held
        return replace(self, network=network, x0=x0)

    def in_units(self, x: np.ndarray) -> np.ndarray:
        w = self.network.weights
        return w["x_centre"] + w["x_spread"] * x[:, : self.physical_order]

    def rescaled(self, typical: np.ndarray | None = None) -> "PhysicalCandidate":
        """The same model, with its states, or these in the user's units, made white."""
        typical = self.in_units(self.typical_states()) if typical is None else typical
        centre = typical.mean(axis=0)
        # A state that has not moved keeps its scale.
        moved = typical.std(axis=0) > 1e-9 * np.abs(centre)
        spread = np.where(moved, typical.std(axis=0), self.network.weights["x_spread"])
        x0 = self.x0.copy()
        x0[:, : self.physical_order] = (self.in_units(x0) - centre) / spread
        return replace(self.with_weights(x_centre=centre, x_spread=spread), x0=x0)

    def jacobians(self, rows: np.ndarray) -> np.ndarray:
        """d(next state, ŷ) / d state of a free step, at these samples."""
        loop = prediction_loop(self.large.architecture, "float64")
        model = Sensitivities(loop, self.w, rows[:0], self.order)
        return np.nan_to_num(model.step(self.w, self.states(rows), self.inputs.samples.u[rows])[1])

    def growth(self) -> tuple[float, int]:
        """The logarithm of the factor by which a small error grows along so many samples."""
        F = self.jacobians(rows_of(self.windows)[:_FOLLOWED])[:, : self.order]
        total, samples = 0.0, len(F)
        while len(F) > 1:
            norms = np.abs(F).max(axis=(1, 2), keepdims=True) + 1e-300
            F, total = F / norms, total + np.log(norms).sum()
            F = np.concatenate([F[1::2] @ F[:-1:2], F[len(F) // 2 * 2 :]])
        return total + np.log(spectral_radius(F[0]) + 1e-300), samples

    def measured_kind(self) -> Kind:
        if self.growth()[0] > UNSTABLE_GROWTH:
            return "unstable"
        poles = np.linalg.eigvals(self._typical_jacobians()[:, : self.order])
        return "integrating" if np.median(np.abs(poles - 1).min(axis=1)) < _ROUNDING else "stable"

    def predictors(self) -> Iterator["PhysicalCandidate"]:
        """With gains to train: those of the mean linearisation's Kalman filter, for any noise."""
        F, H = np.split(self._typical_jacobians().mean(axis=0), [self.order])
        is_physical = np.arange(self.order) < self.physical_order
        spreads = {**self.spreads, "K": np.outer(FLAT * is_physical, np.ones(len(H)))}
        y = self.inputs.samples.cut(self.windows)[1]
        for noise in _PROCESS_NOISES:
            K = steady_gain(F, H, noise * np.diag(is_physical), np.eye(len(H)), y)
            yield replace(self.with_weights(K=K), spreads=spreads, loss="prediction error")

    def _typical_jacobians(self) -> np.ndarray:
        rows = rows_of(self.windows)
        return self.jacobians(rows[:: len(rows) // _TYPICAL + 1])
