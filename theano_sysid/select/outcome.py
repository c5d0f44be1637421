"""What a search found, and the model that is made of it."""

from typing import NamedTuple

import numpy as np

from ..families.family import Family, Finished
from .comparison import Comparison, Scored

# So many of a family's means are given an observer before the family is given up.
_MOST_TEAMS = 4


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
        cls, family: Family, comparison: Comparison, ranking: list[Scored], first: list[Scored],
        last: list[Scored],
    ) -> "Result":  # fmt: skip
        members = comparison.team(ranking, family.most_members)
        reserves = [each for each in ranking if each not in members]
        return cls(family, members, comparison.averaged(members), reserves, first, last)

    def finished(self) -> Finished:
        return self.family.finish([member.trial.candidate for member in self.members])


class Outcome(NamedTuple):
    """`losses` holds the held-out loss of each family that was tried, less the winner's.

    `fell_back` says that a better family was given up, for want of an observer.
    """

    winner: Result
    results: list[Result]
    losses: dict[str, float]
    comparison: Comparison
    hurried: bool
    fell_back: bool = False

    def won_by(self, winner: Result) -> "Outcome":
        shift = winner.mean.behind(self.winner.mean)[0]
        losses = {name: gap - shift for name, gap in self.losses.items()}
        return self._replace(winner=winner, losses=losses | {winner.family.method: 0.0})


def finish(outcome: Outcome) -> tuple[Outcome, Finished]:
    """The best model that is also good in use.

    The comparison knew each model's state. In use, an observer has to find it. If the winner's
    does worse than the simplest family's, its reserves are tried, and then that family is taken.
    """
    winner, simplest = outcome.winner, outcome.results[0]
    first = finished = winner.finished()
    if not winner.family.is_nonlinear or winner is simplest:
        return outcome, first
    fallback = simplest.finished() if simplest.family.method in outcome.losses else None
    for tried in range(1, _MOST_TEAMS + 1):
        if finished.cold_loss < (fallback.cold_loss if fallback else np.inf):
            return outcome.won_by(winner), finished
        if tried == _MOST_TEAMS or not winner.reserves or winner.family.problem.stop():
            break
        winner = Result.of(
            winner.family, outcome.comparison, winner.reserves, winner.first, winner.last
        )
        if not outcome.comparison.beats(winner.mean, simplest.mean):
            break
        finished = winner.finished()
    if fallback:
        return outcome.won_by(simplest)._replace(fell_back=True), fallback
    return outcome, first
