"""What a search found, and the model that is made of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..families.family import Family, Finished
from .comparison import Comparison, Scored

# So many of a family's means are given an observer before the family is given up.
_MOST_TEAMS = 4
# Errors in use are not held out, so they must be half as large to overturn those that are.
_FAR_BETTER = np.log(4)


class Result(NamedTuple):
    """A family's best model: its members, their mean, and the trials of two rounds.

    `reserves` are its other models, the best first.
    """

    family: Family
    members: list[Scored]
    mean: Scored
    reserves: list[Scored]
    first: list[Scored]
    last: list[Scored]

    @classmethod
    def of(
        cls, family: Family, comparison: Comparison, ranking: list[Scored], most: int,
        first: list[Scored], last: list[Scored],
    ) -> "Result":  # fmt: skip
        members = comparison.team(ranking, most)
        reserves = [each for each in ranking if each not in members]
        return cls(family, members, comparison.averaged(members), reserves, first, last)

    def finished(self) -> Finished:
        return self.family.finish([member.trial.candidate for member in self.members])


class Outcome(NamedTuple):
    """`losses` holds the held-out loss of each family that was tried, less the winner's.

    `won_in_use` says that the winner was not the best until an observer had to find the state.
    """

    winner: Result
    results: list[Result]
    losses: dict[str, float]
    comparison: Comparison
    won_in_use: bool = False

    def won_by(self, winner: Result) -> "Outcome":
        shift = winner.mean.behind(self.winner.mean)[0]
        losses = {name: gap - shift for name, gap in self.losses.items()}
        return self._replace(winner=winner, losses=losses | {winner.family.method: 0.0})


def best_of(comparison: Comparison, results: Sequence[Result]) -> Result:
    """Of families that are given in order of simplicity."""
    winner = results[0]
    for rival in results[1:]:
        if rival.family.is_nonlinear:
            wins = comparison.beats(rival.mean, winner.mean)
        else:
            wins = next(comparison.rank([winner.mean, rival.mean])) is rival.mean
        winner = rival if wins else winner
    return winner


def best_simple(comparison: Comparison, results: Sequence[Result]) -> Result:
    """What a network has to beat: the best linear model, or else the user's equations."""
    return best_of(comparison, [r for r in results if not r.family.is_nonlinear] or results[:1])


def finish(outcome: Outcome) -> tuple[Outcome, Finished]:
    """The best model that is also good in use.

    The comparison knew each model's state. In use, an observer has to find it.
    """
    first = outcome.winner.finished()
    if outcome.winner.family.is_nonlinear and outcome.winner is not outcome.results[0]:
        return _with_sound_observer(outcome, first)
    # A linear model can mimic friction along one trajectory, with modes that no observer finds.
    is_likelier = outcome.comparison.is_likelier
    for rival in outcome.results[1:]:
        is_likely = any(is_likelier(member, outcome.winner.mean) for member in rival.members)
        if rival.family.is_nonlinear and is_likely:
            finished = rival.finished()
            if finished.cold_loss < first.cold_loss - _FAR_BETTER:
                return outcome.won_by(rival)._replace(won_in_use=True), finished
    return outcome, first


def _with_sound_observer(outcome: Outcome, first: Finished) -> tuple[Outcome, Finished]:
    """If a network is worse in use than the best simple model: its reserves, then that model."""
    winner, finished = outcome.winner, first
    simplest = best_simple(outcome.comparison, outcome.results)
    fallback = simplest.finished() if simplest.family.method in outcome.losses else None
    for tried in range(1, _MOST_TEAMS + 1):
        if finished.cold_loss < (fallback.cold_loss if fallback else np.inf):
            return outcome.won_by(winner), finished
        if tried == _MOST_TEAMS or not winner.reserves or winner.family.problem.stop():
            break
        family, _, _, reserves, *trials = winner
        winner = Result.of(family, outcome.comparison, reserves, family.most_members, *trials)
        pair = winner.mean, simplest.mean
        if not (outcome.comparison.beats(*pair) or outcome.comparison.is_likelier(*pair)):
            break
        finished = winner.finished()
    if fallback:
        return outcome.won_by(simplest)._replace(won_in_use=True), fallback
    return outcome, first
