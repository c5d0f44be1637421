"""What a fit would have been without each fold, from one Gauss–Newton step and no refit."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..compiler.cpu.propagation import Runs
from ..compiler.cpu.sensitivities import Simulator, Sums
from .posterior import Point, Posterior

# A change of a weight so small that even a slow plant's response to it is linear.
_NUDGE = 1e-9


class Jackknife(NamedTuple):
    """How the weights and first states move when each fold is left out.

    `determined` is, for each flat weight, how far the data and not the prior determine it: 0 to 1.
    """

    shifts: list[Point]
    determined: np.ndarray


def jackknife(posterior: Posterior, point: Point, folds: int, share: float = 1.0) -> Jackknife:
    """Leave out this `share` of each fold's information. A negative fold is never left out."""
    p, piece_folds = posterior.parameters, posterior.objective.piece_folds
    groups = np.where(piece_folds < 0, folds, piece_folds)
    sums = posterior.sums(point, posterior.variances(point), groups)
    if not all(np.isfinite(part).all() for part in sums):
        raise np.linalg.LinAlgError("the run overflowed")
    total = sums.weights.sum(axis=0, keepdims=True)
    shifts = []
    for fold in range(folds):
        inside = (groups == fold)[:, None, None]
        own = sums.weights[fold] if inside.any() else 0 * total[0]
        kept = 1 - share * inside
        others = Sums(total - share * own, sums.states * kept, sums.mixed * kept)
        # At the optimum all slopes cancel, so what is left without a fold is minus its own.
        others.weights[0, :, -1] = others.weights[0, -1, :] = -own[-1]
        others.mixed[:, :, -1] = -(sums.mixed * inside)[:, :, -1]
        model = posterior.quadratic(point, others, pull=False)
        change, w = _solve(model.hessian, -model.gradient), np.zeros(len(point.w))
        w[p.free] = change
        shifts.append(Point(w, model.follow @ change + model.drift))
    hessian = posterior.quadratic(point, sums._replace(weights=total)).hessian
    determined = np.zeros(len(point.w))
    determined[p.free] = 1 - _solve(hessian, np.diag(p.precision)).diagonal()
    return Jackknife(shifts, determined)


def response(
    model: Simulator, runs: Runs, point: Point, y_hat: np.ndarray, shift: Point
) -> np.ndarray:
    """How the outputs `y_hat` change under a shift, to first order.

    A network's valleys are curved: a straight step along one leaves it, where a refit would not.
    """
    share = linear_share(shift.w, shift.x0)
    nudged = model.outputs(point.w + share * shift.w, runs, point.x0 + share * shift.x0)
    return (nudged - y_hat) / share


def linear_share(*shifts: np.ndarray) -> float:
    """The share of some shifts at which a difference gives the derivative along them."""
    return _NUDGE / max(_NUDGE, *(np.abs(shift).max(initial=0) for shift in shifts))


def _solve(hessian: np.ndarray, right: np.ndarray) -> np.ndarray:
    # The ridge outweighs the rounding of the sums.
    ridge = np.diag(1e-10 * np.abs(hessian.diagonal()))
    try:
        return cho_solve(cho_factor(hessian + ridge, check_finite=False), right, check_finite=False)
    except np.linalg.LinAlgError:
        return np.linalg.lstsq(hessian + ridge, right, rcond=1e-12)[0]
