"""Makes expressions: equal ones are one object, and what is plainly zero or a copy is dropped."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

from .operations import COMPOSITES
from .program import Apply, Expression, Number, Product, Row, Stack, Weight, children

ZERO, ONE = Number(0.0), Number(1.0)


class Builder:
    def __init__(self) -> None:
        self._made: dict[tuple, Expression] = {}
        self._steady: set[Expression] = set()

    def _once(self, kind: Any, *fields: Any) -> Expression:
        key = kind, *fields
        if key not in self._made:
            self._made[key] = made = kind(*fields)
            if all(map(self._is_steady, children(made))):
                self._steady.add(made)
        return self._made[key]

    def _is_steady(self, expression: Expression) -> bool:
        """Whether it depends on weights alone."""
        return isinstance(expression, Weight | Number) or expression in self._steady

    def apply(self, operation: str, *arguments: Expression) -> Expression:
        if operation in COMPOSITES:
            return self._expand(COMPOSITES[operation], arguments)
        if operation == "mul" and len(arguments) > 2:
            return reduce(lambda a, b: self.apply("mul", a, b), arguments)
        if operation == "add":
            arguments = tuple(term for term in arguments if term != ZERO) or (ZERO,)
        if (plain := _shortcut(operation, arguments)) is not None:
            return plain
        if operation == "truedivide" and list(map(self._is_steady, arguments)) == [False, True]:
            # The reciprocal is shared, and no step has to wait for it.
            return self.apply("mul", arguments[0], self.apply(operation, ONE, arguments[1]))
        heights = {argument.rows for argument in arguments} - {1}
        (rows,) = heights or {1}
        if any(isinstance(argument, Stack) for argument in arguments):
            each = ([self.row(argument, i) for argument in arguments] for i in range(rows))
            return self.stack([self.apply(operation, *parts) for parts in each])
        return self._once(Apply, operation, arguments, rows)

    def _expand(self, recipe: Any, arguments: Sequence[Expression]) -> Expression:
        if isinstance(recipe, tuple):
            return self.apply(recipe[0], *(self._expand(part, arguments) for part in recipe[1:]))
        return arguments[recipe] if isinstance(recipe, int) else Number(recipe)

    def product(self, weight: Weight, transposed: bool, operand: Expression) -> Expression:
        rows = weight.rows if transposed else weight.columns
        # A model with no input, or no hidden unit, has empty matrices.
        if operand == ZERO or not rows:
            return ZERO
        return self._once(Product, weight, transposed, self.spread(operand, rows))

    def spread(self, expression: Expression, rows: int) -> Expression:
        """With all its `rows`, where one stood for them."""
        if expression.rows == rows:
            return expression
        return self._once(Apply, "add", (expression,), rows)

    def row(self, expression: Expression, index: int) -> Expression:
        if isinstance(expression, Stack):
            return expression.parts[index]
        return expression if expression.rows == 1 else self._once(Row, expression, index)

    def stack(self, parts: Sequence[Expression]) -> Expression:
        if not parts:
            return ZERO
        return parts[0] if len(set(parts)) == 1 else self._once(Stack, tuple(parts))


def _shortcut(operation: str, arguments: Sequence[Expression]) -> Expression | None:
    first, last = arguments[0], arguments[-1]
    match operation:
        case "add" if len(arguments) == 1:
            return first
        case "mul" if ZERO in arguments:
            return ZERO
        case "mul" if ONE in arguments:
            return last if first == ONE else first
        case "neg" | "truedivide" | "tanh" if first == ZERO:
            return ZERO
        case "neg" if isinstance(first, Number):
            return Number(-first.value)
        case "sub" if last == ZERO:
            return first
        case "sub" if first == last == ONE:
            return ZERO
        case "isnan" if isinstance(first, Number):
            return Number(float(math.isnan(first.value)))
        case "switch" if isinstance(first, Number):
            return arguments[1] if first.value else last
        case "switch" if arguments[1] == last:
            return last
    return None
