"""Recognise a time column and turn its stamps into seconds."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .cells import as_numbers
from .dates import IGNORE, from_text, is_clock, is_date, is_stamp
from .names import fold, split_unit, words
from .sampling import usual_step
from .table import Block, Table

_DAY = 86_400.0
_SPELLINGS = {
    1e-9: "ns nsec nanosecond nano",
    1e-6: "us μs usec μsec microsecond micro",
    1e-3: "ms msec millisecond milli",
    1.0: "s sec second",
    60.0: "min minute",
    3600.0: "h hr hour",
    _DAY: "d day",
}
SECONDS = {
    word + plural: seconds
    for seconds, spellings in _SPELLINGS.items()
    for word in spellings.split()
    for plural in ("", "s")
}
_UNIT = "|".join(SECONDS)
# The letters of a name that can mean nothing but time, and a word that may mean it.
_EVIDENT = re.compile(
    r"(?:elapsed|unix|epoch|utc|local)?(t|time|timestamp|datetime|date|elapsed|tout|xvalue)"
    rf"(?:(?:in)?({_UNIT})|utc)?"
)
_HINT = re.compile(
    r"(?:up|run|sim)?time(?:stamp)?|stamp|ts|epoch|zeit|temps|tiempo|tempo|tijd|czas"
)
# The years 2001 to 2039, in seconds since 1970.
_EPOCH = (1e9, 2.2e9)
# The years 1982 to 2091, in the days of spreadsheets and of MATLAB.
_SERIAL_DATES = ((30_000, 70_000), (724_000, 764_000))
# Bare numbers that step by so much may count milliseconds or microseconds.
_DOUBTFUL_STEP = 10


class Candidate(NamedTuple):
    """A time column, then any date column that goes with it. Unless `sure`, its values decide."""

    columns: list[int]
    sure: bool


class Clock(NamedTuple):
    """Seconds since the `first` stamp, and one `second` in the kind of number that the file has.

    Where `stated` is false, the stamps are bare numbers that are only taken as seconds.
    """

    seconds: np.ndarray
    first: Any
    second: Any
    stated: bool

    def stamps(self, seconds: np.ndarray) -> np.ndarray:
        return self.first + seconds * self.second

    def dates(self, seconds: np.ndarray) -> np.ndarray | None:
        """If the stamps are dates, or count from 1970."""
        if isinstance(self.first, np.datetime64):
            return self.stamps(seconds)
        is_duration = isinstance(self.first, np.timedelta64)
        if is_duration or not (self.stated and _EPOCH[0] < self.first / self.second < _EPOCH[1]):
            return None
        return (1e6 * (self.first / self.second + seconds)).astype("datetime64[us]")

    def stepping_by(self, dt: float) -> Clock:
        """Bare numbers count ticks of `dt`, unless they step by about so many seconds already."""
        ticks = usual_step(np.diff(self.seconds)) / dt
        if not abs(ticks - 1) > 0.25:
            return self
        return self._replace(seconds=self.seconds / ticks, second=ticks)


def is_time_name(name: str) -> bool:
    """Whether a name evidently means time: t, Time [ms], TimeUS, meas.time, date, ..."""
    return _stem(name) is not None


def stated_unit(table: Table, column: int) -> str:
    """The unit in a column's brackets, in the row of units, or at the end of its name."""
    name, unit = split_unit(table.names[column])
    *before, last = words(name) or [""]
    evident = _evident(name)
    suffix = last if last in SECONDS and (before or len(last) > 1) else evident and evident[2]
    return fold(unit or table.units.get(column, "")).rstrip(".") or suffix or ""


def time_candidates(table: Table, channels: Sequence[int]) -> list[Candidate]:
    """The columns that may be the time of these channels, the likeliest first."""
    if table.time is not None:
        return [Candidate([table.time], sure=True)]
    ranks = {at: _rank(table, at) for at in range(len(table.names)) if at not in channels}
    found = [at for at, rank in ranks.items() if rank and table.fits(at, channels)]
    # Of a struct's field, the time is the one in the same struct.
    found.sort(key=lambda at: (-table.kinship(at, channels), -ranks[at]))
    return [Candidate(with_date(table, at), ranks[at] >= 3) for at in found]


def with_date(table: Table, column: int) -> list[int]:
    """A column; or, if it holds only a time of day or only a date, a pair that holds both."""
    dated = [at for at, name in enumerate(table.names) if _stem(name) == "date"]
    pairs = [(column, at) for at in (column - 1, column + 1, *dated)] + [(column + 1, column)]
    first = defaultdict(str, enumerate(table.first))
    for clock, date in pairs:
        if clock != date and is_clock(first[clock], dotted=True) and is_date(first[date]):
            return [clock, date]
    return [column]


def advances(table: Table, block: Block, time: Sequence[int]) -> bool:
    """Whether the values of a column that only may be the time behave as a clock's."""
    try:
        clock = read_clock(table, block, time, "s")
    except ValueError:
        return False
    steps = np.diff(clock.seconds)
    if not steps.any():
        return False
    if isinstance(clock.second, np.timedelta64):
        return bool(np.mean(steps < 0) < 0.1)
    if table.names[time[0]] == "T":  # A temperature may rise too, but not at one rate.
        return bool(np.mean(np.abs(steps / usual_step(steps) - 1) < 0.45) >= 0.9)
    return bool(np.mean(steps > 0) >= 0.9)


def read_clock(table: Table, block: Block, time: Sequence[int], unit: str | None) -> Clock:
    """The stamps of a time column. `unit` is that of numbers for which the file states none."""
    column = time[0]
    cells = stamps = block.cells[column]

    def where(at: int) -> str:
        return table.cell(block.rows[at], column)

    if cells.dtype.kind in "OU" and is_stamp(str(cells[0])):
        dates = block.cells[time[1]] if len(time) > 1 else None
        named_date = dates is None and "dat" in fold(table.names[column])
        stamps = from_text(cells, dates, named_date, where)
    elif cells.dtype.kind not in "mMi":
        stamps = as_numbers(cells, table.decimal, where)
    if not np.isfinite(stamps).all():
        at = int(np.isfinite(stamps).argmin())
        cause = "the time is missing" if pd.isna(cells[at]) else f"'{cells[at]}' is not a time"
        raise ValueError(f"{where(at)}: {cause}; {IGNORE}")
    if stamps.dtype.kind in "mM":
        second = np.timedelta64(10**9, "ns")
        return Clock((stamps - stamps[0]) / second, stamps[0], second, stated=True)
    stated = stated_unit(table, column)
    scale = SECONDS.get(stated) or SECONDS.get(unit or "") or _epoch_unit(stamps)
    return Clock((stamps - stamps[0]) * (scale or 1.0), stamps[0], 1 / (scale or 1), bool(scale))


def check_seconds(table: Table, block: Block, column: int, clock: Clock) -> None:
    """Refuse bare numbers that may be in another unit than seconds."""
    step, first = usual_step(np.diff(clock.seconds[:10_000])), abs(clock.first)
    # A device's uptime begins anywhere, and a slow logger's seconds on a whole step.
    on_a_step = first % step == 0
    if (
        stated_unit(table, column)
        or _stem(table.names[column]) == "date"
        or first > 100 * _EPOCH[0]
        or _counts_days(first, step)
        or (step >= _DOUBTFUL_STEP and not (on_a_step and _is_whole_minutes(step)))
        or (step >= 2 and not on_a_step)
    ):
        raise ValueError(
            f"{table.source}, row {block.rows[0]}: the unit of time column "
            f"{table.names[column]!r} is not known, and it steps by {step:g}; "
            "give time_unit='s', 'ms', 'us', 'ns', 'min', 'h' or 'd', or give dt"
        )


def _rank(table: Table, column: int) -> int:
    """How surely a column is the time, from 4 down to 0. Under 3, its values must show it."""
    name, unit = table.names[column], stated_unit(table, column)
    stamped = column < len(table.first) and is_stamp(table.first[column])
    if unit not in ("", *SECONDS) and _stem(name) in (None, "t") and not stamped:
        return 0
    if is_time_name(name) and (unit or not re.search(r"(^|\.)T$", name)):
        return 3 if _stem(name) == "date" else 4
    if stamped or any(map(_HINT.fullmatch, words(name))) or is_time_name(name):
        return 2
    return int(unit in SECONDS and (column == 0 or fold(name) in SECONDS))


def _evident(name: str) -> re.Match[str] | None:
    name = split_unit(name)[0].rstrip(".").rsplit(".", 1)[-1]
    # Ts is a sample time, and Td or Th a temperature; t_s and t_h are times.
    if len(words(name)) == 1 and re.fullmatch(f"t({_UNIT})", fold(name)):
        return None
    return _EVIDENT.fullmatch("".join(words(name)))


def _stem(name: str) -> str | None:
    match = _evident(name)
    return match[1] if match else None


def _epoch_unit(stamps: np.ndarray) -> float | None:
    """The unit in which stamps are recent times since 1970, and their step is a likely one."""
    for unit in 1.0, 1e-3, 1e-6, 1e-9:
        if _EPOCH[0] < stamps[0] * unit < _EPOCH[1]:
            step = usual_step(np.diff(stamps[:10_000])) * unit
            # An uptime in a finer unit passes through the same numbers, by much larger steps.
            return unit if not step >= 100 or _is_whole_minutes(step) else None
    return None


def _is_whole_minutes(step: float) -> bool:
    minutes = round(step / 60)
    return minutes > 0 and math.isclose(step, 60 * minutes, rel_tol=1e-3) and 1440 % minutes == 0


def _counts_days(first: float, step: float) -> bool:
    """Whether stamps are serial dates: in their range, and with a step that is round as days."""
    in_range = any(low < first < high for low, high in _SERIAL_DATES)
    return in_range and _is_round(step * _DAY) and not _is_round(step)


def _is_round(value: float) -> bool:
    return math.isclose(value, float(f"{value:.2g}"), rel_tol=1e-3)
