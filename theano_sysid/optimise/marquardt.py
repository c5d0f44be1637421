"""Levenberg–Marquardt."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dposv

from .posterior import Point, Posterior, Quadratic

FRESH_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-3, 1e-14, 1e4
# The noise's colour changes slowly, so it is estimated again only after so many steps.
_STEPS_A_NOISE = 5
# A gain in the cost that is statistically nothing, and one in the mean square that none would see.
_INSIGNIFICANT, _INVISIBLE = 0.05, 1e-4
# After a step has failed, one that is more than this share as long would fail too.
_SHORTER = 0.8


def minimise(
    posterior: Posterior, point: Point, iterations: int, stop: Callable[[], bool],
    damping: float = FRESH_DAMPING,
) -> tuple[Point, float]:  # fmt: skip
    """Descend until `iterations` are spent, or progress ends. Returns the last damping too."""
    point, gains = posterior.allowed(*point), list[float]()
    variances = posterior.variances(point)
    for iteration in range(iterations):
        if stop() or not np.isfinite(variances).all():
            break
        if iteration % _STEPS_A_NOISE == 0:
            posterior.adapt(point)
            variances = posterior.variances(point)
        cost, sums = posterior.cost(point, variances), posterior.sums(point, variances)
        if not all(np.isfinite(part).all() for part in sums):
            break
        model, growth = posterior.quadratic(point, sums), 2.0
        bound, longest = posterior.parameters.constraint(point.w), np.inf
        while damping < _MOST_DAMPING:
            trial, promised = _step(posterior, point, model, bound, damping)
            length = np.hypot(
                np.linalg.norm(trial.w - point.w), np.linalg.norm(trial.x0 - point.x0)
            )
            if length <= longest:
                new_variances = posterior.variances(trial)
                gain = cost - posterior.cost(trial, new_variances)
                if gain > 0:
                    break
                # A step of no length is one that could not be solved for.
                longest = _SHORTER * length if length > 0 else longest
            damping, growth = damping * growth, 2 * growth
        else:
            break
        # Nielsen's rule: the better the step kept its promise, the less the next is damped.
        kept = min(gain / max(promised, 1e-300), 1)
        damping = max(damping * max(1 / 8, 1 - (2 * kept - 1) ** 3), _LEAST_DAMPING)
        is_optimum = gain < _INSIGNIFICANT and not posterior.filters_errors
        if is_optimum:  # Unless it was the damping that kept the gain small.
            is_optimum = 0 < _step(posterior, point, model, bound, 0.0)[1] < _INSIGNIFICANT
        point, variances = trial, new_variances
        gains.append(gain)
        negligible = max(_INSIGNIFICANT, _INVISIBLE * posterior.noise_level())
        if is_optimum or (len(gains) >= 3 and sum(gains[-3:]) < negligible):
            break
    return point, min(damping, FRESH_DAMPING)


def _step(
    posterior: Posterior,
    point: Point,
    model: Quadratic,
    bound: tuple[np.ndarray, float],
    damping: float,
) -> tuple[Point, float]:
    """The damped step, and the fall in the cost that the quadratic model promises for it."""
    change, w = np.zeros(len(model.gradient)), point.w.copy()
    if len(change):
        # Halfway between Levenberg's identity and Marquardt's diagonal. The first crawls on slow
        # plants; the second throws weights that matter little yet, such as new units, far off.
        curvature = np.abs(model.hessian.diagonal())
        typical = np.sort(curvature)[len(curvature) // 2]
        scales = np.sqrt(typical * (curvature + 0.01 * typical))
        damped = model.hessian + np.diag(damping * scales)
        normal, slack = bound
        sides = np.column_stack([-model.gradient, normal])
        if (pinned := posterior.parameters.pinned(w, model.gradient)).any():
            damped[pinned] = damped[:, pinned] = sides[pinned] = 0
            damped[pinned, pinned] = 1
        *_, solved, failed = dposv(damped, sides)
        if failed or not np.isfinite(solved).all():
            return point, 0.0
        change, inwards = solved.T
        if normal @ change > slack:
            # The best step along the bound; one that was merely cut back to it would stall.
            change = change - inwards * (normal @ change - slack) / (normal @ inwards)
    w[posterior.parameters.free] += change
    # The first states are damped too, or one that overshoots would freeze the weights.
    x0 = point.x0 + model.follow @ change + model.drift / (1 + damping / FRESH_DAMPING)
    return posterior.allowed(w, x0), -change @ (2 * model.gradient + model.hessian @ change)
