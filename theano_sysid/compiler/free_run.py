"""A step in which nothing is measured, without the work that only a measurement needs."""

import math
from collections.abc import Mapping
from dataclasses import replace

from .builder import Builder
from .program import Apply, Expression, Number, Product, Program, Row, Signal, Stack, children
from .scheduler import Scheduler


def unmeasured(program: Program, sequence: Signal) -> Program:
    """The same step where all of `sequence` is NaN."""
    builder = Builder()
    values: dict[Signal, Expression] = {sequence: Number(math.nan)}
    for target, value in program.stages:
        values[target] = _rebuilt(value, values, builder)
    results = [program.output, *program.next_states]
    scheduler = Scheduler(values[result] for result in results)
    for result in results:
        scheduler.result(result.name, values[result], result.rows)
    return replace(program, stages=scheduler.take_stages())


def _rebuilt(
    value: Expression, values: Mapping[Signal, Expression], builder: Builder
) -> Expression:
    parts = [_rebuilt(child, values, builder) for child in children(value)]
    match value:
        case Signal():
            return values.get(value, value)
        case Product(weight, transposed):
            return builder.product(weight, transposed, *parts)
        case Row(index=index):
            return builder.row(parts[0], index)
        case Stack():
            return builder.stack(parts)
        case Apply(operation):
            return builder.apply(operation, *parts)
    return value
