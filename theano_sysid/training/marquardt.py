"""Levenberg–Marquardt on a residual model's errors, with a prior that keeps it tame."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from ..compiler.cpu.newton import NormalEquations
from ..linear.poles import spectral_radius

# The mean square at flat weights, with its normal equations for the entries indexed.
Errors = Callable[[np.ndarray, np.ndarray], NormalEquations]

_NOTHING = np.zeros(0, int)
_MOST_DAMPING = 1e6
_BARRIER = 1e-3
# Above this mean square the prior gains no more weight; it would trap a start at its centre.
_NOISY = 0.01


class Prior(NamedTuple):
    """What the flat weights may do.

    Attributes
    ----------
    free
        The indices that move.
    centre, stiffness
        The cost is the logarithm of the mean square, plus ``stiffness @ (w - centre)²``.
    stable
        The indices of a square block of A whose poles stay inside the unit circle; may be empty.
        Since tanh is bounded, this bounds the state for any bounded input.
    """

    free: np.ndarray
    centre: np.ndarray
    stiffness: np.ndarray
    stable: np.ndarray


class Step(NamedTuple):
    weights: np.ndarray
    mean_square: float
    cost: float
    damping: float


def descend(errors: Errors, prior: Prior, w: np.ndarray, damping: float) -> Iterator[Step]:
    """Yield ever better weights, until no step lowers the cost."""
    curvature = np.zeros(len(prior.free))

    def attempt(H: np.ndarray, g: np.ndarray, scales: np.ndarray, damping: float) -> Step:
        *_, change, failed = dposv(H + np.diag(damping * scales), g, overwrite_a=True)
        moved = w.copy()
        moved[prior.free] -= change
        penalty = np.inf if failed else _penalty(prior, moved)
        squares = errors(moved, _NOTHING).rtr if np.isfinite(penalty) else np.inf
        return Step(moved, squares, _misfit(squares) + penalty, damping)

    while True:
        H, g, cost = quadratic(errors, prior, w)
        if not (np.isfinite(cost) and np.isfinite(H).all()):
            return
        # Halfway between Levenberg's identity and Marquardt's diagonal. The first crawls on slow
        # plants; the second throws weights that matter little yet, such as new units, far off.
        curvature = np.maximum(curvature, H.diagonal())
        scales = np.sqrt(np.median(curvature) * (curvature + 0.01 * np.median(curvature)))
        best = min((attempt(H, g, scales, d) for d in (damping, damping / 4)), key=lambda s: s.cost)
        while not best.cost < cost:
            damping *= 3
            if damping > _MOST_DAMPING:
                return
            best = attempt(H, g, scales, damping)
        w, damping = best.weights, max(best.damping, 1e-14)
        yield best


def _misfit(squares: float) -> float:
    """The log likelihood under noise of unknown size, continued in a line above `_NOISY`."""
    if not np.isfinite(squares):
        return np.inf
    return np.log(max(squares, 1e-30) / _NOISY) if squares < _NOISY else squares / _NOISY - 1


def _penalty(prior: Prior, w: np.ndarray) -> float:
    """The prior, and a barrier that grows without bound as a pole nears the unit circle."""
    A = w[prior.stable]
    if not np.isfinite(w).all() or (A.size and spectral_radius(A) > 1 - 1e-9):
        return np.inf
    barrier = _BARRIER * np.log(max(_gramian(A).trace(), 1)) if A.size else 0.0
    return float(prior.stiffness @ (w - prior.centre) ** 2 + barrier)


def quadratic(errors: Errors, prior: Prior, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The cost's Hessian and gradient, up to one factor, and the cost."""
    H, g, squares = errors(w, prior.free)
    weight, A, slope = min(squares, _NOISY), w[prior.stable], np.zeros(len(w))
    if A.size:
        P = _gramian(A)
        slope[prior.stable] = 2 * _gramian(A.T) @ A @ P / P.trace()
    pull = prior.stiffness * (w - prior.centre) + _BARRIER / 2 * slope
    slope = slope[prior.free]
    # Near the circle the barrier is −log(1 − ρ), whose curvature is the square of its slope.
    H += np.outer(weight * _BARRIER / 2 * slope, slope)
    H.flat[:: len(H) + 1] += weight * prior.stiffness[prior.free]
    return H, g + weight * pull[prior.free], _misfit(squares) + _penalty(prior, w)


def _gramian(A: np.ndarray) -> np.ndarray:
    """Σ Aᵏ (Aᵏ)ᵀ by doubling: unlike a Lyapunov solver, quiet however slow the poles."""
    P = np.eye(len(A))
    for _ in range(40):
        P, A = P + A @ P @ A.T, A @ A
        if np.vdot(A, A) < 1e-12:
            break
    return P
