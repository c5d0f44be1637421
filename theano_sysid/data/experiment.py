"""Take checked, evenly sampled experiments out of one table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .cells import as_numbers
from .dataset import MAX_CHANNELS, check_samples
from .grid import Rows, on_even_grid
from .table import Block, Column, Table
from .timing import Candidate, advances, check_seconds, read_clock, time_candidates, with_date

_SUMMARY_ROWS = 6


class Options(NamedTuple):
    """How to read; see `read`. An uneven log gets the `preferred_dt` if that is near its own."""

    time: Column | bool | None = None
    time_unit: str | None = None
    dt: float | None = None
    split_gaps: bool = False
    empty_rows: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    group: str | None = None
    preferred_dt: float | None = None


class Experiments(NamedTuple):
    """A table's channels and time stamps, cut where time jumps, and what was done to them."""

    source: str
    input_names: list[str]
    output_names: list[str]
    u: list[np.ndarray]
    y: list[np.ndarray]
    notes: list[str]
    dt: float | None
    time: list[np.ndarray] | None = None
    time_name: str | None = None
    dates: Sequence[np.ndarray | None] = (None,)


def take_experiments(
    table: Table, inputs: Sequence[int], outputs: Sequence[int], options: Options
) -> Experiments:
    """Read these columns of a table."""
    channels = [*inputs, *outputs]
    _check_choice(table, inputs, outputs)
    candidates = _time_candidates(table, channels, options)
    if options.time is None and (joined := _on_one_clock(table, channels)):
        table, candidates = joined, [Candidate([len(table.names)], sure=True)]
    block = _gather(table, channels, [at for one in candidates for at in one.columns])
    block = _drop_empty(table, block, len(outputs) == len(table.names), options.empty_rows)
    if not len(block.rows):
        raise ValueError(f"{table.source} holds no samples")
    block = _drop_total(table, block, channels)
    time = next((at for at, sure in candidates if sure or advances(table, block, at)), [])
    u, y = _signal(table, block, inputs), _signal(table, block, outputs)
    _check_inputs_are_known(table, block, inputs, u, held=bool(time))
    for column in set(channels) - set(time):
        del block.cells[column]  # frees memory for the work on time
    names = [table.names[at] for at in inputs], [table.names[at] for at in outputs]
    found = Experiments(table.source, *names, [u], [y], list(table.notes), table.dt)
    return _timed(found, table, block, time, options) if time else found


def _check_choice(table: Table, inputs: Sequence[int], outputs: Sequence[int]) -> None:
    if (count := max(len(inputs), len(outputs))) > MAX_CHANNELS:
        raise ValueError(f"{count} channels were asked for; the limit is {MAX_CHANNELS} a side")
    channels = [*inputs, *outputs]
    for at in channels:
        if channels.count(at) > 1:
            raise ValueError(f"{table.source}: column {table.names[at]!r} is asked for twice")


def _time_candidates(table: Table, channels: Sequence[int], options: Options) -> list[Candidate]:
    if options.time is False or (options.time is None and table.dt is not None):
        return []
    if options.time is None:
        found = time_candidates(table, channels)
        if found and found[0].sure:
            return found[:1]
        return [one for one in found if one.sure or options.dt is None]
    given = table.find(options.time)
    if len(given) != 1:
        raise ValueError(f"{table.source}: time must be one column, not {options.time!r}")
    return [Candidate(with_date(table, given[0]), sure=True)]


def _on_one_clock(table: Table, channels: Sequence[int]) -> Table | None:
    """Variables that have time vectors of their own, as one table with a last column of time."""
    if table.arrays is None:
        return None
    own = [[one for one in time_candidates(table, [at]) if one.sure] for at in channels]
    if not all(own) or len({found[0].columns[0] for found in own}) < 2:
        return None
    return table.joined({at: found[0].columns[0] for at, found in zip(channels, own, strict=True)})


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
    return block.take(keep)


def _drop_total(table: Table, block: Block, channels: Sequence[int]) -> Block:
    """Drop a row of sums near the end, which may have no label, and the rows under it."""
    for end in range(max(10, len(block.rows) - _SUMMARY_ROWS), len(block.rows)):
        columns = [(block.cells[at][:end], block.cells[at][end]) for at in channels]
        # Small whole numbers may add up by chance, but then the sum does not stand out.
        stands_out = any(3 * np.abs(above[-1000:]).max() < abs(last) for above, last in columns)
        if stands_out and all(np.isclose(np.nansum(a), last, 1e-3, 0) for a, last in columns):
            table.notes.append(f"left out row {block.rows[end]}, a row of sums, and any under it")
            return block.take(slice(end))
    return block


def _signal(table: Table, block: Block, columns: Sequence[int]) -> np.ndarray:
    signal = np.empty((len(block.rows), len(columns)))
    for channel, column in enumerate(columns):
        signal[:, channel] = block.cells[column]
    if (infinite := np.isinf(signal)).any():
        at, channel = divmod(int(infinite.argmax()), len(columns))
        raise ValueError(f"{table.cell(block.rows[at], columns[channel])}: the value is infinite")
    return signal


def _check_inputs_are_known(
    table: Table, block: Block, inputs: Sequence[int], u: np.ndarray, held: bool
) -> None:
    """An input can be `held` over empty cells only where stamps show that time passed."""
    unknown = np.isnan(u).all(axis=0, keepdims=True) if held else np.isnan(u)
    if unknown.any():
        at, channel = divmod(int(unknown.argmax()), len(inputs))
        rule = "in every row" if held else "unless the log has a time column"
        raise ValueError(
            f"{table.cell(block.rows[at], inputs[channel])}: an input cannot be empty or NaN {rule}"
        )


def _timed(
    found: Experiments, table: Table, block: Block, time: Sequence[int], options: Options
) -> Experiments:
    """The rows as experiments on an even grid, by the stamps in the `time` columns."""
    clock, notes = read_clock(table, block, time, options.time_unit), found.notes
    if not clock.stated and options.dt:
        clock = clock.stepping_by(options.dt)
    elif not clock.stated and len(block.rows) > 1:
        check_seconds(table, block, time[0], clock)
    every_row = np.ones(len(block.rows), bool)
    experiments, dt, changes = on_even_grid(
        Rows(clock.seconds, found.u[0], found.y[0], block.rows, block.cells[time[0]], every_row),
        options.split_gaps,
        options.dt or options.preferred_dt,
        lambda row: table.cell(row, time[0]),
    )
    if not (clock.stated or options.dt) and (dt or 0) >= 2:
        notes = [*notes, f"took the numbers in {table.names[time[0]]!r} as seconds"]
    stamps = [run.written for run in experiments if run.written is not None]
    if len(stamps) < len(experiments):
        stamps = [clock.stamps(run.seconds) for run in experiments]
    return found._replace(
        u=[run.u for run in experiments],
        y=[run.y for run in experiments],
        notes=notes + changes,
        dt=dt if clock.stated else options.dt or dt,
        time=stamps,
        dates=[clock.dates(run.seconds) for run in experiments],
        time_name=table.names[time[0]],
    )
