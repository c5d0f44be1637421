"""The linear Gaussian state-space model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Records = Sequence[np.ndarray]

# Least measurement variance, for whitened outputs. It bounds the likelihood of noise-free data.
NOISE_FLOOR = 1e-8
# A record may start five standard deviations from the mean state.
PRIOR_VARIANCE = 25.0


class StateSpace(NamedTuple):
    """The model ``x⁺ = A x + B u + b + w``, ``y = C x + D u + d + v``.

    The noises ``w ~ N(0, Q)`` and ``v ~ N(0, R)`` are independent, and a record's first state
    is drawn from ``N(x0, P0)``.
    """

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray
    b: np.ndarray
    d: np.ndarray
    Q: np.ndarray
    R: np.ndarray
    x0: np.ndarray
    P0: np.ndarray

    @property
    def order(self) -> int:
        """The number of states."""
        return len(self.A)

    @property
    def poles(self) -> np.ndarray:
        """The eigenvalues of ``A``."""
        return np.linalg.eigvals(self.A)


def with_wide_prior(model: StateSpace) -> StateSpace:
    """Forget the first state of a model whose states have about unit variance."""
    return model._replace(x0=np.zeros(model.order), P0=PRIOR_VARIANCE * np.eye(model.order))


def standardised(model: StateSpace, mean: np.ndarray, covariance: np.ndarray) -> StateSpace:
    """Move to the basis in which states of these moments are white, with a wide prior."""
    variances, axes = np.linalg.eigh(covariance)
    # States that the data never move must not be blown up.
    spread = np.sqrt(np.maximum(variances, max(1e-6 * variances[-1], NOISE_FLOOR)))
    to_old, to_new = axes * spread, (axes / spread).T
    return with_wide_prior(
        model._replace(
            A=to_new @ model.A @ to_old,
            B=to_new @ model.B,
            C=model.C @ to_old,
            b=to_new @ (model.A @ mean + model.b - mean),
            d=model.d + model.C @ mean,
            Q=floored(to_new @ model.Q @ to_new.T, 0.0),
        )
    )


def floored(covariance: np.ndarray, floor: float) -> np.ndarray:
    """Return the nearest symmetric matrix with no eigenvalue below ``floor``."""
    variances, axes = np.linalg.eigh((covariance + covariance.T) / 2)
    root = axes * np.sqrt(np.maximum(variances, floor))
    return root @ root.T


def with_ones(*signals: np.ndarray) -> np.ndarray:
    """Set signals side by side, then the column of ones that an offset multiplies."""
    return np.column_stack([*signals, np.ones(len(signals[0]))])


def dense(array: np.ndarray) -> np.ndarray:
    """Give an array the one type for which the kernels are compiled."""
    return np.require(array, np.float64, ["C", "W"])
