"""Tables in text files: CSV, TSV, and columns parted by white space."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

from . import dataset
from .cells import MISSING, decimal_mark, is_value
from .files import one_line
from .header import HEAD_ROWS, find_header, is_comment
from .table import Block, Table

_SPACE = " "
_DELIMITERS = ("\t", ";", ",", "|", _SPACE)
_BLOCK_CHARACTERS = 1 << 22
_LINE_CHARACTERS = 1 << 17
# Correct rounding takes three times as long, so larger files are read to within about 1e-16.
_EXACT_BYTES = 1 << 25
# So many rows written alike show what the last row should look like.
_ALIKE_ROWS = 20


class _Layout(NamedTuple):
    path: str
    delimiter: str
    decimal: str
    width: int
    lines_above: int


def text_table(path: str, hints: Sequence[str], decimal: str | None) -> Table:
    """Work out a text file's layout from its first lines."""
    head = _head(path)
    _refuse_too_long(path, head)
    try:
        delimiter = _delimiter(head, decimal)
        rows, starts = _split(head, delimiter)
    except csv.Error as error:
        raise ValueError(f"{path} is not a table: {error}") from None
    header = find_header(rows, path, hints, spaced=delimiter == _SPACE)
    cells = [cell for row in rows[header.start :] for cell in row]
    decimal = decimal or decimal_mark(cells, usual="," if delimiter == ";" else ".")
    layout = _Layout(path, delimiter, decimal, len(header.names), starts[header.start])
    return Table(path, header.names, partial(_blocks, layout), decimal, header.units)


def _open(path: str) -> TextIO:
    # Numbers are ASCII, so a stray byte can spoil a label but never a value.
    return open(path, encoding="utf-8-sig", errors="replace")


def _head(path: str) -> list[str]:
    with _open(path) as file:
        head = list(islice(iter(partial(file.readline, _LINE_CHARACTERS), ""), HEAD_ROWS))
    if any("\0" in line for line in head):
        raise ValueError(
            f"{path} is not UTF-8 text; save it as CSV UTF-8, or name it .xlsx, .mat, .npz "
            "or .h5 if it is one of those"
        )
    if any(len(line) == _LINE_CHARACTERS for line in head):
        raise ValueError(f"{path} has a very long line; each sample needs a row of its own")
    return head


def _refuse_too_long(path: str, head: Sequence[str]) -> None:
    """Count the lines of a file that may be past the limit, which is quicker than parsing it."""
    if os.path.getsize(path) * len(head) > dataset.MAX_SAMPLES * sum(map(len, head)) / 2:
        lines = -HEAD_ROWS
        with open(path, "rb") as file:
            while block := file.read(_BLOCK_CHARACTERS):
                lines += np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
                dataset.check_samples(lines, path)


def _delimiter(head: Sequence[str], decimal: str | None) -> str:
    """The delimiter that makes values of the most characters."""
    lines = [line for line in head if line.strip() and not is_comment(line)]
    body = lines[len(lines) // 2 :][-50:]

    def covered(delimiter: str) -> int:
        rows = [row for row in _split(body, delimiter)[0] if len(row) > 1]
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


def _split(lines: Sequence[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The rows' cells, and the line on which each starts: a quoted cell may hold line breaks."""
    if delimiter == _SPACE:
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, starts = [], [0]
    for row in reader:
        rows.append(row)
        starts.append(reader.line_num)
    return rows, starts


def _blocks(layout: _Layout, columns: Sequence[int]) -> Iterator[Block]:
    with _open(layout.path) as file:
        for _ in range(layout.lines_above):
            file.readline()
        row = layout.lines_above + 1
        tail: list[str] = []
        while lines := file.readlines(_BLOCK_CHARACTERS):
            tail = (tail + lines[-_ALIKE_ROWS - 1 :])[-_ALIKE_ROWS - 1 :]
            if not lines[-1].endswith("\n") and _is_cut_off(tail, layout.delimiter):
                raise ValueError(
                    f"{layout.path}, row {row + len(lines) - 1}: the last row looks cut off; "
                    "delete it, or end it with a line break if it is whole"
                )
            yield _block(layout, columns, lines, row)
            row += len(lines)


def _is_cut_off(tail: Sequence[str], delimiter: str) -> bool:
    """Whether the last row has fewer cells, or its last number fewer digits, than those above."""
    *above, last = _split(tail, delimiter)[0]
    above = [row for row in above if row]
    if not above or not any(map(str.strip, last)) or is_comment(last[0]):
        return False
    if len(last) < min(map(len, above)):
        return True
    if not last[-1].strip():
        return len(above) > 3 and all(row[-1].strip() for row in above)
    endings = {_ending(row[-1]) for row in above}
    ending, usual = _ending(last[-1]), min(endings, key=len)
    return len(above) >= 10 and len(endings) == 1 and len(ending) < len(usual)


def _ending(cell: str) -> str:
    """The form of a number after its whole part: -12.50e+3 gives .00e-0."""
    ending = cell.strip().lstrip("+-0123456789") if is_value(cell) else ""
    return re.sub(r"\d", "0", ending).replace("+", "-")


def _block(layout: _Layout, columns: Sequence[int], lines: list[str], first_row: int) -> Block:
    text = "".join(lines)
    rows = np.arange(len(lines)) + first_row
    if "\0" in text:
        row = first_row + text.count("\n", 0, text.index("\0"))
        raise ValueError(f"{layout.path}, row {row}: the file is damaged (it holds zero bytes)")
    if any(mark in text for mark in "#%"):
        rows = rows[[not is_comment(line) for line in lines]]
        lines = [lines[row - first_row] for row in rows]
        text = "".join(lines)
    frame = _parse(layout, columns, text, first_row)
    if len(frame) != len(lines):
        starts = _split(lines, layout.delimiter)[1][:-1]
        rows, lines = rows[starts], [lines[start] for start in starts]
    _check_widths(layout, frame, lines, rows)
    empty, keep = np.zeros(len(rows), bool), np.ones(len(rows), bool)
    for at in np.flatnonzero(frame.isna().all(axis=1)):
        empty[at] = not lines[at].replace(layout.delimiter, "").strip()
        # Only in a file of one column can a blank line be a row of empty cells.
        keep[at] = not empty[at] or layout.width == 1 or layout.delimiter in lines[at].strip(" ")
    cells = {column: frame[column].to_numpy()[keep] for column in columns}
    return Block(cells, rows[keep], empty[keep])


def _parse(layout: _Layout, columns: Sequence[int], text: str, first_row: int) -> pd.DataFrame:
    """Parse the columns asked for, and one past the last, which shows a row that is too long."""
    spaced = layout.delimiter == _SPACE
    header = layout.delimiter.join(map(str, range(layout.width + 1)))
    try:
        frame = pd.read_csv(
            io.BytesIO(f"{header}\n{text}".encode()),
            sep=r"\s+" if spaced else layout.delimiter,
            decimal=layout.decimal,
            usecols=sorted({*columns, layout.width, *[layout.width - 1] * spaced}),
            index_col=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=["", *MISSING],
            low_memory=False,
            float_precision="round_trip" if os.path.getsize(layout.path) < _EXACT_BYTES else None,
        )
    except pd.errors.ParserError as error:
        cause = "a quotation mark is never closed" if "EOF" in str(error) else one_line(error)
        raise ValueError(f"{layout.path}, at or after row {first_row}: {cause}") from None
    return frame.rename(columns=int)


def _check_widths(
    layout: _Layout, frame: pd.DataFrame, lines: Sequence[str], rows: np.ndarray
) -> None:
    """Refuse a row whose cells may have moved to other columns."""
    suspect = frame[layout.width].notna()
    if layout.delimiter == _SPACE:
        suspect |= frame[layout.width - 1].isna()
    for at in np.flatnonzero(suspect):
        cells = _split([lines[at]], layout.delimiter)[0][0]
        if any(map(str.strip, cells[layout.width :])) or 0 < len(cells) < layout.width:
            raise ValueError(
                f"{layout.path}, row {rows[at]} has {len(cells)} cells, but the table has "
                f"{layout.width} columns"
            )
