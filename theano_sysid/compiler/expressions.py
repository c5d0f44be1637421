"""One element of an expression as text, in any language."""

from collections.abc import Callable, Mapping
from functools import reduce

from .program import Apply, Expression

# The operations that Python and C spell alike.
ARITHMETIC = {
    "add": "({0} + {1})",
    "sub": "({0} - {1})",
    "mul": "({0} * {1})",
    "true_divide": "({0} / {1})",
    "neg": "(-{0})",
    "sqr": "({0} * {0})",
}


def render(
    expression: Expression, formats: Mapping[str, str], leaf: Callable[[Expression], str]
) -> str:
    """Print an expression.

    Parameters
    ----------
    formats
        A format string for each of `OPERATIONS`, such as ``"({0} + {1})"``, with the brackets
        that make it safe to nest. A longer sum is folded from the left.
    leaf
        Prints whatever is not an `Apply`: a signal, weight, scalar, number or product.
    """
    if not isinstance(expression, Apply):
        return leaf(expression)
    form = formats[expression.operation]
    arguments = [render(argument, formats, leaf) for argument in expression.arguments]
    if expression.operation == "add":
        return reduce(form.format, arguments)
    return form.format(*arguments)
