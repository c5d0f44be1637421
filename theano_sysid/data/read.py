"""Read users' files and frames."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .dataset import DT_TOLERANCE, Dataset, check_samples, sample_time
from .experiment import Experiments, Options, take_experiments
from .files import check_readable
from .names import fold, split_unit
from .sheets import frame_table, is_workbook, parquet_table, sheet_table
from .stored import stored_tables
from .table import Column, Columns, MissingColumn, Table, as_list
from .text import text_table
from .timing import SECONDS
from .variables import mat_tables, numpy_table


class Log(NamedTuple):
    """A dataset, with each experiment's stamps in the files' own form if all have a time column."""

    data: Dataset
    time: list[np.ndarray] | None
    time_name: str | None
    dates: list[np.ndarray] | None = None


def read(
    source: Any,
    inputs: Columns = None,
    outputs: Columns = None,
    *,
    time: Column | bool | None = None,
    time_unit: str | None = None,
    dt: float | None = None,
    split_gaps: bool = False,
    empty_rows: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    group: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read a dataset from text, workbooks, Parquet, MATLAB, NumPy or our .h5 files, or frames.

    Uneven time goes onto an even grid, and the dataset's `notes` say what was done.

    Parameters
    ----------
    source
        A path or a frame, or a list of them for several experiments.
    inputs, outputs
        Columns by name or 0-based number. With no `inputs`, the system has none. Our own
        HDF5 files need neither.
    time
        The time column. By default one with an evident name, or a frame's time index.
        False ignores it.
    time_unit : {"ns", "us", "ms", "s", "min", "h", "d"}, optional
        The unit of stamps for which the file states none.
    dt
        Sample time in seconds. By default from the time column.
    split_gaps
        Begin a new experiment wherever time jumps, and not only after a long gap.
    empty_rows : {"skip", "missing"}, optional
        What an empty row means. Needed only when every column is an output.
    decimal : {".", ","}, optional
        The decimal mark. Needed only when the numbers leave it open.
    sheet
        The sheet of a workbook. Needed only when several hold numbers.
    group : {"train", "validation", "test"}, optional
        The split of one of the study's files; "train" by default.
    encoding
        That of a text file which is not UTF-8, UTF-16 or Windows-1252, such as "cp1251".

    Raises
    ------
    OSError
        If a file cannot be opened.
    ValueError
        If its content is wrong or ambiguous. The message names the row and column.
    """
    options = Options(time, time_unit, dt, split_gaps, empty_rows, decimal, encoding, sheet, group)
    return read_log(source, inputs, outputs, options).data


def read_log(
    source: Any, inputs: Columns, outputs: Columns, options: Options, need_outputs: bool = True
) -> Log:
    """Read as `read` does. Unless `need_outputs`, an output that a source lacks is all NaN."""
    options, inputs, outputs = _checked(options), as_list(inputs), as_list(outputs)
    parts: list[Experiments] = []
    for table in _tables(source, [*inputs, *outputs], options):
        if need_outputs:
            parts.append(take_experiments(table, *_channels(table, inputs, outputs), options))
        else:
            parts.append(_take_present(table, inputs, outputs, options))
        options = options._replace(preferred_dt=options.preferred_dt or parts[0].dt)
    _check_alike(parts)
    data = Dataset(
        [u for part in parts for u in part.u],
        [y for part in parts for y in part.y],
        _common_dt(parts, options.dt),
        parts[0].input_names,
        parts[0].output_names,
        [f"Reading {part.source}: {'; '.join(part.notes)}." for part in parts if part.notes],
    )
    if any(part.time is None for part in parts):
        return Log(data, None, None)
    time = [stamps for part in parts for stamps in part.time or ()]
    dates = [each for part in parts for each in part.dates if each is not None]
    return Log(data, time, parts[0].time_name, dates if len(dates) == len(time) else None)


def _take_present(
    table: Table, inputs: list[Column], outputs: list[Column], options: Options
) -> Experiments:
    """The inputs, and as many of the outputs as the table has beside them."""
    taken, present = table.find(inputs), {}
    for channel, output in enumerate(outputs):
        with suppress(MissingColumn):
            if (column := table.find(output)[0]) not in taken:
                present[channel] = column
    part = take_experiments(table, taken, list(present.values()), options)
    filled = [np.full((len(y), len(outputs)), np.nan) for y in part.y]
    for whole, y in zip(filled, part.y, strict=True):
        whole[:, list(present)] = y
    return part._replace(y=filled, output_names=list(map(str, outputs)))


def _checked(options: Options) -> Options:
    if options.empty_rows not in (None, "skip", "missing"):
        raise ValueError(f"empty_rows must be 'skip' or 'missing', not {options.empty_rows!r}")
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {options.decimal!r}")
    unit = None if options.time_unit is None else fold(str(options.time_unit))
    if unit not in (None, *SECONDS):
        raise ValueError(f"the time unit must be ns, us, ms, s, min, h or d, not {unit!r}")
    try:
        "".encode(options.encoding or "utf-8")
    except LookupError:
        raise ValueError(f"unknown encoding {options.encoding!r}") from None
    return options._replace(dt=sample_time(options.dt), time_unit=unit)


def _tables(source: Any, columns: list[Column], options: Options) -> Iterator[Table]:
    sources = source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise ValueError("there is no file to read: the list is empty")
    hints = [column for column in columns if isinstance(column, str)]
    for number, one in enumerate(sources):
        if isinstance(one, pd.DataFrame):
            yield frame_table(one, f"frame {number}" if len(sources) > 1 else "the frame")
        elif isinstance(one, str | os.PathLike):
            yield from _file_tables(os.path.expanduser(one), hints, options)
        else:
            raise ValueError(f"expected a path or a pandas frame, not {type(one).__name__}")


def _file_tables(path: str, hints: list[str], options: Options) -> list[Table]:
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(f"cannot read {path}: it is a folder, pipe or device, not a file")
    check_readable(path)
    if not os.path.getsize(path):
        raise ValueError(f"{path} is empty")
    match suffix := os.path.splitext(path)[1].lower():
        case ".h5" | ".hdf5":
            return stored_tables(path, options.group)
        case ".xlsx" | ".xlsm" | ".xls" if suffix != ".xls" or is_workbook(path):
            return [sheet_table(path, hints, options.decimal, options.sheet)]
        case ".parquet" | ".pq":
            return [parquet_table(path)]
        case ".mat":
            return mat_tables(path, hints)
        case ".npy" | ".npz":
            return [numpy_table(path)]
    return [text_table(path, hints, options.decimal, options.encoding)]


def _channels(
    table: Table, inputs: list[Column], outputs: list[Column]
) -> tuple[Sequence[int], Sequence[int]]:
    if outputs:
        return table.find(inputs), table.find(outputs)
    if table.outputs:
        return table.find(inputs) or table.inputs, table.outputs
    raise ValueError(f"name the outputs to read from {table.source}; {table.listing()}")


def _check_alike(parts: Sequence[Experiments]) -> None:
    """Refuse experiments whose channels are evidently in another order or another unit."""
    check_samples(sum(len(u) for part in parts for u in part.u), "the data")
    first, *others = ([*part.input_names, *part.output_names] for part in parts)
    folded = [fold(name) for name in first]
    for part, names in zip(parts[1:], others, strict=True):
        if len(names) != len(first) or any(
            _clash(fold(name), expected, folded)
            for name, expected in zip(names, folded, strict=True)
        ):
            raise ValueError(
                f"{part.source} gives the channels {', '.join(names)}, "
                f"but {parts[0].source} gives {', '.join(first)}"
            )


def _clash(name: str, expected: str, all_expected: Sequence[str]) -> bool:
    units = {split_unit(name)[1], split_unit(expected)[1]} - {""}
    return name != expected and (name in all_expected or len(units) > 1)


def _common_dt(parts: Sequence[Experiments], given: float | None) -> float | None:
    dt, origin = given, "the dt given is"
    for part in parts:
        if dt is None:
            dt, origin = part.dt, f"{part.source} every"
        elif part.dt is not None and not math.isclose(part.dt, dt, rel_tol=DT_TOLERANCE):
            raise ValueError(f"{part.source} is sampled every {part.dt:g} s, but {origin} {dt:g} s")
    return dt
