"""Tables made of the variables in MATLAB and NumPy files."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import h5py
import numpy as np

from . import dataset
from .files import parsing
from .table import Table, table_of_arrays

_NOT_NUMBERS = (b"char", b"cell", b"string")


def mat_table(path: str) -> Table:
    """The vectors and matrices of a .mat file, those inside structs too."""
    with parsing(path, "a MATLAB file"):
        if h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                variables = dict(_numeric(file))
        else:
            from scipy.io import loadmat  # slow to import, and only this format needs it

            variables = dict(_numeric(loadmat(path, simplify_cells=True)))
    return _table(path, variables, first_row=1)


def npz_table(path: str) -> Table:
    """The vectors and matrices of an .npz file. Pickled objects are never loaded."""
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not an .npz file, or is cut off")
    with parsing(path, "an .npz file of plain arrays"), np.load(path, allow_pickle=False) as file:
        variables = {name: np.asarray(file[name]) for name in file.files}
    return _table(path, variables, first_row=0)


def _numeric(group: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in group.items():
        if name.startswith(("__", "#")):
            continue
        if isinstance(value, Mapping):
            yield from _numeric(value, f"{prefix}{name}.")
        elif isinstance(value, h5py.Dataset):
            attrs = value.attrs
            if attrs.get("MATLAB_class") not in _NOT_NUMBERS and "MATLAB_empty" not in attrs:
                dataset.check_samples(max(value.shape, default=0), name)
                # MATLAB stores its arrays column first.
                yield prefix + name, np.asarray(value).T
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            yield prefix + name, value


def _table(path: str, variables: Mapping[str, np.ndarray], first_row: int) -> Table:
    """A vector is a column. A matrix `m` gives m[0], m[1], ..., with its longer side as time."""
    columns = {}
    for name, array in variables.items():
        array = array.squeeze()
        if array.ndim == 1:
            columns[name] = array
        elif array.ndim == 2:
            channels = array.T if array.shape[0] >= array.shape[1] else array
            columns.update({f"{name}[{at}]": channel for at, channel in enumerate(channels)})
    if not columns:
        raise ValueError(f"{path} holds no vectors or matrices of numbers")
    return table_of_arrays(path, list(columns), list(columns.values()), first_row)
