"""The covariance of fitted weights when errors are coloured, and what the data leave open."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.sparse.csgraph import connected_components

from .noise import fit_noise
from .posterior import Point, Posterior

# Effects that differ by less than this share are taken to be the same.
_COLLINEAR = 1e-5
# A weight takes part in a direction from this share on.
_INVOLVED = 1e-3


class Covariance(NamedTuple):
    """Of the free weights. Each of `groups` can move together with no effect on the outputs.

    `matrix` leaves those directions out.
    """

    matrix: np.ndarray
    groups: list[np.ndarray]


def covariance(posterior: Posterior, point: Point) -> Covariance:
    """The sandwich ``H⁻¹ Jᵀ Σ J H⁻¹``, where Σ is that of an autoregression of the errors.

    See Ljung, *System Identification*, on the asymptotic distribution of the estimate.
    """
    J, errors = posterior.jacobian(point)
    own = posterior.objective.ahead == 0
    J, errors, ages = J[own], errors[own], posterior.objective.ages[own]
    prior = posterior.parameters.precision
    rows = J.reshape(-1, len(prior))
    hessian = rows.T @ rows + np.diag(prior)
    scales = np.outer(*[hessian.diagonal() ** -0.5] * 2)
    values, vectors = np.linalg.eigh(hessian * scales)
    is_open = values < _COLLINEAR**2
    inverse = (vectors[:, ~is_open] / values[~is_open]) @ vectors[:, ~is_open].T * scales

    scored = np.isfinite(errors).sum()
    fitted = len(prior) - np.trace(inverse * prior) + posterior.free_starts * point.x0.shape[1]
    spread = _spread(J, errors, ages) * scored / max(scored - fitted, 1)
    # A fit that was cut short is also off by the step that it has yet to take.
    offset = point.w[posterior.parameters.free] - posterior.parameters.centre
    slope = np.nan_to_num(errors).ravel() @ rows + prior * offset
    matrix = inverse @ (spread + np.diag(prior) + np.outer(slope, slope)) @ inverse

    open_ = np.abs(vectors[:, is_open] @ vectors[:, is_open].T) > _INVOLVED**2
    return Covariance(matrix, linked(open_))


def linked(links: np.ndarray) -> list[np.ndarray]:
    """The groups of those that are marked on the diagonal, joined where they are linked."""
    members = np.flatnonzero(links.diagonal())
    count, labels = connected_components(links[np.ix_(members, members)])
    return [members[labels == label] for label in range(count)]


def _spread(J: np.ndarray, errors: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """The covariance of ``Jᵀ errors``: each innovation moves it through all later errors."""
    noise = fit_noise(errors, ages)
    innovations = noise.whitened(errors, ages)
    known = np.isfinite(innovations)
    white = np.where(known, innovations, 0) / np.sqrt(noise.variances * known.sum(axis=0).clip(1))
    together = white.T @ white
    np.fill_diagonal(together, 1)
    together *= np.sqrt(np.outer(noise.variances, noise.variances))
    total = np.zeros((J.shape[2], J.shape[2]))
    for window in np.split(J, np.flatnonzero(ages == 0)[1:]):
        backwards = window[::-1].transpose(1, 0, 2)
        effects = np.array([_through(*each) for each in zip(noise.taps, backwards, strict=True)])
        total += np.einsum("ij,itk,jtl->kl", together, effects, effects, optimize=True)
    return total


def _through(taps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Filtered by an autoregression, whose poles are drawn in if they would make it grow."""
    radius = np.abs(np.roots(taps)).max(initial=1)
    return lfilter([1], taps / radius ** np.arange(len(taps)), values, axis=0)
