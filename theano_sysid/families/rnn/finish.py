"""A second-order finish for a network that RMSprop has brought near its optimum."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...compiler.layout import FlatWeights
from ...graphs.architecture import Network
from ...optimise.marquardt import minimise
from ...optimise.objective import Objective
from ...optimise.posterior import Parameters, Point, Posterior
from ...optimise.samples import Samples, is_settled, lengths_of, shortened

# How far a weight may be expected to move from where RMSprop left it.
_SPREAD = 1.0
# Forecasts of this length stand for a free run, in windows of two of them.
_LONG_FORECAST = 500
# Multiply-adds a second in double precision, on a modest core.
_RATE = 1.5e10
# Samples are given up for iterations down to this many of them, and to so many values a weight.
_ITERATIONS, _VALUES_A_WEIGHT = 20, 30


def finished(
    network: Network, samples: Samples, windows: np.ndarray, horizon: int, iterations: int,
    stop: Callable[[], bool] = lambda: False,
) -> Network:  # fmt: skip
    """Levenberg–Marquardt on its predictions one step ahead, and its forecasts up to `horizon`."""
    architecture = network.architecture
    flat, states = FlatWeights(architecture.shapes), sum(architecture.state_sizes)
    w = flat.pack(network.weights).astype(float)
    objective = Objective.of(samples, windows, True, horizon)
    scored = is_settled(windows)[objective.origins]
    objective = replace(objective, classes=np.where(scored, objective.classes, -1))
    free, precision = np.arange(flat.size), np.full(flat.size, _SPREAD**-2)
    posterior = Posterior(
        Parameters(architecture, states, free, w, precision, "zero"), objective, w
    )
    point, _ = minimise(posterior, Point(w, np.zeros((len(windows), states))), iterations, stop)
    return Network(architecture, flat.unpack(point.w))


def finished_within(
    network: Network, samples: Samples, windows: np.ndarray, horizon: int | None, seconds: float,
    stop: Callable[[], bool],
) -> Network:  # fmt: skip
    """`finished`, on as many of the samples as about `seconds` of one core allow."""
    architecture, count = network.architecture, lengths_of(windows).sum()
    weights, states = FlatWeights(architecture.shapes).size, sum(architecture.state_sizes)
    outputs, horizon = architecture.outputs, horizon or _LONG_FORECAST
    # A sample is predicted twice, and each time adds to the normal equations and the derivatives.
    a_sample = 2 * weights * (outputs * weights / 2 + (states + outputs) * states) / _RATE
    wanted = max(seconds / _ITERATIONS / a_sample, _VALUES_A_WEIGHT * weights / outputs)
    if wanted < count:
        pieces = shortened(windows, 2 * max(horizon, _LONG_FORECAST))
        kept = np.linspace(0, len(pieces) - 1, int(np.ceil(len(pieces) * wanted / count)))
        windows = pieces[kept.astype(int)]
    iterations = int(seconds / (lengths_of(windows).sum() * a_sample + weights**3 / _RATE))
    return finished(network, samples, windows, horizon, iterations, stop) if iterations else network
