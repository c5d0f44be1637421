"""Which candidate wins, and why."""

import numpy as np

from .contest import Candidate, Contest

# What a later candidate must gain, in the logarithm of the squared error: this many samples over
# their number, within bounds. A short record shows few of the conditions that a model will meet,
# and a network strays further than a linear model in those that it has not seen.
_MARGIN_SAMPLES, _MARGIN_BOUNDS = 500, (0.05, 0.4)
_BLOCKS = 8


def choose(contest: Contest, candidates: list[Candidate]) -> tuple[Candidate, str]:
    """The first candidate, which is the simplest, unless a later one is clearly better."""
    if len(candidates) == 1:
        given = contest.request.method != "auto"
        return candidates[0], "The method was given." if given else "No other was tried."
    errors = {candidate.method: _block_errors(contest, candidate) for candidate in candidates}

    def advantage(one: Candidate, other: Candidate) -> np.ndarray:
        ours, theirs = errors[one.method], errors[other.method]
        return theirs[: len(ours)] - ours[: len(theirs)]

    winner = candidates[0]
    margin = np.clip(_MARGIN_SAMPLES / contest.data.samples, *_MARGIN_BOUNDS)
    for rival in candidates[1:]:
        gains = advantage(rival, winner)
        # A rival that met fewer folds than the holder cannot show that it wins on the others.
        tested = len(rival.judged) / len(winner.judged)
        if gains.mean() > max(margin, gains.std() / np.sqrt(len(gains))) + max(1 - tested, 0):
            winner = rival
    ratios = {
        c.method: np.exp(advantage(winner, c).mean() / 2) for c in candidates if c is not winner
    }
    lead = "It did best" if min(ratios.values()) > 1 else "No other did clearly better"
    others = " and ".join(f"{ratio:.3g} times its own for {name}" for name, ratio in ratios.items())
    return winner, f"{lead} on held-out data, where the typical RMSE was {others}."


def _block_errors(contest: Contest, candidate: Candidate) -> np.ndarray:
    """The log mean squared error on each fold; with one fold, on each of its blocks of time."""
    blocks = []
    for fold, network in zip(contest.folds, candidate.judged, strict=False):
        target = fold.trial.target
        squares = np.square(fold.predictions(network) - target)[~np.isnan(target)]
        count = min(_BLOCKS if len(contest.folds) == 1 else 1, len(squares))
        blocks += [block.mean() for block in np.array_split(squares, count)]
    return np.log(np.clip(np.nan_to_num(blocks, nan=np.inf), 1e-12, 1e12))
