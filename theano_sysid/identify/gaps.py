"""Measurements that go missing only in use: how a model's starting gain should meet them.

That gain is made for unbroken measurements. On scattered ones it can overshoot, and diverge.
"""

import numpy as np

from ..data.dataset import Dataset
from ..graphs.residual import RESTART
from ..training.observers import Network
from ..training.scores import mean_square
from .contest import runner
from .holdout import longest_record

_PERIODS, _SHARES, _SAMPLES = (1, 2, 3, 4, 5, 7, 10, 15, 25), (0.2, 0.5, 0.8), 2000
_SKIPS = 0, 1, 4, 16, 100, RESTART
# What any skip must gain over none.
_MARGIN = 1.2
_MOST_HARM = 4


def with_best_skip(network: Network, data: Dataset) -> Network:
    """The network with the `skip` that is nearest to the best over many ways to lose samples."""
    options = [
        Network(network.architecture, network.weights | {"skip": np.full(data.outputs, float(s))})
        for s in _SKIPS
    ]
    errors = np.array([_errors(option, data)[:-1] for option in options])
    regrets = np.mean(errors / errors.min(axis=0), axis=1)
    regrets[0] /= _MARGIN
    return options[regrets.argmin()]


def bears_gaps(network: Network, data: Dataset) -> bool:
    """Whether scattered measurements never do much worse than none at all."""
    *scattered, blind = _errors(network, data)
    return bool(max(scattered) < _MOST_HARM * blind + 0.05)


def _errors(network: Network, data: Dataset) -> np.ndarray:
    """The mean squared error of filtering for each pattern of gaps; the last measures nothing."""
    u, y = (signal[:_SAMPLES] for signal in longest_record(data))
    periodic = np.arange(len(y)) % np.c_[list(_PERIODS)] == 0
    random = np.random.default_rng(0).random((len(_SHARES) + 1, len(y))) < np.c_[[*_SHARES, 0]]
    fed = np.where(np.vstack([periodic, random])[..., None], y, np.nan)
    runs = runner(network).run(np.broadcast_to(u, (len(fed), *u.shape)), fed).output
    return np.clip(np.nan_to_num([mean_square(y, run) for run in runs], nan=np.inf), 1e-12, 1e100)
