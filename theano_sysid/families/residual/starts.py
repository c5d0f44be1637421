"""The first weights of residual networks, and their priors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import block_diag, null_space

from ...graphs.architecture import Network
from ...graphs.loop import Weights
from ...linear.poles import STRAY, Kind, spectral_radius, variance_beyond
from ...optimise.networks import blank, centred, in_basis, resized, sizes
from ...optimise.posterior import Start
from ...optimise.samples import rows_of
from .. import modal
from ..family import Problem, Trial
from ..statespace import Candidate, Loss
from .variations import (
    UNITS,
    ResidualCandidate,
    drawn,
    tightened,
    with_drawn_units,
)

# What the units read and feed: everything; the state alone, as friction or a spring does; the
# output, as a sensor does; or they read the input alone, as an actuator does.
Wiring = Literal["full", "state", "output", "input"]
_UNWIRED = {"full": (), "state": ("W_u", "V_y"), "output": ("W_u", "V_x"), "input": ("W_x",)}
_STATE_EQUATION = ("A", "B", "b", "V_x")
# With more states a full A would be most of the weights, so the linear model's modal form is kept.
_MOST_DENSE = 8
# Past this many states, they share what the prior allows the units to read and to feed.
_FEW_STATES = 4
# Factors on the least squared error, within which a smaller linear model serves as a start.
_AS_GOOD, _GOOD_ENOUGH = 1.15, 3.0
# A may be so many times slower than the linear model's, which can also miss a mode altogether.
_SLOWER, _LEAST_RADIUS = 3.0, 0.97


class Recipe(NamedTuple):
    """A kind of start.

    Attributes
    ----------
    origin
        Which linear model it starts from: the smallest with a state beside the outputs, the
        leanest that will do, the least that does about as well as any, the next larger, or the
        best. A number is a start from nothing, with so many more states than outputs.
    gated
        Whether the state gates the units, which gives rectifiers and saturations their corners.
    sharpness
        How steep the units start. Training seldom turns a soft unit into a switch.
    """

    origin: Literal["smallest", "lean", "least", "larger", "best"] | int
    units: int
    wiring: Wiring
    gated: bool = False
    sharpness: float = 1.0


RECIPES = (
    Recipe("least", 6, "full"),
    Recipe("lean", 4, "output", gated=True),
    Recipe("smallest", 2, "state", sharpness=20),
    Recipe("least", 4, "input"),
    Recipe("larger", 8, "full"),
    Recipe(2, 5, "full", gated=True),
    Recipe("lean", 6, "full", gated=True),
    Recipe("best", 6, "full"),
    Recipe(1, 5, "full", gated=True),
    Recipe(2, 4, "output", gated=True),
    Recipe("lean", 3, "state", sharpness=5),
    Recipe(3, 5, "full", gated=True),
    Recipe("least", 4, "state"),
)


class Starts:
    """`linear` holds the trials of the linear family, the winner first."""

    def __init__(self, problem: Problem, linear: Sequence[Trial], most_states: int) -> None:
        self._problem, self._linear, self._most_states = problem, linear, most_states

    @cached_property
    def _origins(self) -> dict[str, Candidate]:
        best = self._linear[0]
        delays = best.candidate.inputs.delays
        usable = [t for t in self._linear if t.candidate.inputs.delays == delays]
        usable = [t for t in usable if t.candidate.order <= self._most_states] or [best]
        usable.sort(key=lambda trial: (trial.candidate.order, np.log(trial.fitted).mean()))
        losses = np.array([np.log(trial.fitted).mean() for trial in usable])
        least = usable[np.argmax(losses <= losses.min() + np.log(_AS_GOOD))]
        # The winner may owe its fit to modes that stand in for the nonlinearity.
        plain = min(losses[[trial is not best for trial in usable]], default=np.inf)
        lean = usable[np.argmax(losses <= plain + np.log(_GOOD_ENOUGH))]
        larger = next((t for t in usable if t.candidate.order > least.candidate.order), least)
        # Modes that add little to a linear fit may matter once the nonlinearity is explained.
        larger = best if larger.candidate.order < best.candidate.order <= _MOST_DENSE else larger
        best = best if best.candidate.order <= self._most_states else least
        outputs, winning = self._problem.samples.y.shape[1], self._linear[0].candidate.order
        smallest = next((t for t in usable if outputs < t.candidate.order <= winning), lean)
        origins = {"smallest": smallest, "lean": lean, "least": least}
        origins |= {"larger": larger, "best": best}
        return {name: trial.candidate for name, trial in origins.items()}

    @cached_property
    def _radius(self) -> float:
        """A bound on the poles of A, which alone brings the state back once the units saturate.

        Within their range the units can still make the plant slower.
        """
        slowest = spectral_radius(self._origins["least"].network.weights["A"])
        return max(slowest ** (1 / _SLOWER), _LEAST_RADIUS)

    @cached_property
    def _changes(self) -> list[float]:
        """The spread of the linear model's output, and of its first and second differences."""
        best = self._linear[0].candidate
        rows = rows_of(best.windows[[np.diff(best.windows).argmax()]])[:10_000]
        y_hat = best.states(rows) @ best.network.weights["C"].T
        return [max(float(np.diff(y_hat, k, axis=0).std(axis=0).mean()), 1e-6) for k in range(3)]

    def draw(self, number: int, variant: int) -> Candidate:
        """Each cycle through the recipes pairs them with other losses, poles and priors."""
        problem, best = self._problem, self._linear[0].candidate
        rng = np.random.default_rng([problem.seed, number])
        cycle, place = divmod(variant, len(RECIPES))
        recipe, kind = RECIPES[place], best.kind
        origin = best if isinstance(recipe.origin, int) else self._origins[recipe.origin]
        if kind == "stable" and (cycle // 2 + place) % 2 == 0 and self._may_integrate(origin):
            kind = "integrating"
        # About how far the state moves in a sample, as a share of its range.
        position, speed = self._changes[1:] if kind == "integrating" else self._changes[:2]
        step = float(np.clip(2 * speed / position, 0.01, 1))
        is_coloured = problem.feedback or (cycle + place) % 2
        loss: Loss = "Box–Jenkins" if is_coloured else "output error"
        loss = "prediction error" if problem.horizon else loss
        # An input with no linear effect may still have another.
        inputs = best.inputs
        if (cycle + place) % 3 == 2 and len(inputs.ignored):
            inputs = replace(inputs, ignored=inputs.ignored[:0])

        if isinstance(recipe.origin, int):
            order = min(problem.samples.y.shape[1] + recipe.origin, self._most_states)
            network = self._plain(problem.known.order or order, step, kind)
            windows, x0 = best.windows[:0], best.x0[:0]
        else:
            windows, (network, x0) = origin.windows, _whitened(origin, kind)
        order = sizes(network)[0]
        doubled = problem.samples.y.shape[1] > 2 and order <= _MOST_DENSE
        network = resized(network, order, recipe.units * (1 + doubled))
        network.weights["K"] *= loss == "prediction error"
        spreads = self._prior(network, recipe, step, kind)
        if not isinstance(recipe.origin, int) and _stays_modal(origin, kind):
            spreads["A"] *= modal.band(network.weights["A"])
        start: Start = "zero" if problem.horizon else "rest" if problem.known.at_rest else "free"
        bare = ResidualCandidate(
            network, spreads, {name: network.weights[name] for name in "ABCDbdK"}, inputs, loss,
            kind, start, self._radius, windows=windows, x0=x0, sharpness=recipe.sharpness,
            step=step, number=number, variant=variant,
        )  # fmt: skip
        candidate = with_drawn_units(tightened(bare) if cycle // 2 % 2 else bare, rng)
        if isinstance(recipe.origin, int):
            drive = {"B": 0.3 * step, "V_x": 0.3 * step / np.sqrt(recipe.units), "G": 0.3}
            return drawn(candidate, drive | {"V_y": 0.3 * (recipe.wiring == "output")}, rng)
        return candidate

    def _may_integrate(self, linear: Candidate) -> bool:
        """A nonlinearity can make an integrator look like a slow pole."""
        slow, w = 1 - 1 / max(self._problem.samples.longest / 10, 500), linear.network.weights
        carried = variance_beyond(slow, w["A"], w["C"], linear.typical_states())
        return carried > STRAY and self._problem.known.stable is None

    def _plain(self, order: int, step: float, kind: Kind) -> Network:
        """A start that knows nothing: slow leaky states, of which the first are the outputs."""
        m, p = self._problem.samples.u.shape[1], self._problem.samples.y.shape[1]
        network, A, C = blank(m, p, order, 0), (1 - step / 2) * np.eye(order), np.eye(p, order)
        if kind == "integrating":
            A[0, :2] = [1, self._changes[1]][:order]
        network.weights.update(A=A, C=C, K=0.5 * C.T)
        return network

    def _prior(self, network: Network, recipe: Recipe, step: float, kind: Kind) -> Weights:
        """The spread of each weight."""
        problem, gates = self._problem, 1.0 * recipe.gated
        sd = dict.fromkeys(["A", "B", "b", "C", "D", "d", "c"], 3.0)
        sd |= {"V_x": 1.0, "V_y": 1.0, "W_u": 1.0, "W_x": recipe.sharpness, "G": gates}
        sd |= {name: sd[name] * step for name in _STATE_EQUATION}
        sd |= {name: sd[name] * min(1, _FEW_STATES / sizes(network)[0]) for name in UNITS}
        if problem.horizon:
            sd |= {"K": 1.0, "K_h": gates, "W_e": gates}
        sd |= dict.fromkeys(_UNWIRED[recipe.wiring], 0.0)
        spreads = {name: np.full(network.weights[name].shape, s) for name, s in sd.items()}
        direct = problem.known.feedthrough
        if direct is False or (direct is None and problem.feedback):
            spreads["D"] *= 0
            # Units that read the input must not reach the output in the same sample.
            for name in ("V_y", "G") if spreads["W_u"].any() else ():
                spreads[name] *= 0
        if kind == "integrating":
            spreads["A"][:, 0] = 0
            # What is integrated may be measured nonlinearly, as a battery's charge is.
            for name in ("W_x", "G") if recipe.wiring != "output" else ():
                spreads[name][:, 0] = 0
            # Friction acts on a speed. Units that moved the position too would learn to hide drift.
            spreads["V_x"][0] *= recipe.wiring != "state"
        return spreads


def _stays_modal(linear: Candidate, kind: Kind) -> bool:
    return linear.order > _MOST_DENSE and kind != "integrating"


def _whitened(linear: Candidate, kind: Kind) -> tuple[Network, np.ndarray]:
    """A linear model with white states of zero mean, and its first states. An integrator leads."""
    x, basis = linear.typical_states(), np.eye(linear.order)
    mean, first = x.mean(axis=0), int(kind == "integrating")
    if first:
        # It is the position that is measured, so that a force need act only on the other states.
        A, C = (linear.network.weights[name] for name in "AC")
        along = np.linalg.svd(A - basis)[2][-1:]
        basis = np.vstack([along, null_space(along @ C.T @ C).T]).T
    covariance = np.atleast_2d(np.cov(np.linalg.solve(basis, x.T))) + 1e-12 * np.eye(linear.order)
    variances, axes = np.linalg.eigh(covariance[first:, first:])
    if _stays_modal(linear, kind):
        variances, axes = covariance.diagonal(), basis
    white = axes * np.sqrt(variances + 1e-6 * variances.max(initial=0))
    basis = basis @ block_diag(np.sqrt(covariance[:first, :first]), white)
    network = in_basis(centred(linear.network, mean), basis)
    if first:
        network.weights["A"][:, 0] = np.eye(linear.order)[0]
    x0 = np.linalg.solve(basis, (linear.x0 - mean).T).T
    return network, x0
