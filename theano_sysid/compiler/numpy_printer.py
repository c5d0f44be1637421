"""Prints a step as Python that uses only the oldest parts of NumPy, imported as `np`."""

from ..graphs.loop import Weights
from .operations import render
from .portable import literals, state_offsets, used_weights
from .program import Expression, Number, Product, Program, Row, Signal, Stack, Weight, walk
from .source import Source


def print_numpy(program: Program, weights: Weights) -> str:
    """The weights, and ``advance(state, each sequence) -> (next state, output)``.

    `state` holds the state vectors end to end.
    """
    source = Source()
    for weight, is_matrix, values in used_weights(program, weights):
        shaped = f".reshape{values.shape}" if is_matrix else ""
        source.line(f"w_{weight.name} = np.array([", *literals(values), f"]){shaped}")
    sequences = ", ".join(signal.name for signal in program.sequences)
    source.line("", "")
    with source.block(f"def advance(state, {sequences}):"):
        for state, offset in zip(program.states, state_offsets(program), strict=True):
            source.line(f"{state.name} = state[{offset}:{offset + state.rows}]")
        for target, value in program.stages:
            if target.rows:
                text = render(value, "numpy", _vector)
                if value.rows < target.rows or _is_number(value):
                    text = f"np.zeros({target.rows}) + {text}"
                source.line(f"{target.name} = {text}")
        next_states = ", ".join(state.name for state in program.next_states)
        source.line(f"return np.concatenate([{next_states}]), {program.output.name}")
    return str(source)


def _is_number(value: Expression) -> bool:
    return not any(isinstance(part, Signal | Weight) for part in walk(value))


def _vector(leaf: Expression) -> str:
    match leaf:
        case Number():
            return repr(leaf.value)
        case Row():
            return f"{_vector(leaf.operand)}[{leaf.index}:{leaf.index + 1}]"
        case Stack():
            return f"np.hstack([{', '.join(map(_vector, leaf.parts))}])"
        case Signal():
            return leaf.name
        case Weight():
            return f"w_{leaf.name}"
        case Product(Weight(name), False, Signal(operand)):
            return f"np.dot(w_{name}, {operand})"
    raise NotImplementedError(f"the NumPy printer does not know {leaf}")
