"""Residual models with values in them: made from linear models, resized and combined."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ..graphs.architecture import Architecture
from ..graphs.loop import Weights
from ..graphs.residual import Ensemble, Residual
from ..linear import StateSpace


class Network(NamedTuple):
    """An architecture and its weights, on whitened signals."""

    architecture: Architecture
    weights: Weights


def blank(inputs: int, outputs: int, order: int, hidden: int, knots: np.ndarray) -> Network:
    """All zero, with a ramp of starting gain that ends at each of `knots` measurements."""
    architecture = Residual(inputs, outputs, order, hidden, len(knots) * outputs)
    weights = {name: np.zeros(shape) for name, shape in architecture.shapes.items()}
    weights["spread"] = np.tile(np.eye(outputs), (len(knots), 1))
    weights["fade"] = np.kron(1 / knots[:, None], np.eye(outputs))
    return Network(architecture, weights)


def _ramp_weights(extra_gains: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The `K_start` whose ramps come nearest to gains shaped (measurements, order, outputs)."""
    steps, order, outputs = extra_gains.shape
    ramps = np.maximum(1 - np.arange(steps)[:, None] / knots, 0)
    slopes = np.linalg.lstsq(ramps, extra_gains.reshape(steps, -1), rcond=None)[0]
    return slopes.reshape(len(knots), order, outputs).transpose(1, 0, 2).reshape(order, -1)


def from_linear(
    model: StateSpace, gains: np.ndarray, steady: np.ndarray, knots: np.ndarray
) -> Network:
    """A linear model with its gains. A knot at every count gives exactly `gains`."""
    outputs, inputs = model.D.shape
    network = blank(inputs, outputs, model.order, 0, knots)
    network.weights.update({name: getattr(model, name).copy() for name in "ABCDbd"})
    network.weights.update(K=steady.copy(), K_start=_ramp_weights(gains - steady, knots))
    return network


def resized(network: Network, order: int, hidden: int) -> Network:
    """With idle states and units added, or the last ones cut off."""
    architecture: Any = network.architecture
    if isinstance(architecture, Ensemble):
        stack = replace(architecture.stack, order=order, hidden=hidden)
        architecture = replace(architecture, stack=stack)
    else:
        architecture = replace(architecture, order=order, hidden=hidden)
    weights = {name: np.zeros(shape) for name, shape in architecture.shapes.items()}
    for name, values in weights.items():
        old = network.weights[name]
        common = tuple(map(slice, np.minimum(old.shape, values.shape)))
        values[common] = old[common]
    return Network(architecture, weights)


def delayed(network: Network, delays: Sequence[int]) -> Network:
    """A model of inputs shifted by `delays`, made a model of the inputs by a line of states."""
    hidden, order = network.weights["W_x"].shape
    longer = resized(network, order + sum(delays), hidden)
    w, first = longer.weights, order
    for channel, delay in enumerate(delays):
        if delay:
            line = first + np.arange(delay)
            for on_state, on_input in ("A", "B"), ("C", "D"), ("W_x", "W_u"):
                w[on_state][:, line[-1]], w[on_input][:, channel] = w[on_input][:, channel], 0
            w["B"][first, channel] = w["A"][line[1:], line[:-1]] = 1
            first += delay
    return longer


def averaged(members: Sequence[Network]) -> Network:
    """One model whose output is the mean of several residual models' outputs."""
    if len(members) == 1:
        return members[0]
    inputs, outputs = members[0].architecture.inputs, members[0].architecture.outputs
    weights = {}
    for name, first in members[0].weights.items():
        parts = [member.weights[name] for member in members]
        shared_columns = first.ndim == 1 or name in ("B", "D", "W_u")
        weights[name] = np.concatenate(parts) if shared_columns else block_diag(*parts)
    weights["copies"] = np.tile(np.eye(outputs), (len(members), 1))
    weights["average"] = weights["copies"].T / len(members)
    sizes = (len(weights[name]) for name in ("d", "b", "c", "fade"))
    return Network(Ensemble(inputs, outputs, Residual(inputs, *sizes)), weights)
