"""theano-sysid simulate"""

import sys
import warnings
from argparse import Namespace

import numpy as np
import pandas as pd

from ..data.files import atomic_path
from ..data.read import Log
from ..model.model import Model, load
from ..report.evaluation import default_init
from .files import BINARY_TABLES, HDF5, check_output, read_files
from .messages import tell

_FORMULA_MARKS = ("=", "+", "-", "@")


def run(options: Namespace) -> None:
    path = None if options.out == "-" else options.out
    if path is not None:
        check_output(path, [options.model, *options.files], "CSV", BINARY_TABLES + HDF5)
    model = load(options.model)
    # Outputs are needed only if the user names them.
    log = read_files(options, model, need_outputs=bool(options.outputs))
    init = default_init(log.data.u) if options.init is None else options.init
    starts = [y[:init] for y in log.data.y]
    table = _table(model, log, starts, options.interval)
    if not options.quiet:
        tell(_origin(model, starts))
    if path is None:
        table.to_csv(sys.stdout, index=False, na_rep="NaN", lineterminator="\n")
        return
    with atomic_path(path) as temporary:
        separator = "\t" if path.lower().endswith(".tsv") else ","
        table.to_csv(temporary, sep=separator, index=False, na_rep="NaN", compression=None)
    if not options.quiet:
        print(f"Saved {path}")


def _origin(model: Model, starts: list[np.ndarray]) -> str:
    measured = ~np.isnan(np.concatenate(starts)).all(axis=0)
    if not measured.any():
        return "No measured output sets the state: the run starts from the mean training state."
    names = ", ".join(name for name, used in zip(model.output_names, measured, strict=True) if used)
    rows = max(map(len, starts))
    return f"The first {rows} rows of {names} set the state (--init); the rest is a free run."


def _table(model: Model, log: Log, starts: list[np.ndarray], level: float | None) -> pd.DataFrame:
    runs = list(zip(log.data.u, starts, strict=True))
    series = {"": np.concatenate([model.simulate(*run) for run in runs])}
    if not np.isfinite(series[""]).all():
        warnings.warn("the run diverges: some outputs are infinite or NaN", stacklevel=1)
    if level is not None:
        bounds = np.concatenate([model.simulate_interval(*run, level) for run in runs], axis=1)
        series["_low"], series["_high"] = bounds
    columns = _leading_columns(log) + [
        (name + ending, values[:, channel])
        for channel, name in enumerate(model.output_names)
        for ending, values in series.items()
    ]
    table = pd.DataFrame({at: values for at, (_, values) in enumerate(columns)})
    return table.set_axis([_as_text(name) for name, _ in columns], axis=1)


def _leading_columns(log: Log) -> list[tuple[str, np.ndarray]]:
    columns = []
    if len(log.data.u) > 1:
        lengths = [len(u) for u in log.data.u]
        columns.append(("experiment", np.repeat(np.arange(len(lengths)), lengths)))
    if log.time is not None:
        stamps = pd.concat(map(pd.Series, log.time)).to_numpy()
        columns.append((str(log.time_name), stamps))
    return columns


def _as_text(name: str) -> str:
    """A name that a spreadsheet will not take for a formula, nor for the end of a row."""
    name = " ".join(name.split())
    return f"'{name}" if name.startswith(_FORMULA_MARKS) else name
