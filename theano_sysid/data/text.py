"""Find the layout of a text table: CSV, TSV, or columns parted by white space."""

from __future__ import annotations

import csv
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from . import dataset
from .body import Layout, read_blocks
from .cells import decimal_mark, is_value
from .header import HEAD_ROWS, find_header, is_comment
from .lines import (
    LINE_CHARACTERS,
    RECEIVED,
    SPACE,
    find_encoding,
    open_file,
    open_text,
    split_rows,
    with_stamp_column,
    without_stamp_if_text,
)
from .table import Table
from .timing import is_time_name, stated_unit

_DELIMITERS = ("\t", ";", ",", "|", SPACE)


def text_table(path: str, hints: Sequence[str], decimal: str | None, encoding: str | None) -> Table:
    """Work out a text file's layout from its first lines."""
    encoding = encoding or find_encoding(path)
    head = _head(path, encoding)
    _refuse_too_long(path, head)
    received = 2 * sum(bool(RECEIVED.match(line)) for line in head) > len(head)
    lines = [RECEIVED.sub("", line) for line in head] if received else head
    try:
        delimiter = _delimiter(lines, decimal)
        parted = [with_stamp_column(line, delimiter) for line in head] if received else head
        rows, starts = split_rows(parted, delimiter)
    except csv.Error as error:
        raise ValueError(f"{path} is not a table: {error}") from None
    spaced = [parted[start] for start in starts[:-1]] if delimiter == SPACE else None
    if received:
        rows = [without_stamp_if_text(row) for row in rows]
    header = find_header(rows, path, hints, spaced)
    cells = {cell for row in rows[header.start :] for cell in row}
    decimal = decimal or decimal_mark(cells, usual="," if delimiter == ";" else ".")
    above = starts[header.start]
    repeated = frozenset(
        text
        for line, row in zip(starts, rows[: header.start], strict=False)
        if (text := lines[line].strip()) and not all(map(is_value, row))
    )
    layout = Layout(path, encoding, delimiter, decimal, header, above, repeated, received)
    notes = list(header.notes)
    blocks = partial(read_blocks, layout, notes)
    table = Table(path, header.names, blocks, decimal, header.units, header.first, notes)
    # A device's own clock is the better one, but only if its unit is known.
    own = any(is_time_name(name) and stated_unit(table, at) for at, name in enumerate(table.names))
    return replace(table, time=0) if received and not own else table


def _head(path: str, encoding: str) -> list[str]:
    with open_text(path, encoding) as file:
        head = list(islice(iter(partial(file.readline, LINE_CHARACTERS), ""), HEAD_ROWS))
    if any("\0" in line for line in head):
        raise ValueError(
            f"{path} is not text; give it the suffix of its format (.xlsx, .xls, .parquet, .mat, "
            ".npy, .npz, .h5 or .gz), or give encoding= if it is text"
        )
    if any(len(line) == LINE_CHARACTERS for line in head):
        raise ValueError(f"{path} has a very long line; each sample needs a row of its own")
    return [line.lstrip("\ufeff") for line in head]


def _refuse_too_long(path: str, head: Sequence[str]) -> None:
    """Count the lines of a file that may be past the limit, which is quicker than parsing it."""
    if os.path.getsize(path) * len(head) > dataset.MAX_SAMPLES * sum(map(len, head)) / 2:
        lines = -HEAD_ROWS
        with open_file(path, "rb") as file:
            while block := file.read(1 << 22):
                lines += np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
                dataset.check_samples(lines, path)


def _delimiter(head: Sequence[str], decimal: str | None) -> str:
    """The delimiter that makes values of the most characters."""
    lines = [line for line in head if line.strip() and not is_comment(line)]
    body = lines[len(lines) // 2 :][-50:]

    def covered(delimiter: str) -> int:
        rows = [row for row in split_rows(body, delimiter)[0] if len(row) > 1]
        return sum(len(cell.strip()) for row in rows for cell in row if is_value(cell))

    best = max(_DELIMITERS, key=covered)
    if not covered(best):
        return ";" if all(is_value(line) for line in body) else ","
    # One name above the likes of 0,5 is one column with decimal commas.
    one_column = all(map(is_value, body)) and (
        decimal == "," or not any("," in line for line in lines if not is_value(line))
    )
    if best == "," and one_column and (decimal == "," or not is_value(lines[0])):
        return ";"
    return best
