"""Numbers as people write them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

MISSING = ("NaN", "nan", "NAN", "-nan", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None")

_WORDS = {"true": 1.0, "false": 0.0, "": math.nan} | {word.lower(): math.nan for word in MISSING}
_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*|,\d+)?|[.,]\d+)(?:[ed][-+]?\d+)?|inf(?:inity)?)")
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<mark>[.,'’\s])\d{3}(?:(?P=mark)\d{3})*(?:(?!(?P=mark))[.,]\d+)?"
)
# 1,234 is a little over one, or over a thousand.
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_DATE_OR_CLOCK = re.compile(
    r"(?:\d{1,4}[-/.](?:\d\d?|[a-z]{3})[-/.]\d{1,4}|(?:\d+ days? )?\d+:\d\d)"
    r"(?:[-+:./ tz\d]|(?<=:\d\d:\d\d),(?=\d+$)|[ap]m|utc)*"
)


def is_value(cell: str) -> bool:
    """Whether a cell holds a number, a date, a time or a word for a missing value."""
    text = _plain(cell)
    if _NUMBER.fullmatch(text) or _DATE_OR_CLOCK.fullmatch(text) or (text and text in _WORDS):
        return True
    # A plain space may as well part two columns.
    return " " not in text and bool(_GROUPED.fullmatch(text))


def decimal_mark(cells: Iterable[str], usual: str = ".") -> str:
    """The decimal mark that the cells prove, or `usual` if they hold only the likes of 1,234."""
    texts = [_plain(cell) for cell in cells if "," in cell or "." in cell]
    for mark in ",.":
        if any(mark in t and _NUMBER.fullmatch(t) and not _EITHER.fullmatch(t) for t in texts):
            return mark
    return usual if any(usual in text and _NUMBER.fullmatch(text) for text in texts) else "."


def as_numbers(cells: np.ndarray, decimal: str, where: Callable[[int], str]) -> np.ndarray:
    """One column as float64, with NaN for empty cells. `where` names a cell for an error."""
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64, copy=False)
    if cells.dtype.kind == "c":
        raise ValueError(f"{where(0)}: {cells[0]} is complex, not a real number")
    values = np.full(len(cells), np.nan)
    for at in np.flatnonzero(~pd.isna(cells)):
        try:
            values[at] = _number(str(cells[at]), decimal)
        except ValueError as error:
            raise ValueError(f"{where(at)}: {str(cells[at])[:40]!r} {error}") from None
    return values


def _number(cell: str, decimal: str) -> float:
    text = _plain(cell)
    if text in _WORDS:
        return _WORDS[text]
    if either := _EITHER.fullmatch(text):
        if either[1] != decimal:
            raise ValueError(
                f"is ambiguous: give decimal={either[1]!r} if that is the decimal mark, "
                "or save the file without thousands separators"
            )
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped["mark"], "")
    if not _NUMBER.fullmatch(text):
        raise ValueError("is not a real number")
    return float(text.replace(",", ".").replace("d", "e"))


def _plain(cell: str) -> str:
    return cell.strip().lower().replace("−", "-")
