"""What the C and NumPy printers share: both print one step, with its weights as literals."""

import textwrap
from collections.abc import Iterator

import numpy as np

from ..graphs.loop import Weights
from .program import Product, Program, Weight, walk


def used_weights(program: Program, weights: Weights) -> Iterator[tuple[Weight, bool, np.ndarray]]:
    """Each weight that a stage reads, whether it is the matrix of a product, and its values."""
    nodes = [node for target, value in program.stages if target.rows for node in walk(value)]
    matrices = {node.weight for node in nodes if isinstance(node, Product)}
    for weight in program.weights:
        if weight in matrices or weight in nodes:
            values = np.reshape(weights[weight.name], (weight.rows, weight.columns))
            if not np.isfinite(values).all():
                raise ValueError(f"the model's weight {weight.name} is not finite")
            yield weight, weight in matrices, values


def state_offsets(program: Program) -> list[int]:
    """Where each state vector starts when they lie end to end."""
    return np.cumsum([0, *(state.rows for state in program.states)]).tolist()[:-1]


def literals(values: np.ndarray) -> list[str]:
    """Indented lines of numbers that read back exactly."""
    text = ", ".join(map(repr, values.ravel().tolist())) + ","
    return textwrap.wrap(
        text, 100, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    )
