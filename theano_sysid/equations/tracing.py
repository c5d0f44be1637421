"""Calls the user's functions once, and says what is wrong with them."""

import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..graphs.trace import Trace
from .definition import Equations, Function
from .symbol import EquationError, Symbol, Tape, apply, is_users


class Traced(NamedTuple):
    """The equations as data. `lines` gives the source of each step of a trace."""

    equations: Equations
    dynamics: Trace
    measurement: Trace
    limits: Trace
    lines: dict[Trace, list[str]]

    def fault(self, x: np.ndarray, u: np.ndarray, parameters: np.ndarray) -> str | None:
        """The first operation that leads to a result with no finite value at this point."""
        for trace in self.dynamics, self.measurement:
            values = trace.values([*x, *u, *parameters])
            for name, arguments, number in _failures(trace, values):
                given = ", ".join(f"{value:.4g}" for value in values[arguments])
                state = ", ".join(map("{} = {:.4g}".format, self.equations.states, x))
                line = self.lines[trace][number - trace.leaves]
                return f"{name}({given}) is {values[number]} ({line}), where {state}"
        return None


def _failures(trace: Trace, values: np.ndarray) -> Iterator[tuple[str, list[int], int]]:
    """For each result that is not finite, the step where that began."""
    for number in trace.results:
        while number >= trace.leaves and not np.isfinite(values[number]):
            name, *arguments = trace.steps[number - trace.leaves]
            if name == "where":
                arguments = [arguments[1 if values[arguments[0]] else 2]]
            failed = [each for each in arguments if not np.isfinite(values[each])]
            if not failed:
                yield name, arguments, number
                break
            number = failed[0]


class _Parameters:
    def __init__(self, symbols: dict[str, Symbol]) -> None:
        vars(self).update(symbols)

    def __getattr__(self, name: str) -> Symbol:
        raise EquationError(f"there is no parameter {name!r}, only {', '.join(vars(self))}")

    def __getitem__(self, name: str) -> Symbol:
        return getattr(self, str(name))

    def __iter__(self) -> Iterator[Symbol]:
        return iter(vars(self).values())


def trace(equations: Equations, inputs: Sequence[str], outputs: Sequence[str]) -> Traced:
    """For data with these channels."""
    states, lines = list(equations.states), {}

    def within_bounds(x: Any, u: Any, p: Any) -> list[Any]:
        bounded = []
        for value, state in zip(x, equations.states.values(), strict=True):
            for name, bound in ("maximum", state.low), ("minimum", state.high):
                value = apply(name, value, bound) if np.isfinite(bound) else value
            bounded.append(value)
        return bounded

    def record(function: Function, title: str, names: Sequence[str], kind: str) -> Trace:
        sizes = len(states), len(inputs), len(equations.parameters)
        tape = Tape(sum(sizes))
        x, u, p = np.split(
            np.array([Symbol(tape, i) for i in range(tape.leaves)]), np.cumsum(sizes[:2])
        )
        try:
            values = function(x, u, _Parameters(dict(zip(equations.parameters, p, strict=True))))
            results = tuple(map(tape.number_of, _listed(values)))
        except Exception as error:
            raise EquationError(_explained(error, title, states, inputs)) from error
        if len(results) != len(names):
            raise EquationError(
                f"{title} returns {len(results)} values, but must return one for each {kind}, "
                f"in this order: {', '.join(names)}"
            )
        traced = Trace(sizes, tuple(tape.steps), results)
        lines[traced] = tape.lines
        return traced

    title = "step" if equations.is_discrete else "rates"
    return Traced(
        equations,
        record(equations.dynamics, title, states, "state"),
        record(equations.outputs, "outputs", outputs, "output of the data"),
        record(within_bounds, "bounds", states, "state"),
        lines,
    )


def _listed(values: Any) -> list[Any]:
    if values is None:
        raise EquationError("it returns nothing")
    if isinstance(values, np.ndarray):
        return list(values.ravel())
    return list(values) if isinstance(values, list | tuple | Iterator) else [values]


def _explained(error: Exception, title: str, states: Sequence[str], inputs: Sequence[str]) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    # NumPy wraps what goes wrong as it fills an array.
    cause = error.__cause__ if isinstance(error.__cause__, EquationError) else error
    if isinstance(cause, EquationError):
        return f"{title}{place}: {cause}"
    return (
        f"{title}{place}: {type(error).__name__}: {error}. It is called with x = "
        f"({', '.join(states)}), u = ({', '.join(inputs)}) and p, which are not plain numbers: "
        "they take arithmetic and the functions of ts.math"
    )
