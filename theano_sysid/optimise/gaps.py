"""Measurements that go missing only in use: how a model's gain should meet them.

That gain is made for unbroken measurements. On scattered ones it can overshoot, and diverge.
"""

import numpy as np

from ..compiler.cpu.runner import CpuRunner
from ..graphs.architecture import Network
from ..graphs.losses import prediction_loop
from ..graphs.residual import RESTART
from .scores import mean_square

_SKIPS = 0, 1, 4, 16, 100, RESTART
# What any skip must gain over none.
_MARGIN = 1.2
_MOST_HARM = 4
_STEPS = np.arange(2000)
# Each row says which samples are measured; the last measures none.
_SCATTERED = np.vstack(
    [
        _STEPS % np.c_[[1, 2, 3, 4, 5, 7, 10, 15, 25]] == 0,
        np.random.default_rng(0).random((3, len(_STEPS))) < np.c_[[0.2, 0.5, 0.8]],
        _STEPS < 0,
    ]
)
# A settled gain overshoots in narrow bands, where the gaps last about half the period of a mode.
_SETTLING = _STEPS < 100
_THINNED = _SETTLING | (_STEPS % np.c_[np.unique(np.geomspace(2, 200, 70, dtype=int))] == 0)
_NUDGE = 1e-8


def with_best_skip(
    network: Network, u: np.ndarray, y: np.ndarray, scales: tuple[float, ...]
) -> tuple[Network, bool]:
    """The network with the best `skip` for many patterns of gaps, and whether it is safe.

    A safe one goes before any that is not. It is safe on the signals times each of `scales`.
    """
    options = [
        Network(network.architecture, network.weights | {"skip": np.full(y.shape[1], float(s))})
        for s in _SKIPS
    ]
    errors = np.array([_errors(option, u, y) for option in options])
    scattered, blind = errors[:, :-1], errors[:, -1]
    regrets = np.mean(scattered / scattered.min(axis=0), axis=1)
    regrets[0] /= _MARGIN
    # Scattered measurements must never do much worse than none at all.
    harmless = scattered.max(axis=1) < _MOST_HARM * blind + 0.05
    ranking = regrets.argsort(kind="stable")
    for i in ranking:
        if harmless[i] and all(_forgets(options[i], k * u, k * y) for k in scales):
            return options[i], True
    return options[ranking[0]], False


def _forgets(network: Network, u: np.ndarray, y: np.ndarray) -> bool:
    """Whether a nudge to the first measurements dies away, however seldom the later ones come.

    This shows growth that is too slow to show in the errors.
    """
    u, y = (signal[_STEPS % len(signal)] for signal in (u, y))
    patterns = np.vstack([_THINNED, _SETTLING])
    nudge = _NUDGE * _SETTLING[:, None] * np.random.default_rng(0).normal(size=y.shape)
    moved = _filtered(network, u, y + nudge, patterns) - _filtered(network, u, y, patterns)
    early, *_, late = (np.abs(part).max(axis=(1, 2)) for part in np.split(moved, 4, axis=1))
    # The last pattern is a free run: what the plant itself keeps of a nudge is no fault.
    return bool((late <= np.maximum(early / 4, 2 * late[-1])).all())


def _errors(network: Network, u: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The mean squared error of filtering, for each scattered pattern."""
    u, y = (signal[: len(_STEPS)] for signal in (u, y))
    errors = [mean_square(y, run) for run in _filtered(network, u, y, _SCATTERED)]
    return np.clip(np.nan_to_num(errors, nan=np.inf), 1e-12, 1e100)


def _filtered(network: Network, u: np.ndarray, y: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    runner = CpuRunner(prediction_loop(network.architecture, "float64"), network.weights)
    fed = np.where(patterns[:, : len(y), None], y, np.nan)
    return runner.run(np.broadcast_to(u, (len(fed), *u.shape)), fed).output
