"""EM with squared extrapolation (SQUAREM, Varadhan and Roland), for its slow directions."""

from collections.abc import Iterator

import numpy as np

from .em import Held, em_step
from .poles import PoleRule
from .statespace import NOISE_FLOOR, Records, StateSpace, floored

_COEFFICIENTS = ("A", "B", "C", "D", "b", "d")


def em_iterates(model: StateSpace, u: Records, y: Records, rule: PoleRule) -> Iterator[StateSpace]:
    """Yield iterates that obey ``rule``, until the filter overflows. A zero ``D`` stays zero.

    Every third iteration starts further along the path of the two before it, and is discarded
    if that lowered the likelihood.
    """
    hold: Held = "nothing" if model.D.any() else "feedthrough"

    def step(start: StateSpace) -> tuple[StateSpace, float]:
        try:
            following, likelihood = em_step(start, u, y, hold=hold)
            return rule.enforce(following), likelihood
        except (np.linalg.LinAlgError, ValueError):
            return start, np.nan

    reach = 4.0
    while True:
        path = [model]
        for _ in range(2):
            model, likelihood = step(model)
            if not np.isfinite(likelihood):
                return
            path.append(model)
            yield model
        leap, leap_likelihood = step(rule.enforce(_extrapolate(path, reach)))
        if leap_likelihood > likelihood:
            model, reach = leap, 4 * reach
        else:
            reach = max(reach / 4, 2.0)
        yield model


def _extrapolate(path: list[StateSpace], reach: float) -> StateSpace:
    first, second, third = map(_coordinates, path)
    velocity = {name: second[name] - first[name] for name in first}
    bend = {name: third[name] - second[name] - velocity[name] for name in first}
    speed, curvature = (sum(np.sum(v**2) for v in d.values()) for d in (velocity, bend))
    length = np.clip(np.sqrt(speed / (curvature + 1e-300)), 1, reach)
    new = {
        name: first[name] + 2 * length * velocity[name] + length**2 * bend[name] for name in first
    }
    new["Q"], new["R"] = new["Q"] @ new["Q"].T, floored(new["R"] @ new["R"].T, NOISE_FLOOR)
    return path[-1]._replace(**new)


def _coordinates(model: StateSpace) -> dict[str, np.ndarray]:
    """Return the parameters, with square roots for covariances so that they stay positive."""
    coordinates = {name: getattr(model, name) for name in _COEFFICIENTS}
    for name in "QR":
        variances, axes = np.linalg.eigh(getattr(model, name))
        coordinates[name] = axes * np.sqrt(variances.clip(0)) @ axes.T
    return coordinates
