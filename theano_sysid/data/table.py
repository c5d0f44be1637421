"""What every file format is turned into: named columns, read in blocks of rows."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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

    def take(self, at: np.ndarray | slice) -> Block:
        cells = {column: values[at] for column, values in self.cells.items()}
        return Block(cells, self.rows[at], self.empty[at])


@dataclass(frozen=True)
class Table:
    """One log's columns. Only those that `blocks` is asked for are read."""

    source: str
    names: Sequence[str]
    blocks: Callable[[Sequence[int]], Iterator[Block]]
    decimal: str = "."
    # From a row of units under the header.
    units: dict[int, str] = field(default_factory=dict)
    # The first row of data as text, which shows the columns that hold dates.
    first: Sequence[str] = ()
    # What was left out. Reading the blocks may add to it.
    notes: list[str] = field(default_factory=list)
    # About what the file holds that cannot be read, to end the list of columns.
    remark: str = ""
    # Known where columns are separate variables, whose lengths need not match.
    arrays: Sequence[np.ndarray] | None = None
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
        return f"its columns are {', '.join(map(repr, self.names[:_LISTED]))}{more}{self.remark}"

    def fits(self, column: int, others: Sequence[int]) -> bool:
        """Whether a column is as long as the first of the `others`."""
        return not (self.arrays and others) or len(self.arrays[column]) == len(
            self.arrays[others[0]]
        )

    def kinship(self, column: int, others: Sequence[int]) -> int:
        """How deep the struct lies that holds a column, if it also holds the first of `others`."""
        struct = self.names[column][: self.names[column].rfind(".") + 1]
        inside = self.arrays and others and self.names[others[0]].startswith(struct)
        return struct.count(".") if inside else -1

    def joined(self, clocks: Mapping[int, int]) -> Table:
        """These columns on the stamps of all their `clocks`, which become a last column."""
        assert self.arrays is not None
        arrays, time = list(self.arrays), next(iter(clocks.values()))
        stamps = arrays[time]
        if not all(np.array_equal(arrays[clock], stamps) for clock in clocks.values()):
            stamps = np.unique(np.concatenate([arrays[clock] for clock in clocks.values()]))
            for column, clock in clocks.items():
                arrays[column] = np.full(len(stamps), np.nan, np.result_type(arrays[column], float))
                arrays[column][np.searchsorted(stamps, arrays[clock])] = self.arrays[column]
        return table_of_arrays(self.source, [*self.names, self.names[time]], [*arrays, stamps], 1)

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
        """Match exactly, in any letter case, as a matrix, then without the unit or the struct."""
        key = fold(wanted)
        found = self._where(lambda name: name == wanted) or self._where(lambda n: fold(n) == key)
        if not found and (matrix := self._where(lambda n: _matrix_of(n) == wanted)):
            return matrix
        found = found or self._where(
            lambda name: _matrix_of(name) is None and fold(split_unit(name)[0]) == key
        )
        if self.arrays and not found:
            # A field without its struct, or a Simulink structure for the signal in it.
            paths = dict.fromkeys(_matrix_of(name) or name for name in self.names)
            endings = f".{key}", f".{key}.signals.values"
            fitting = [path for path in paths if f".{fold(path)}".endswith(endings)]
            if len(fitting) == 1 and fitting[0] != wanted:
                return self._named(fitting[0])
            found = self._where(lambda name: (_matrix_of(name) or name) in fitting)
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

    first = [str(array[0]) if len(array) else "" for array in arrays]
    return Table(source, names, blocks, first=first, arrays=arrays)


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
