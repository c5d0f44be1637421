"""What an HDF5 file holds, as text."""

from pathlib import Path

import h5py
import numpy as np

from theano_sysid.data.files import check_readable, one_line

from .results import RESULTS_KIND, SystemResults
from .tables import LossTable
from .tree import heading, outline


def describe(path: Path, name: str | None) -> str:
    """The dataset or group of this `name`; without one, the whole file, its table first."""
    check_readable(path, "; `make reproduce` writes the records and the results")
    try:
        with h5py.File(path) as file:
            if name and name not in file:
                raise ValueError(f"{path} has no {name}; leave the name out to see what it holds")
            item, has_table = file[name or "/"], file.attrs.get("format") == RESULTS_KIND
            lines = _values(item) if isinstance(item, h5py.Dataset) else outline(item)
    except (OSError, KeyError, RuntimeError) as error:
        cause = f"{path} is damaged or not HDF5 ({one_line(error)})"
        raise ValueError(f"{cause}; run `make reproduce`") from None
    if has_table and not name:
        results = SystemResults.load(path)
        table = LossTable(results.system, results.title, results.methods, results.noise_floor)
        lines = [table.heading, "", table.markdown(), "", *lines]
    return "\n".join(lines)


def _values(dataset: h5py.Dataset) -> list[str]:
    """A line for each index of the first dimension, which `numpy.loadtxt` reads back."""
    rows = np.atleast_1d(dataset[()])
    return [f"# {heading(dataset)}", *(" ".join(map(str, np.ravel(row))) for row in rows)]
