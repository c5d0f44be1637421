"""A model's scores on records, output by output."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..optimise.scores import mean_square


class Score(NamedTuple):
    """The scores of one output. All leave out the samples that set the state.

    Attributes
    ----------
    rmse : float
        Of the free run, or of the prediction at the horizon asked for, in the output's units.
    fit : float
        100 (1 − rmse / standard deviation): 100 is perfect, and 0 is as good as the mean.
    filtering_loss, inference_loss, total_loss : float
        The paper's three: mean squared errors in whitened units, one step ahead on the first
        half of each record, in free run on the second, and over both.
    """

    rmse: float
    fit: float
    filtering_loss: float
    inference_loss: float
    total_loss: float


def channel_scores(
    y: Sequence[np.ndarray],
    predicted: Sequence[np.ndarray],
    halves: Sequence[np.ndarray],
    init: int,
    scales: np.ndarray,
) -> list[Score]:
    """Pooled over records, from their predictions and their runs under the paper's protocol."""

    def pooled(predictions: Sequence[np.ndarray], part: int | None = None) -> np.ndarray:
        pairs = [np.stack(pair) for pair in zip(y, predictions, strict=True)]
        cuts = [np.split(pair, [init, max(init, pair.shape[1] // 2)], axis=1) for pair in pairs]
        kept = [piece for cut in cuts for piece in (cut[1:] if part is None else [cut[part]])]
        return np.array([mean_square(*pair) for pair in np.concatenate(kept, 1).transpose(2, 0, 1)])

    scored = np.ma.masked_invalid(np.concatenate([record[init:] for record in y]))
    rmse, spread = np.sqrt(pooled(predicted)), scored.std(axis=0).filled(np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        fit = 100 * (1 - rmse / spread)
    losses = [pooled(halves, part) / scales**2 for part in (1, 2, None)]
    return [Score(*map(float, row)) for row in zip(rmse, fit, *losses, strict=True)]
