"""The search: successive halving over each family's candidates, on ever more samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat, zip_longest

import numpy as np

from ..families.family import Family, Folds, Problem, Round, Trial
from ..optimise.threads import on_all_cores
from .comparison import Comparison, Scored
from .folds import Information
from .outcome import Outcome, Result, best_of, best_simple
from .watch import Watch

# Counting back from the last round, each may read so many times fewer samples.
_GROWTH = 2.5
# The share of its budget for a family that only gives starts to the one wanted.
_FOR_STARTS = 0.3
# A smaller gain in the log squared error is not worth a longer search and a larger model.
_WORTHWHILE = 0.03
# Fitted to noise alone, the best of a round's starts explains fewer independent errors than these.
_LUCK_A_PARAMETER, _LUCK_OF_STARTS = 4.5, 25.0


@dataclass(frozen=True)
class Effort:
    """How hard the search works.

    Attributes
    ----------
    scale
        A factor on every family's budget. Below a half, fewer models are averaged too.
    most_values
        More measured values add little but time and memory.
    """

    scale: float = 1.0
    most_values: int = 300_000


EFFORT = Effort()


class Search:
    def __init__(self, problem: Problem, information: Information, watch: Watch) -> None:
        self._problem, self._information = problem, information
        self._watch, self._effort = watch, EFFORT
        self._values = int(np.isfinite(problem.samples.y).sum())
        self._all = information.folds(
            self._effort.most_values * len(problem.samples.y) / self._values
        )

    def run(self, families: Sequence[type[Family]], wanted: str | None) -> Outcome:
        """Try the families in turn, while each shows that the plant needs more than the first.

        `wanted` names the one whose model is returned, however it does.
        """
        results: list[Result] = []
        dropped: dict[str, tuple[float, Result]] = {}
        comparison = self._comparison(self._all)
        for number, kind in enumerate(families):
            alone = kind.method == wanted
            if results and not alone and self._watch.stop():
                break
            earlier = [s.trial for r in results[:1] for s in (r.mean, *r.first)]
            family = kind(self._problem, earlier, alone)
            if not alone and not family.is_worth_trying():
                continue
            scale = self._effort.scale * (1 if wanted in (None, kind.method) else _FOR_STARTS)
            rounds = [Round(scale * s, keep) for s, keep in family.rounds(self._values)]
            span = np.array([number, number + 1]) / len(families)
            is_tested = results and not alone and kind.is_nonlinear
            holder = best_simple(comparison, results) if is_tested else None
            result = self._halve(family, rounds, span, holder)
            if isinstance(result, Result):
                results.append(result)
            elif alone or not results:
                raise ValueError(f"every {family.method} model was unstable on these data")
            else:
                dropped[kind.method] = result, holder or results[0]
                if holder:
                    break
        rivals = [result for result in results if wanted in (None, result.family.method)]
        winner = best_of(comparison, rivals)
        losses = {result.family.method: result.mean.behind(winner.mean)[0] for result in rivals}
        for name, (gap, rival) in dropped.items():
            losses[name] = gap + rival.mean.behind(winner.mean)[0]
        return Outcome(winner, results, losses, comparison)

    def _halve(
        self, family: Family, rounds: list[Round], span: np.ndarray, holder: Result | None
    ) -> Result | float:
        """A family's best model; or, if its first round shows no promise, how far it is behind."""
        leaders, first = list[Scored](), list[Scored]()
        on_all = list[Scored]()
        least: float = self._problem.least_samples
        budgets = [each.seconds for each in rounds]
        # Under a time limit the linear model is the one to fall back on, so it is never stinted.
        shares = self._watch.shares(budgets) if family.is_nonlinear else repeat(1.0)
        for number, ((seconds, survivors), share) in enumerate(zip(rounds, shares, strict=False)):
            seconds *= share
            is_last = number == len(rounds) - 1
            self._watch.phase(family.method, float(np.interp(number + 1, [0, len(rounds)], span)))
            field = [leader.trial.candidate for leader in leaders]
            if field and self._watch.stop():
                if not is_last:
                    continue
                field = field[:1]
            else:
                # In turn, so that a tight budget is left with some of each.
                proposals = family.propose(number, seconds, field)
                field = [each for pair in zip_longest(field, proposals) for each in pair if each]
            # Each round reads more than the one before, and the last reads all.
            if number or is_last:
                least = max(least, len(self._all.blocks) / _GROWTH ** (len(rounds) - 1 - number))
            folds = self._folds(family, field, seconds, least)
            least = len(folds.blocks)
            field = _affordable(family, field, folds, seconds) if number else field
            comparison = self._comparison(folds)
            scored = self._round(family, field, folds, seconds, comparison, leaders)
            if not scored:
                return np.inf
            leaders, first = _survivors(family, comparison.rank(scored), survivors), first or scored
            on_all += scored * (folds is self._all)
            if holder and not number and not is_last:
                (held,) = self._round(
                    holder.family, [holder.mean.trial.candidate], folds, seconds / 8, comparison, []
                )
                if not any(_shows_promise(comparison, each, held) for each in scored):
                    return min(each.behind(held)[0] for each in scored)
        # A mean gains from models that predict well, even where they are not the most probable.
        ranking = [leaders[0], *sorted(on_all or scored, key=lambda each: each.loss)]
        ranking = _survivors(family, ranking, len(ranking), kin=1)
        # Each member needs an observer, for which a short search leaves little time.
        most = int(np.ceil(family.most_members * min(2 * share * self._effort.scale, 1)))
        return Result.of(family, comparison, ranking, most, first, scored)

    def _folds(
        self, family: Family, field: Sequence[object], seconds: float, least: float
    ) -> Folds:
        """As many samples as the field can afford, and at least `least`."""
        need = family.iterations * sum(family.seconds(candidate, int(least)) for candidate in field)
        count, most = least * max(seconds / need, 1), len(self._all.blocks)
        return self._all if count > 0.7 * most else self._information.folds(count)

    def _comparison(self, folds: Folds) -> Comparison:
        problem = self._problem
        judged = folds if problem.validation is None else problem.validation.folds
        feedback = problem.feedback and not problem.known.horizon
        return Comparison(judged.blocks, feedback, self._information.excursions)

    def _round(
        self, family: Family, field: Sequence[object], folds: Folds, seconds: float,
        comparison: Comparison, leaders: Sequence[Scored],
    ) -> list[Scored]:  # fmt: skip
        """Train and judge each candidate. Half the time is shared evenly, and half by cost.

        What a cheap candidate cannot use goes to the others.
        """
        costs = np.array([family.seconds(candidate, len(folds.blocks)) for candidate in field])
        even = np.minimum(1 / 2 / len(field), family.iterations * costs / (seconds + 1e-9))
        shares = even + (1 - even.sum()) * costs / costs.sum()
        curves = {id(leader.trial.candidate): leader.trial.curve for leader in leaders}
        done: list[Scored] = []

        def train(index: int) -> Scored | None:
            if done and self._watch.stop():
                return None
            try:
                trial: Trial = family.train(field[index], folds, seconds * shares[index])
            except np.linalg.LinAlgError:
                return None
            scored = comparison.score(trial)
            curve = trial.curve or (*curves.get(id(field[index]), ()), np.exp(scored.loss))
            scored.trial = trial._replace(curve=curve)
            self._watch.advance(shares[index])
            done.append(scored)
            return scored

        trials = on_all_cores(train, range(len(field)))
        return [scored for scored in trials if scored]


def _survivors(family: Family, ranking: Iterable[Scored], count: int, kin: int = 2) -> list[Scored]:
    """The first few, with no more than `kin` that descend from one start."""
    ancestors: list[object] = []
    kept: list[Scored] = []
    for scored in ranking:
        ancestors.append(family.ancestor(scored.trial.candidate))
        kept += [scored] * (ancestors.count(ancestors[-1]) <= kin)
        if len(kept) == count:
            break
    return kept


def _affordable(family: Family, field: list, folds: Folds, seconds: float) -> list:
    """As many of the first as can get half the iterations that they need; two at least."""
    costs = np.cumsum([family.seconds(candidate, len(folds.blocks)) for candidate in field])
    return field[: max(np.count_nonzero(costs * family.iterations / 2 <= seconds), 2)]


def _shows_promise(comparison: Comparison, newcomer: Scored, holder: Scored) -> bool:
    """Whether a briefly trained model is likelier, wins already, or fits closer than by luck."""
    if comparison.is_likelier(newcomer, holder):
        return True
    if comparison.beats(newcomer, holder):
        return holder.behind(newcomer)[0] > _WORTHWHILE
    closer = np.nanmean(np.log(holder.trial.fitted / newcomer.trial.fitted))
    added = max(newcomer.trial.parameters - holder.trial.parameters, 0)
    is_real = closer * holder.independent > _LUCK_A_PARAMETER * added + _LUCK_OF_STARTS
    is_real |= newcomer.trial.deviance < holder.trial.deviance
    return is_real and closer > comparison.least_gain(holder) / 2 + _WORTHWHILE
