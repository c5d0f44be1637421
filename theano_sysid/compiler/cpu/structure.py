"""Which of a step's derivatives are zero wherever the model goes."""

from collections.abc import Mapping

import numpy as np

from ..program import Apply, Backward, Expression, Number, Product, Row, Signal, Stack, Weight

# The arguments whose zeros all carry over to the result.
_LINEAR_IN = {
    "add": slice(None),
    "sub": slice(None),
    "neg": slice(None),
    "truedivide": slice(1),
    "switch": slice(1, None),
}
_ANY = np.ones((1, 1), bool)


def reach(backward: Backward, used: Mapping[str, np.ndarray]) -> dict[Signal, np.ndarray]:
    """For each backward signal, (rows, results): whether that result of the step can move it.

    `used` marks the weights that are not always zero.
    """
    seeds = [*backward.d_next_states, backward.d_output]
    ends = np.cumsum([seed.rows for seed in seeds])
    units = np.split(np.eye(ends[-1], dtype=bool), ends[:-1])
    found = dict(zip(seeds, units, strict=True))

    def whole(value: Expression, rows: int) -> np.ndarray:
        return np.broadcast_to(nonzero(value), (rows, ends[-1]))

    def nonzero(value: Expression) -> np.ndarray:
        match value:
            case Number():
                return _ANY & bool(value.value)
            case Signal():
                return found.get(value, _ANY)
            case Weight():
                return used[value.name]
            case Row(operand, index):
                marks = nonzero(operand)
                return marks[index % len(marks)][None]
            case Stack(parts):
                return np.vstack([whole(part, 1) for part in parts])
            case Product(weight, transposed, operand):
                matrix = used[weight.name]
                return (matrix.T if transposed else matrix) @ whole(operand, operand.rows)
            case Apply("mul", (left, right)):
                return nonzero(left) & nonzero(right)
            case Apply(operation, arguments) if operation in _LINEAR_IN:
                marks = ~_ANY
                for argument in arguments[_LINEAR_IN[operation]]:
                    marks = marks | nonzero(argument)
                return marks
        return _ANY

    for target, value in backward.stages:
        found[target] = nonzero(value)
    return found
