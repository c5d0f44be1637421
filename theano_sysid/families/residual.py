"""A linear model plus a tanh network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import block_diag, null_space

from ..graphs.architecture import Network
from ..linear.poles import Kind, spectral_radius
from ..optimise.marquardt import FRESH_DAMPING
from ..optimise.networks import blank, centred, in_basis, resized, sizes
from ..optimise.posterior import Start
from ..optimise.samples import ages_in, lengths_of, rows_of, shortened
from ..optimise.threads import on_all_cores
from . import modal
from .alignment import aligned
from .family import Finished, Folds, Problem, Round, Trial
from .statespace import Candidate, Loss, StateSpaceFamily

# What the units read and feed: everything; the state alone, as friction or a spring does; the
# output, as a sensor does; or they read the input alone, as an actuator does.
Wiring = Literal["full", "state", "output", "input"]
_UNWIRED = {"full": (), "state": ("W_u", "V_y"), "output": ("W_u", "V_x"), "input": ("W_x",)}
_STATE_EQUATION = ("A", "B", "b", "V_x")
_MOST_UNITS = 32
# With more states a full A would be most of the weights, so the linear model's modal form is kept.
_MOST_DENSE = 8
# How nonlinear a plant is, is not known beforehand, so priors are tried narrower by this factor.
_TIGHTER = 3.0
_UNITS = ("V_x", "V_y", "W_x", "W_u", "G")
# A start takes about this many iterations to show what it is worth.
_ITERATIONS_A_START, _MOST_STARTS = 50, 104
# Short windows span this many of the state's time constants, and short forecasts these shares of
# the horizon.
_SHORT_WINDOW, _SHORT_HORIZONS = 20, (1 / 8, 1 / 2)
_FORGOTTEN = 1e-3


class Recipe(NamedTuple):
    """A kind of start.

    Attributes
    ----------
    origin
        Which linear model it starts from: the leanest that will do, the least that does about as
        well as any, the next larger, or the best. A number is a start from nothing, with so many
        more states than outputs.
    gated
        Whether the state gates the units, which gives rectifiers and saturations their corners.
    sharpness
        How steep the units start. Training seldom turns a soft unit into a switch.
    """

    origin: Literal["lean", "least", "larger", "best"] | int
    units: int
    wiring: Wiring
    gated: bool = False
    sharpness: float = 1.0


_RECIPES = (
    Recipe("least", 6, "full"),
    Recipe("lean", 4, "output", gated=True),
    Recipe("lean", 2, "state", sharpness=20),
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


@dataclass(frozen=True, eq=False, kw_only=True)
class ResidualCandidate(Candidate):
    recipe: Recipe
    step: float
    number: int
    band: np.ndarray | float
    tightness: float = 1.0


class ResidualFamily(StateSpaceFamily):
    method = "residual"
    most_states = 32
    most_members = 6

    def __init__(self, problem: Problem, earlier: Sequence[Trial], alone: bool) -> None:
        super().__init__(problem, earlier, alone)
        self._drawn = 0

    @classmethod
    def rounds(cls, values: int, alone: bool) -> list[Round]:
        seconds = min(24 + values / 600, 190)
        shares = [(0.25, 10), (0.2, 6), (0.25, 4), (0.3, 4)]
        return [Round(1.5 + values / 20_000, 4), *(Round(s * seconds, keep) for s, keep in shares)]

    def propose(self, number: int, seconds: float, leaders: Sequence[Candidate]) -> list[Candidate]:
        small = [each for each in leaders[:2] if sizes(each.network)[1] < _MOST_UNITS]
        proposals = [self._grown(each) for each in small if number > 1]
        proposals += map(_tightened, leaders[:2])
        # What the leaders cannot use goes to new starts.
        samples = len(self.problem.samples.y) if number > 1 else self.problem.least_samples
        needed = sum(self.seconds(each, samples) for each in (*leaders, *proposals))
        left = seconds / _ITERATIONS_A_START * (1 if number else 2) - needed * (number > 1)
        starts = list[Candidate]()
        while left > 0 and len(starts) < _MOST_STARTS and not (starts and self.problem.stop()):
            starts.append(self._start(self._drawn))
            self._drawn += 1
            # One that would take much of the round alone is passed over, and costs nothing.
            cost = self.seconds(starts[-1], samples)
            left -= cost * (cost < seconds / _ITERATIONS_A_START)
        costs = [self.seconds(start, samples) for start in starts]
        most = max(seconds / _ITERATIONS_A_START, min(costs, default=0))
        return proposals + [
            start for start, cost in zip(starts, costs, strict=True) if cost <= most
        ]

    def ancestor(self, candidate: Candidate) -> object:
        assert isinstance(candidate, ResidualCandidate)
        return candidate.number

    def train(self, candidate: Candidate, folds: Folds, seconds: float) -> Trial[Candidate]:
        assert isinstance(candidate, ResidualCandidate)
        if not candidate.shifts:
            # Short runs first: their cost has fewer valleys.
            short = shortened(
                folds.windows,
                np.clip(_SHORT_WINDOW / candidate.step, max(50, 10 * candidate.order), 500),
            )
            seconds /= 2
            iterations = int(seconds / self.seconds(candidate, len(folds.blocks)))
            if candidate.is_fed:
                for share in _SHORT_HORIZONS:
                    horizon = int(np.ceil(share * (self.problem.known.horizon or 1)))
                    candidate = self.descend(candidate, folds.windows, iterations // 2, horizon)
            else:
                candidate = self.descend(candidate, short, iterations)
        trial = super().train(candidate, folds, seconds)
        if self.problem.horizon or self.problem.validation:
            return trial
        return trial._replace(held_out=trial.held_out + self._memory(trial.candidate))

    def _memory(self, candidate: Candidate) -> np.ndarray:
        """What another first state still changes, once the linear model has long forgotten its own.

        A network can fit slow disturbances with a state that counts time, or with two equilibria.
        No fold shows that, but a run from the mean state or from the last one does.
        """
        windows, ages = candidate.windows, ages_in(candidate.windows)
        radius = spectral_radius(self.earlier[0].candidate.network.weights["A"])
        lengths = np.repeat(lengths_of(windows), lengths_of(windows))
        forgotten = (radius**ages < _FORGOTTEN) & (4 * ages > lengths)
        others = 0 * candidate.x0, candidate.states(windows[:, 1] - 1)
        own, *runs = (
            self.errors(replace(candidate, x0=x0), candidate.inputs.samples)
            for x0 in (candidate.x0, *others)
        )
        changes = [np.nan_to_num(own - run) * forgotten[:, None] for run in runs]
        return max(changes, key=lambda change: np.sum(change**2))

    def finish(self, members: Sequence[Candidate]) -> Finished:
        return super().finish(on_all_cores(aligned, members))

    def describe(self, members: Sequence[Candidate]) -> str:
        each = np.transpose([sizes(member.network) for member in members])
        states, units = (" or ".join(map(str, np.unique(values))) for values in each)
        several = f"the mean of {len(members)} residual networks"
        subject = several if len(members) > 1 else "a residual network"
        return f"{subject} of {states} states and {units} units"

    @cached_property
    def _origins(self) -> dict[str, Candidate]:
        best, *screened = self.earlier
        usable = [t for t in screened if t.candidate.inputs.delays == best.candidate.inputs.delays]
        usable = [t for t in usable if t.candidate.order <= self.most_states] or [best]
        usable.sort(key=lambda trial: (trial.candidate.order, np.log(trial.fitted).mean()))
        losses = np.array([np.log(trial.fitted).mean() for trial in usable])
        lean, least = (usable[np.argmax(losses <= losses.min() + np.log(s))] for s in (3, 1.15))
        larger = next((t for t in usable if t.candidate.order > least.candidate.order), least)
        best = best if best.candidate.order <= self.most_states else least
        origins = {"lean": lean, "least": least, "larger": larger, "best": best}
        return {name: trial.candidate for name, trial in origins.items()}

    @cached_property
    def _changes(self) -> list[float]:
        """The spread of the linear model's output, and of its first and second differences."""
        best = self.earlier[0].candidate
        rows = rows_of(best.windows[[np.diff(best.windows).argmax()]])[:10_000]
        y_hat = best.states(rows) @ best.network.weights["C"].T
        return [max(float(np.diff(y_hat, k, axis=0).std(axis=0).mean()), 1e-6) for k in range(3)]

    def _start(self, number: int) -> Candidate:
        """Each cycle through the recipes pairs them with other losses, poles and priors."""
        problem, best = self.problem, self.earlier[0].candidate
        rng = np.random.default_rng([problem.seed, number])
        cycle, place = divmod(number, len(_RECIPES))
        recipe, kind = _RECIPES[place], best.kind
        origin = best if isinstance(recipe.origin, int) else self._origins[recipe.origin]
        # A nonlinearity can make an integrator look like a slow pole.
        slowest = spectral_radius(origin.network.weights["A"])
        may_integrate = slowest > 1 - 1 / max(problem.samples.longest / 10, 500)
        if kind == "stable" and may_integrate and problem.known.stable is None:
            kind = "stable" if (cycle // 2 + place) % 2 else "integrating"
        # About how far the state moves in a sample, as a share of its range.
        position, speed = self._changes[1:] if kind == "integrating" else self._changes[:2]
        step = float(np.clip(2 * speed / position, 0.01, 1))
        loss: Loss = "Box–Jenkins" if problem.feedback or (cycle + place) % 2 else "output error"
        loss = "prediction error" if problem.horizon else loss
        # An input with no linear effect may still have another.
        inputs = best.inputs
        if (cycle + place) % 3 == 2 and len(inputs.ignored):
            inputs = replace(inputs, ignored=inputs.ignored[:0])

        band: np.ndarray | float = 1.0
        if isinstance(recipe.origin, int):
            order = min(problem.samples.y.shape[1] + recipe.origin, self.most_states)
            network = self._plain(problem.known.order or order, step, kind)
            windows, x0 = best.windows[:0], best.x0[:0]
        else:
            windows, (network, x0) = origin.windows, _whitened(origin, kind)
            band = modal.band(network.weights["A"]) if _stays_modal(origin, kind) else band
            network.weights["A"] *= band
        network.weights["K"] *= loss == "prediction error"
        start: Start = "zero" if problem.horizon else "rest" if problem.known.at_rest else "free"
        bare = ResidualCandidate(
            network, {}, network.weights, inputs, loss, kind, start, windows=windows, x0=x0,
            recipe=recipe, step=step, number=number, band=band,
        )  # fmt: skip
        doubled = problem.samples.y.shape[1] > 2 and bare.order <= _MOST_DENSE
        candidate = self._with_units(bare, recipe.units * (1 + doubled), rng)
        if cycle // 2 % 2:
            candidate = _tightened(candidate)
        if isinstance(recipe.origin, int):
            drive = {"B": 0.3 * step, "V_x": 0.3 * step / np.sqrt(recipe.units), "G": 0.3}
            return _drawn(candidate, drive | {"V_y": 0.3 * (recipe.wiring == "output")}, rng)
        return candidate

    def _plain(self, order: int, step: float, kind: Kind) -> Network:
        """A start that knows nothing: slow leaky states, of which the first are the outputs."""
        m, p = self.problem.samples.u.shape[1], self.problem.samples.y.shape[1]
        network, A, C = blank(m, p, order, 0), (1 - step / 2) * np.eye(order), np.eye(p, order)
        if kind == "integrating":
            A[0, :2] = [1, self._changes[1]][:order]
        network.weights.update(A=A, C=C, K=0.5 * C.T)
        return network

    def _grown(self, leader: Candidate) -> Candidate:
        assert isinstance(leader, ResidualCandidate)
        self._drawn += 1
        rng = np.random.default_rng([self.problem.seed, self._drawn])
        return self._with_units(leader, min(2 * sizes(leader.network)[1], _MOST_UNITS), rng)

    def _with_units(
        self, candidate: ResidualCandidate, units: int, rng: np.random.Generator
    ) -> Candidate:
        """With more units, which feed nothing yet, and the prior for all weights."""
        recipe, order, known = candidate.recipe, candidate.order, self.problem.known
        network = resized(candidate.network, order, units)
        sd = dict.fromkeys(["A", "B", "b", "C", "D", "d", "c"], 3.0)
        sd |= {
            "V_x": 1.0,
            "V_y": 1.0,
            "W_u": 1.0,
            "W_x": recipe.sharpness,
            "G": 1.0 * recipe.gated,
        }
        sd |= {name: sd[name] * candidate.step for name in _STATE_EQUATION}
        sd |= {name: sd[name] / candidate.tightness * min(1, 4 / order) for name in _UNITS}
        if candidate.is_fed:
            sd |= {"K": 1.0, "K_h": 1.0 * recipe.gated, "W_e": 1.0 * recipe.gated}
        sd |= dict.fromkeys(_UNWIRED[recipe.wiring], 0.0)
        spreads = {name: np.full(network.weights[name].shape, s) for name, s in sd.items()}
        spreads["A"] *= candidate.band
        if known.feedthrough is False or (known.feedthrough is None and self.problem.feedback):
            spreads["D"] *= 0
            # Units that read the input must not reach the output in the same sample.
            for name in ("V_y", "G") if spreads["W_u"].any() else ():
                spreads[name] *= 0
        if candidate.kind == "integrating":
            spreads["A"][:, 0] = spreads["W_x"][:, 0] = spreads["G"][:, 0] = 0
            # Friction acts on a speed. Units that moved the position too would learn to hide drift.
            spreads["V_x"][0] *= recipe.wiring != "state"
        centre = resized(
            Network(
                candidate.network.architecture, {**candidate.network.weights, **candidate.centre}
            ),
            order,
            units,
        ).weights
        larger = replace(
            candidate,
            network=network,
            spreads=spreads,
            centre={name: centre[name] for name in "ABCDbdK"},
            damping=FRESH_DAMPING,
        )
        steep = recipe.sharpness / np.sqrt(
            order * spreads["W_x"].any() + network.architecture.inputs * spreads["W_u"].any() + 1e-9
        )
        return _drawn(larger, {"W_x": steep, "W_u": steep, "c": 0.5, "W_e": 1.0}, rng)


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


def _tightened(candidate: Candidate) -> Candidate:
    """With a narrower prior on the units. The linear part's is centred on a fit, and stays."""
    assert isinstance(candidate, ResidualCandidate)
    spreads = {name: s / _TIGHTER ** (name in _UNITS) for name, s in candidate.spreads.items()}
    return replace(candidate, spreads=spreads, tightness=candidate.tightness * _TIGHTER)


def _drawn(candidate: Candidate, spreads: dict[str, float], rng: np.random.Generator) -> Candidate:
    """Draw those of the named weights that are free but still zero."""
    weights = dict(candidate.network.weights)
    for name, spread in spreads.items():
        idle = (np.asarray(candidate.spreads.get(name, 0)) > 0) & (weights[name] == 0)
        weights[name] = weights[name] + idle * rng.normal(0, spread, idle.shape)
    return replace(candidate, network=Network(candidate.network.architecture, weights))
