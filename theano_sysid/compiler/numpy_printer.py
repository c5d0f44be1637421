"""Prints a step as Python that uses only the oldest parts of NumPy, imported as `np`."""

from ..graphs.loop import Weights
from .expressions import ARITHMETIC, render
from .portable import literals, state_offsets, used_weights
from .program import Expression, Number, Product, Program, Signal, Weight
from .source import Source

_FORMATS = ARITHMETIC | {
    "sqrt": "np.sqrt({0})",
    "tanh": "np.tanh({0})",
    "isnan": "(1.0 * np.isnan({0}))",
    "lt": "(1.0 * ({0} < {1}))",
    "maximum": "np.maximum({0}, {1})",
    "switch": "np.where({0} == 0.0, {2}, {1})",
}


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
                text = render(value, _FORMATS, _vector)
                if isinstance(value, Number) or value.rows < target.rows:
                    text = f"np.zeros({target.rows}) + {text}"
                source.line(f"{target.name} = {text}")
        next_states = ", ".join(state.name for state in program.next_states)
        source.line(f"return np.concatenate([{next_states}]), {program.output.name}")
    return str(source)


def _vector(leaf: Expression) -> str:
    match leaf:
        case Number():
            return repr(leaf.value)
        case Signal():
            return leaf.name
        case Weight():
            return f"w_{leaf.name}"
        case Product(Weight(name), False, Signal(operand)):
            return f"np.dot(w_{name}, {operand})"
    raise NotImplementedError(f"the NumPy printer does not know {leaf}")
