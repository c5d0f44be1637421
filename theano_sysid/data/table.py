"""What every file format is turned into: named columns, read in blocks of rows."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .names import fold, split_unit

Column = str | int
Columns = Column | Iterable[Column] | None

_LISTED = 40


class MissingColumn(ValueError):
    """A table lacks the `column` that was asked for."""

    def __init__(self, message: str, column: Column | None = None) -> None:
        super().__init__(message)
        self.column = column


class Block(NamedTuple):
    """Consecutive rows: their cells by column, their numbers in the file, and which are empty."""

    cells: dict[int, np.ndarray]
    rows: np.ndarray
    empty: np.ndarray


@dataclass(frozen=True)
class Table:
    """One experiment's columns. Only those that `blocks` is asked for are read."""

    source: str
    names: Sequence[str]
    blocks: Callable[[Sequence[int]], Iterator[Block]]
    decimal: str = "."
    # From a row of units under the header.
    units: dict[int, str] = field(default_factory=dict)
    # Known where columns are separate variables, which need not match.
    lengths: Sequence[int] | None = None
    # Known where the source itself says what its columns are.
    time: int | None = None
    dt: float | None = None
    inputs: Sequence[int] = ()
    outputs: Sequence[int] = ()

    def find(self, columns: Columns) -> list[int]:
        """The positions of columns given by name or by 0-based number."""
        return [position for column in as_list(columns) for position in self._find(column)]

    def cell(self, row: int, column: int) -> str:
        """Where a cell is, for a message."""
        return f"{self.source}, row {row}, column {self.names[column]!r}"

    def listing(self) -> str:
        """The columns that exist, for a message."""
        more = f" and {len(self.names) - _LISTED} more" if len(self.names) > _LISTED else ""
        return f"its columns are {', '.join(map(repr, self.names[:_LISTED]))}{more}"

    def _find(self, column: Column) -> list[int]:
        if isinstance(column, str):
            if found := self._named(column):
                return found
            if column.strip().isdecimal():
                return self._find(int(column))
        elif isinstance(column, bool) or not isinstance(column, numbers.Integral):
            raise ValueError(f"a column is a name or a 0-based number, not {column!r}")
        elif 0 <= column < len(self.names):
            return [int(column)]
        raise MissingColumn(f"{self.source} has no column {column!r}; {self.listing()}", column)

    def _named(self, wanted: str) -> list[int]:
        """Match exactly, then in any letter case, then a matrix, then without the unit."""
        key = fold(wanted)
        found = self._where(lambda name: name == wanted) or self._where(lambda n: fold(n) == key)
        if not found and (matrix := self._where(lambda n: _matrix_of(n) == wanted)):
            return matrix
        found = found or self._where(
            lambda name: _matrix_of(name) is None and fold(split_unit(name)[0]) == key
        )
        if len(found) > 1:
            choices = ", ".join(f"{at} ({self.names[at]!r})" for at in found)
            raise ValueError(f"{self.source}: {wanted!r} fits columns {choices}; give its number")
        return found

    def _where(self, fits: Callable[[str], bool]) -> list[int]:
        return [position for position, name in enumerate(self.names) if fits(name)]


def table_of_arrays(
    source: str, names: Sequence[str], arrays: Sequence[np.ndarray], first_row: int = 0
) -> Table:
    """A table of columns that are already in memory."""

    def blocks(columns: Sequence[int]) -> Iterator[Block]:
        length = len(arrays[columns[0]])
        if any(len(arrays[column]) != length for column in columns):
            lengths = ", ".join(f"{names[at]!r} has {len(arrays[at])}" for at in columns)
            raise ValueError(f"{source}: unequal numbers of samples: {lengths}")
        cells = {column: arrays[column] for column in columns}
        yield Block(cells, np.arange(length) + first_row, np.zeros(length, bool))

    return Table(source, names, blocks, lengths=[len(array) for array in arrays])


def as_list(columns: Columns) -> list[Column]:
    """None, one column or several, as a list."""
    if columns is None:
        return []
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        return [columns]
    return list(columns)


def _matrix_of(name: str) -> str | None:
    match = re.fullmatch(r"(.+)\[\d+\]", name)
    return match[1] if match else None
