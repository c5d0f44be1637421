"""Quantities that change with the number of updates."""

import numpy as np
from numpy.typing import ArrayLike


def inverse_sigmoid(update: ArrayLike, k: float) -> np.ndarray:
    """The chance of feeding the measurement: k / (k + exp(update / k)) (Bengio et al., 2015)."""
    return np.exp(np.log(k) - np.logaddexp(np.log(k), np.asarray(update) / k))


def warm_cosine(update: ArrayLike, total: int) -> np.ndarray:
    """A factor on the rate: up to 1 over the first 2% of `total`, then half a cosine down."""
    done = (np.asarray(update) + 1) / total
    return np.minimum(done / 0.02, 1) * (0.505 + 0.495 * np.cos(np.pi * done))
