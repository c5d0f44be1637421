"""Tables in spreadsheets, Parquet files and pandas frames."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from .cells import decimal_mark, is_value
from .dataset import check_samples
from .files import parsing
from .footer import footer_note, footer_start
from .header import HEAD_ROWS, find_header
from .table import Block, Table, table_of_arrays
from .timing import is_time_name

Sheets = dict[str, list[Sequence[Any]]]


def frame_table(frame: pd.DataFrame, source: str) -> Table:
    """A frame's columns, and after them its index if that is the time."""
    names = [str(label) for label in frame.columns]
    arrays = [_array(column) for _, column in frame.items()]
    index = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
    if index.dtype.kind not in "mM" and not is_time_name(str(index.name)):
        return table_of_arrays(source, names, arrays)
    table = table_of_arrays(source, [*names, str(index.name or "time")], [*arrays, _array(index)])
    return replace(table, time=len(names))


def parquet_table(path: str) -> Table:
    """The columns of a Parquet file, with the index that pandas stored in it."""
    from pyarrow.parquet import ParquetFile

    with parsing(path, "a Parquet file"), ParquetFile(path) as file:
        check_samples(file.metadata.num_rows, path)
        frame = file.read().to_pandas()
    return frame_table(frame, path)


def is_workbook(path: str) -> bool:
    """Whether a file is a workbook. Many an instrument's .xls is text."""
    from xlrd import inspect_format

    with parsing(path, "a workbook"):
        return inspect_format(path) is not None


def sheet_table(path: str, hints: Sequence[str], decimal: str | None, sheet: str | None) -> Table:
    """The table on one sheet of a workbook: by default, the only sheet that has one."""
    from xlrd import inspect_format

    # Not through pandas, which turns an error such as #DIV/0! into NaN.
    with parsing(path, "a workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and the like, which hold no data
        sheets = _xls_sheets(path) if inspect_format(path) == "xls" else _xlsx_sheets(path)
    sheet = _choose(path, {name: _texts(rows[:HEAD_ROWS]) for name, rows in sheets.items()}, sheet)
    source = f"{path}, sheet {sheet!r}" if len(sheets) > 1 else path
    cells = np.array(list(zip_longest(*sheets[sheet])), object, ndmin=2).T  # Pads short rows.
    header = find_header(_texts(cells[:HEAD_ROWS]), source, hints)
    body = cells[header.start :]
    blank = pd.isna(body) | (body == "")
    filled = np.flatnonzero(~blank.all(axis=1))
    tail = _texts(body[filled[-HEAD_ROWS:]])
    notes, end = list(header.notes), len(body)
    if (start := footer_start(tail, header.numeric)) < len(tail):
        end = filled[start - len(tail)]
        notes.append(footer_note(header.start + end + 1, tail[start]))
    if decimal is None:
        decimal = decimal_mark(cell for cell in body[:HEAD_ROWS].flat if isinstance(cell, str))

    def blocks(columns: Sequence[int]) -> Iterator[Block]:
        cells = {at: _array(pd.Series(body[:end, at]).mask(blank[:end, at])) for at in columns}
        yield Block(cells, np.arange(end) + header.start + 1, blank[:end].all(axis=1))

    return Table(source, header.names, blocks, decimal, header.units, header.first, notes)


def _xlsx_sheets(path: str) -> Sheets:
    from openpyxl import load_workbook

    with open(path, "rb") as file:
        sheets = load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
        return {sheet.title: list(sheet.values) for sheet in sheets}


def _xls_sheets(path: str) -> Sheets:
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            stamp = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return stamp.time() if cell.value < 1 else stamp
        if cell.ctype == xlrd.XL_CELL_NUMBER and cell.value.is_integer():
            return int(cell.value)
        is_error = cell.ctype == xlrd.XL_CELL_ERROR
        return xlrd.error_text_from_code[cell.value] if is_error else cell.value

    with xlrd.open_workbook(path, logfile=io.StringIO()) as book:
        return {sheet.name: [list(map(value, row)) for row in sheet] for sheet in book.sheets()}


def _array(column: pd.Series | pd.Index) -> np.ndarray:
    column = column.infer_objects()
    if column.dtype.kind in "biuf" and column.dtype != np.int64:
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return pd.DatetimeIndex(column).tz_convert(None).to_numpy()
    return column.to_numpy()


def _texts(rows: Any) -> list[list[str]]:
    return [["" if cell is None else str(cell) for cell in row] for row in rows]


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
