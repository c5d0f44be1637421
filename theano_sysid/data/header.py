"""Find the header and the first row of data among titles, comments and units."""

from __future__ import annotations

import re
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

from .cells import is_value
from .names import fold, split_unit

HEAD_ROWS = 1000
COMMENTS = ("#", "%")

Row = Sequence[str]

_UNIT = re.compile(
    r"[\[(].*[\])]|[-%1]|°.?|.+/.+|sec|seconds?|min|h|rpm|deg.?|rad|bar|volts?"
    r"|[nuµμmck]?(?:s|m|g|V|A|N|Nm|W|Pa|Hz|K)"
)


class Header(NamedTuple):
    """A table's column names and units, and the index of its first row of data."""

    names: list[str]
    units: dict[int, str]
    start: int


def find_header(rows: Sequence[Row], source: str, hints: Sequence[str], spaced: bool) -> Header:
    """Read the top of a table.

    Parameters
    ----------
    rows
        The cells of the first rows.
    hints
        Names that the user asked for: the row that holds them is the header.
    spaced
        Whether white space parts the cells, so that a title falls into cells too.
    """
    values = [{at for at, cell in enumerate(row) if is_value(cell)} for row in rows]
    dense = _dense_columns(values)
    if not dense:
        raise ValueError(f"{source} holds no rows of numbers")
    first = next((at for at, found in enumerate(values) if dense <= found), None)
    if first is None:
        first = next(at for at, found in enumerate(values) if dense & found)
    width = _usual_width([rows[at] for at in range(first, len(rows)) if values[at]])
    labels = [_labels(row, spaced) for row in rows[:first]]
    headers = [
        at
        for at, row in enumerate(labels)
        if _spans(row, width, dense, spaced) and (not values[at] or _hits(row, hints))
    ]
    if not headers:
        return _headerless(rows, values, first, width)
    at = _choose(headers, labels, hints)
    names = [name or f"column{n}" for n, name in enumerate(labels[at][: _width(labels[at])])]
    # A column with a place in the header but no name, as an index has, still counts.
    names += [f"column{n}" for n in range(len(names), min(width, len(labels[at])))]
    if at + 1 < first and _are_units(labels[at + 1]):
        return Header(names, {n: u.strip("[]()") for n, u in enumerate(labels[at + 1])}, at + 2)
    return Header(names, {}, at + 1)


def is_comment(line: str) -> bool:
    """Whether a line is a comment. A spreadsheet's #N/A or #DIV/0! is a cell."""
    return line.lstrip().startswith(COMMENTS) and not re.match(r"\s*#(N/A|[A-Z/0]+[!?])", line)


def _dense_columns(values: Sequence[set[int]]) -> set[int]:
    """The columns that hold a value in most rows of data."""
    body = [found for found in values if found]
    body = body[len(body) // 2 :]
    columns = set().union(*body)
    return {at for at in columns if 2 * sum(at in found for found in body) > len(body)} or columns


def _width(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell.strip()), default=0)


def _usual_width(rows: Sequence[Row]) -> int:
    """The number of columns, which one row with a stray delimiter does not change."""
    cells = mode(map(len, rows))
    return max(_width(row) for row in rows if len(row) == cells)


def _labels(row: Row, spaced: bool) -> list[str]:
    labels = [" ".join(cell.split()) for cell in row]
    if labels and is_comment(labels[0]) and (spaced or labels[0] not in COMMENTS):
        labels[0] = labels[0].lstrip("#% ")
    if not spaced:
        return labels
    joined: list[str] = []
    for label in filter(None, labels):
        if joined and label[0] in "[(" and joined[-1][-1] not in "])":
            joined[-1] += f" {label}"
        else:
            joined.append(label)
    return joined


def _spans(labels: Row, width: int, dense: set[int], spaced: bool) -> bool:
    """Whether a row is wide enough to name the columns, as a title is not."""
    if spaced:
        return len(labels) == width
    return _width(labels) >= min(width, 2) and 2 * sum(map(bool, labels)) >= len(dense)


def _hits(labels: Row, hints: Sequence[str]) -> int:
    names = {fold(name) for label in labels for name in (label, split_unit(label)[0])}
    return sum(fold(hint) in names for hint in hints if not is_value(hint))


def _choose(headers: Sequence[int], labels: Sequence[Row], hints: Sequence[str]) -> int:
    """The lowest row that holds the names asked for, or the one above if this gives units."""
    at = max(headers, key=lambda at: (_hits(labels[at], hints), at))
    if not _hits(labels[at], hints) and at - 1 in headers and _are_units(labels[at]):
        return at - 1
    return at


def _are_units(labels: Row) -> bool:
    filled = [label for label in labels if label]
    if not filled or any(is_value(label) and label != "1" for label in filled):
        return False
    return 2 * sum(bool(_UNIT.fullmatch(unit)) and unit != "1" for unit in filled) >= len(filled)


def _headerless(rows: Sequence[Row], values: Sequence[set[int]], first: int, width: int) -> Header:
    names = [f"column{at}" for at in range(width)]
    if _is_numbering(rows[first], rows[first + 1 :]):
        return Header(names, {}, first + 1)
    # A faulty row at the top is data, to be reported, and not a title.
    faulty = (at for at in range(first) if _is_data(rows[at], len(values[at]), width))
    return Header(names, {}, next(faulty, first))


def _is_data(row: Row, values: int, width: int) -> bool:
    words = sum(bool(cell.strip()) for cell in row) - values
    return len(row) > 1 and (values > words or (values == words > 0 and len(row) >= width))


def _is_numbering(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is the 0,1,2 that pandas writes above columns that have no names."""
    if len(row) < 2 or list(row) != [str(at) for at in range(len(row))]:
        return False
    return bool(below) and all(re.search("[.,]", cell) for one in below[:20] for cell in one)
