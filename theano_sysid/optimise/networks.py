"""Residual models with values in them: resized, transformed and combined."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from ..graphs.architecture import Network
from ..graphs.delay import Delayed
from ..graphs.residual import Ensemble, Residual

# Each size is compiled, so models in training are padded to one of these.
_SIZES = np.array([0, 4, 8, 16, 32, 64, 128])
_NO_KNOTS = np.zeros(0)


def blank(
    inputs: int, outputs: int, order: int, hidden: int, knots: np.ndarray = _NO_KNOTS
) -> Network:
    """All zero, with a ramp of starting gain that ends at each of `knots` measurements."""
    architecture = Residual(inputs, outputs, order, hidden, len(knots) * outputs)
    weights = {name: np.zeros(shape) for name, shape in architecture.shapes.items()}
    weights["spread"] = np.tile(np.eye(outputs), (len(knots), 1))
    weights["fade"] = np.kron(1 / knots[:, None], np.eye(outputs))
    return Network(architecture, weights)


def sizes(network: Network) -> tuple[int, int]:
    """Its numbers of states and units."""
    hidden, order = network.weights["W_x"].shape
    return order, hidden


def padded(network: Network) -> Network:
    order, hidden = sizes(network)
    hidden = max(hidden, 8) if hidden else 0
    return resized(network, *map(int, _SIZES[np.searchsorted(_SIZES, [order, hidden])]))


def centred(network: Network, mean: np.ndarray) -> Network:
    """The same linear model in the state x − mean."""
    w = network.weights
    offsets = {"b": w["b"] + w["A"] @ mean - mean, "d": w["d"] + w["C"] @ mean}
    return Network(network.architecture, w | offsets)


def in_basis(network: Network, basis: np.ndarray) -> Network:
    """The same model in the state z, where x = basis @ z."""
    w = dict(network.weights)
    w |= {name: w[name] @ basis for name in ("A", "C", "W_x", "G")}
    inverse = np.linalg.inv(basis)
    w |= {name: inverse @ w[name] for name in ("A", "B", "b", "V_x", "K", "K_h", "K_start")}
    return Network(network.architecture, w)


def resized(network: Network, order: int, hidden: int) -> Network:
    """With idle states and units added, or the last ones cut off."""
    architecture = network.architecture
    if isinstance(architecture, Ensemble):
        stack = replace(architecture.stack, order=order, hidden=hidden)
        architecture = replace(architecture, stack=stack)
    else:
        assert isinstance(architecture, Residual)
        architecture = replace(architecture, order=order, hidden=hidden)
    weights = {name: np.zeros(shape) for name, shape in architecture.shapes.items()}
    for name, values in weights.items():
        old = network.weights[name]
        common = tuple(map(slice, np.minimum(old.shape, values.shape)))
        values[common] = old[common]
    return Network(architecture, weights)


def delayed(network: Network, delays: Sequence[int]) -> Network:
    """A model of inputs shifted by `delays`, made a model of the inputs by a line of states."""
    if not any(delays):
        return network
    first, hidden = sizes(network)
    architecture, w = resized(network, first + sum(delays), hidden)
    w["lines"] = np.zeros(w["B"].shape)
    for channel, delay in enumerate(delays):
        if delay:
            line = first + np.arange(delay)
            for on_state, on_input in ("A", "B"), ("C", "D"), ("W_x", "W_u"):
                w[on_state][:, line[-1]], w[on_input][:, channel] = w[on_input][:, channel], 0
            w["B"][first, channel] = w["A"][line[1:], line[:-1]] = w["lines"][line, channel] = 1
            first += delay
    return Network(Delayed(architecture.inputs, architecture.outputs, architecture), w)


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
    stack = Residual(inputs, *(len(weights[name]) for name in ("d", "b", "c", "fade")))
    return Network(Ensemble(inputs, outputs, stack), weights)
