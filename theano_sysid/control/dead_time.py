"""A model's dead times, taken out of its state so that the controller can shift inputs instead."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..graphs.architecture import Network
from ..graphs.delay import Delayed
from ..graphs.loop import Weights
from ..optimise.networks import READERS, resized, sizes


class DeadTimes(NamedTuple):
    """A network of inputs that are already delayed, and for each input the states taken out.

    Those held the input one sample ago, two samples ago, and so on.
    """

    network: Network
    lines: list[list[int]]

    @classmethod
    def of(cls, network: Network) -> "DeadTimes":
        """Takes out the delay that all of an input's effects share."""
        architecture = network.architecture
        if not isinstance(architecture, Delayed):
            return cls(network, [[] for _ in range(architecture.inputs)])
        weights = {name: np.array(values) for name, values in network.weights.items()}
        lines = [_bypass_line(weights, channel) for channel in range(architecture.inputs)]
        order, hidden = sizes(network)
        kept = np.delete(np.arange(order), [state for line in lines for state in line])
        inner = resized(Network(architecture.inner, weights), len(kept), hidden).architecture
        smaller = replace(architecture, inner=inner) if weights["lines"][kept].any() else inner
        for name, shape in smaller.shapes.items():
            for axis in np.flatnonzero(np.not_equal(shape, weights[name].shape)):
                weights[name] = weights[name].take(kept, axis)
        return cls(Network(smaller, {name: weights[name] for name in smaller.shapes}), lines)

    @property
    def delays(self) -> np.ndarray:
        return np.array([len(line) for line in self.lines])


def _bypass_line(w: Weights, channel: int) -> list[int]:
    """While an input only fills a state of its line, put the input in that state's place."""
    readers, line = [pair for pair in READERS if pair[0] in w], []
    while sum(np.count_nonzero(w[on_input][:, channel]) for _, on_input in readers) == 1:
        filled = np.flatnonzero(w["B"][:, channel] * w["lines"][:, channel])
        if not len(filled):
            break
        line.append(int(filled[0]))
        for on_state, on_input in readers:
            w[on_input][:, channel] = w[on_state][:, filled[0]]
    return line


class InputHistory:
    """The inputs of the last samples, oldest first, in `rows`; at least one is kept.

    Attributes
    ----------
    states, in_transit
        The states of the whole model that were taken out, and where `rows` has their inputs.
    """

    def __init__(self, rows: np.ndarray, dead_times: DeadTimes) -> None:
        self.rows, delays = rows, dead_times.delays
        newest, channels = len(rows) - 1, np.arange(len(delays))
        self._acting = newest - delays, channels
        ages = np.concatenate([np.arange(delay) for delay in delays])
        self.in_transit = newest - ages, np.repeat(channels, delays)
        self.states = np.concatenate(dead_times.lines).astype(int)

    def push(self, u: np.ndarray) -> None:
        self.rows[:-1] = self.rows[1:]
        self.rows[-1] = u

    def acting(self) -> np.ndarray:
        """What reached the plant at the newest sample."""
        return self.rows[self._acting]
