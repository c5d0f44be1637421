"""Read the rows of a text table, a block at a time."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .cells import MISSING, is_value
from .dates import is_stamp
from .files import one_line
from .footer import footer_note, footer_start, is_labelled
from .header import Header, is_comment
from .lines import (
    LINE_CHARACTERS,
    RECEIVED,
    SPACE,
    open_text,
    split_rows,
    with_stamp_column,
    without_stamp_if_text,
)
from .table import Block

_BLOCK_CHARACTERS = 1 << 21
# In pandas correct rounding takes three times as long, so it is kept for smaller files.
_EXACT_BYTES = 1 << 22
# From version 3.1 on, pandas is always exact, and objects to being asked.
_ASK_FOR_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
# So many rows written alike show what the last row should look like.
_ALIKE_ROWS = 20
_FOOTER_ROWS = 200


class Layout(NamedTuple):
    path: str
    encoding: str
    delimiter: str
    decimal: str
    header: Header
    lines_above: int
    # Lines of the header, which a logger writes again when it restarts.
    repeated: frozenset[str]
    received: bool


def read_blocks(layout: Layout, notes: list[str], columns: Sequence[int]) -> Iterator[Block]:
    with open_text(layout.path, layout.encoding) as file:
        for _ in range(layout.lines_above):
            file.readline()
        row, tail = layout.lines_above + 1, ""
        while text := file.read(_BLOCK_CHARACTERS) + file.readline(_BLOCK_CHARACTERS):
            # The last lines wait for the next block, since they may be the end of the file.
            text = tail + text.removeprefix("\ufeff")
            tail = "\n".join(text[-LINE_CHARACTERS:].split("\n")[-_FOOTER_ROWS:])
            if body := text[: text.rfind("\n", 0, len(text) - len(tail)) + 1]:
                yield _block(layout, columns, body, rows := _row_numbers(body, row))
                row += len(rows)
            tail = text[len(body) :]
    lines = _without_footer(layout, io.StringIO(tail).readlines(), row, notes)
    if lines and not lines[-1].endswith("\n"):
        if _is_cut_off(lines[-_ALIKE_ROWS - 1 :], layout.delimiter):
            raise ValueError(
                f"{layout.path}, row {row + len(lines) - 1}: the last row looks cut off; "
                "delete it, or end it with a line break if it is whole"
            )
        lines[-1] += "\n"
    if text := "".join(lines):
        yield _block(layout, columns, text, _row_numbers(text, row))


def _row_numbers(text: str, first: int) -> np.ndarray:
    lines = np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n"))
    return np.arange(first, first + lines)


def _without_footer(
    layout: Layout, lines: list[str], first_row: int, notes: list[str]
) -> list[str]:
    parted = ["\n" if is_comment(line) else line for line in lines]
    if layout.received:
        parted = [with_stamp_column(line, layout.delimiter) for line in parted]
    try:
        rows, starts = split_rows(parted, layout.delimiter)
    except csv.Error as error:
        raise ValueError(f"{layout.path}, at or after row {first_row}: {error}") from None
    rows = list(map(without_stamp_if_text, rows)) if layout.received else rows
    if (start := footer_start(rows, layout.header.numeric)) < len(rows):
        notes.append(footer_note(first_row + starts[start], [lines[starts[start]]]))
    return lines[: starts[start]]


def _is_cut_off(tail: Sequence[str], delimiter: str) -> bool:
    """Whether the last row has fewer cells, or its last number fewer digits, than those above."""
    *above, last = split_rows(tail, delimiter)[0]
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


def _block(layout: Layout, columns: Sequence[int], text: str, rows: np.ndarray) -> Block:
    """The rows in whole lines of text. Lines are looked at one by one only if some are odd."""
    first_row = rows[0]
    if "\0" in text:
        row = first_row + text.count("\n", 0, text.index("\0"))
        raise ValueError(f"{layout.path}, row {row}: the file is damaged (it holds zero bytes)")
    # One character is far quicker to look for than a line, and a header has some that data lack.
    marks = "#", "%", *layout.repeated
    if layout.received or any(max(mark) in text and mark in text for mark in marks):
        lines = io.StringIO(text).readlines()
        rows = rows[[not _is_remark(layout, line) for line in lines]]
        text = "".join(lines[row - first_row] for row in rows)
    if layout.received:
        text = with_stamp_column(text, layout.delimiter)
    cells = _plain_numbers(layout, columns, text)
    if cells and len(cells[columns[0]]) == len(rows):
        return Block(cells, rows, np.zeros(len(rows), bool))
    width = len(layout.header.names)
    frame = _parse(layout, columns, text, first_row)
    block = Block({at: frame[at].to_numpy() for at in columns}, rows, np.zeros(len(frame), bool))
    misshapen = frame[width].notna()
    if layout.delimiter == SPACE:
        misshapen |= frame[width - 1].isna()
    blank = pd.isna(block.cells[columns[0]])
    if len(frame) == len(rows) and not misshapen.any() and not blank.any():
        return block
    lines = io.StringIO(text).readlines()
    if len(frame) != len(lines):
        starts = split_rows(lines, layout.delimiter)[1][:-1]
        block, lines = block._replace(rows=rows[starts]), [lines[start] for start in starts]
    for at in np.flatnonzero(misshapen):
        _check_width(layout, lines[at], block.rows[at])
    keep = np.ones(len(frame), bool)
    for at in np.flatnonzero(blank):
        block.empty[at] = not lines[at].replace(layout.delimiter, "").strip()
        # Only in a file of one column can a blank line be a row of empty cells.
        keep[at] = not block.empty[at] or width == 1 or layout.delimiter in lines[at].strip(" ")
    return block.take(keep)


def _is_remark(layout: Layout, line: str) -> bool:
    """Whether a line is a comment, the header again, or a device's message in a monitor's log."""
    if layout.received:
        line = RECEIVED.sub("", line)
        if not line[:1].isdigit():
            cells = line.replace(layout.delimiter, " ").split()
            return not cells or is_labelled(["0", *cells], layout.header.numeric - {0})
    return is_comment(line) or line.strip() in layout.repeated


def _plain_numbers(
    layout: Layout, columns: Sequence[int], text: str
) -> dict[int, np.ndarray] | None:
    """The columns, if the text is full rows of numbers. Arrow reads those twice as fast."""
    import pyarrow.csv as arrow

    first = layout.header.first
    if layout.delimiter == SPACE or any(is_stamp(first[at]) for at in columns if at < len(first)):
        return None
    names = list(map(str, range(len(layout.header.names))))
    try:
        table = arrow.read_csv(
            io.BytesIO(text.encode()),
            arrow.ReadOptions(column_names=names, use_threads=False, block_size=4 * len(text) + 1),
            arrow.ParseOptions(delimiter=layout.delimiter),
            arrow.ConvertOptions(
                include_columns=[names[at] for at in columns],
                null_values=["", *MISSING],
                decimal_point=layout.decimal,
            ),
        )
    except ValueError:
        return None
    if table[0].null_count or any(kind not in ("double", "int64") for kind in table.schema.types):
        return None
    return {at: cells.to_numpy() for at, cells in zip(columns, table.columns, strict=True)}


def _parse(layout: Layout, columns: Sequence[int], text: str, first_row: int) -> pd.DataFrame:
    """Parse the columns asked for, and one past the last, which shows a row that is too long."""
    spaced, width = layout.delimiter == SPACE, len(layout.header.names)
    header = layout.delimiter.join(map(str, range(width + 1)))
    exact = _ASK_FOR_EXACT and os.path.getsize(layout.path) < _EXACT_BYTES
    try:
        frame = pd.read_csv(
            io.BytesIO(f"{header}\n{text}".encode()),
            sep=r"\s+" if spaced else layout.delimiter,
            decimal=layout.decimal,
            usecols=sorted({*columns, width, *[width - 1] * spaced}),
            index_col=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            # Dates stay Python strings, which saves converting them twice.
            dtype={
                str(at): object for at, cell in enumerate(layout.header.first) if is_stamp(cell)
            },
            keep_default_na=False,
            na_values=["", *MISSING],
            low_memory=False,
            **({"float_precision": "round_trip"} if exact else {}),
        )
    except pd.errors.ParserError as error:
        cause = "a quotation mark is never closed" if "EOF" in str(error) else one_line(error)
        raise ValueError(f"{layout.path}, at or after row {first_row}: {cause}") from None
    return frame.rename(columns=int)


def _check_width(layout: Layout, line: str, row: int) -> None:
    """Refuse a row whose cells may have moved to other columns."""
    cells, width = split_rows([line], layout.delimiter)[0][0], len(layout.header.names)
    if any(map(str.strip, cells[width:])) or 0 < len(cells) < width:
        raise ValueError(
            f"{layout.path}, row {row} has {len(cells)} cells, but the table has {width} columns"
        )
