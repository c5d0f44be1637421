"""Consecutive stages that work a row at a time, as one list of instructions for `simd.routine`.

Values stay in registers from stage to stage, as a Runge–Kutta step needs.
"""

from collections.abc import Callable
from functools import reduce

from ..operations import OPERATIONS
from ..program import (
    Apply,
    Expression,
    Number,
    Product,
    Row,
    Scalar,
    Signal,
    Stack,
    Stage,
    Weight,
    walk,
)

# For one row of a signal or weight: the printed pointer, and the offset from it.
Locate = Callable[[Signal | Weight, int], tuple[str, int]]


def is_rowwise(stage: Stage) -> bool:
    if any(isinstance(part, Product | Scalar) for part in walk(stage.value)):
        return False
    return stage.target.rows == 1 or isinstance(stage.value, Stack)


class Routine:
    """An instruction names its arguments by their places in `instructions`.

    `bases` numbers the printed places, ``pointer, offset``, that loads and stores count from.
    """

    def __init__(self, locate: Locate) -> None:
        self.instructions: list[tuple] = []
        self.bases: dict[str, int] = {}
        self._locate = locate
        self._held: dict[tuple[Signal | Weight, int], int] = {}

    def add(self, stage: Stage) -> None:
        parts = stage.value.parts if isinstance(stage.value, Stack) else [stage.value]
        for row, part in enumerate(parts):
            self._held[stage.target, row] = value = self._value(part)
            self._emit("store", *self._place(stage.target, row), value)

    def _value(self, expression: Expression) -> int:
        if isinstance(expression, Number):
            return self._emit("number", expression.value)
        if isinstance(expression, Apply):
            method = OPERATIONS[expression.operation].cpu
            arguments = [self._value(argument) for argument in expression.arguments]
            if expression.operation == "add":
                return reduce(lambda a, b: self._emit("apply", method, a, b), arguments)
            return self._emit("apply", method, *arguments)
        is_row = isinstance(expression, Row)
        whole, row = (expression.operand, expression.index) if is_row else (expression, 0)  # type: ignore[union-attr]
        assert isinstance(whole, Signal | Weight)
        if (whole, row) not in self._held:
            kind = "repeat" if isinstance(whole, Weight) else "load"
            self._held[whole, row] = self._emit(kind, *self._place(whole, row))
        return self._held[whole, row]

    def _place(self, whole: Signal | Weight, row: int) -> tuple[int, int]:
        base, offset = self._locate(whole, row)
        return self.bases.setdefault(base, len(self.bases)), offset

    def _emit(self, *instruction: object) -> int:
        self.instructions.append(instruction)
        return len(self.instructions) - 1
