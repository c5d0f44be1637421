"""Cuts expressions into stages: a value is stored if it is multiplied, indexed or used twice."""

from collections import Counter
from collections.abc import Iterable

from .program import Apply, Expression, Product, Row, Signal, Stack, Stage, Weight, children


class Scheduler:
    def __init__(self, roots: Iterable[Expression]) -> None:
        self.uses: Counter[Expression] = Counter()
        self.stored: dict[Expression, Signal] = {}
        self.stages: list[Stage] = []
        pending = list(roots)
        while pending:
            self.uses[expression := pending.pop()] += 1
            if self.uses[expression] == 1:
                pending += children(expression)

    def take_stages(self) -> list[Stage]:
        stages, self.stages = self.stages, []
        return stages

    def result(self, name: str, expression: Expression, rows: int) -> Signal:
        """Compute `expression` into a signal of its own."""
        value = self.stored.get(expression) or self._fuse(expression)
        signal = Signal(name, rows)
        self.stages.append(Stage(signal, value))
        if children(expression) and rows == expression.rows:
            self.stored.setdefault(expression, signal)
        return signal

    def store(self, expression: Expression) -> Signal:
        if isinstance(expression, Signal):
            return expression
        if expression not in self.stored:
            value = self._fuse(expression)
            self.stored[expression] = Signal(f"v{len(self.stored)}", expression.rows)
            self.stages.append(Stage(self.stored[expression], value))
        return self.stored[expression]

    def _leaf(self, expression: Expression) -> Expression:
        is_computed = isinstance(expression, Apply | Product | Stack)
        return self.store(expression) if is_computed else self._fuse(expression)

    def _fuse(self, expression: Expression) -> Expression:
        match expression:
            case Product(weight, transposed, operand):
                return Product(weight, transposed, self.store(operand))
            case Row(operand, index):
                return Row(operand if isinstance(operand, Weight) else self.store(operand), index)
            case Stack(parts):
                return Stack(tuple([self._leaf(part) for part in parts]))
            case Apply():
                return Apply(expression.operation, self._arguments(expression), expression.rows)
        return expression

    def _arguments(self, expression: Apply) -> tuple[Expression, ...]:
        arguments: list[Expression] = []
        for argument in expression.arguments:
            shared = self.uses[argument] > 1 or argument.rows < expression.rows
            fused = self._leaf(argument) if shared else self._fuse(argument)
            # Flat sums let a printer add every product into one accumulator.
            if isinstance(fused, Apply) and fused.operation == expression.operation == "add":
                arguments += fused.arguments
            else:
                arguments.append(fused)
        return tuple(arguments)
