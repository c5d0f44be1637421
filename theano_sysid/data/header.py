"""Find the header and the first row of data among titles, comments and units."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import product
from statistics import mode
from typing import NamedTuple

from .cells import is_value
from .footer import is_labelled
from .names import fold, split_unit
from .timing import SECONDS, is_time_name

HEAD_ROWS = 1000
COMMENTS = ("#", "%")

Row = Sequence[str]

_UNIT = re.compile(
    r"[\[(].*[\])]|[-%1]|°.?|.+/.+|(?i:rpm|deg ?.?|rad|m?bar|psi|ppm|volts?|amp(?:ere)?s?|watts?)"
    r"|[nuµμmckMh]?(?:s|m|g|V|A|N|Nm|W|Pa|Hz|K)|C"
)


class Header(NamedTuple):
    """A table's column names and units, and the index of its first row of data.

    `numeric` holds the columns that have values, and `first` the cells of the first full row.
    """

    names: list[str]
    units: dict[int, str]
    start: int
    numeric: set[int]
    first: Row
    notes: Sequence[str] = ()


def find_header(
    rows: Sequence[Row], source: str, hints: Sequence[str], lines: Sequence[str] | None = None
) -> Header:
    """Read the top of a table.

    Parameters
    ----------
    rows
        The cells of the first rows.
    hints
        Names that the user asked for: the row that holds them is the header.
    lines
        The text of each row, if white space parts the cells. A title then falls into cells too,
        and an empty cell shows only in the alignment.
    """
    values = [{at for at, cell in enumerate(row) if is_value(cell)} for row in rows]
    numeric = _dense_columns(values)
    if not numeric:
        raise ValueError(f"{source} holds no rows of numbers")
    first = next((at for at, found in enumerate(values) if numeric <= found), None)
    if first is None:
        first = next(at for at, found in enumerate(values) if numeric & found)
    width = _usual_width([rows[at] for at in range(first, len(rows)) if values[at]])
    labels = [
        _spaced_labels(lines[at], row, width) if lines else _labels(row)
        for at, row in enumerate(rows[:first])
    ]
    headers = [
        at
        for at, row in enumerate(labels)
        if _spans(row, width, numeric, bool(lines))
        and (not values[at] or _hits(row, hints) or _numbers_channels(labels[at : at + 2]))
    ]
    if not headers:
        start = _headerless_start(rows, values, first, width)
        return Header([f"column{at}" for at in range(width)], {}, start, numeric, rows[first])
    at = _choose(headers, labels, hints)
    names = [name or f"column{n}" for n, name in enumerate(labels[at][: _width(labels[at])])]
    # A column with a place in the header but no name, as an index has, still counts.
    names += [f"column{n}" for n in range(len(names), min(width, len(labels[at])))]
    start = at + 1
    while start < first and _is_more_header(labels[start], numeric, start > at + 1):
        start += 1
    units: dict[int, str] = {}
    if (row := _unit_row(labels, at, start)) is not None:
        aligned = lines and _aligned(lines[row], [lines[at], lines[first]], width)
        units = aligned or _in_order(labels[row], names[:width], spaced=bool(lines))
    units = {n: unit.strip("[]()-") for n, unit in units.items()}
    notes = [
        f"took row {n + 1} ({next(filter(None, labels[n]))[:40]!r}) as part of the header"
        for n in range(at + 1, start)
        if values[n] and n != row
    ]
    return Header(names, units, start, numeric, rows[first], notes)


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


def _labels(row: Row) -> list[str]:
    labels = [" ".join(cell.split()) for cell in row]
    if labels and is_comment(labels[0]) and labels[0] not in COMMENTS:
        labels[0] = labels[0].lstrip("#% ")
    return labels


def _spaced_labels(line: str, row: Row, width: int) -> list[str]:
    """Labels may hold spaces too: before a bracketed unit, or where wider gaps part them."""
    labels: list[str] = []
    for at, label in enumerate(_labels(row)):
        if labels and label.startswith(("[", "(")) and labels[-1][-1] not in "])":
            labels[-1] += f" {label}"
        elif label and (at or label not in COMMENTS or (len(row) <= width and _are_units(row[1:]))):
            labels.append(label)
    if len(labels) > width and len(parted := re.split(r"\s\s+|\t", line.strip("#% \t\n"))) == width:
        return parted
    return labels


def _unit_row(labels: Sequence[Row], names: int, start: int) -> int | None:
    """The row that looks like units, or else one that has a single word under the time."""
    below = range(names + 1, start)
    above = [names - 1] * (names > 0 and len(labels[names - 1]) == len(labels[names]))
    evident = [at for at in (*below, *above) if _are_units(labels[at])]
    possible = [
        at
        for at in below
        for name, cell in zip(labels[names], labels[at], strict=False)
        if is_time_name(name)
        and cell.isalpha()
        and not is_time_name(cell)
        and _width(labels[at]) > 1
        if not any(map(is_value, labels[at]))
    ]
    return next(iter(evident + possible), None)


def _aligned(line: str, guides: Sequence[str], width: int) -> dict[int, str]:
    """Units by the cell of a guide that each stands under, if the line is laid out in columns."""
    line = re.sub(r"^#", " ", line).expandtabs().rstrip()
    for pattern, guide in product([r"\S+(?: \S+)*", r"\S+"], guides):
        found = list(re.finditer(pattern, line))
        cells = list(re.finditer(r"\S+", re.sub(r"^#", " ", guide).expandtabs()))
        units = {}
        for unit in found:
            under = [c.start() < unit.end() and unit.start() < c.end() for c in cells]
            if sum(under) == 1:
                units[under.index(True)] = unit[0]
        if len(cells) == width and len(units) == len(found) and "  " in line:
            return units
    return {}


def _in_order(units: Row, names: Row, spaced: bool) -> dict[int, str]:
    """Units from the left. If they are too few and may have moved, each is unknown."""
    time_moved = units[0] in SECONDS and any(map(is_time_name, names[1:]))
    if len(units) < len(names) and (spaced or time_moved):
        return dict.fromkeys(range(len(names)), "?")
    return dict(enumerate(units))


def _spans(labels: Row, width: int, dense: set[int], spaced: bool) -> bool:
    """Whether a row is wide enough to name the columns, as a title is not."""
    if spaced:
        return len(labels) == width
    return _width(labels) >= min(width, 2) and 2 * sum(map(bool, labels)) >= len(dense)


def _hits(labels: Row, hints: Sequence[str]) -> int:
    names = {fold(name) for label in labels for name in (label, split_unit(label)[0])}
    return sum(fold(hint) in names for hint in hints if not is_value(hint))


def _numbers_channels(rows: Sequence[Row]) -> bool:
    """Whether a row such as time,1,2 names channels by number, as an oscilloscope does."""
    (label, *channels), *below = rows
    numbered = all(cell.isdecimal() or not is_value(cell) for cell in channels)
    return numbered and not is_value(label) and (is_time_name(label) or any(map(_are_units, below)))


def _choose(headers: Sequence[int], labels: Sequence[Row], hints: Sequence[str]) -> int:
    """The lowest row that holds the names asked for, or else that stands above any units."""
    at = max(headers, key=lambda at: (_hits(labels[at], hints), at))
    if _hits(labels[at], hints):
        return at
    above = at
    while above - 1 in headers:
        if _are_units(labels[above]):
            return above - 1
        above -= 1
    return at


def _are_units(labels: Row) -> bool:
    filled = [label for label in labels if label]
    if not filled or any(is_value(label) and label != "1" for label in filled):
        return False
    units = [unit for unit in filled if _UNIT.fullmatch(unit) or fold(unit) in SECONDS]
    units = [unit for unit in units if unit != "1"]
    return 2 * len(units) >= len(filled) or any(unit in SECONDS and unit[1:] for unit in units)


def _is_more_header(labels: Row, numeric: set[int], further: bool) -> bool:
    """Whether a row under the names describes the columns further."""
    if _are_units(labels) or not any(labels):
        return True
    failed_reading = len(set(labels)) == 1 and not further  # as in ERR,ERR
    # Values stand only after a plain label, as in Range,10,10. Otherwise it is a faulty sample.
    faulty = any(map(is_value, labels)) and re.search(r"[\d#]", next(filter(None, labels)))
    return is_labelled(labels, numeric) and not failed_reading and not faulty


def _headerless_start(
    rows: Sequence[Row], values: Sequence[set[int]], first: int, width: int
) -> int:
    if _is_numbering(rows[first], rows[first + 1 :]):
        return first + 1
    # A faulty row at the top is data, to be reported, and not a title.
    return next((at for at in range(first) if _is_data(rows[at], len(values[at]), width)), first)


def _is_data(row: Row, values: int, width: int) -> bool:
    words = sum(bool(cell.strip()) for cell in row) - values
    return len(row) > 1 and (values > words or (values == words > 0 and len(row) >= width))


def _is_numbering(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is the 0,1,2 that pandas writes above columns that have no names."""
    if len(row) < 2 or list(row) != [str(at) for at in range(len(row))]:
        return False
    return bool(below) and all(re.search("[.,]", cell) for one in below[:20] for cell in one)
