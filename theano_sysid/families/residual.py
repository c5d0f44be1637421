"""A linear model plus a tanh network."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import block_diag, null_space

from ..graphs.architecture import Network
from ..graphs.loop import Weights
from ..linear.poles import STRAY, Kind, spectral_radius, variance_beyond
from ..optimise.networks import blank, centred, in_basis, resized, sizes
from ..optimise.posterior import Start
from ..optimise.samples import ages_in, lengths_of, rows_of, shortened
from ..optimise.threads import on_all_cores
from . import modal
from .alignment import aligned
from .family import Finished, Folds, Problem, Round, Trial
from .statespace import Candidate, Loss, StateSpaceFamily
from .units import UNITS, ResidualCandidate, by_evidence, drawn, grown, tightened, with_drawn_units

# What the units read and feed: everything; the state alone, as friction or a spring does; the
# output, as a sensor does; or they read the input alone, as an actuator does.
Wiring = Literal["full", "state", "output", "input"]
_UNWIRED = {"full": (), "state": ("W_u", "V_y"), "output": ("W_u", "V_x"), "input": ("W_x",)}
_STATE_EQUATION = ("A", "B", "b", "V_x")
_MOST_UNITS = 32
# With more states a full A would be most of the weights, so the linear model's modal form is kept.
_MOST_DENSE = 8
# Past this many states, they share what the prior allows the units to read and to feed.
_FEW_STATES = 4
# A start takes about this many iterations to show what it is worth.
_ITERATIONS_A_START, _MOST_STARTS = 50, 104
# Short windows span this many of the state's time constants, and short forecasts these shares of
# the horizon.
_SHORT_WINDOW, _SHORT_HORIZONS = 20, (1 / 8, 1 / 2)
# In a shorter window, the free first state could mimic the plant.
_SAMPLES_A_STATE = 10
_FORGOTTEN = 1e-3
# A may be so many times slower than the linear model's, which can also miss a mode altogether.
_SLOWER, _LEAST_RADIUS = 3.0, 0.97
# Factors on the inputs, and how much further than another a network may then go.
_LARGER, _RUNAWAY = (2.0, -2.0), 4.0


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


class ResidualFamily(StateSpaceFamily):
    method = "residual"
    most_states = 32
    most_members = 10

    def __init__(self, problem: Problem, earlier: Sequence[Trial], alone: bool) -> None:
        super().__init__(problem, earlier, alone)
        self._drawn = self._variants = 0

    def rounds(self, values: int) -> list[Round]:
        # A plant of many states or channels needs as many iterations as a small one.
        start = _ITERATIONS_A_START * self.seconds(self._start(0, 0), self.problem.least_samples)
        first = min(max(1.5 + values / 20_000, 1.1 * start), 30)
        seconds = min(max(24 + values / 600, 20 * start), 190)
        shares = [(0.25, 10), (0.2, 6), (0.25, 4), (0.3, 4)]
        return [Round(first, 4), *(Round(s * seconds, keep) for s, keep in shares)]

    def propose(self, number: int, seconds: float, leaders: Sequence[Candidate]) -> list[Candidate]:
        small = [each for each in leaders[:2] if sizes(each.network)[1] < _MOST_UNITS]
        proposals = [self._grown(each, 0, 2) for each in small if number > 1]
        if small and not self.problem.known.order and small[0].order + 2 <= self.most_states:
            proposals.append(self._grown(small[0], 2, 1.5))
        proposals += [*map(by_evidence, leaders[:3]), *map(tightened, leaders[:1])]
        # What the leaders cannot use goes to new starts.
        samples = len(self.problem.samples.y) if number > 1 else self.problem.least_samples
        needed = sum(self.seconds(each, samples) for each in (*leaders, *proposals))
        left = seconds / _ITERATIONS_A_START * (1 if number else 2) - needed * (number > 1)
        starts, affordable = list[Candidate](), list[Candidate]()
        while left > 0 and len(starts) < _MOST_STARTS and not (starts and self.problem.stop()):
            starts.append(self._start(self._drawn, self._next_variant(leaders, len(starts))))
            # One that would take much of the round alone is passed over, and costs nothing. The
            # very first never is: it is the surest test for a nonlinearity.
            cost = self.seconds(starts[-1], samples)
            if cost < seconds / _ITERATIONS_A_START or not self._drawn:
                affordable.append(starts[-1])
                left -= min(cost, seconds / _ITERATIONS_A_START)
            self._drawn += 1
        cheapest = sorted(starts, key=lambda start: self.seconds(start, samples))[:1]
        return proposals + (affordable or cheapest)

    def _next_variant(self, leaders: Sequence[Candidate], place: int) -> int:
        """Once each recipe has had both losses, every other start is a leader's, drawn anew."""
        if leaders and place % 2 == 0 and self._variants >= 2 * len(_RECIPES):
            leader = leaders[place // 2 % len(leaders)]
            assert isinstance(leader, ResidualCandidate)
            return leader.variant
        self._variants += 1
        return self._variants - 1

    def ancestor(self, candidate: Candidate) -> object:
        assert isinstance(candidate, ResidualCandidate)
        return candidate.number

    def train(self, candidate: Candidate, folds: Folds, seconds: float) -> Trial[Candidate]:
        assert isinstance(candidate, ResidualCandidate)
        if not candidate.shifts:
            # Short runs first: their cost has fewer valleys.
            least = max(50, _SAMPLES_A_STATE * candidate.order)
            short = shortened(folds.windows, np.clip(_SHORT_WINDOW / candidate.step, least, 500))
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
        reaches = np.array(on_all_cores(self._reach, members))
        bounded = [members[i] for i in np.flatnonzero(reaches <= _RUNAWAY * reaches.min())]
        return super().finish(on_all_cores(aligned, bounded))

    def _reach(self, candidate: Candidate) -> float:
        """The size of its errors under inputs larger than those in training, of either sign.

        Units may hold a slow state in check only until they saturate. It then runs far away.
        """
        samples = candidate.inputs.samples
        runs = [self.errors(candidate, replace(samples, u=k * samples.u)) for k in _LARGER]
        return float(np.sqrt(np.nanmean(np.square(runs))))

    def describe(self, members: Sequence[Candidate]) -> str:
        each = np.transpose([sizes(member.network) for member in members])
        states, units = (" or ".join(map(str, np.unique(values))) for values in each)
        several = f"the mean of {len(members)} residual networks"
        subject = several if len(members) > 1 else "a residual network"
        return f"{subject} of {states} states and {units} units"

    @cached_property
    def _origins(self) -> dict[str, Candidate]:
        best = self.earlier[0]
        delays = best.candidate.inputs.delays
        usable = [t for t in self.earlier if t.candidate.inputs.delays == delays]
        usable = [t for t in usable if t.candidate.order <= self.most_states] or [best]
        usable.sort(key=lambda trial: (trial.candidate.order, np.log(trial.fitted).mean()))
        losses = np.array([np.log(trial.fitted).mean() for trial in usable])
        lean, least = (usable[np.argmax(losses <= losses.min() + np.log(s))] for s in (3, 1.15))
        larger = next((t for t in usable if t.candidate.order > least.candidate.order), least)
        best = best if best.candidate.order <= self.most_states else least
        origins = {"lean": lean, "least": least, "larger": larger, "best": best}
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
        best = self.earlier[0].candidate
        rows = rows_of(best.windows[[np.diff(best.windows).argmax()]])[:10_000]
        y_hat = best.states(rows) @ best.network.weights["C"].T
        return [max(float(np.diff(y_hat, k, axis=0).std(axis=0).mean()), 1e-6) for k in range(3)]

    def _start(self, number: int, variant: int) -> Candidate:
        """Each cycle through the recipes pairs them with other losses, poles and priors."""
        problem, best = self.problem, self.earlier[0].candidate
        rng = np.random.default_rng([problem.seed, number])
        cycle, place = divmod(variant, len(_RECIPES))
        recipe, kind = _RECIPES[place], best.kind
        origin = best if isinstance(recipe.origin, int) else self._origins[recipe.origin]
        if kind == "stable" and (cycle // 2 + place) % 2 == 0 and self._may_integrate(origin):
            kind = "integrating"
        # About how far the state moves in a sample, as a share of its range.
        position, speed = self._changes[1:] if kind == "integrating" else self._changes[:2]
        step = float(np.clip(2 * speed / position, 0.01, 1))
        loss: Loss = "Box–Jenkins" if problem.feedback or (cycle + place) % 2 else "output error"
        loss = "prediction error" if problem.horizon else loss
        # An input with no linear effect may still have another.
        inputs = best.inputs
        if (cycle + place) % 3 == 2 and len(inputs.ignored):
            inputs = replace(inputs, ignored=inputs.ignored[:0])

        if isinstance(recipe.origin, int):
            order = min(problem.samples.y.shape[1] + recipe.origin, self.most_states)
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
        slow, w = 1 - 1 / max(self.problem.samples.longest / 10, 500), linear.network.weights
        carried = variance_beyond(slow, w["A"], w["C"], linear.typical_states())
        return carried > STRAY and self.problem.known.stable is None

    def _plain(self, order: int, step: float, kind: Kind) -> Network:
        """A start that knows nothing: slow leaky states, of which the first are the outputs."""
        m, p = self.problem.samples.u.shape[1], self.problem.samples.y.shape[1]
        network, A, C = blank(m, p, order, 0), (1 - step / 2) * np.eye(order), np.eye(p, order)
        if kind == "integrating":
            A[0, :2] = [1, self._changes[1]][:order]
        network.weights.update(A=A, C=C, K=0.5 * C.T)
        return network

    def _grown(self, leader: Candidate, states: int, units: float) -> Candidate:
        """With so many more states, and so many times the units."""
        self._drawn += 1
        rng = np.random.default_rng([self.problem.seed, self._drawn])
        return grown(leader, states, min(int(units * sizes(leader.network)[1]), _MOST_UNITS), rng)

    def _prior(self, network: Network, recipe: Recipe, step: float, kind: Kind) -> Weights:
        """The spread of each weight."""
        problem, gates = self.problem, 1.0 * recipe.gated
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
            spreads["A"][:, 0] = spreads["W_x"][:, 0] = spreads["G"][:, 0] = 0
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
