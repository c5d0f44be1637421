"""The poles of a residual network where it comes to rest."""

import numpy as np

from ...compiler.cpu.sensitivities import Sensitivities
from ...graphs.losses import prediction_loop
from ...linear.poles import spectral_radius
from ...optimise.objective import Objective
from ...optimise.samples import Samples
from ..statespace import Candidate

_HELD_INPUTS, _HELD_SAMPLES = 16, 600


def radius_at_rest(candidate: Candidate) -> float:
    """The largest modulus of a pole, with the input held at its mean or at a training value.

    A stable A only bounds a run. The units can still make it circle an equilibrium for ever, so
    the equilibrium is taken as the mean state late in the run.
    """
    samples, order, w = candidate.inputs.samples, candidate.order, candidate.w
    drawn = np.random.default_rng(0).integers(len(samples.u), size=_HELD_INPUTS)
    levels = np.vstack([samples.u.mean(axis=0), samples.u[drawn]])
    u = np.repeat(levels[:, None], _HELD_SAMPLES, axis=1)
    held = Samples.of(list(u), list(np.full((*u.shape[:2], samples.y.shape[1]), np.nan)))
    runs = Objective.of(held, held.records, False, cuts=np.ones(len(held.u), bool)).runs
    loop = prediction_loop(candidate.parameters.architecture, "float64")
    model = Sensitivities(loop, w, np.zeros(0, int), order)
    x = model.entries(w, runs, np.zeros((len(levels), order))).reshape(*u.shape[:2], order)
    jacobians = model.step(w, x[:, _HELD_SAMPLES // 2 :].mean(axis=1), levels)[1]
    return max(map(spectral_radius, jacobians[:, :order]))
