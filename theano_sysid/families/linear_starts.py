"""First linear models of many orders: N4SID at several time scales, then EM; and ARX."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..graphs.architecture import Network
from ..graphs.loop import Weights
from ..linear.arx import bridged, fit_arx
from ..linear.em import em_step
from ..linear.kalman import free_run, outputs, settled_gain, state_drive
from ..linear.limits import horizons
from ..linear.poles import stabilised, upsampled
from ..linear.statespace import Records, StateSpace
from ..linear.subspace import Subspace
from ..optimise.networks import blank
from ..optimise.samples import warm_up
from ..optimise.threads import on_all_cores

# Neighbouring high orders differ little.
ORDERS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 50)
# N4SID sees about a horizon's worth of time, so slow modes need records thinned by a few factors.
_THINNING, _THINNED_HORIZON = 5, 16
_EM_STEPS, _EM_WORK = 4, 2e6


def subspaces(
    u: Records, y: Records, order: int | None, stop: Callable[[], bool]
) -> list[tuple[Subspace, int]]:
    """N4SID's factorisations, each with the factor by which its records were thinned."""
    jobs, factor = [(u, y, horizon, 1) for horizon in horizons(u, y, order)], 1
    while max(map(len, y)) >= 4 * _THINNING * _THINNED_HORIZON:
        factor *= _THINNING
        kept = [i for i, record in enumerate(y) if len(record) >= _THINNING]
        u, y = ([_thinned(signals[i]) for i in kept] for signals in (u, y))
        with suppress(ValueError):
            jobs.append((u, y, min(horizons(u, y, order)[-1], _THINNED_HORIZON), factor))

    def factorise(job: tuple[Records, Records, int, int]) -> list[tuple[Subspace, int]]:
        return [] if job is not jobs[0] and stop() else [(Subspace(*job[:3]), job[3])]

    return [source for found in on_all_cores(factorise, jobs) for source in found]


def _thinned(signal: np.ndarray) -> np.ndarray:
    """The mean of what is measured in each few samples."""
    count = len(signal) // _THINNING
    groups = signal[: count * _THINNING].reshape(count, _THINNING, signal.shape[1])
    return np.nansum(groups, axis=1) / np.isfinite(groups).sum(axis=1)


def n4sid_models(
    sources: Sequence[tuple[Subspace, int]], order: int, feedthrough: bool, radius: float
) -> Iterator[StateSpace]:
    """From each factorisation in which so many states stand out, or else the nearest."""
    able = [source for source in sources if order <= len(source[0].singular_values)]
    able.sort(key=lambda source: -source[0].significant_order)
    for subspace, factor in [s for s in able if order <= s[0].significant_order + 2] or able[:1]:
        with suppress(np.linalg.LinAlgError):
            model = subspace.model(order, feedthrough)
            yield stabilised(upsampled(model, factor) if factor > 1 else model, radius)


def after_em(model: StateSpace, u: Records, y: Records, radius: float) -> StateSpace:
    """A few iterations, on as many samples as the order allows. A zero D stays zero."""
    size = sum(model.C.shape) + model.B.shape[1]
    samples = int(_EM_WORK / size**2 / len(y))
    if samples < 10 * size and samples < max(map(len, y)):
        return model
    u, y = ([record[:samples] for record in signals] for signals in (u, y))
    with suppress(np.linalg.LinAlgError):
        for _ in range(_EM_STEPS):
            better, likelihood = em_step(
                model, u, y, hold="nothing" if model.D.any() else "feedthrough"
            )
            if not np.isfinite(likelihood):
                break
            model = stabilised(better, radius)
    return model


def as_predictor(model: StateSpace) -> Network:
    network = blank(model.B.shape[1], len(model.C), model.order, 0)
    network.weights.update({name: getattr(model, name).copy() for name in "ABCDbd"})
    network.weights["K"] = settled_gain(model)
    return network


def arx_predictor(u: Records, y: Records, feedthrough: bool, most_states: int) -> Network:
    m, p = u[0].shape[1], y[0].shape[1]
    arx = fit_arx(u, [bridged(record) for record in y], feedthrough, max(most_states // p, 1))
    A = arx.companion
    K, network = A[:, :p], blank(m, p, len(A), 0)
    B = arx.b.reshape(len(A), m) + K @ arx.D
    network.weights.update(A=A, B=B, b=K @ arx.d, C=np.eye(p, len(A)), D=arx.D, d=arx.d, K=K.copy())
    return network


def as_model(weights: Weights) -> StateSpace:
    """The dynamics alone, with no noises."""
    return StateSpace._make([weights[name] for name in "ABCDbd"] + [np.zeros(0)] * 4)


def filtered_states(network: Network, u: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The predictor's states along a record without gaps."""
    model, K = as_model(network.weights), network.weights["K"]
    drive = state_drive(model, u) + (y - u @ model.D.T - model.d) @ K.T
    return free_run(model.A - K @ model.C, drive, np.zeros(model.order))


def misfits(network: Network, u: Records, y: Records) -> tuple[float, float]:
    """The log mean square errors of its one-step predictions and of its free run."""
    model, squares = as_model(network.weights), np.zeros((2, y[0].shape[1]))
    for inputs, measured in zip(u, y, strict=True):
        x, warm = filtered_states(network, inputs, measured), int(warm_up(len(measured)))
        free = free_run(model.A, state_drive(model, inputs[warm:]), x[warm])
        for total, states in zip(squares, (x[warm:], free), strict=True):
            total += np.sum((outputs(model, states, inputs[warm:]) - measured[warm:]) ** 2, axis=0)
    one_step, free_running = np.nan_to_num(np.log(squares).mean(axis=1), nan=np.inf)
    return one_step, free_running
