"""Every element-wise operation, declared once for all back ends. Truth is 1.0 or 0.0."""

from collections.abc import Callable
from functools import reduce
from typing import Literal, NamedTuple

from .program import Apply, Expression

Language = Literal["c", "numpy", "cuda"]


class Operation(NamedTuple):
    """How one operation is spelled, with the brackets that make it safe to nest.

    Attributes
    ----------
    c, numpy, cuda
        Format strings. CUDA's use no fast math, which would drop the test for NaN.
    cpu
        The method of `cpu.arithmetic.Vectors` that emits it, and that method's first arguments.
    """

    c: str
    numpy: str
    cuda: str
    cpu: tuple[str, ...]


def _arithmetic(form: str, method: str) -> Operation:
    return Operation(form, form, form, (method,))


def _function(c: str, numpy: str = "", arguments: str = "{0}", cpu: str = "library") -> Operation:
    """A function of <math.h>, whose name Python's `math` shares."""
    call = f"{c}({arguments})"
    return Operation(call, f"np.{numpy or c}({arguments})", f"float32(math.{call})", (cpu, c))


def _test(form: str, *cpu: str) -> Operation:
    return Operation(
        f"({form} ? 1.0 : 0.0)", f"(1.0 * ({form}))", f"cuda.selp({form}, ONE, ZERO)", cpu
    )


def _extreme(name: str, relation: str) -> Operation:
    test = f"{{0}} {relation} {{1}}"
    return Operation(
        f"({test} ? {{0}} : {{1}})", f"np.{name}({{0}}, {{1}})",
        f"cuda.selp({test}, {{0}}, {{1}})", ("extreme", relation),
    )  # fmt: skip


# By the name of Aesara's scalar operation, in lower case.
OPERATIONS = {
    "add": _arithmetic("({0} + {1})", "add"),
    "sub": _arithmetic("({0} - {1})", "sub"),
    "mul": _arithmetic("({0} * {1})", "mul"),
    "truedivide": _arithmetic("({0} / {1})", "divide"),
    "neg": _arithmetic("(-{0})", "neg"),
    "sqr": _arithmetic("({0} * {0})", "sqr"),
    "sqrt": _function("sqrt", cpu="instruction"),
    "abs": _function("fabs", cpu="instruction"),
    "tanh": _function("tanh")._replace(cpu=("tanh",)),
    "exp": _function("exp"),
    "expm1": _function("expm1"),
    "log": _function("log"),
    "log1p": _function("log1p"),
    "sin": _function("sin"),
    "cos": _function("cos"),
    "tan": _function("tan"),
    "sinh": _function("sinh"),
    "cosh": _function("cosh"),
    "arcsin": _function("asin", "arcsin"),
    "arccos": _function("acos", "arccos"),
    "arctan": _function("atan", "arctan"),
    "arctan2": _function("atan2", "arctan2", "{0}, {1}"),
    "pow": _function("pow", "power", "{0}, {1}"),
    "isnan": _test("{0} != {0}", "isnan")._replace(c="(isnan({0}) ? 1.0 : 0.0)"),
    "lt": _test("{0} < {1}", "compare", "<"),
    "le": _test("{0} <= {1}", "compare", "<="),
    "eq": _test("{0} == {1}", "compare", "=="),
    "scalarmaximum": _extreme("maximum", ">"),
    "scalarminimum": _extreme("minimum", "<"),
    "switch": Operation(
        "({0} == 0.0 ? {2} : {1})", "np.where({0} == 0.0, {2}, {1})",
        "cuda.selp({0} == ZERO, {2}, {1})", ("switch",),
    ),
}  # fmt: skip

# Operations that are written in others. A whole number stands for that argument.
COMPOSITES: dict[str, tuple] = {
    "gt": ("lt", 1, 0),
    "ge": ("le", 1, 0),
    "neq": ("sub", 1.0, ("eq", 0, 1)),
    "and": ("mul", 0, 1),
    "or": ("scalarmaximum", 0, 1),
    "invert": ("sub", 1.0, 0),
    "sgn": ("sub", ("lt", 0.0, 0), ("lt", 0, 0.0)),
    "reciprocal": ("truedivide", 1.0, 0),
    "clip": ("scalarminimum", ("scalarmaximum", 0, 1), 2),
    "sigmoid": ("add", 0.5, ("mul", 0.5, ("tanh", ("mul", 0.5, 0)))),
    "softplus": ("add", ("scalarmaximum", 0, 0.0), ("log1p", ("exp", ("neg", ("abs", 0))))),
}


def render(expression: Expression, language: Language, leaf: Callable[[Expression], str]) -> str:
    """One element of an expression as text. `leaf` prints whatever is not an `Apply`."""
    if not isinstance(expression, Apply):
        return leaf(expression)
    form: str = getattr(OPERATIONS[expression.operation], language)
    arguments = [render(argument, language, leaf) for argument in expression.arguments]
    if expression.operation == "add":
        return reduce(form.format, arguments)
    return form.format(*arguments)
