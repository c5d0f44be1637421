"""Linear state-space models, in modal form."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..graphs.architecture import Network
from ..linear.arx import bridged
from ..linear.limits import MAX_ORDER
from ..linear.poles import Kind, modal_basis, slowest_radius
from ..linear.pursuit import missing_modes
from ..linear.statespace import StateSpace
from ..linear.subspace import Subspace
from ..optimise.marquardt import FRESH_DAMPING
from ..optimise.networks import centred, in_basis, resized, sizes
from ..optimise.noise import correlation_length
from ..optimise.posterior import Start
from ..optimise.samples import lengths_of
from ..optimise.threads import on_all_cores
from . import linear_starts as starts
from . import modal
from .alignment import aligned
from .family import Finished, Folds, Inputs, Problem, Round, Trial
from .statespace import Candidate, Loss, StateSpaceFamily

# The prior spread of a weight, where signals and states have unit variance.
_SPREAD = 3.0
# The most states added at once, and the share of the error that a new mode must explain.
_MOST_ADDED, _LEAST_GAIN = 16, 0.02
# A mode is slow if all records together span fewer of its time constants, or radians, than this.
_SWINGS = 20
# Modes that outlast all records can fit any misfit, as a Fourier series does. Each counts as so
# many more slow ones.
_UNDAMPED = 4
# Once time is up, no higher order is screened; and there a state costs this much log error.
_HURRIED_ORDER, _STATE_PRICE = 8, 0.01
# Starts of up to so many times the order that seems needed may hold modes that training brings out.
_SPARE = 2
# A predictor is also tried on forecasts this long, between its own loss and the free run's.
_FAR = 100
_SUBSPACE_VALUES = 120_000
# A pole is tried as an integrator only if its time constant is longer than this many samples,
# and than half the longest record: where the two look alike, the slow pole is the safer.
_INTEGRATOR_LIKE = 5000


class LinearFamily(StateSpaceFamily):
    method = "n4sid-em"
    most_states = MAX_ORDER
    is_nonlinear = False
    iterations = 10
    # Without all of a unique event, such as the only step, a fold would measure the prior.
    left_out = 0.9

    def __init__(self, problem: Problem, earlier: Sequence[Trial], alone: bool) -> None:
        super().__init__(problem, earlier, alone)
        self.singular_values = np.zeros(0)
        self._tried: set[tuple] = set()
        channels = problem.samples.u.shape[1] + problem.samples.y.shape[1]
        self._long = problem.informative(max(_SUBSPACE_VALUES / channels, problem.least_samples))
        self._short = problem.informative(problem.least_samples)
        known = problem.known
        # Under feedback, a direct term would fit the controller.
        self._direct = not problem.feedback if known.feedthrough is None else known.feedthrough
        free = known.horizon and known.stable is None and problem.samples.u.shape[1]
        self._kind: Kind = "unstable" if problem.unstable or free else "stable"
        self._radius = (
            np.inf if self._kind == "unstable" else slowest_radius(problem.samples.longest)
        )

    def rounds(self, values: int) -> list[Round]:
        seconds = min(2 + values / 1000, 80)
        return [
            Round(share * seconds, keep)
            for share, keep in [(0.15, 5), (0.15, 4), (0.15, 3), (0.2, 2), (0.35, 1)]
        ]

    def propose(self, number: int, seconds: float, leaders: Sequence[Candidate]) -> list[Candidate]:
        if not number:
            return [start for inputs in self.problem.inputs for start in self._starts(inputs)]
        self._tried |= set(map(_form, leaders))
        proposals = []
        for leader in leaders[: 3 if number == 1 else 2]:
            for variation in self._variations(leader, number == 4):
                if _form(variation) not in self._tried:
                    self._tried.add(_form(variation))
                    proposals.append(replace(variation, damping=FRESH_DAMPING))
        if self.problem.known.order:
            return proposals
        first, slowness = leaders[0], self._slowness(leaders[0])
        resizes = [self._enlarged(first), self._pruned(first, first.order // 4)]
        resizes += [
            self._without(first, slowness >= level) for level in np.unique(slowness) if level
        ]
        return [*filter(None, resizes), *proposals]

    def _pruned(self, leader: Candidate, count: int) -> Candidate | None:
        """Without the modes that add least to its outputs: one, or up to `count` states."""
        w, x = leader.network.weights, leader.typical_states()
        x, mode = x - x.mean(axis=0), modal.blocks(w["A"])
        parts = [x[:, mode == k] @ w["C"][:, mode == k].T for k in range(mode[-1] + 1)]
        weakest = np.argsort([np.sum(part**2) for part in parts])
        counts = np.cumsum(np.bincount(mode)[weakest])
        return self._without(leader, np.isin(mode, weakest[: max(np.sum(counts <= count), 1)]))

    def _slowness(self, candidate: Candidate) -> np.ndarray:
        """For each state, how many slow poles it counts as: its mode may stand for drift."""
        A, samples = candidate.network.weights["A"], len(self.problem.samples.y)
        mode = modal.blocks(A)
        poles = [np.linalg.eigvals(A[mode == k][:, mode == k]) for k in mode]
        rates, decays = np.transpose([(abs(1 - p).min(), 1 - abs(p).max()) for p in poles])
        undamped = (decays * samples < 1) & (candidate.kind != "unstable")
        undamped[0] &= candidate.kind != "integrating"
        return is_slow(rates, samples) + _UNDAMPED * undamped

    def _without(self, leader: Candidate, dropped: np.ndarray) -> Candidate | None:
        if dropped.all() or not dropped.any():
            return None
        mean = leader.typical_states().mean(axis=0)
        basis = np.eye(leader.order)[:, np.argsort(dropped, kind="stable")]
        network = resized(
            in_basis(centred(leader.network, mean * dropped), basis), int(np.sum(~dropped)), 0
        )
        if leader.kind == "integrating" and dropped[0]:
            leader = replace(leader, kind="stable")
        return self._resized(leader, network, leader.x0[:, ~dropped], leader.loss)

    def _resized(
        self, leader: Candidate, network: Network, x0: np.ndarray, loss: Loss
    ) -> Candidate:
        new = self.candidate(
            network, leader.inputs, loss, leader.kind, leader.start, _is_direct(leader)
        )
        return replace(new, windows=leader.windows, x0=x0)

    def _enlarged(self, leader: Candidate) -> Candidate | None:
        """With the modes that its free run lacks: N4SID finds clear modes before large ones."""
        problem, samples = self.problem, leader.inputs.samples
        if problem.horizon:
            return None
        most = min(max(leader.order, 4), _MOST_ADDED, problem.highest_order)
        if (excess := leader.order + most - problem.highest_order) > 0:
            leader = self._pruned(leader, excess) or leader
        most = min(most, problem.highest_order - leader.order)
        errors = np.nan_to_num(self.errors(replace(leader, loss="output error"), samples))
        ends = np.cumsum(lengths_of(leader.windows))
        # A mode has four parameters, and each explains an independent error by luck.
        luck = max(4 * correlation_length(errors).mean() / len(errors), _LEAST_GAIN)
        A, C = missing_modes(
            samples.cut(leader.windows)[0], np.split(errors, ends[:-1]), most, luck
        )
        if not len(A):
            return None
        network, new = resized(leader.network, leader.order + len(A), 0), slice(leader.order, None)
        network.weights["A"][new, new], network.weights["C"][:, new] = A, C
        loss: Loss = "Box–Jenkins" if problem.feedback else "output error"
        return self._resized(leader, network, np.pad(leader.x0, [(0, 0), (0, len(A))]), loss)

    def train(self, candidate: Candidate, folds: Folds, seconds: float) -> Trial[Candidate]:
        if not candidate.shifts and seconds > self.seconds(candidate, len(folds.blocks)):
            # A start's poles are better than its gains, and one step finds the best gains for them.
            gains = {name: candidate.spreads[name] for name in "BbDd"}
            solved = self.descend(
                replace(candidate, spreads=gains, damping=1e-12), folds.windows, 1
            )
            candidate = replace(solved, spreads=candidate.spreads, damping=FRESH_DAMPING)
        trial = super().train(candidate, folds, seconds)
        return trial._replace(slow_poles=int(self._slowness(trial.candidate).sum()))

    def finish(self, members: Sequence[Candidate]) -> Finished:
        """A fitted model starts from zero, so that is made its mean state."""
        (best,) = map(aligned, members)
        mean = best.typical_states().mean(axis=0)
        moved = replace(best, network=centred(best.network, mean), x0=best.x0 - mean)
        shifted = (centred(best.at(best.w + shift), mean).weights for shift in best.shifts)
        return super().finish([replace(moved, shifts=[best.pack(w) - moved.w for w in shifted])])

    def describe(self, members: Sequence[Candidate]) -> str:
        return f"a linear model of order {members[0].order}"

    def from_model(self, model: StateSpace, kind: Kind, simulates: bool) -> Candidate | None:
        """A candidate that starts from a fitted model; None if that has no modal form."""
        inputs = self.problem.inputs[-1]
        u, y = inputs.samples.cut(self._short)
        network = modal.of(starts.as_predictor(model), u, [bridged(record) for record in y])
        loss: Loss = "Box–Jenkins" if simulates else "prediction error"
        return network and self.candidate(network, inputs, loss, kind, "free", bool(model.D.any()))

    def _starts(self, inputs: Inputs) -> list[Candidate]:
        problem, given = self.problem, self.problem.known.order
        records = inputs.samples.cut(self._long)
        given = given and min(given, problem.highest_order)
        sources = starts.subspaces(*records, given, problem.stop)
        u, y = inputs.samples.cut(self._short)
        whole = [bridged(record) for record in y]

        def of_order(order: int) -> list[tuple[np.ndarray, Candidate]]:
            models = list(starts.n4sid_models(sources, order, self._direct, self._radius))
            if not models or (order > _HURRIED_ORDER and not given and problem.stop()):
                return []
            networks = list(map(starts.as_predictor, models))
            misfits = [starts.misfits(network, u, whole) for network in networks]
            best = models[np.argmin(misfits, axis=0)[0]]
            networks.append(starts.as_predictor(starts.after_em(best, u, y, self._radius)))
            misfits.append(starts.misfits(networks[-1], u, whole))
            predicts, simulates = (networks[i] for i in np.argmin(misfits, axis=0))
            pairs = [
                (predicts if loss == "prediction error" else simulates, loss)
                for loss in self._losses()
            ]
            return [(np.min(misfits, axis=0), each) for each in self._candidates(pairs, inputs)]

        orders = [given] if given else self._orders([source for source, _ in sources])
        screened = [pair for pairs in on_all_cores(of_order, orders) for pair in pairs]
        # The most promising first, in case time runs out.
        judged = 0 if problem.horizon else 1
        screened.sort(key=lambda pair: pair[0][judged] + _STATE_PRICE * pair[1].order)
        if not len(self.singular_values):
            full_rate = [source for source, factor in sources if factor == 1]
            self.singular_values = full_rate[len(full_rate) // 2].singular_values
        arx = starts.arx_predictor(u, y, self._direct, problem.highest_order // 2)
        if sizes(arx)[0] <= problem.highest_order and given in (None, sizes(arx)[0]):
            for each in self._candidates([(arx, "prediction error")], inputs):
                screened.append((np.array(starts.misfits(arx, u, whole)), each))
        return _up_to_needed_order(screened, sum(record.size for record in y))

    def _orders(self, sources: Sequence[Subspace]) -> list[int]:
        significant = max(source.significant_order for source in sources)
        highest = min(max(significant + 1, 4), self.problem.highest_order)
        # An order between two of the list is tried too, if the singular values point to it.
        agreed = {source.significant_order for source in sources} & set(range(1, 12))
        return sorted({n for n in (*starts.ORDERS, *agreed) if n < highest} | {highest})

    def _losses(self) -> list[Loss]:
        if self.problem.horizon:
            return ["prediction error"]
        return ["Box–Jenkins" if self.problem.feedback else "output error", "prediction error"]

    def _candidates(self, pairs: Sequence[tuple[Network, Loss]], inputs: Inputs) -> list[Candidate]:
        u, y = inputs.samples.cut(self._short)
        start: Start = "rest" if self.problem.at_rest else "free"
        whole = [bridged(record) for record in y]
        return [
            self.candidate(form, inputs, loss, self._kind, start, self._direct)
            for network, loss in pairs
            if (form := modal.of(network, u, whole))
        ]

    def candidate(
        self, network: Network, inputs: Inputs, loss: Loss, kind: Kind, start: Start, direct: bool
    ) -> Candidate:
        """From a network in modal form."""
        w, band = dict(network.weights), modal.band(network.weights["A"])
        w.update(A=band * w["A"], D=direct * w["D"], K=(loss == "prediction error") * w["K"])
        if kind == "integrating":
            w["A"][:, 0], band[:, 0] = np.eye(len(band))[0], 0
        spreads: dict[str, np.ndarray | float] = {"A": band}
        spreads |= {"B": _SPREAD, "b": _SPREAD, "C": _SPREAD, "d": 10 * _SPREAD}
        spreads |= {"D": _SPREAD * direct, "K": _SPREAD * (loss == "prediction error")}
        network = Network(network.architecture, w)
        return Candidate(network, spreads, {"A": w["A"]}, inputs, loss, kind, start)

    def _variations(self, leader: Candidate, is_last: bool) -> Iterator[Candidate]:
        """Simpler forms of a model, and the other losses."""
        known, direct = self.problem.known, _is_direct(leader)

        def varied(base: Candidate, **changes: object) -> Candidate:
            form = {"loss": base.loss, "kind": base.kind, "start": base.start, "direct": direct}
            new = self.candidate(base.network, base.inputs, **form | changes)  # type: ignore[arg-type]
            horizon = base.horizon if new.is_fed else 1
            return replace(new, windows=base.windows, x0=base.x0, horizon=horizon)

        if direct and known.feedthrough is None and leader.network.architecture.inputs:
            yield varied(leader, direct=False)
        # How records begin can only be judged in a round that reads their beginnings.
        sees_all = is_last or np.array_equal(leader.windows, self.problem.informative(np.inf))
        if known.at_rest is None and sees_all:
            yield varied(leader, start="free")
            if leader.kind == "stable":
                yield varied(leader, start="rest")
            if len(self.problem.samples.records) > 1:
                yield varied(leader, start="common")
        if not self.problem.horizon:
            yield varied(leader, loss="Box–Jenkins")
            yield varied(leader, loss="output error")
            if leader.is_fed:
                yield replace(varied(leader), horizon=min(self.problem.samples.longest // 2, _FAR))
        if leader.kind == "stable" and known.stable is None:
            with suppress(np.linalg.LinAlgError):
                basis = modal_basis(leader.network.weights["A"])
                network, x0 = in_basis(leader.network, basis), np.linalg.solve(basis, leader.x0.T).T
                A = network.weights["A"]
                slow = max(self.problem.samples.longest / 2, _INTEGRATOR_LIKE)
                if A[0, 0] > 1 - 1 / slow and not modal.paired(A)[0]:
                    base = replace(leader, network=network, x0=x0)
                    yield varied(
                        base, kind="integrating", start="rest" if known.at_rest else "free"
                    )


def _up_to_needed_order(
    screened: Sequence[tuple[np.ndarray, Candidate]], values: int
) -> list[Candidate]:
    """Without the starts far above the order that Akaike's criterion picks, for either misfit."""
    found = [start for _, start in screened]
    if not found:
        return []
    shape = found[0].network.architecture
    orders = np.array([start.order for start in found])
    prices = 2 * orders * (shape.inputs + 2 * shape.outputs) / values
    best = np.argmin([misfits for misfits, _ in screened] + prices[:, None], axis=0)
    return [start for start in found if start.order <= _SPARE * max(orders[best].max(), 2)]


def is_slow(rates: np.ndarray, samples: int) -> np.ndarray:
    return rates * samples < _SWINGS


def _is_direct(candidate: Candidate) -> bool:
    return bool(np.any(candidate.spreads["D"]))


def _form(c: Candidate) -> tuple:
    return c.order, c.inputs, c.loss, c.kind, c.start, c.horizon, _is_direct(c)
