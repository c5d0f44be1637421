"""Prints a step as C99 that needs only <math.h>."""

import numpy as np

from ..graphs.loop import Weights
from .operations import render
from .portable import literals, state_offsets, used_weights
from .program import Expression, Number, Product, Program, Row, Signal, Stack, Weight
from .source import Source

_ROW_TIMES = """\
/* Row i of a matrix, times x. A row is stored without its leading and trailing zeros:
   rows[2 i] is its place in values, and rows[2 i + 1] its first column. */
static double row_times(const double *values, const long *rows, long i, const double *x)
{
    double sum = 0.0;
    x += rows[2 * i + 1];
    for (long k = rows[2 * i]; k < rows[2 * i + 2]; k++)
        sum += values[k] * *x++;
    return sum;
}
"""


def print_c(program: Program, weights: Weights) -> str:
    """The weights, and ``static void advance(state, each sequence, output)``.

    `state` holds the state vectors end to end, and is advanced in place.
    """
    source = Source()
    for weight, is_matrix, values in used_weights(program, weights):
        if is_matrix:
            values, rows = _trimmed(values)
            source.line(f"static const long rows_{weight.name}[] = {{", *literals(rows), "};")
        source.line(f"static const double w_{weight.name}[] = {{", *literals(values), "};")
    sequences = "".join(f"const double *{signal.name}, " for signal in program.sequences)
    source.line("", _ROW_TIMES, f"static void advance(double *state, {sequences}double *output)")
    with source.block("{"):
        _print_body(source, program)
    source.line("}")
    return str(source)


def _print_body(source: Source, program: Program) -> None:
    for state, offset in zip(program.states, state_offsets(program), strict=True):
        source.line(f"double *{state.name} = state + {offset};")
    source.line(*(f"(void){signal.name};" for signal in program.sequences if not signal.rows))
    for target, value in program.stages:
        if target.rows:
            if target != program.output:
                source.line(f"double {target.name}[{target.rows}];")
            _print_loop(source, target, value)
    for state, next_state in zip(program.states, program.next_states, strict=True):
        _print_loop(source, state, next_state)


def _print_loop(source: Source, target: Signal, value: Expression) -> None:
    if target.rows == 1 or isinstance(value, Stack):
        for row, part in enumerate(value.parts if isinstance(value, Stack) else [value]):
            source.line(f"{target.name}[{row}] = {render(part, 'c', _element)};")
        return
    with source.block(f"for (long i = 0; i < {target.rows}; i++)"):
        source.line(f"{target.name}[i] = {render(value, 'c', _element)};")


def _element(leaf: Expression, row: int | str = "i") -> str:
    row = 0 if leaf.rows == 1 else row
    match leaf:
        case Row():
            return _element(leaf.operand, leaf.index)
        case Number():
            return f"({leaf.value!r})" if leaf.value < 0 else repr(leaf.value)
        case Signal():
            return f"{leaf.name}[{row}]"
        case Weight():
            return f"w_{leaf.name}[{row}]"
        case Product(Weight(name), False, Signal(operand)):
            return f"row_times(w_{name}, rows_{name}, {row}, {operand})"
    raise NotImplementedError(f"the C printer does not know {leaf}")


def _trimmed(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two tables that `row_times` reads. A block-diagonal matrix costs only its blocks."""
    values: list[float] = []
    rows: list[int] = []
    for row in matrix:
        rows += len(values), int(np.argmax(row != 0))
        values += np.trim_zeros(row).tolist()
    # C has no empty arrays.
    return np.array(values or [0.0]), np.array([*rows, len(values)])
