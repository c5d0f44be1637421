"""Dates and times of day, written as text."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

IGNORE = "to ignore the time column, give time=False"

_DAY = np.timedelta64(1, "D")
_DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{1,4}")
_CLOCK = re.compile(r"(\d+ days? )?\d+:\d\d(:\d\d)?([.,:]\d+)?( ?[AP]M)?", re.IGNORECASE)
_DOTTED_CLOCK = r"(\d\d?)\.(\d\d)\.(\d\d)\b"


def is_date(cell: str) -> bool:
    """Whether a cell is a date with no time of day, or with the midnight of a spreadsheet."""
    return bool(_DATE.fullmatch(re.sub(r"[ T]00:00:00(\.0*)?$", "", cell.strip())))


def is_clock(cell: str, dotted: bool = False) -> bool:
    """Whether a cell is a time of day with no date; if `dotted`, also one such as 09.30.00."""
    cell = re.sub(f"^{_DOTTED_CLOCK}", r"\1:\2:\3", cell.strip()) if dotted else cell.strip()
    return bool(_CLOCK.fullmatch(cell))


def is_stamp(cell: str) -> bool:
    """Whether a cell holds a date, a time of day, or both."""
    return bool(
        re.search(r"\d:\d\d|\d[-/.](\d\d?|[A-Za-z]{3})[-/.]\d|[A-Za-z]{3}[\d,. ]* \d{4}", cell)
    )


def from_text(
    stamps: np.ndarray, dates: np.ndarray | None, named_date: bool, where: Callable[[int], str]
) -> np.ndarray:
    """Stamps as datetime64, or as timedelta64 if they have no date; NaT where they are neither."""
    text = _text(stamps)
    # 09.30.00 is a time of day after a date, or in a column that is not named as a date.
    dotted = rf"(?<=\d[ T]){_DOTTED_CLOCK}" + f"|^{_DOTTED_CLOCK}" * (not named_date)
    if re.search(dotted, text[0]):
        text = text.str.replace(rf"{_DOTTED_CLOCK}(?=$|[.,]\d+$)", r"\1:\2:\3", regex=True)
    if re.search(r":\d\d,\d|:\d\d:\d\d:\d", " ".join(text[:100])):
        text = text.str.replace(r"(?:(:\d\d),|(:\d\d:\d\d):)(?=\d)", r"\1\2.", regex=True)
    if not is_clock(text[0]):
        return _from_dates(text, np.timedelta64(0, "s"), where)
    clock = _from_clock(text)
    if dates is not None:
        return _from_dates(_text(dates), clock, where)
    return clock + _DAY * np.cumsum(np.diff(clock, prepend=clock[0]) < -np.timedelta64(12, "h"))


def _text(cells: np.ndarray) -> pd.Series:
    return pd.Series([str(cell).strip() for cell in cells], dtype=object)


def _from_clock(text: pd.Series) -> np.ndarray:
    if text[0][-1].isalpha():
        text = "2000-01-01 " + text
        return _parse(text, _guess(text[0], day_first=False)) - np.datetime64("2000-01-01")
    if text[0].count(":") == 1:
        # 12:30.5 is minutes and seconds; 12:30 is hours and minutes.
        text = "0:" + text if "." in text[0] else text + ":00"
    return pd.to_timedelta(text, errors="coerce").to_numpy()


def _from_dates(
    text: pd.Series, clock: np.ndarray | np.timedelta64, where: Callable[[int], str]
) -> np.ndarray:
    readings = [_parse(text, form) + clock for form in _date_forms(text[0])]
    fewest = min(np.isnat(reading).sum() for reading in readings)
    first, *others = [reading for reading in readings if np.isnat(reading).sum() == fewest]
    if fewest or not others or np.array_equal(np.diff(first), np.diff(others[0])):
        return first
    # Both readings give one step only if it is under a day; the wrong one then leaps by months.
    if np.median(np.diff(first)) == np.median(np.diff(others[0])):
        return min(first, others[0], key=np.ptp)
    raise ValueError(
        f"{where(0)}: in {text[0]!r} the day or the month may come first; "
        f"write dates as YYYY-MM-DD, or {IGNORE}"
    )


def _date_forms(stamp: str) -> list[str]:
    """The formats that a stamp may be in."""
    if re.match(r"\d{4}-\d\d-", stamp) and not stamp.upper().endswith(("AM", "PM")):
        return ["ISO8601"]
    if short := re.match(r"\d\d?([-/.])\w{1,3}\1(?=\d\d\b)", stamp):
        # pandas guesses no two-digit years, so ask about the same stamp with a century.
        forms = _date_forms(f"{short[0]}20{stamp[short.end() :]}")
        return [form.replace("%Y", "%y") for form in forms]
    year_first, dotted = stamp[:4].isdigit(), "." in stamp[:3]
    orders = [False] if year_first else [True] if dotted else [True, False]
    return [_guess(stamp, day_first) for day_first in orders]


def _guess(stamp: str, day_first: bool) -> str:
    # pandas guesses wrongly when the hour on a 12-hour clock is not the hour of the day.
    plain = re.sub(r"\d+(:[\d:.]+ ?)[AP]M", r"01\1AM", stamp, flags=re.IGNORECASE)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns when only the other order fits.
        return guess_datetime_format(plain, dayfirst=day_first) or "ISO8601"


def _parse(text: pd.Series, form: str) -> np.ndarray:
    dates = pd.to_datetime(text, format=form, errors="coerce", utc=True, cache=False)
    return dates.dt.tz_convert(None).to_numpy()
