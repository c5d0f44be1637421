"""Take checked, evenly sampled experiments out of one table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .cells import as_numbers
from .dataset import MAX_CHANNELS, check_samples
from .sampling import Sampling, find_sampling
from .table import Block, Column, Table
from .timing import IGNORE, as_seconds, find_time, may_be_temperature


class Options(NamedTuple):
    """How to treat time and empty rows; see `read`."""

    time: Column | bool | None
    dt: float | None
    split_gaps: bool
    empty_rows: str | None


class Experiments(NamedTuple):
    """A table's channels and time stamps, cut where time jumps."""

    source: str
    input_names: list[str]
    output_names: list[str]
    u: list[np.ndarray]
    y: list[np.ndarray]
    dt: float | None
    time: list[np.ndarray] | None
    time_name: str | None


def take_experiments(
    table: Table, inputs: Sequence[int], outputs: Sequence[int], options: Options
) -> Experiments:
    """Read these columns of a table."""
    channels = [*inputs, *outputs]
    _check_choice(table, inputs, outputs)
    time = _time_columns(table, channels, options.time)
    block = _gather(table, channels, time)
    block = _drop_empty(table, block, len(outputs) == len(table.names), options.empty_rows)
    if not len(block.rows):
        raise ValueError(f"{table.source} holds no samples")
    u, y = (
        _signal(table, block, inputs, missing=False),
        _signal(table, block, outputs, missing=True),
    )
    for column in set(channels) - set(time):
        del block.cells[column]  # frees memory for the work on time
    if time and options.time is None and _is_temperature(table, block, time[0]):
        time = []
    dt, jumps = _timing(table, block, time, options) if time else (table.dt, [])
    return Experiments(
        table.source,
        [table.names[at] for at in inputs],
        [table.names[at] for at in outputs],
        np.split(u, jumps),
        np.split(y, jumps),
        dt,
        np.split(block.cells[time[0]], jumps) if time else None,
        table.names[time[0]] if time else None,
    )


def _check_choice(table: Table, inputs: Sequence[int], outputs: Sequence[int]) -> None:
    if (count := max(len(inputs), len(outputs))) > MAX_CHANNELS:
        raise ValueError(f"{count} channels were asked for; the limit is {MAX_CHANNELS} a side")
    channels = [*inputs, *outputs]
    for at in channels:
        if channels.count(at) > 1:
            raise ValueError(f"{table.source}: column {table.names[at]!r} is asked for twice")


def _time_columns(table: Table, channels: Sequence[int], time: Column | bool | None) -> list[int]:
    if time is False:
        return []
    evident = find_time(table, channels) if table.dt is None else []
    if time is None:
        return evident
    given = table.find(time)
    if len(given) != 1:
        raise ValueError(f"{table.source}: time must be one column, not {time!r}")
    return evident if evident[:1] == given else given


def _gather(table: Table, channels: Sequence[int], time: Sequence[int]) -> Block:
    """All rows of these columns, the channels as numbers."""
    # With no column to read, the first still gives the number of rows.
    columns = list(dict.fromkeys([*channels, *time])) or [0]
    blocks, samples = [], 0
    for block in table.blocks(columns):
        samples += len(block.rows) - int(block.empty.sum())
        check_samples(samples, table.source)
        for column in channels:
            block.cells[column] = _numbers(table, block, column)
        blocks.append(block)
    if not blocks:
        raise ValueError(f"{table.source} holds no samples")
    return Block(
        {at: np.concatenate([block.cells.pop(at) for block in blocks]) for at in columns},
        np.concatenate([block.rows for block in blocks]),
        np.concatenate([block.empty for block in blocks]),
    )


def _numbers(table: Table, block: Block, column: int) -> np.ndarray:
    cells = block.cells[column]
    return as_numbers(cells, table.decimal, lambda at: table.cell(block.rows[at], column))


def _drop_empty(table: Table, block: Block, only_outputs: bool, empty_rows: str | None) -> Block:
    """Drop empty rows. Among outputs alone, they may as well be samples that were not measured."""
    if not block.empty.any():
        return block
    keep = ~block.empty
    inside = np.maximum.accumulate(keep) & np.maximum.accumulate(keep[::-1])[::-1]
    if empty_rows == "missing":
        keep = inside
    elif empty_rows is None and only_outputs and (doubtful := inside & block.empty).any():
        raise ValueError(
            f"{table.source}, row {block.rows[doubtful.argmax()]} is empty, which may mean a "
            "sample that was not measured: write NaN there or delete it, or give "
            "empty_rows='missing' or 'skip'"
        )
    cells = {column: values[keep] for column, values in block.cells.items()}
    return Block(cells, block.rows[keep], block.empty[keep])


def _signal(table: Table, block: Block, columns: Sequence[int], missing: bool) -> np.ndarray:
    signal = np.empty((len(block.rows), len(columns)))
    for channel, column in enumerate(columns):
        signal[:, channel] = block.cells[column]
    bad = np.isinf(signal) if missing else ~np.isfinite(signal)
    if bad.any():
        at, channel = divmod(int(bad.argmax()), len(columns))
        infinite = np.isinf(signal[at, channel])
        cause = "the value is infinite" if infinite else "an input cannot be empty or NaN"
        raise ValueError(f"{table.cell(block.rows[at], columns[channel])}: {cause}")
    return signal


def _is_temperature(table: Table, block: Block, column: int) -> bool:
    """Whether a column named T fails to advance as a clock does."""
    values = block.cells[column]
    if not may_be_temperature(table, column) or values.dtype.kind not in "iuf" or len(values) < 2:
        return False
    return not np.isfinite(values).all() or len(find_sampling(values).jumps) > len(values) / 10


def _timing(
    table: Table, block: Block, time: Sequence[int], options: Options
) -> tuple[float | None, list[int]]:
    """The sample time that the stamps give, and the samples at which to cut."""
    seconds, known = as_seconds(table, time, [block.cells[at] for at in time], block.rows)
    if len(seconds) < 2:
        return None, []
    if known is False and options.dt is None:
        raise ValueError(
            f"{table.source}: the unit of time column {table.names[time[0]]!r} is not known; "
            "put it in the header, as in 'time [ms]', or give dt"
        )
    sampling = find_sampling(seconds)
    if problem := _unevenness(sampling, seconds, options.split_gaps):
        at, cause = problem
        raise ValueError(f"{table.cell(block.rows[at], time[0])}: {cause}")
    # Bare numbers may count samples or ticks, so there a given dt is the better word.
    return sampling.dt if known or options.dt is None else None, sampling.jumps.tolist()


def _unevenness(sampling: Sampling, seconds: np.ndarray, split: bool) -> tuple[int, str] | None:
    """The first sample that cannot be taken as evenly spaced, and why."""
    dt, jumps, drift = sampling
    resample = f"resample the record, or {IGNORE}"
    if len(jumps):
        at = int(jumps[0])
        step = seconds[at] - seconds[at - 1]
        event = (
            f"time jumps by {step:g} s where the usual step is {dt:g} s"
            if step > 0
            else f"time runs backwards by {-step:g} s"
            if step < 0
            else "time stands still"
        )
        if np.isnan(dt) or len(jumps) > max(3, len(seconds) / 10):
            return at, f"{event}, and {len(jumps)} steps in all are uneven; {resample}"
        if not split:
            return at, f"{event}; give split_gaps=True to cut the record into experiments there"
    return None if drift is None else (drift, f"the sample rate changes near here; {resample}")
