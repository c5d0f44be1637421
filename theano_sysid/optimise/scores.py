"""The paper's protocol: filtering on the first half of a record, inference on the second."""

from typing import NamedTuple

import numpy as np

# The paper's total losses follow from its other two only if this many samples are left out.
UNSCORED = 50


class Losses(NamedTuple):
    filtering: float
    inference: float
    total: float


def hide_second_half(y: np.ndarray) -> np.ndarray:
    """A copy of (..., samples, channels) with NaN where the model is to run free."""
    hidden = np.array(y, dtype=float)
    hidden[..., y.shape[-2] // 2 :, :] = np.nan
    return hidden


def mean_square(y: np.ndarray, y_hat: np.ndarray) -> float:
    """The mean squared error where `y` is measured. A prediction of NaN is not skipped."""
    measured = ~np.isnan(y)
    with np.errstate(over="ignore", invalid="ignore"):
        errors = np.square((y_hat - y)[measured], dtype=float)
        return float(errors.mean()) if errors.size else float("nan")


def paper_losses(y: np.ndarray, y_hat: np.ndarray, unscored: int = UNSCORED) -> Losses:
    """The three columns of the paper's tables, for arrays shaped (..., samples, channels)."""
    half = y.shape[-2] // 2
    parts = slice(unscored, half), slice(half, None), slice(unscored, None)
    return Losses(*(mean_square(y[..., part, :], y_hat[..., part, :]) for part in parts))
