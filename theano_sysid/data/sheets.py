"""Tables in spreadsheets and pandas frames."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from .cells import decimal_mark, is_value
from .files import parsing
from .header import HEAD_ROWS, find_header
from .table import Block, Table, table_of_arrays
from .timing import is_time_name


def frame_table(frame: pd.DataFrame, source: str) -> Table:
    """A frame's columns, and after them its index if that is the time."""
    names = [str(label) for label in frame.columns]
    arrays = [_array(column) for _, column in frame.items()]
    index = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
    if index.dtype.kind not in "mM" and not is_time_name(str(index.name)):
        return table_of_arrays(source, names, arrays)
    table = table_of_arrays(source, [*names, str(index.name or "time")], [*arrays, _array(index)])
    return replace(table, time=len(names))


def sheet_table(path: str, hints: Sequence[str], decimal: str | None, sheet: str | None) -> Table:
    """The table on one sheet of a workbook: by default, the only sheet that has one."""
    with parsing(path, "an .xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and the like, which hold no data
        sheets = pd.read_excel(path, None, header=None, na_filter=False, engine="openpyxl")
    heads = {name: _head(frame) for name, frame in sheets.items()}
    sheet = _choose(path, heads, sheet)
    source = f"{path}, sheet {sheet!r}" if len(sheets) > 1 else path
    header = find_header(heads[sheet], source, hints, spaced=False)
    body = sheets[sheet].to_numpy(dtype=object)[header.start :]
    blank = body == ""
    rows = np.arange(len(body)) + header.start + 1
    if decimal is None:
        decimal = decimal_mark(cell for cell in body[:HEAD_ROWS].flat if isinstance(cell, str))

    def blocks(columns: Sequence[int]) -> Iterator[Block]:
        cells = {at: _array(pd.Series(body[:, at]).mask(blank[:, at])) for at in columns}
        yield Block(cells, rows, blank.all(axis=1))

    return Table(source, header.names, blocks, decimal, header.units)


def _array(column: pd.Series | pd.Index) -> np.ndarray:
    column = column.infer_objects()
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return pd.DatetimeIndex(column).tz_convert(None).to_numpy()
    return column.to_numpy()


def _head(frame: pd.DataFrame) -> list[list[str]]:
    return [[str(cell) for cell in row] for row in frame.head(HEAD_ROWS).to_numpy(dtype=object)]


def _choose(path: str, heads: dict[str, list[list[str]]], sheet: str | None) -> str:
    if sheet is None:
        # A sheet of notes may hold a number or a date, but not in most of its rows.
        filled = [
            name
            for name, rows in heads.items()
            if 2 * sum(any(map(is_value, row)) for row in rows) > sum(map(any, rows))
        ]
        if len(filled) <= 1:
            return (filled or list(heads))[0]
    elif sheet in heads:
        return sheet
    problem = "has several sheets of numbers" if sheet is None else f"has no sheet {sheet!r}"
    raise ValueError(f"{path} {problem}; give sheet= one of {', '.join(map(repr, heads))}")
