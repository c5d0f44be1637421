"""The observer: gains that find a model's state from measurements, starting from zero."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..compiler.cpu.propagation import Runs
from ..compiler.cpu.sensitivities import Sensitivities
from ..compiler.layout import FlatWeights
from ..graphs.architecture import Network
from ..graphs.losses import prediction_loop
from ..graphs.physical import Physical
from ..linear.gains import steady_gain
from ..linear.poles import spectral_radius
from ..linear.statespace import NOISE_FLOOR
from .gaps import with_best_skip
from .marquardt import minimise
from .networks import blank, is_linear, padded, resized, sizes
from .noise import ROUNDING, Noise, correlation_length
from .objective import Objective
from .posterior import Parameters, Point, Posterior
from .samples import Samples, ages_in, lengths_of, rows_of, warm_up

_GAINS = ("K", "K_start", "K_h", "W_e")
# The Kalman filter has settled after so many measurements; many outputs need fewer.
_SETTLED, _MOST_RAMPS = 100, 400
# A learned starting gain is piecewise linear, with corners after so many measurements.
_KNOTS = np.array([1, 2, 5, 12, 30, 100])
# Process noise, relative to the output's own, that may stand for what a model gets wrong.
_PROCESS_NOISES = 0.0, *np.logspace(-6, 2, 5)
# The observer is tried on windows that start anywhere, with a forecast after each of these ages.
_AGES, _FORECAST, _WINDOWS, _COLD_SAMPLES = (8, 20, 50, 120), 80, (12, 64), 12_000
# Runs of so many correlation lengths of the output show what a wrong slow state does.
_MEMORIES = 5
# The first state is taken to vary so many times as much as those seen in training.
_FIRST_VARIANCE = 2.0
# The factor on the signals that a filter must bear, and the loss of one that does not.
_STRESS, _UNSOUND = 3.0, 1e4
# A model that strays far on such signals by itself counts as having twice its error.
_STRAYS = np.log(4)
# Training the gains takes at most so many steps, and so many multiply-adds.
_TUNING_STEPS, _TUNING_WORK = 20, 4e10
_STARTING_SHARES = 0.0, 0.3
_STEADY_SHARES = 1.0, 0.5, 0.2, 0.07, 0.0


def with_disturbance(network: Network, noise: Noise) -> Network:
    """Append states that forecast the errors of a free run, from their autoregression."""
    first, hidden = sizes(network)
    longer = resized(network, first + noise.parameters, hidden)
    w = longer.weights
    for output, taps in enumerate(noise.taps):
        if len(weights := -np.trim_zeros(taps[1:], "b")):
            # A disturbance may last, but must not grow.
            radius = np.abs(np.roots(np.r_[1, -weights])).max()
            weights *= min((1 - 1e-6) / radius, 1) ** np.arange(1, len(weights) + 1)
            states = first + np.arange(len(weights))
            w["A"][states, first] = w["K"][states, output] = weights
            w["A"][states[:-1], states[1:]] = w["C"][output, first] = 1
            first += len(weights)
    return longer


def with_observer(
    network: Network, variances: np.ndarray, samples: Samples, windows: np.ndarray,
    x0: np.ndarray, horizon: int | None, stop: Callable[[], bool],
) -> tuple[Network, float]:  # fmt: skip
    """Give a predictor, whose errors have these `variances`, a high gain for its first samples.

    That is the Kalman filter of its linearisations, along `windows` from the states `x0`.
    For a nonlinear model, the gains are then trained on windows that start anywhere. Also returns
    the log mean square error of the long runs, or the forecasts, that follow such starts.
    """
    (order, hidden), nonlinear = sizes(network), not is_linear(network)
    # Only a network of bounded units is promised to bear any signal.
    is_bounded = nonlinear and not isinstance(network.architecture, Physical)
    jacobians, basis = _linearised(network, samples, windows, x0)
    y, longest = samples.cut(windows)[1], lengths_of(windows).max()
    memory = correlation_length(y[lengths_of(windows).argmax()]).max()
    run = int(np.clip(_MEMORIES * memory, _FORECAST, max(longest // 2, _FORECAST)))
    short = _cold_starts(samples, windows, horizon or _FORECAST)
    long = short if horizon else _cold_starts(samples, windows, run)
    R = np.diag(np.maximum(variances, NOISE_FLOOR))
    steps = min(_SETTLED, _MOST_RAMPS // len(R) + 1)
    knots = _KNOTS if nonlinear else np.arange(1, steps + 1)
    F, H = np.split(jacobians, [order], axis=1)

    def kalman(Q: np.ndarray, gains: np.ndarray) -> Network:
        steady = steady_gain(F.mean(axis=0), H.mean(axis=0), Q, R, y)
        return padded(_with_gains(network, basis @ gains, basis @ steady, knots))

    Qs = np.multiply.outer(_PROCESS_NOISES, R.diagonal().mean() * np.eye(order))
    starting = _starting_gains(F, H, Qs, R, steps)
    # A large network may not bear even the least of Kalman's first gains.
    options = [kalman(Qs[0], share * starting[0]) for share in _STARTING_SHARES if is_bounded]
    options += map(kalman, Qs, starting)

    # A plant that is judged by forecasts may be unstable, and then needs all of its gain.
    is_stressed = is_bounded and not horizon
    own_peak = _peak(padded(network), short) if is_stressed else 0.0

    def loss(option: Network) -> float:
        is_sound = not is_stressed or _peak(option, short) < max(_STRESS**3, _STRESS * own_peak)
        return _losses(option, long).mean() + (0 if is_sound else _UNSOUND)

    losses = np.array(list(map(loss, options)))
    # Of those that do equally well here, the one that listens most best bears new conditions.
    best = options[np.flatnonzero(losses <= losses.min() + 0.005)[-1]]
    if nonlinear:
        # A forecaster's steady gains were trained on all samples; these windows would overfit them.
        gains = ("K_start",) if horizon else _GAINS
        best = min(best, _tuned(best, gains, order, hidden, short, stop), key=loss)
    rows = slice(*windows[lengths_of(windows).argmax()])
    scales = (1.0, _STRESS) if is_stressed else (1.0,)
    lowered = _lowered(best) if nonlinear and not horizon else [best]
    for option in [each for each in lowered if loss(each) < _UNSOUND / 2] or [best]:
        best, bears_gaps = with_best_skip(option, samples.u[rows], samples.y[rows], scales)
        if bears_gaps:
            break
    cold_loss = _losses(best, long)[1:][-3:].mean() if loss(best) < _UNSOUND / 2 else np.inf
    return resized(best, order, hidden), cold_loss + _STRAYS * (own_peak > _STRESS**3)


def _peak(network: Network, objective: Objective) -> float:
    """The filter's largest output, over the plant's, on signals far larger than any in training.

    They saturate the units, and a gain that suits the units' slopes may not suit what is left.
    """
    u, y, segments = objective.runs
    fed = np.isfinite(y).any(axis=1)
    stressed = replace(objective, runs=Runs(_STRESS * u, _STRESS * y, segments))
    y_hat = stressed.outputs_from_zero(network)[fed]
    A, C, K = (network.weights[name] for name in "ACK")
    is_stable = np.isfinite(K).all() and spectral_radius(A - K @ C) <= 1
    return np.abs(y_hat).max() / np.abs(y[np.isfinite(y)]).max() if is_stable else np.inf


def _linearised(
    network: Network, samples: Samples, windows: np.ndarray, x0: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The predictor's d(next state, ŷ) / d state at some points, in a white basis; and that."""
    order, large = sizes(network)[0], padded(network)
    w, rows = FlatWeights(large.architecture.shapes).pack(large.weights), rows_of(windows)
    model = Sensitivities(prediction_loop(large.architecture, "float64"), w, rows[:0], order)
    cuts = np.arange(len(rows)) % (len(rows) // 1000 + 1) == 0
    objective = Objective.of(samples, windows, True, cuts=cuts)
    x = model.entries(w, objective.runs, np.pad(x0, [(0, 0), (0, order - x0.shape[1])]))
    x = np.nan_to_num(x).clip(-1e3, 1e3)
    moments = x.T @ x / len(x)
    basis = np.linalg.cholesky(moments + np.diag(1e-4 * moments.diagonal() + NOISE_FLOOR))
    some = np.linspace(0, len(x) - 1, 1 if is_linear(network) else max(_WINDOWS)).astype(int)
    J = model.step(w, x[some], objective.runs.u[objective.segment_points[some]])[1] @ basis
    J[:, :order] = np.linalg.solve(basis, J[:, :order] - network.weights["K"] @ J[:, order:])
    return J, basis


def _starting_gains(
    F: np.ndarray, H: np.ndarray, Qs: np.ndarray, R: np.ndarray, steps: int
) -> np.ndarray:
    """The Kalman gains for Jacobians drawn at random from these, which asks for more caution.

    Shaped (process noise, step, state, output).
    """
    (count, outputs, n), gains = H.shape, []
    jacobians = np.concatenate([F, H], axis=1)
    side_by_side = jacobians.transpose(1, 0, 2).reshape(n + outputs, -1)
    P = np.broadcast_to(_FIRST_VARIANCE * np.eye(n), Qs.shape)
    for _ in range(steps):
        # The mean of J P Jᵀ: the covariance of the next state and the output together.
        products = side_by_side.reshape(-1, n) @ P
        joint = products.reshape(len(P), n + outputs, -1) @ side_by_side.T / count
        K = np.linalg.solve(joint[:, n:, n:] + R, joint[:, n:, :n]).transpose(0, 2, 1)
        closing = np.concatenate([np.broadcast_to(np.eye(n), Qs.shape), -K], axis=2)
        P = closing @ joint @ closing.transpose(0, 2, 1) + K @ R @ K.transpose(0, 2, 1) + Qs
        # What no gain can find must not overflow.
        P *= np.minimum(1, 1e3 * n / P.trace(axis1=1, axis2=2))[:, None, None]
        gains.append(K)
    return np.stack(gains, axis=1)


def _with_gains(
    network: Network, gains: np.ndarray, steady: np.ndarray, knots: np.ndarray
) -> Network:
    """Add gains to the network's own. A knot at every count gives exactly `gains`."""
    steps, order, outputs = gains.shape
    ramps = np.maximum(1 - np.arange(steps)[:, None] / knots, 0)
    slopes = np.linalg.lstsq(ramps, (gains - steady).reshape(steps, -1), rcond=None)[0]
    empty = blank(network.architecture.inputs, outputs, *sizes(network), knots).weights
    architecture = replace(network.architecture, ramps=len(empty["fade"]))  # type: ignore[call-arg]
    weights = network.weights | {name: empty[name] for name in ("fade", "spread")}
    weights["K_start"] = slopes.reshape(-1, order, outputs).transpose(1, 0, 2).reshape(order, -1)
    return Network(architecture, weights | {"K": weights["K"] + steady})


def _cold_starts(samples: Samples, windows: np.ndarray, forecast: int) -> Objective:
    """Windows that start anywhere, with a class of errors for the forecasts after each age.

    Class 0 holds the one-step predictions, once the state has had time to settle.
    """
    longest = lengths_of(windows).max()
    length = min(max(_AGES) + max(forecast, _FORECAST), max(2 * longest // 3, min(longest, 20)))
    ends = np.repeat(windows[:, 1], lengths_of(windows))
    firsts = rows_of(windows)[rows_of(windows) + length <= ends]
    count = np.clip(_COLD_SAMPLES // length, *_WINDOWS)
    firsts = np.unique(firsts[np.linspace(0, len(firsts) - 1, count).astype(int)])
    cold = np.column_stack([firsts, firsts + length])
    ages = np.unique(np.minimum(_AGES, length // 2))
    cuts = np.isin(ages_in(cold), ages)
    objective = Objective.of(samples, cold, True, max(forecast, 2), cuts=cuts)
    forecasts = 1 + np.searchsorted(ages, objective.ages)
    one_step = np.where(objective.ages >= min(warm_up(longest), length // 2), 0, -1)
    return replace(objective, classes=np.where(objective.ahead > 0, forecasts, one_step))


def _losses(network: Network, objective: Objective) -> np.ndarray:
    """The log mean square error of each class."""
    y_hat = objective.outputs_from_zero(network)
    squares = np.where(np.isnan(objective.target), 0, y_hat - objective.target) ** 2
    classes = objective.classes + 1
    means = [np.bincount(classes, each)[1:] / np.bincount(classes)[1:] for each in squares.T]
    return np.nan_to_num(np.log(np.add(means, ROUNDING)).mean(axis=0), nan=1e3, posinf=1e3)


def _tuned(
    network: Network, gains: tuple[str, ...], order: int, hidden: int, objective: Objective,
    stop: Callable[[], bool],
) -> Network:  # fmt: skip
    flat, small = FlatWeights(network.architecture.shapes), resized(network, order, hidden)
    if not small.weights["W_e"].any():
        small.weights["W_e"][:] = np.random.default_rng(0).normal(size=small.weights["W_e"].shape)
    marks = {name: np.full(w.shape, name in gains) for name, w in small.weights.items()}
    free = np.flatnonzero(flat.pack(padded(Network(small.architecture, marks)).weights))
    w = flat.pack(padded(small).weights)
    spread = 1 + np.abs(w[free])
    parameters = Parameters(network.architecture, order, free, w[free], spread**-2, "zero")
    start = Point(w, np.zeros((len(objective.windows), order)))
    work = objective.target.size * len(free) ** 2 / 2 + len(objective.target) * len(free) * order**2
    steps = min(_TUNING_STEPS, int(_TUNING_WORK / work))
    point, _ = minimise(Posterior(parameters, objective, w), start, steps, stop)
    return Network(network.architecture, flat.unpack(point.w))


def _lowered(network: Network) -> list[Network]:
    """This network, then with ever less steady gain; the first measurements keep their own."""
    w, options = network.weights, []
    for share in _STEADY_SHARES:
        K_start = w["K_start"].copy()
        K_start[:, -network.architecture.outputs :] += (1 - share) * w["K"]
        lower = {"K": share * w["K"], "K_h": share * w["K_h"], "K_start": K_start}
        options.append(Network(network.architecture, w | lower))
    return options
