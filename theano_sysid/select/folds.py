"""Where the records hold information: which samples to spend work on, and how to split them."""

from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..families.family import BLOCKS_A_FOLD, FOLDS, Folds
from ..linear.arx import bridged
from ..optimise.noise import correlation_length
from ..optimise.samples import Samples, is_settled, lengths_of, rows_of, shortened
from .repeats import first_seen

# A share of the weight is spread evenly, since quiet samples still tell levels and noise.
_EVEN_SHARE = 0.2
# Telling models apart takes so many correlation lengths of the outputs, within bounds.
_MEMORIES, _LEAST_SAMPLES = 30, (4000, 40_000)
# The smallest subset is drawn in so many pieces, and a large one in no more than these.
_LEAST_PIECES, _MOST_PIECES = 4, 12
# Signals count as active where they vary within this share of their record.
_SPAN = 0.05


class Information:
    """The first `delay` outputs of a record answer inputs that were not recorded.

    They are left out, unless much of the record's input happens beside them, as in a step test.
    """

    def __init__(self, samples: Samples, delay: int = 0) -> None:
        self._samples, self._records = samples, samples.records
        for record, u in zip(self._records, samples.cut(samples.records)[0], strict=True):
            moves = np.sum(np.diff(u, axis=0) ** 2, axis=1)
            if moves[:delay].sum() < moves.sum() / 2 and 2 * delay < len(u):
                record[0] += delay

    @cached_property
    def _moves(self) -> np.ndarray:
        """For each sample, how far the inputs, and the outputs, are from their running means."""
        parts = []
        for u, y in zip(*self._samples.cut(self._samples.records), strict=True):
            span = int(_SPAN * len(y)) + 2
            moves = (s - uniform_filter1d(s, span, axis=0) for s in (u, bridged(y)))
            parts.append(np.column_stack([np.linalg.norm(each, axis=1) for each in moves]))
        return np.concatenate(parts)

    @cached_property
    def _memory(self) -> float:
        return float(np.median(correlation_length(self._samples.y[: 10 * max(_LEAST_SAMPLES)])))

    @property
    def least(self) -> int:
        """The fewest samples that can tell models of this plant apart."""
        return int(min(np.clip(_MEMORIES * self._memory, *_LEAST_SAMPLES), len(self._samples.y)))

    @property
    def excursions(self) -> float:
        """How many independent values the outputs take; or each input, if that is more."""
        u = self._samples.u[: 10 * max(_LEAST_SAMPLES)]
        slowest_input = correlation_length(u).max() if u.shape[1] else np.inf
        return len(self._samples.y) / min(self._memory, slowest_input)

    def _weights(self, power: int) -> np.ndarray:
        moves, measured = self._moves**power, np.isfinite(self._samples.y).any(axis=1)
        activity = (moves / (moves.sum(axis=0) + 1e-300)).mean(axis=1)
        return activity + _EVEN_SHARE * measured / measured.sum()

    def windows(self, count: float) -> np.ndarray:
        """Windows of about `count` samples in all, drawn in proportion to their activity."""
        if count >= lengths_of(self._records).sum():
            return self._records
        pieces = shortened(
            self._records, max(count / _MOST_PIECES, min(count, self.least) / _LEAST_PIECES, 1)
        )
        weights, lengths = (
            np.diff(np.append(0, self._weights(2)).cumsum()[pieces])[:, 0],
            lengths_of(pieces),
        )
        # The square favours activity over the many quiet pieces of a long log.
        chances = weights**2 / lengths
        # Systematic sampling. A piece can be drawn only once, so certain ones leave more to others.
        shares = np.zeros(len(pieces))
        for _ in pieces:
            unsure = shares < 1
            needed = count - lengths[~unsure].sum()
            shares[unsure] = chances[unsure] * needed / (chances @ (lengths * unsure) + 1e-300)
            if shares.max() <= 1:
                break
            shares = shares.clip(0, 1)
        return self._joined(pieces[np.diff(np.floor(np.cumsum([0.5, *shares]))) > 0])

    def folds(self, count: float = np.inf) -> Folds:
        """Consecutive blocks of equal activity, each with its repeats. A warm-up is in none."""
        windows = self.windows(count)
        judged, rows = is_settled(windows), rows_of(windows)
        places = self._first_seen[rows]
        total = np.cumsum(np.bincount(places, self._weights(1)[rows] * judged))
        blocks = (FOLDS * BLOCKS_A_FOLD * total / (total[-1] * (1 + 1e-9) + 1e-300)).astype(int)
        return Folds(windows, np.where(judged, blocks[places], -1))

    @cached_property
    def _first_seen(self) -> np.ndarray:
        return first_seen(self._samples)

    def _joined(self, pieces: np.ndarray) -> np.ndarray:
        goes_on = (pieces[1:, 0] == pieces[:-1, 1]) & ~np.isin(pieces[1:, 0], self._samples.bounds)
        return np.column_stack([pieces[np.r_[True, ~goes_on], 0], pieces[np.r_[~goes_on, True], 1]])
