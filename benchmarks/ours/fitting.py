"""One step of Levenberg–Marquardt, and whole fits."""

import time

import numpy as np

import theano_sysid as ts
from theano_sysid.compiler.cpu.propagation import Errors
from theano_sysid.compiler.cpu.sensitivities import Sensitivities
from theano_sysid.compiler.layout import FlatWeights
from theano_sysid.graphs.losses import prediction_loop
from theano_sysid.optimise.networks import blank, padded
from theano_sysid.optimise.objective import Objective
from theano_sysid.optimise.samples import Samples

from ..worker import Arrays, Work


def normal_equations(u: np.ndarray, y: np.ndarray, **weights: np.ndarray) -> Work:
    """`weights` are the free ones, in the architecture's order."""
    (hidden, order), outputs = weights["W_x"].shape, y.shape[1]
    network, marks = (blank(u.shape[1], outputs, order, hidden) for _ in range(2))
    network.weights.update(weights)
    marks.weights.update({name: np.ones(values.shape) for name, values in weights.items()})
    flat = FlatWeights(padded(network).architecture.shapes)
    w, free = flat.pack(padded(network).weights), np.flatnonzero(flat.pack(padded(marks).weights))
    model = Sensitivities(prediction_loop(padded(network).architecture, "float64"), w, free, order)
    samples = Samples.of([u], [y])
    objective = Objective.of(samples, samples.records, fed=False)
    errors = Errors(y, np.zeros(y.shape, int), np.ones(1), np.ones((1, 1)))

    def run() -> Arrays:
        sums = model.sums(w, objective.runs, np.zeros((1, order)), errors, objective.piece_folds)
        return {"JtJ": sums.weights[0, :-1, :-1], "Jtr": sums.weights[0, :-1, -1]}

    return Work(run)


def default_fit(u: np.ndarray, y: np.ndarray) -> Arrays:
    """The wall time of the second of two fits, which compiles nothing."""
    for _ in range(2):
        start = time.perf_counter()
        model = ts.fit(ts.Dataset(u, y), progress=False)
    return {"seconds": time.perf_counter() - start, "method": model.method}
