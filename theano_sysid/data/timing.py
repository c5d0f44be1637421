"""Recognise a time column and turn its stamps into seconds."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from .cells import as_numbers
from .names import fold, split_unit
from .table import Table

IGNORE = "to ignore the time column, give time=False"

_DAY = 86_400.0
_SPELLINGS = {
    1e-9: "ns nsec nanosecond nanos",
    1e-6: "us μs usec μsec microsecond micros",
    1e-3: "ms msec millisecond millis",
    1.0: "s sec second",
    60.0: "min minute",
    3600.0: "h hr hour",
    _DAY: "d day",
}
_SECONDS = {
    word + plural: seconds
    for seconds, words in _SPELLINGS.items()
    for word in words.split()
    for plural in ("", "s")
}
_NAME = re.compile(
    r"(?:(?:elapsed|unix|epoch|utc|local)[ _]?)?(t|time|time[ _]?stamp|date[ _/]?time|date|elapsed)"
    rf"(?:[ _/]+(?:in )?({'|'.join(_SECONDS)}|utc))?"
)
_CLOCK = re.compile(r"(\d+ days? )?\d+:\d\d(:\d\d)?([.,]\d+)?")
# As seconds since 1970 this is the year 5138, so a larger stamp counts something finer.
_LATEST = 1e11
# The years 1982 to 2091, in days since 1900.
_SERIAL_DATES = (30_000, 70_000)


def is_time_name(name: str) -> bool:
    """Whether a name evidently means time: t, Time [ms], time_s, timestamp, date, ..."""
    return _stem(name) is not None


def find_time(table: Table, channels: Sequence[int]) -> list[int]:
    """The time column, if one is evident, followed by a date column that goes with it."""
    if table.time is not None:
        return [table.time]
    lengths = table.lengths
    found = [
        at
        for at, name in enumerate(table.names)
        if at not in channels
        and is_time_name(name)
        and not (lengths and channels and lengths[at] != lengths[channels[0]])
        and not (_stem(name) == "t" and _unit(table, at) not in ("", *_SECONDS))
    ]
    dates = [at for at in found if _stem(table.names[at]) == "date"]
    times = sorted(set(found) - set(dates), key=lambda at: (may_be_temperature(table, at), at))
    if dates and times and may_be_temperature(table, times[0]):
        return dates[:1]
    return times[:1] + dates[:1]


def may_be_temperature(table: Table, column: int) -> bool:
    """Whether only the values can tell if a column is the time."""
    return table.names[column] == "T" and not _unit(table, column)


def as_seconds(
    table: Table, columns: Sequence[int], cells: Sequence[np.ndarray], rows: np.ndarray
) -> tuple[np.ndarray, bool | None]:
    """The stamps of a time column in seconds, and whether they are known to be seconds.

    The answer is True for dates and stated units, None where seconds are only assumed, and
    False where the numbers evidently count something else.
    """
    column, stamps = columns[0], cells[0]

    def where(at: int) -> str:
        return table.cell(rows[at], column)

    known: bool | None = True
    if stamps.dtype.kind in "mM":
        seconds = (stamps - stamps[0]) / np.timedelta64(1, "s")
    elif stamps.dtype.kind in "OU" and re.search(r":|\w[-/.]\w+[-/.]\d|\w,? \d{4}", str(stamps[0])):
        seconds = _from_text(stamps, cells[1] if len(cells) > 1 else None, where)
    else:
        seconds = as_numbers(stamps, table.decimal, where)
        if (unit := _unit(table, column)) in _SECONDS:
            seconds = seconds * _SECONDS[unit]
        else:
            dated = _stem(table.names[column]) == "date" or _counts_days(seconds)
            odd = unit or dated or abs(seconds[0]) > _LATEST
            known = False if odd else None
    if not np.isfinite(seconds).all():
        at = int(np.isfinite(seconds).argmin())
        cause = "the time is missing" if pd.isna(stamps[at]) else f"'{stamps[at]}' is not a time"
        raise ValueError(f"{where(at)}: {cause}; {IGNORE}")
    return seconds, known


def _counts_days(stamps: np.ndarray) -> bool:
    """Whether stamps are a spreadsheet's dates: in their range, and round only as days."""
    if len(stamps) < 2 or not _SERIAL_DATES[0] < stamps[0] < _SERIAL_DATES[1]:
        return False
    step = np.median(np.diff(stamps))
    return _is_round(step * _DAY) and not _is_round(step)


def _is_round(value: float) -> bool:
    return math.isclose(value, float(f"{value:.2g}"), rel_tol=1e-3)


def _stem(name: str) -> str | None:
    match = _NAME.fullmatch(fold(split_unit(name)[0]))
    return match[1] if match else None


def _unit(table: Table, column: int) -> str:
    name, unit = split_unit(table.names[column])
    *before, last = re.split("[ _/]", fold(name))
    suffix = last if last in _SECONDS and (before or len(last) > 1) else ""
    return fold(unit or table.units.get(column, "")) or suffix


def _from_text(
    stamps: np.ndarray, dates: np.ndarray | None, where: Callable[[int], str]
) -> np.ndarray:
    text = pd.Series(stamps, dtype=object).astype(str).str.strip()
    if re.search(r":\d\d,\d", " ".join(text[:100])):
        text = text.str.replace(",", ".")
    if not _CLOCK.fullmatch(text[0]):
        return _from_dates(text, where)
    if text[0].count(":") == 1:
        # 12:30.5 is minutes and seconds; 12:30 is hours and minutes.
        text = "0:" + text if "." in text[0] else text + ":00"
    seconds = pd.to_timedelta(text, errors="coerce").dt.total_seconds().to_numpy()
    if dates is not None:
        return seconds + _from_dates(pd.Series(dates).astype(str).str.strip(), where, seconds)
    midnights = np.diff(seconds, prepend=seconds[0]) < -_DAY / 2
    return seconds + _DAY * np.cumsum(midnights)


def _from_dates(
    text: pd.Series, where: Callable[[int], str], clock: np.ndarray | float = 0.0
) -> np.ndarray:
    readings = [_parse_dates(text, form) for form in _date_forms(text[0])]
    fewest = min(np.isnan(reading).sum() for reading in readings)
    first, *others = [reading for reading in readings if np.isnan(reading).sum() == fewest]
    if fewest or not others or np.array_equal(first, others[0]):
        return first
    # Both readings give one step only if it is under a day; the wrong one then leaps by months.
    if np.median(np.diff(first + clock)) == np.median(np.diff(others[0] + clock)):
        return min(first, others[0], key=np.ptp)
    raise ValueError(
        f"{where(0)}: in {text[0]!r} the day or the month may come first; "
        f"write dates as YYYY-MM-DD, or {IGNORE}"
    )


def _date_forms(stamp: str) -> list[str]:
    """The formats that a stamp may be in."""
    if re.match(r"\d{4}-\d\d-", stamp):
        return ["ISO8601"]
    if short := re.match(r"\d\d?([-/.])\w{1,3}\1(?=\d\d\b)", stamp):
        # pandas guesses no two-digit years, so ask about the same stamp with a century.
        forms = _date_forms(f"{short[0]}20{stamp[short.end() :]}")
        return [form.replace("%Y", "%y") for form in forms]
    year_first, dotted = stamp[:4].isdigit(), "." in stamp[:3]
    day_first = [False] if year_first else [True] if dotted else [True, False]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas warns when only the other order fits
        # It also guesses wrongly when the hour on a 12-hour clock is not the hour of the day.
        plain = re.sub(r"\d+(:[\d:.]+ ?)[AP]M", r"01\1AM", stamp, flags=re.IGNORECASE)
        forms = [guess_datetime_format(plain, dayfirst=order) for order in day_first]
    return [form for form in forms if form] or ["ISO8601"]


def _parse_dates(text: pd.Series, form: str) -> np.ndarray:
    dates = pd.to_datetime(text, format=form, errors="coerce", utc=True)
    stamps = dates.dt.tz_convert(None).to_numpy()
    return (stamps - stamps[0]) / np.timedelta64(1, "s")
