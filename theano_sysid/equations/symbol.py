"""What the user's functions are called with: stand-ins for numbers, which record what is done."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..graphs.trace import FUNCTIONS, MOST_OPERATIONS

_LIBRARIES = tuple(str(Path(each).parent) for each in (np.__file__, Path(__file__).parent))
_MOST_MULTIPLIED = 8


class EquationError(ValueError):
    """The equations cannot be traced, or have no value."""


class Tape:
    """The steps of a `Trace`, each once, and the line of the user's source that it came from."""

    def __init__(self, leaves: int) -> None:
        self.leaves = leaves
        self.steps: dict[tuple, int] = {}
        self.lines: list[str] = []

    def number_of(self, value: Any) -> int:
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, Symbol):
            if value.tape is not self:
                raise EquationError("a value is kept from another call; compute it in the function")
            return value.number
        if not isinstance(value, numbers.Real | np.bool_) or not np.isfinite(float(value)):
            raise EquationError(f"expected a finite number or an expression, not {value!r}")
        return self.record("number", float(value))

    def record(self, *step: Any) -> int:
        if step not in self.steps:
            if len(self.steps) == MOST_OPERATIONS:
                raise EquationError(f"it takes more than the limit of {MOST_OPERATIONS} operations")
            self.steps[step] = self.leaves + len(self.steps)
            self.lines.append(_callers_line())
        return self.steps[step]


def is_users(path: str) -> bool:
    return not path.startswith(_LIBRARIES)


def _callers_line() -> str:
    frame = sys._getframe()
    while frame.f_back and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno}"


def apply(name: str, *arguments: Any) -> Any:
    """One of `FUNCTIONS`, or of those written in them, on symbols, numbers or arrays of either."""
    tapes = [argument.tape for argument in arguments if isinstance(argument, Symbol)]
    arrays = [np.array(each, object if isinstance(each, Symbol) else None) for each in arguments]
    if all(array.dtype != object for array in arrays):
        return getattr(np, name)(*arguments)[()]
    if not tapes or any(array.ndim for array in arrays):
        return np.frompyfunc(lambda *each: apply(name, *each), len(arrays), 1)(*arrays)
    if name in _REWRITTEN:
        return _REWRITTEN[name](*arguments)
    if name == "power" and not isinstance(arguments[1], Symbol):
        plain = _plain_power(*arguments)
        if plain is not None:
            return plain
    return Symbol(tapes[0], tapes[0].record(name, *map(tapes[0].number_of, arguments)))


def _plain_power(x: Symbol, exponent: float) -> Any:
    if exponent == 0.5:
        return apply("sqrt", x)
    if exponent != round(exponent) or abs(exponent) > _MOST_MULTIPLIED:
        return None
    product = x if exponent else 1.0
    for _ in range(abs(round(exponent)) - 1):
        product = product * x
    return 1 / product if exponent < 0 else product


_REWRITTEN: dict[str, Callable[..., Any]] = {
    "greater": lambda a, b: apply("less", b, a),
    "greater_equal": lambda a, b: apply("less_equal", b, a),
    "not_equal": lambda a, b: 1 - apply("equal", a, b),
    "logical_and": lambda a, b: apply("where", a, b != 0, 0),
    "logical_or": lambda a, b: apply("where", a, 1, b != 0),
    "logical_not": lambda a: a == 0,
    "positive": lambda a: a,
    "fabs": abs,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "hypot": lambda a, b: apply("sqrt", a * a + b * b),
    "log10": lambda a: apply("log", a) / np.log(10),
    "radians": lambda a: a * (np.pi / 180),
    "deg2rad": lambda a: a * (np.pi / 180),
    "clip": lambda a, low, high: apply("minimum", apply("maximum", a, low), high),
}


def _operator(name: str, reflected: bool = False) -> Any:
    return lambda *sides: apply(name, *(sides[::-1] if reflected else sides))


def _refusal(message: str) -> Any:
    def refuse(*_: Any) -> None:
        raise EquationError(message)

    return refuse


class Symbol:
    """A state, an input or a parameter, or something computed from them."""

    def __init__(self, tape: Tape, number: int) -> None:
        self.tape, self.number = tape, number

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __neg__, __pos__, __abs__ = _operator("negative"), _operator("positive"), _operator("absolute")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __invert__ = _operator("logical_not")
    __bool__ = _refusal(
        "Python's if, and, or, min and max need a value, and a state, input or parameter has none "
        "while the equations are traced; use ts.math.where(condition, a, b), & and |, or "
        "ts.math.minimum and maximum"
    )
    __float__ = __int__ = _refusal(
        "a function was called that needs a plain number, such as one of Python's math module, or "
        "an array of floats was filled; use the functions of ts.math, and return a list"
    )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **options: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return _from_numpy(name, arguments, options)

    def __array_function__(self, function: Any, _: Any, arguments: tuple, options: dict) -> Any:
        return _from_numpy(function.__name__, arguments, options)

    def __getattr__(self, name: str) -> Any:
        # On an array of symbols, NumPy calls the method of each.
        if name not in FUNCTIONS and name not in _REWRITTEN:
            raise AttributeError(f"a traced value has no {name!r}")
        return lambda *others: apply(name, self, *others)


def _from_numpy(name: str, arguments: tuple, options: dict) -> Any:
    if options or (name not in FUNCTIONS and name not in _REWRITTEN):
        raise EquationError(
            f"{name} cannot be traced; write it with arithmetic and the functions of ts.math"
        )
    return apply(name, *arguments)
