"""A second-order finish for a network that RMSprop has brought near its optimum.

RMSprop makes the fed-back output a part of the state, so measurement noise passes straight into
the predictions, and no small step undoes that. A finish may therefore first take the feedback out,
and fit the free run alone. The feedback then grows back only as far as it helps.
"""

from collections.abc import Callable

import numpy as np

from ...compiler.cpu.sensitivities import Simulator
from ...compiler.layout import FlatWeights
from ...graphs.architecture import Network
from ...graphs.losses import prediction_loop
from ...optimise.marquardt import minimise
from ...optimise.objective import Objective, spacing
from ...optimise.posterior import Parameters, Point, Posterior, Start
from ...optimise.samples import Samples, is_settled, lengths_of, rows_of, shortened, warm_up

# How far a weight may be expected to move from where RMSprop left it.
_SPREAD = 1.0
# Forecasts of this length stand for a free run, in windows of two of them.
_LONG_FORECAST = 500
# Multiply-adds a second in double precision, on a modest core.
_RATE = 1.5e10
# Samples are given up for iterations down to this many of them, and to so many values a weight.
_ITERATIONS, _VALUES_A_WEIGHT = 20, 30
# Steps on the free run alone, for each step with feedback.
FREE_RUN_STEPS = 3


def finished(
    network: Network, samples: Samples, windows: np.ndarray, iterations: int,
    free_run_first: bool = False, horizon: int | None = None,
    stop: Callable[[], bool] = lambda: False,
) -> Network:  # fmt: skip
    """Levenberg–Marquardt on its predictions one step ahead, and its forecasts up to `horizon`."""
    if free_run_first:
        network = _fitted_to_free_runs(network, samples, windows, FREE_RUN_STEPS * iterations, stop)
    objective = Objective.of(samples, windows, True, horizon or _LONG_FORECAST).without_warm_up()
    zeros = np.zeros((len(windows), sum(network.architecture.state_sizes)))
    return _minimised(network, [], objective, "zero", zeros, iterations, stop)


def finished_within(
    seconds: float, network: Network, samples: Samples, windows: np.ndarray, free_run_first: bool,
    horizon: int | None, stop: Callable[[], bool],
) -> Network:  # fmt: skip
    """`finished`, on as many of the samples as about `seconds` of one core allow."""
    architecture, count = network.architecture, lengths_of(windows).sum()
    weights, states = FlatWeights(architecture.shapes).size, sum(architecture.state_sizes)
    outputs, ahead = architecture.outputs, horizon or _LONG_FORECAST
    # Each prediction of a sample adds to the normal equations and the derivatives.
    predictions = 1 + ahead / spacing(ahead, count) + FREE_RUN_STEPS * free_run_first
    a_prediction = weights * (outputs * weights / 2 + (states + outputs) * states) / _RATE
    a_sample = predictions * a_prediction
    wanted = max(seconds / _ITERATIONS / a_sample, _VALUES_A_WEIGHT * weights / outputs)
    if wanted < count:
        pieces = shortened(windows, 2 * max(ahead, _LONG_FORECAST))
        kept = np.linspace(0, len(pieces) - 1, int(np.ceil(len(pieces) * wanted / count)))
        windows = pieces[kept.astype(int)]
    iterations = int(seconds / (lengths_of(windows).sum() * a_sample + weights**3 / _RATE))
    if not iterations:
        return network
    return finished(network, samples, windows, iterations, free_run_first, horizon, stop)


def without_feedback(network: Network, states: np.ndarray, y_hat: np.ndarray) -> Network:
    """With W_y = 0. What it carried goes to W_s and b_s, by regressing `y_hat` on the `states`."""
    weights = {name: w.astype(float) for name, w in network.weights.items()}
    s = states[:, : network.architecture.state_sizes[0]]
    slopes_and_level = np.linalg.lstsq(np.c_[s, np.ones(len(s))], y_hat, rcond=1e-4)[0].T
    for name in _feedback_weights(network):
        gate = name.removeprefix("W_y")
        weights[f"W_s{gate}"] += weights[name] @ slopes_and_level[:, :-1]
        weights[f"b_s{gate}"] += weights[name] @ slopes_and_level[:, -1]
        weights[name][:] = 0
    return Network(network.architecture, weights)


def _feedback_weights(network: Network) -> list[str]:
    return [name for name in network.weights if name.startswith("W_y")]


def _fitted_to_free_runs(
    network: Network, samples: Samples, windows: np.ndarray, iterations: int,
    stop: Callable[[], bool],
) -> Network:  # fmt: skip
    """Without feedback. Each run begins after the warm-up, near the state that this left."""
    architecture, settled = network.architecture, is_settled(windows)
    model = Simulator(prediction_loop(architecture, "float64"))
    w = FlatWeights(architecture.shapes).pack(network.weights)
    fed = Objective.of(samples, windows, True, cuts=np.ones(len(settled), bool))
    zeros = np.zeros((len(windows), sum(architecture.state_sizes)))
    states, y_hat = model.entries(w, fed.runs, zeros), model.outputs(w, fed.runs, zeros)
    network = without_feedback(network, states[settled], y_hat[settled])

    spans = np.column_stack([windows[:, 0] + warm_up(lengths_of(windows)), windows[:, 1]])
    x0 = states[np.isin(rows_of(windows), spans[:, 0])]
    free_runs = Objective.of(samples, spans, False)
    return _minimised(network, _feedback_weights(network), free_runs, "free", x0, iterations, stop)


def _minimised(
    network: Network, fixed: list[str], objective: Objective, start: Start, x0: np.ndarray,
    iterations: int, stop: Callable[[], bool],
) -> Network:  # fmt: skip
    architecture, flat = network.architecture, FlatWeights(network.architecture.shapes)
    w = flat.pack(network.weights).astype(float)
    free = np.flatnonzero(flat.pack({name: name not in fixed for name in flat.shapes}))
    precision = np.full(len(free), _SPREAD**-2)
    parameters = Parameters(architecture, x0.shape[1], free, w[free], precision, start)
    point, _ = minimise(Posterior(parameters, objective, w), Point(w, x0), iterations, stop)
    return Network(architecture, flat.unpack(point.w))
