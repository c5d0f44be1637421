"""Jackknife shifts that leave the meaning of the states alone."""

from dataclasses import replace

import numpy as np

from ..optimise.jackknife import linear_share
from ..optimise.networks import centred, in_basis
from .statespace import Candidate

# Relative to the mean square of a state. A direction that the states never take is left alone.
_RIDGE = 1e-6


def aligned(candidate: Candidate) -> Candidate:
    """With each shift in the basis in which it moves the states least.

    The data do not fix a black box's basis, so a shift may turn it freely. The observer is made
    for one basis. In another it would find wrong states, which would pass for doubt in the weights.
    """
    x, order = candidate.typical_states(), candidate.order
    regressors = np.column_stack([x, np.ones(len(x))])
    gram = regressors.T @ regressors + _RIDGE * len(x) * np.eye(order + 1)
    shifts = []
    for w, x0 in zip(candidate.shifts, candidate.x0_shifts, strict=True):
        share = linear_share(w, x0)
        network = candidate.at(candidate.w + share * w)
        nudged = replace(candidate, network=network, x0=candidate.x0 + share * x0)
        change = np.linalg.solve(gram, regressors.T @ (nudged.typical_states() - x)).T
        network = in_basis(centred(network, change[:, -1]), np.eye(order) + change[:, :-1])
        shifts.append((candidate.pack(network.weights) - candidate.w) / share)
    return replace(candidate, shifts=shifts)
