"""From arguments to the columns of files, and checks on where results go."""

import os
import re
import warnings
from argparse import Namespace
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..data.dataset import Dataset
from ..data.experiment import Options
from ..data.files import check_writable, refuse_overwrite
from ..data.read import Log, read_log
from ..data.table import MissingColumn

if TYPE_CHECKING:
    from ..model.model import Model

TEXT_TABLES = (".csv", ".tsv", ".txt", ".dat", ".lvm")
_PACKED = (".gz", ".bz2", ".xz")
BINARY_TABLES = (".xlsx", ".xlsm", ".xls", ".parquet", ".pq", ".mat", ".npy", ".npz", *_PACKED)
HDF5 = (".h5", ".hdf5")
# A comma inside brackets belongs to a unit.
_COMMA = re.compile(r",(?![^\[(]*[\])])")


def read_files(options: Namespace, model: "Model | None" = None, need_outputs: bool = True) -> Log:
    """The samples and columns that the options name. A `model` gives the default columns."""
    log = _read_columns(options, model, need_outputs)
    if options.samples:
        time, dates = (
            column and [part for stamps in column if len(part := stamps[options.samples])]
            for column in (log.time, log.dates)
        )
        log = log._replace(data=log.data[options.samples], time=time, dates=dates)
    if options.resample:
        data = log.data.resample(options.resample)
        rows = [np.arange(len(y)) * options.resample / log.data.dt for y in data.y]
        time, dates = (each and list(map(_stamps_at, each, rows)) for each in (log.time, log.dates))
        log = log._replace(data=data, time=time, dates=dates)
    if model is None:
        return log
    inputs = _as_model_names(log.data.input_names, model.input_names)
    outputs = _as_model_names(log.data.output_names, model.output_names)
    data = Dataset(log.data.u, log.data.y, log.data.dt, inputs, outputs, log.data.notes)
    for note in data.notes:
        warnings.warn(note, stacklevel=1)
    return log._replace(data=model.matching(data))


def _stamps_at(stamps: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if stamps.dtype.kind in "iuf" and not np.allclose(rows, np.rint(rows), rtol=0):
        return np.interp(rows, np.arange(len(stamps)), stamps)
    return stamps[np.rint(rows).astype(int)]


def _read_columns(options: Namespace, model: "Model | None", need_outputs: bool) -> Log:
    inputs, outputs = (model.input_names, model.output_names) if model else ((), ())
    given = {name: value for name, value in vars(options).items() if name in Options._fields}
    settings = Options(**given)._replace(preferred_dt=model.dt) if model else Options(**given)

    def attempt(spell: Callable[[list[str]], list[str]]) -> Log:
        u = spell(options.inputs) if options.inputs else inputs
        y = spell(options.outputs) if options.outputs else outputs
        return read_log(options.files, u, y, settings, need_outputs)

    try:
        return attempt(_split)
    except MissingColumn as error:
        missing = error
    if any("," in word for word in [*(options.inputs or ()), *(options.outputs or ())]):
        try:
            return attempt(list)  # The comma may be part of a name.
        except MissingColumn:
            pass
    for side, names in ("inputs", inputs), ("outputs", outputs):
        if missing.column in names and not getattr(options, side):
            hint = f"give --{side} with the columns that stand for the model's {', '.join(names)}"
            raise ValueError(f"{missing}; {hint}")
    raise missing


def _split(words: list[str]) -> list[str]:
    return [name.strip() for word in words for name in _COMMA.split(word) if name.strip()]


def _as_model_names(given: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[str, ...]:
    """A name like column0 tells a place in one file, so another file's columns go in order."""
    places = all(re.fullmatch(r"column\d+", name) for name in wanted)
    return wanted if places and len(given) == len(wanted) else given


def check_output(path: str, sources: Sequence[str], kind: str, unfit: Collection[str]) -> None:
    """Refuse, before any work, a path that cannot or must not be written.

    A name with an `unfit` suffix is most likely a slip, and that of a file with the user's data.
    """
    refuse_overwrite(path, sources)
    if (suffix := os.path.splitext(path)[1].lower()) in unfit:
        raise ValueError(f"cannot write {path}: the result is {kind}, not a {suffix} file")
    check_writable(path)
