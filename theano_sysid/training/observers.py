"""Residual models with values in them: how they start, and how they are combined."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ..graphs.architecture import Architecture
from ..graphs.loop import Weights
from ..graphs.residual import Ensemble, Residual
from ..linear import StateSpace

# After how many measurements each ramp of a learned starting gain ends.
KNOTS = np.array([2, 5, 12, 30, 100])


class Network(NamedTuple):
    """An architecture and its weights, on whitened signals."""

    architecture: Architecture
    weights: Weights


def _blank(inputs: int, outputs: int, order: int, hidden: int, knots: np.ndarray) -> Network:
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
    model: StateSpace, gains: np.ndarray, steady: np.ndarray, knots: np.ndarray, hidden: int = 0
) -> Network:
    """A linear model with its gains. A knot at every count gives exactly `gains`."""
    outputs, inputs = model.D.shape
    network = _blank(inputs, outputs, model.order, hidden, knots)
    network.weights.update({name: getattr(model, name).copy() for name in "ABCDbd"})
    network.weights.update(K=steady.copy(), K_start=_ramp_weights(gains - steady, knots))
    return network


def with_random_units(network: Network, rng: np.random.Generator, gain: float = 1.0) -> Network:
    """Draw the hidden layer afresh, for white states and inputs. What it feeds stays as it is."""
    hidden, order = network.weights["W_x"].shape
    layer = rng.normal(size=(hidden, order + network.architecture.inputs))
    layer *= gain / np.sqrt(layer.shape[1])
    units = {
        "W_x": layer[:, :order],
        "W_u": layer[:, order:],
        "c": rng.normal(size=hidden) * gain / 2,
    }
    return Network(network.architecture, network.weights | units)


def drifting(
    inputs: int, outputs: int, order: int, hidden: int, step: float, rng: np.random.Generator
) -> Network:
    """A start that knows nothing: x⁺ = x + step·f(x, u), with the outputs as its first states."""
    network = with_random_units(_blank(inputs, outputs, order, hidden, KNOTS), rng)
    C = np.eye(outputs, order)
    network.weights.update(
        A=(1 - step / 2) * np.eye(order),
        B=step * 0.3 * rng.normal(size=(order, inputs)),
        V_x=step * 0.3 * rng.normal(size=(order, hidden)) / np.sqrt(hidden),
        C=C,
        K=0.3 * C.T,
    )
    return network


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
