"""The small typed program that a step of a `scan` is lowered to, and that every printer reads.

Expressions with children compare by identity: they form deep graphs that share much.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


@dataclass(frozen=True)
class Signal:
    """A stored vector, one for each window. One of a single row broadcasts over rows."""

    name: str
    rows: int


@dataclass(frozen=True)
class Weight:
    """A matrix shared by all windows. Outside a `Product` it has one column."""

    name: str
    rows: int
    columns: int


@dataclass(frozen=True)
class Scalar:
    """A number that the caller sets for each call or update."""

    name: str
    rows = 1


@dataclass(frozen=True)
class Number:
    value: float
    rows = 1


@dataclass(frozen=True, eq=False)
class Product:
    """``weight @ operand``. In a finished program the operand is a `Signal`."""

    weight: Weight
    transposed: bool
    operand: Expression

    @property
    def rows(self) -> int:
        return self.weight.columns if self.transposed else self.weight.rows


@dataclass(frozen=True, eq=False)
class Apply:
    """One of `OPERATIONS`. Only "add" takes any number of arguments."""

    operation: str
    arguments: tuple[Expression, ...]
    rows: int


@dataclass(frozen=True, eq=False)
class Row:
    """One row. In a finished program the operand is a `Signal` or a `Weight`."""

    operand: Expression
    index: int
    rows = 1


@dataclass(frozen=True, eq=False)
class Stack:
    """Single rows, one below the other. In a finished program it is a whole stage, of leaves."""

    parts: tuple[Expression, ...]

    @property
    def rows(self) -> int:
        return len(self.parts)


Expression: TypeAlias = Signal | Weight | Scalar | Number | Product | Apply | Row | Stack


class Stage(NamedTuple):
    """One fused loop over the rows of `target`."""

    target: Signal
    value: Expression


class Outer(NamedTuple):
    """One term of a weight's gradient: ``left @ right.T``, summed over steps and windows."""

    weight: Weight
    left: Signal
    right: Signal


@dataclass(frozen=True)
class Backward:
    """The vector-Jacobian product of a step. Its stages may read any forward signal.

    `live` indexes the states that carry derivatives; `d_next_states` and `d_states` follow it.
    """

    live: Sequence[int]
    d_next_states: Sequence[Signal]
    d_output: Signal
    stages: Sequence[Stage]
    d_states: Sequence[Signal]
    d_sequences: Mapping[str, Signal]
    gradients: Sequence[Outer]

    @property
    def signals(self) -> list[Signal]:
        return [*self.d_next_states, self.d_output, *(stage.target for stage in self.stages)]


@dataclass(frozen=True)
class Program:
    """One step. Every signal is written once, and results never share a signal with inputs."""

    dtype: str
    weights: Sequence[Weight]
    scalars: Sequence[str]
    streams: Sequence[Sequence[Signal]]
    states: Sequence[Signal]
    stages: Sequence[Stage]
    next_states: Sequence[Signal]
    output: Signal

    @property
    def sequences(self) -> list[Signal]:
        return [signal for stream in self.streams for signal in stream]

    @property
    def signals(self) -> list[Signal]:
        return [*self.states, *self.sequences, *(stage.target for stage in self.stages)]


def children(expression: Expression) -> tuple[Expression, ...]:
    if isinstance(expression, Product | Row):
        return (expression.operand,)
    if isinstance(expression, Stack):
        return expression.parts
    return expression.arguments if isinstance(expression, Apply) else ()


def walk(expression: Expression) -> Iterator[Expression]:
    """An expression and everything below it."""
    yield expression
    for child in children(expression):
        yield from walk(child)
