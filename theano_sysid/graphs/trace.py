"""A user's function of states, inputs and parameters, held as data, and its Aesara graph."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from .symbolic import Tensor, aesara, at, sign, subgraph

MOST_OPERATIONS = 2000
# The square of its exponential is still finite.
_LARGEST = np.float64(300)


def _only_where(condition: Tensor, value: Tensor) -> Tensor:
    """The same value, through which no derivative passes elsewhere, not even an infinite one."""
    return at.switch(condition, value, aesara.gradient.zero_grad(value))


def _sqrt(x: Tensor) -> Tensor:
    return at.sqrt(_only_where(at.gt(x, 0), x))


def _power(x: Tensor, exponent: Tensor) -> Tensor:
    return at.pow(*(_only_where(at.neq(x, 0), each) for each in (x, exponent)))


def _capped(function: Any) -> Callable[[Tensor], Tensor]:
    """So that 1 / cosh(x) and 1 / (1 + exp(x)) have a slope of zero far out, and not inf / inf."""
    return lambda x: function(at.switch(at.gt(at.abs(x), _LARGEST), _LARGEST * sign(x), x))


def _test(relation: Any) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: at.cast(relation(a, b), "float64")


# By NumPy's names, with the number of arguments. A root or a power is given no slope at zero.
_PLAIN = "log log1p sin cos tan arcsin arccos arctan tanh"
FUNCTIONS: dict[str, tuple[int, Callable[..., Tensor]]] = {
    **{name: (1, getattr(at, name)) for name in _PLAIN.split()},
    **{name: (1, _capped(getattr(at, name))) for name in ("exp", "expm1", "sinh", "cosh")},
    **{name: (2, getattr(at, name)) for name in ("add", "maximum", "minimum", "arctan2")},
    "negative": (1, at.neg), "absolute": (1, at.abs), "sign": (1, sign), "sqrt": (1, _sqrt),
    "subtract": (2, at.sub), "multiply": (2, at.mul), "divide": (2, operator.truediv),
    "power": (2, _power), "where": (3, at.switch),
    "less": (2, _test(at.lt)), "less_equal": (2, _test(at.le)), "equal": (2, _test(at.eq)),
}  # fmt: skip
# Their values or slopes are not finite everywhere.
_PARTIAL = {"sqrt", "power", "divide", "log", "log1p", "arcsin", "arccos", "arctan2"}


@dataclass(frozen=True)
class Trace:
    """Values are numbered: the states, the inputs, the parameters, and then one for each step.

    A step is ``("number", value)``, or the name of one of `FUNCTIONS` and its arguments' numbers.
    It may come from a file, so all of it is checked.
    """

    sizes: tuple[int, int, int]
    steps: tuple[tuple, ...]
    results: tuple[int, ...]

    def __post_init__(self) -> None:
        if len(self.steps) > MOST_OPERATIONS:
            raise ValueError(
                f"{len(self.steps)} operations are past the limit of {MOST_OPERATIONS}"
            )
        sound = len(self.sizes) == 3 and _all_below(self.sizes, MOST_OPERATIONS)
        sound = sound and all(_is_step(step, i) for i, step in enumerate(self.steps, self.leaves))
        if not sound or not _all_below(self.results, self.leaves + len(self.steps)):
            raise ValueError("the equations hold something other than known operations")

    @classmethod
    def from_lists(cls, sizes: list, steps: list, results: list) -> "Trace":
        return cls(tuple(sizes), tuple(map(tuple, steps)), tuple(results))

    @property
    def leaves(self) -> int:
        return sum(self.sizes)

    def values(self, leaves: Sequence[float]) -> np.ndarray:
        """Every numbered value at one point, for the search for a fault."""
        values = list(leaves)
        with np.errstate(all="ignore"):
            for name, *arguments in self.steps:
                if name == "number":
                    values += arguments
                else:
                    values.append(float(getattr(np, name)(*(values[i] for i in arguments))))
        return np.array(values)

    def __call__(self, x: Tensor, u: Tensor, parameters: Tensor) -> Tensor:
        return _subgraph(self)(x, u, parameters)


def _all_below(numbers: Sequence[Any], end: int) -> bool:
    return all(type(number) is int and 0 <= number < end for number in numbers)


def _is_step(step: tuple, number: int) -> bool:
    match step:
        case ("number", float(value)):
            return math.isfinite(value)
        case (str(name), *arguments) if name in FUNCTIONS:
            return len(arguments) == FUNCTIONS[name][0] and _all_below(arguments, number)
    return False


@cache
def _subgraph(trace: Trace) -> Callable[..., Tensor]:
    """Built and differentiated once, however often Runge–Kutta calls it."""
    x, u = at.dmatrix("x"), at.dmatrix("u")
    parameters = at.tensor(dtype="float64", shape=(None, 1), name="parameters")
    arguments = [x, u, parameters]
    leaves = [
        each[i] for each, size in zip(arguments, trace.sizes, strict=True) for i in range(size)
    ]
    graph = _Graph(trace, lambda number: leaves[number])
    rows = [at.second(x[0], graph.value(number)) for number in trace.results]
    return subgraph(arguments, at.stack(rows))


class _Graph:
    def __init__(self, trace: Trace, leaf: Callable[[int], Tensor]) -> None:
        self._trace, self._leaf = trace, leaf
        self._made: dict[int, Tensor] = {}

    def value(self, number: int) -> Tensor:
        if number not in self._made:
            is_leaf = number < self._trace.leaves
            self._made[number] = self._leaf(number) if is_leaf else self._step(number)
        return self._made[number]

    def _step(self, number: int) -> Tensor:
        name, *arguments = self._trace.steps[number - self._trace.leaves]
        if name == "number":
            return at.constant(np.float64(arguments[0]))
        if name == "where":
            test, yes, no = self.value(arguments[0]), *arguments[1:]
            return at.switch(test, self._branch(yes, test), self._branch(no, at.eq(test, 0)))
        return FUNCTIONS[name][1](*[self.value(argument) for argument in arguments])

    def _branch(self, number: int, taken: Tensor) -> Tensor:
        """Where a branch is not taken, a NaN in it must not reach the derivatives."""
        if number not in _partial_values(self._trace):
            return self.value(number)
        return _Graph(self._trace, lambda leaf: _only_where(taken, self.value(leaf))).value(number)


@cache
def _partial_values(trace: Trace) -> set[int]:
    found: set[int] = set()
    for number, (name, *arguments) in enumerate(trace.steps, trace.leaves):
        # A choice between branches is taken to be defined everywhere: that is its purpose.
        if name in _PARTIAL or (name not in ("number", "where") and found.intersection(arguments)):
            found.add(number)
    return found
