"""Functions for `Equations`. They take plain numbers and arrays too, as NumPy's do."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy import pi

from .equations.symbol import apply

__all__ = [
    "abs", "arccos", "arcsin", "arctan", "arctan2", "clip", "cos", "cosh", "exp", "expm1", "log",
    "log1p", "maximum", "minimum", "pi", "power", "sigmoid", "sign", "sin", "sinh", "softplus",
    "sqrt", "tan", "tanh", "where",
]  # fmt: skip


def _functions(names: str) -> list[Callable[..., Any]]:
    return [partial(apply, name) for name in names.split()]


abs, sign, sqrt, power = _functions("absolute sign sqrt power")
exp, expm1, log, log1p = _functions("exp expm1 log log1p")
sin, cos, tan, sinh, cosh, tanh = _functions("sin cos tan sinh cosh tanh")
arcsin, arccos, arctan, arctan2 = _functions("arcsin arccos arctan arctan2")
minimum, maximum, clip, where = _functions("minimum maximum clip where")


def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(−x))."""
    return (1 + tanh(x / 2)) / 2


def softplus(x: Any) -> Any:
    """log(1 + exp(x)): a rounded ``maximum(x, 0)``."""
    return (x + abs(x)) / 2 + log1p(exp(-abs(x)))
