"""A step repeated through `scan`, with the static sizes that a compiler needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TypeAlias

import numpy as np

from .symbolic import Tensor, at, building, scan_outputs

Shapes: TypeAlias = Mapping[str, tuple[int, ...]]
Weights: TypeAlias = dict[str, np.ndarray]
States: TypeAlias = Sequence[Tensor]
Body: TypeAlias = Callable[..., tuple[States, Tensor]]


@dataclass(frozen=True, eq=False)
class Loop:
    """The symbolic inputs and outputs of one `scan`.

    Sequences and results are shaped (steps, rows, windows), initial states (rows, windows).
    `streams` groups the sequences that are cut from one table, and gives their rows.
    """

    dtype: str
    shapes: Shapes
    fixed: frozenset[str]
    streams: Sequence[Mapping[str, int]]
    state_sizes: Sequence[int]
    weights: Mapping[str, Tensor]
    scalars: Mapping[str, Tensor]
    sequences: Mapping[str, Tensor]
    initial_states: Sequence[Tensor]
    states: Sequence[Tensor]
    output: Tensor

    @property
    def trainable(self) -> list[str]:
        return [name for name in self.shapes if name not in self.fixed]


def _declared(*shape: int) -> tuple[int | None, ...]:
    """Aesara sums the gradient of a broadcast value only along axes that are declared to be 1."""
    return tuple(1 if size == 1 else None for size in shape)


def _variable(name: str, dtype: str, shape: tuple[int | None, ...]) -> Tensor:
    return at.tensor(dtype=dtype, shape=shape, name=name)


def _with_rows(state: Tensor, rows: int) -> Tensor:
    return at.specify_shape(state, (1, None)) if rows == 1 else state


def scan(
    body: Body,
    *,
    dtype: str,
    shapes: Shapes,
    streams: Sequence[Mapping[str, int]],
    state_sizes: Sequence[int] = (),
    scalars: Sequence[str] = (),
    fixed: frozenset[str] = frozenset(),
) -> Loop:
    """Repeat ``body(p, states, **sequences) -> (next states, output)`` along the sequences.

    `p` holds the weights and scalars as attributes; a vector arrives as a column.
    """
    weights = {name: _variable(name, dtype, _declared(*s)) for name, s in shapes.items()}
    settings = {name: _variable(name, dtype, ()) for name in scalars}
    sequences = {
        name: _variable(name, dtype, (None, *_declared(rows), None))
        for stream in streams
        for name, rows in stream.items()
    }
    initial = [
        _variable(f"state_{i}", dtype, (*_declared(rows), None))
        for i, rows in enumerate(state_sizes)
    ]
    parameters = weights | settings

    def step(*arguments: Tensor) -> list[Tensor]:
        rest = iter(arguments)
        samples = {name: next(rest) for name in sequences}
        states = [next(rest) for _ in state_sizes]
        columns = (w.dimshuffle(0, "x") if w.ndim == 1 else w for w in rest)
        p = SimpleNamespace(**dict(zip(parameters, columns, strict=True)))
        next_states, output = body(p, states, **samples)
        return [*map(_with_rows, next_states, state_sizes), output]

    with building():
        *states, output = scan_outputs(
            step,
            sequences=list(sequences.values()),
            outputs_info=[*initial, None],
            non_sequences=list(parameters.values()),
        )
    return Loop(
        dtype, shapes, fixed, streams, state_sizes,
        weights, settings, sequences, initial, states, output,
    )  # fmt: skip
