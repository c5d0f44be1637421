"""Deciding whether a plant is stable, integrating or unstable."""

from dataclasses import replace

import numpy as np

from .poles import spectral_radius
from .search import Candidate, Search
from .statespace import StateSpace
from .subspace import Subspace

# A shorter record cannot tell an integrator from a slow pole, and the slow pole is safer.
_INTEGRATOR_SAMPLES = 500
_DECISIVE_LOG_LIKELIHOOD = 5.0


def search_kinds(
    stable: Search, subspaces: list[Subspace], orders: range
) -> tuple[Search, dict[int, Candidate]]:
    """Search among stable models, and among the other kinds where the data point to them."""
    found = stable.run(subspaces, orders)
    if stable.stop():
        return stable, found
    champion, length = stable.simplest(found), max(map(len, stable.y))

    # An unstable plant is recorded under feedback, where the input repeats the output's noise.
    # A feedthrough term would fit the controller, and pull the pole inwards.
    unstable = replace(stable, rule=stable.rule._replace(kind="unstable"), feedthrough=False)
    probe = unstable.iterate_em(unstable.simplest(unstable.screen(subspaces[:2], orders[:8])))
    if _grows(probe.model, length):
        rivals = unstable.run(subspaces, orders)
        rival = unstable.simplest(rivals)
        if _grows(rival.model, length) and _needs_instability(rival, champion, stable, unstable):
            direct = replace(unstable, feedthrough=True)
            others = direct.run(subspaces, orders)
            other = direct.simplest(others)
            if other.score.loss < 0.5 * rival.score.loss and _grows(other.model, length):
                return direct, others
            return unstable, rivals

    poles = np.r_[champion.model.poles, probe.model.poles]
    if np.abs(poles - 1).min() * length < 10 and not stable.stop():
        integrating = replace(stable, rule=stable.rule._replace(kind="integrating"))
        rivals = integrating.run(subspaces, orders)
        if _integrates(integrating.simplest(rivals), champion, stable, length):
            return integrating, rivals
    return stable, found


def _grows(model: StateSpace, length: int) -> bool:
    """Whether a pole lies too far outside the unit circle to be a misjudged integrator."""
    return (spectral_radius(model.A) - 1) * min(length, 2000) > 3


def _needs_instability(
    rival: Candidate, champion: Candidate, stable: Search, unstable: Search
) -> bool:
    """Whether an unstable model predicts as well as the stable one, and loses if made stable."""
    strict = champion.model._replace(D=np.zeros(champion.model.D.shape))
    if not rival.score.is_as_good_as(unstable.score(stable.after_em(strict))):
        return False
    tamed = stable.after_em(stable.rule.enforce(rival.model))
    return stable.likelihood(rival.model) > stable.likelihood(tamed) + _DECISIVE_LOG_LIKELIHOOD


def _integrates(rival: Candidate, champion: Candidate, stable: Search, length: int) -> bool:
    """Whether to prefer an integrator, which has one parameter less, to the stable model."""
    if length < _INTEGRATOR_SAMPLES:
        return rival.score.loss < 0.25 * champion.score.loss
    if rival.model.order > champion.model.order:
        return not stable.suffices(champion, rival)
    return stable.suffices(rival, champion)
