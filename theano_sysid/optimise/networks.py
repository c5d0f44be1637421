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
# Pairs of matrices through which one signal reads the state and the input.
READERS = ("A", "B"), ("C", "D"), ("W_x", "W_u"), ("P_x", "P_u")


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


def is_linear(network: Network) -> bool:
    return isinstance(network.architecture, Residual) and network.architecture.is_linear


def padded(network: Network) -> Network:
    order, hidden = sizes(network)
    hidden = max(hidden, 8) if hidden else 0
    return resized(network, *map(int, _SIZES[np.searchsorted(_SIZES, [order, hidden])]))


def centred(network: Network, mean: np.ndarray) -> Network:
    """The same model in the state x − mean."""
    w = dict(network.weights)
    gates = 1 + w["G"] @ mean
    w.update(b=w["b"] + w["A"] @ mean - mean, d=w["d"] + w["C"] @ mean, c=w["c"] + w["W_x"] @ mean)
    w.update(V_y=w["V_y"] * gates, G=w["G"] / gates[:, None])
    return Network(network.architecture, w)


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
        common = tuple(map(slice, map(min, old.shape, values.shape)))
        values[common] = old[common]
    return Network(architecture, weights)


def delayed(network: Network, delays: Sequence[int]) -> Network:
    """A model of inputs shifted by `delays`, made a model of the inputs by a line of states."""
    if not any(delays):
        return network
    return tapped(network, np.arange(len(delays)), np.array(delays))


def tapped(network: Network, sources: np.ndarray, delays: np.ndarray) -> Network:
    """A model whose input j is now taken from the new input ``sources[j]``, ``delays[j]`` later."""
    inputs, (first, hidden) = int(sources.max()) + 1, sizes(network)
    lengths = [int(delays[sources == channel].max()) for channel in range(inputs)]
    inner = getattr(network.architecture, "inner", network.architecture)
    architecture, w = resized(Network(inner, network.weights), first + sum(lengths), hidden)
    starts, order = first + np.cumsum([0, *lengths[:-1]]), len(w["A"])
    picks = np.eye(inputs)[sources]
    from_state = (np.arange(order) == (starts[sources] + delays - 1)[:, None]) & (delays > 0)[
        :, None
    ]
    for on_state, on_input in (pair for pair in READERS if pair[0] in w):
        w[on_state] += w[on_input] @ from_state
        w[on_input] = w[on_input] @ (picks * (delays == 0)[:, None])
    w["lines"] = np.zeros((order, inputs))
    w["lines"][:first] = network.weights.get("lines", np.zeros(len(sources))) @ picks
    for channel in np.flatnonzero(lengths):
        line = starts[channel] + np.arange(lengths[channel])
        w["B"][line[0], channel] = w["A"][line[1:], line[:-1]] = w["lines"][line, channel] = 1
    architecture = replace(architecture, inputs=inputs)
    return Network(Delayed(inputs, architecture.outputs, architecture), w)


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


def towards_each_member(network: Network) -> list[Network]:
    """Variations of a mean of models, whose squared changes add up to the members' variance."""
    if not isinstance(network.architecture, Ensemble):
        return []
    w = network.weights
    picks = np.split(np.eye(len(w["copies"])), len(w["copies"]) // len(w["average"]))
    moved = (w["average"] + (pick - w["average"]) / np.sqrt(len(picks)) for pick in picks)
    return [Network(network.architecture, w | {"average": each}) for each in moved]
