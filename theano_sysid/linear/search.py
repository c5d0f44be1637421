"""The search over horizons, orders and iterations, for one kind of plant."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from .acceleration import em_iterates
from .em import em_step
from .kalman import kalman_predict, log_likelihood
from .limits import LOW_ORDER, SEARCH_SAMPLES, affordable, sample_count, subset
from .output_error import fit_output_error
from .poles import PoleRule
from .statespace import NOISE_FLOOR, Records, StateSpace, with_wide_prior
from .subspace import Subspace
from .validation import FEEDBACK, PREDICTION, SIMULATION, Score, score, scored_count

_ORDERS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 38, 44, 50)
_PATIENCE = 6
_NOISE_SAMPLES = 4000


class Candidate(NamedTuple):
    """A model, its validation score, and how it came about."""

    model: StateSpace
    score: Score
    subspace: Subspace
    curve: tuple[float, ...]
    output_error: bool = False


def best_of(*candidates: Candidate) -> Candidate:
    """Return the candidate with the least validation loss."""
    return min(candidates, key=lambda candidate: candidate.score.loss)


def _with_measurement_noise_only(model: StateSpace, u: Records, y: Records) -> StateSpace:
    quiet = with_wide_prior(model._replace(Q=1e-5 * model.Q))
    errors = [
        measured - kalman_predict(quiet, inputs, measured)
        for inputs, measured in zip(u, y, strict=True)
    ]
    settled = np.concatenate([record[len(record) // 4 :] for record in errors])
    variances = np.nansum(settled**2, axis=0) / np.isfinite(settled).sum(axis=0).clip(1)
    return quiet._replace(R=np.diag(np.maximum(variances, model.R.diagonal().clip(NOISE_FLOOR))))


@dataclass(frozen=True)
class Search:
    """Training and validation records, the rule for the poles, and the signal to stop."""

    u: Records
    y: Records
    u_val: Records
    y_val: Records
    rule: PoleRule
    stop: Callable[[], bool]
    feedthrough: bool = True
    _training_scores: dict[bytes, Score] = field(default_factory=dict, init=False)

    @property
    def simulates(self) -> bool:
        """Whether a free run means anything: not without inputs, nor for an unstable plant."""
        return self.rule.kind != "unstable" and self.u[0].shape[1] > 0

    def score(self, model: StateSpace) -> Score:
        """Score a model on the validation records."""
        return score(model, self.u_val, self.y_val, self._horizons)

    @property
    def _horizons(self) -> dict[int, float]:
        if self.rule.kind == "unstable" and self.u[0].shape[1] > 0:
            return FEEDBACK
        return SIMULATION if self.simulates else PREDICTION

    def training_score(self, model: StateSpace) -> Score:
        """Score a model on the training records."""
        key = model.A.tobytes() + model.Q.tobytes()
        if key not in self._training_scores:
            self._training_scores[key] = score(model, self.u, self.y, self._horizons)
        return self._training_scores[key]

    def run(self, subspaces: Sequence[Subspace], orders: range) -> dict[int, Candidate]:
        """Return the best model found at each order that was tried."""
        found = self.screen(subspaces, orders)
        refined: set[int] = set()
        for order in self._promising_orders(found, refined, orders):
            if self.stop():
                break
            start = found.get(order) or self._start(subspaces, order)
            found[order] = self._within_budget(order).refine(start)
            refined.add(order)
        return dict(sorted(found.items()))

    def screen(self, subspaces: Sequence[Subspace], orders: range) -> dict[int, Candidate]:
        """Return the best N4SID model at each order that the singular values allow."""
        highest = max(max(subspace.significant_order for subspace in subspaces) + 2, 4)
        available = max(len(subspace.singular_values) for subspace in subspaces)
        highest = min(highest, available, orders[-1])
        found: dict[int, Candidate] = {}
        for order in [n for n in _ORDERS if orders[0] <= n < highest] + [max(highest, orders[0])]:
            found[order] = self._start(subspaces, order)
            if self.stop() and order >= 4:
                break
        return found

    def simplest(self, found: dict[int, Candidate]) -> Candidate:
        """Return the candidate of least order that is statistically as good as the best."""
        best = best_of(*found.values())
        return next(found[n] for n in sorted(found) if self.suffices(found[n], best))

    def suffices(self, simple: Candidate, rich: Candidate) -> bool:
        """Whether the further states of ``rich`` bring no more than luck would."""
        channels = self.u[0].shape[1] + self.y[0].shape[1]
        parameters = channels * (rich.model.order - simple.model.order)
        if simple.score.is_as_good_as(rich.score, parameters / scored_count(self.y_val)):
            return True
        if not simple.score.loss < 2 * rich.score.loss:
            return False
        # The best of many was lucky on the held-out records, unless it also wins where it was
        # fitted, by Schwarz's criterion.
        count = scored_count(self.y)
        slack = parameters * np.log(count) / count
        return self.training_score(simple.model).is_as_good_as(
            self.training_score(rich.model), slack
        )

    def refine(self, start: Candidate) -> Candidate:
        """Improve a candidate by EM, and then on its free-run error."""
        best = self.iterate_em(start)
        if not self.stop():
            best = self._try(best, self.fit_noise(best.model), output_error=False)
        if self.simulates and not self.stop():
            best = self._try(best, self.polish(best.model), output_error=True)
        return best

    def _try(self, best: Candidate, model: StateSpace, output_error: bool) -> Candidate:
        result = self.score(model)
        curve = (*best.curve, result.loss)
        return best_of(best, Candidate(model, result, best.subspace, curve, output_error))

    def iterate_em(self, start: Candidate) -> Candidate:
        """Run EM while the validation loss falls, and keep the best iterate."""
        best, curve, stale = start, list(start.curve), 0
        for model in self._em_iterates(start.model, self._iterations(start.model.order)):
            candidate = start._replace(model=model, score=self.score(model))
            curve.append(candidate.score.loss)
            stale = 0 if candidate.score.loss < 0.998 * best.score.loss else stale + 1
            best = best_of(best, candidate)
            if stale == _PATIENCE:
                break
        return best._replace(curve=tuple(curve))

    def likelihood(self, model: StateSpace) -> float:
        """Return the log-likelihood of the training records, from unknown first states."""
        return log_likelihood(with_wide_prior(model), self.u, self.y)

    def after_em(self, model: StateSpace) -> StateSpace:
        """Run a few iterations of EM, without validation."""
        return [model, *self._em_iterates(model, 6)][-1]

    def _em_iterates(self, model: StateSpace, count: int) -> Iterator[StateSpace]:
        iterates = islice(em_iterates(model, self.u, self.y, self.rule), count)
        while not self.stop() and (following := next(iterates, None)) is not None:
            yield following

    def polish(self, model: StateSpace) -> StateSpace:
        """Fit the dynamics to the free-run error, and then the noise to what is left."""
        steps = max(self._iterations(model.order), 8)
        model = fit_output_error(model, self.u, self.y, self.rule, steps, self.stop)
        return self.fit_noise(model)

    def fit_noise(self, model: StateSpace) -> StateSpace:
        """Scale ``Q`` by the likelihood, which EM alone does very slowly, and then run EM."""
        u, y = subset(self.u, self.y, affordable(_NOISE_SAMPLES, model.order))
        starts = [with_wide_prior(model), _with_measurement_noise_only(model, u, y)]
        likelihoods = np.nan_to_num([log_likelihood(start, u, y) for start in starts], nan=-1e300)
        model, likelihood = starts[likelihoods.argmax()], likelihoods.max()
        for factor in (0.03, 10.0):
            for _ in range(4):
                trial = model._replace(Q=factor * model.Q)
                if self.stop() or not (gain := log_likelihood(trial, u, y) - likelihood) > 0.1:
                    break
                model, likelihood = trial, likelihood + gain
        for _ in range(min(self._iterations(model.order) // 3, 3)):
            if likelihood > -1e300 and not self.stop():
                model = em_step(model, u, y, hold="dynamics")[0]
        return model

    def _within_budget(self, order: int) -> "Search":
        """Return the search on fewer training samples, if the order is high."""
        if order <= LOW_ORDER:
            return self
        u, y = subset(self.u, self.y, affordable(SEARCH_SAMPLES, order))
        return replace(self, u=u, y=y)

    def _iterations(self, order: int) -> int:
        """Budget the iterations of one candidate from the operations that each takes."""
        samples = sample_count(self.y)
        gaps = any(np.isnan(record).any() for record in self.y)
        unsettled = sum(len(record) if gaps else min(len(record), 1000) for record in self.y)
        work = samples * (order + 4) ** 2 + unsettled * (order + 2) ** 3
        return int(np.clip((2e7 + 4e3 * samples) / work, 2, 40))

    def _start(self, subspaces: Sequence[Subspace], order: int) -> Candidate:
        candidates = []
        able = [s for s in subspaces if order <= len(s.singular_values)]
        for subspace in [s for s in able if order <= s.significant_order + 4] or able[-1:]:
            model = self.rule.enforce(subspace.model(order, self.feedthrough))
            result = self.score(model)
            candidates.append(Candidate(model, result, subspace, (result.loss,)))
        return best_of(*candidates)

    def _promising_orders(
        self, found: dict[int, Candidate], refined: set[int], orders: range
    ) -> Iterator[int]:
        """Yield orders to refine, reading ``found`` and ``refined`` anew after each."""
        yield self.simplest(found).model.order
        # Low orders are cheap, and N4SID is often far from their best.
        yield from (n for n in sorted(found) if n <= 6 and n not in refined)
        for _ in range(8):
            chosen = self.simplest(found).model.order
            below = [n for n in found if n < chosen]
            above = [n for n in found if n > chosen]
            near = [
                chosen,
                *sorted(below)[-1:],
                chosen - 1,
                *sorted(above)[: 2 if chosen <= LOW_ORDER else 1],
            ]
            waiting = [n for n in near if n in orders and n not in refined]
            if not waiting:
                return
            yield waiting[0]
