"""Tell samples from the text and the statistics that stand under a table."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from .cells import is_value

_STATISTIC = re.compile(
    r"((grand |sub)?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|count"
    r"|std?\.? ?dev|std)\.?:?",
    re.IGNORECASE,
)


def is_labelled(row: Sequence[str], numeric: Collection[int]) -> bool:
    """Whether a row is text, or has a label in front of its values, where a sample has neither.

    `numeric` holds the columns in which samples have values.
    """
    filled = {at: is_value(cell) for at, cell in enumerate(row) if cell.strip()}
    values = sum(filled.get(at, False) for at in numeric)
    words = sum(not filled.get(at, True) for at in numeric)
    first = min(filled, default=None)
    if first is not None and not filled[first] and (first in numeric or not values):
        return True
    return words > values or (words > 0 and len(row) <= max(numeric))


def footer_start(rows: Sequence[Sequence[str]], numeric: Collection[int]) -> int:
    """The index of the first row after the last sample."""
    labels = [next((cell.strip() for cell in row if cell.strip()), "") for row in rows]
    start = len(rows)
    for at in reversed(range(len(rows))):
        if not labels[at]:
            continue
        # A word that labels row after row of values is a reading, such as OVER, or a mode.
        if labels[at] in labels[max(at - 1, 0) : at] and any(map(is_value, rows[at])):
            break
        if not is_labelled(rows[at], numeric) and not _names_a_statistic(rows, at):
            break
        start = at
    return start


def footer_note(first_row: int, cells: Sequence[str]) -> str:
    """What to tell the user about a footer that begins with these cells."""
    text = " ".join(" ".join(cells).split())[:40]
    return f"left out the text under the table, from row {first_row} on ({text!r})"


def _names_a_statistic(rows: Sequence[Sequence[str]], at: int) -> bool:
    return any(
        _STATISTIC.fullmatch(cell.strip()) and not any(cell in row for row in rows[:at])
        for cell in rows[at]
    )
