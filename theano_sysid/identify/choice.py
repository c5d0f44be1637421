"""Which candidate wins, and why."""

from collections.abc import Sequence

import numpy as np

from .contest import Candidate, Contest

# What a later candidate must gain, in the logarithm of the squared error: this many samples over
# their number, within bounds. A short record shows few of the conditions that a model will meet,
# and a network strays further than a linear model in those that it has not seen.
_MARGIN_SAMPLES, _MARGIN_BOUNDS = 500, (0.05, 0.4)
_BLOCKS = 8
_OVERFLOW = 1e6
# In standard deviations. A network is the best of many on these same data, so luck favours it.
_LEAST_SIGNIFICANCE = 2.5


def choose(contest: Contest, candidates: list[Candidate]) -> tuple[Candidate, str]:
    """The first candidate, which is the simplest, unless a later one is clearly better."""
    if len(candidates) == 1:
        given = contest.request.method != "auto"
        return candidates[0], "The method was given." if given else "No other was tried."
    errors = {candidate.method: _errors(contest, candidate) for candidate in candidates}
    blocks = {method: _block_losses(each, len(contest.folds)) for method, each in errors.items()}

    def advantage(one: Candidate, other: Candidate) -> np.ndarray:
        ours, theirs = blocks[one.method], blocks[other.method]
        return theirs[: len(ours)] - ours[: len(theirs)]

    winner = candidates[0]
    margin = np.clip(_MARGIN_SAMPLES / contest.data.samples, *_MARGIN_BOUNDS)
    for rival in candidates[1:]:
        gains = advantage(rival, winner)
        # A rival that met fewer folds than the holder cannot show that it wins on the others.
        tested = len(rival.judged) / len(winner.judged)
        needed = max(margin, gains.std() / np.sqrt(len(gains))) + max(1 - tested, 0)
        if gains.mean() > needed and (
            significance(errors[rival.method], errors[winner.method]) > _LEAST_SIGNIFICANCE
        ):
            winner = rival
    ratios = {
        c.method: np.exp(advantage(winner, c).mean() / 2) for c in candidates if c is not winner
    }
    lead = "It did best" if min(ratios.values()) > 1 else "No other did clearly better"
    others = " and ".join(f"{ratio:.3g} times its own for {name}" for name, ratio in ratios.items())
    return winner, f"{lead} on held-out data, where the typical RMSE was {others}."


def significance(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> float:
    """How far our squared error is below theirs, in standard deviations of what luck gives.

    Both hold (runs, steps, outputs) of errors for each fold. Luck is the overlap of the noise with
    the difference between the models, at every shift in time: much, if both are slow.
    """
    scores = []
    for our, their in zip(ours, theirs, strict=False):
        noise, difference = np.nan_to_num(our), np.nan_to_num(their - our)
        spectrum = np.fft.fft(noise, axis=1) * np.fft.fft(difference, axis=1).conj()
        luck = 2 * np.linalg.norm(spectrum.sum(axis=2)) / our.shape[1]
        scores.append(np.sum(difference * (difference + 2 * noise)) / (luck + 1e-300))
    # Each fold has an equal say: one with a unique event must not drown the others.
    return np.sum(scores) / np.sqrt(len(scores))


def _errors(contest: Contest, candidate: Candidate) -> list[np.ndarray]:
    """For each fold: NaN where nothing is scored, and finite where a run overflowed."""
    return [
        np.nan_to_num(fold.predictions(network), nan=_OVERFLOW).clip(-_OVERFLOW, _OVERFLOW)
        - fold.trial.target
        for fold, network in zip(contest.folds, candidate.judged, strict=False)
    ]


def _block_losses(errors: Sequence[np.ndarray], folds: int) -> np.ndarray:
    """The log mean squared error on each fold; with one fold, on each of its blocks of time."""
    blocks = []
    for error in errors:
        squares = error[~np.isnan(error)] ** 2
        count = min(_BLOCKS if folds == 1 else 1, len(squares))
        blocks += [block.mean() for block in np.array_split(squares, count)]
    return np.log(np.maximum(blocks, 1e-12))
