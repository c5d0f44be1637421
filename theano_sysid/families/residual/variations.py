"""Variations of a residual network: more units and states, and other priors on its units."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ...graphs.architecture import Network
from ...graphs.loop import Weights
from ...optimise.marquardt import FRESH_DAMPING
from ...optimise.networks import resized, sizes
from ..statespace import Candidate

# The weights of the units, and the axis along which the units lie.
UNITS = {"V_x": 1, "V_y": 1, "W_x": 0, "W_u": 0, "G": 0}
# How nonlinear a plant is, is not known beforehand, so priors are tried narrower by this factor.
_TIGHTER = 3.0
# The evidence is that of the present weights, so a prior narrows by a factor between these.
_EVIDENCE_STEP = 1 / 3, 10.0


@dataclass(frozen=True, eq=False, kw_only=True)
class ResidualCandidate(Candidate):
    """It descends from the start of this `number`, which drew the weights of a `variant`.

    `sharpness` is that of its new units. `step` is about how far its state moves in a sample, as a
    share of its range.
    """

    sharpness: float
    step: float
    number: int
    variant: int


def grown(leader: Candidate, states: int, units: int, rng: np.random.Generator) -> Candidate:
    """With `states` more, and `units` in all. What is new feeds nothing yet.

    The new states are lags of the inputs, which a plant may use only in its nonlinear part.
    """
    assert isinstance(leader, ResidualCandidate)
    order, old_units = sizes(leader.network)
    network, new = resized(leader.network, order + states, units), slice(order, None)
    w, rates = network.weights, leader.step * rng.uniform(0.2, 1, states)
    w["A"][new, new] = np.diag(1 - rates)
    inputs = w["B"].shape[1]
    w["B"][new] = rates[:, None] * rng.normal(size=(states, inputs)) / np.sqrt(inputs)

    def padded(values: Mapping, mode: Literal["constant", "maximum"]) -> Weights:
        return {
            name: np.pad(v, [(0, more) for more in np.subtract(w[name].shape, v.shape)], mode)
            for name, v in values.items()
        }

    spreads, centre = padded(leader.spreads, "maximum"), padded(leader.centre, "constant")
    centre["A"][new, new] = w["A"][new, new]
    larger = replace(
        leader, network=network, spreads=spreads, centre=centre, damping=FRESH_DAMPING,
        x0=np.pad(leader.x0, [(0, 0), (0, states)]),
    )  # fmt: skip
    larger = with_drawn_units(larger, rng)
    larger.network.weights["W_x"][:old_units, new] = 0
    return larger


def with_drawn_units(candidate: ResidualCandidate, rng: np.random.Generator) -> ResidualCandidate:
    """The units that read nothing yet get random weights to read with."""
    signals = sum(np.any(candidate.spreads[name], axis=0).sum() for name in ("W_x", "W_u"))
    steep = candidate.sharpness / np.sqrt(max(signals, 1))
    return drawn(candidate, {"W_x": steep, "W_u": steep, "c": 0.5, "W_e": 1.0}, rng)


def drawn(
    candidate: ResidualCandidate, spreads: Mapping[str, float], rng: np.random.Generator
) -> ResidualCandidate:
    """Draw those of the named weights that are free but still zero."""
    weights = dict(candidate.network.weights)
    for name, spread in spreads.items():
        idle = (np.asarray(candidate.spreads.get(name, 0)) > 0) & (weights[name] == 0)
        weights[name] = weights[name] + idle * rng.normal(0, spread, idle.shape)
    return replace(candidate, network=Network(candidate.network.architecture, weights))


def tightened(candidate: Candidate) -> ResidualCandidate:
    """With a narrower prior on the units. The linear part's is centred on a fit, and stays."""
    return _narrowed(candidate, dict.fromkeys(UNITS, _TIGHTER))


def by_evidence(candidate: Candidate) -> ResidualCandidate:
    """With the prior that makes the data most probable (MacKay, "Bayesian Interpolation", 1992).

    Each signal that the units read or feed gets the variance Σ w² / Σ γ, where γ is how far the
    data determine the weight w. So a signal that does not matter is shut out.
    """
    factors = {}
    for name, axis in UNITS.items() if candidate.determined else ():
        relative = candidate.network.weights[name] / (candidate.spreads[name] + 1e-300)
        determined, squares = (
            each.sum(axis, keepdims=True).clip(1e-9)
            for each in (candidate.determined[name], relative**2)
        )
        factors[name] = np.sqrt(determined / squares).clip(*_EVIDENCE_STEP)
    return _narrowed(candidate, factors)


def _narrowed(candidate: Candidate, factors: Mapping[str, np.ndarray | float]) -> ResidualCandidate:
    assert isinstance(candidate, ResidualCandidate)
    spreads = {name: s / factors.get(name, 1) for name, s in candidate.spreads.items()}
    return replace(candidate, spreads=spreads)
