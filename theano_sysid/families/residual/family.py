"""The search among residual networks: what each round tries, and what it may keep."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...linear.poles import spectral_radius
from ...optimise.networks import sizes
from ...optimise.samples import ages_in, lengths_of, shortened
from ...optimise.threads import on_all_cores
from ..alignment import aligned
from ..family import Finished, Folds, Problem, Round, Trial
from ..statespace import Candidate, StateSpaceFamily
from .equilibria import radius_at_rest
from .starts import RECIPES, Starts
from .variations import UNITS, ResidualCandidate, by_evidence, grown, tightened

_MOST_UNITS = 32
# A start takes about this many iterations to show what it is worth.
_ITERATIONS_A_START, _MOST_STARTS = 50, 104
# Short windows span this many of the state's time constants, and short forecasts these shares of
# the horizon.
_SHORT_WINDOW, _SHORT_HORIZONS = 20, (1 / 8, 1 / 2)
# In a shorter window, the free first state could mimic the plant.
_SAMPLES_A_STATE = 10
_FORGOTTEN = 1e-3
# Factors on the inputs, and how much further than another a network may then go.
_LARGER, _RUNAWAY = (2.0, -2.0), 4.0


class ResidualFamily(StateSpaceFamily):
    method = "residual"
    most_states = 32
    most_members = 10

    def __init__(self, problem: Problem, earlier: Sequence[Trial], alone: bool) -> None:
        super().__init__(problem, earlier, alone)
        self._starts = Starts(problem, earlier, self.most_states)
        self._drawn = self._variants = 0

    def rounds(self, values: int) -> list[Round]:
        # A plant of many states or channels needs as many iterations as a small one.
        iteration = self.seconds(self._starts.draw(0, 0), self.problem.least_samples)
        start = _ITERATIONS_A_START * iteration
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
            starts.append(self._starts.draw(self._drawn, self._next_variant(leaders, len(starts))))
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
        if leaders and place % 2 == 0 and self._variants >= 2 * len(RECIPES):
            leader = leaders[place // 2 % len(leaders)]
            assert isinstance(leader, ResidualCandidate)
            return leader.variant
        self._variants += 1
        return self._variants - 1

    def ancestor(self, candidate: Candidate) -> object:
        """Networks whose units the prior has shut off are all the same linear model."""
        assert isinstance(candidate, ResidualCandidate)
        determined = sum(np.sum(candidate.determined.get(name, 1)) for name in UNITS)
        return candidate.number if determined > 1 else None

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
        if self.problem.known.stable and radius_at_rest(trial.candidate) >= 1:
            raise np.linalg.LinAlgError("the network is unstable, and the plant is not")
        # An integrator rightly remembers its first state.
        if self.problem.horizon or self.problem.validation or candidate.kind == "integrating":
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

    def _grown(self, leader: Candidate, states: int, units: float) -> Candidate:
        """With so many more states, and so many times the units."""
        self._drawn += 1
        rng = np.random.default_rng([self.problem.seed, self._drawn])
        return grown(leader, states, min(int(units * sizes(leader.network)[1]), _MOST_UNITS), rng)
