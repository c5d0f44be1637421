"""Records in our own HDF5 files: a saved `Dataset`, or the study's simulated data."""

from __future__ import annotations

from dataclasses import replace

import h5py

from .dataset import Dataset, check_samples
from .files import PathLike, open_hdf5, write_hdf5
from .table import Table, table_of_arrays

FORMAT = "theano_sysid.records"
VERSION = 1
_EXPERIMENTS = "experiments"


def save_dataset(dataset: Dataset, path: PathLike) -> None:
    """Write a dataset, atomically, to an HDF5 file that `read` takes back whole.

    Experiment ``i`` is the group ``experiments/i``, with `u` and `y` shaped
    ``(samples, channels)``. The names and `dt` are attributes of the file.
    """
    with write_hdf5(path, FORMAT, VERSION) as file:
        if dataset.dt is not None:
            file.attrs["dt"] = dataset.dt
        file.attrs.create("input_names", dataset.input_names, dtype=h5py.string_dtype())
        file.attrs.create("output_names", dataset.output_names, dtype=h5py.string_dtype())
        for number, (u, y) in enumerate(zip(dataset.u, dataset.y, strict=True)):
            group = file.create_group(f"{_EXPERIMENTS}/{number}")
            group.create_dataset("u", data=u, fletcher32=bool(u.size))
            group.create_dataset("y", data=y, fletcher32=True)


def stored_tables(path: str, group: str | None) -> list[Table]:
    """One table for each stored experiment, which knows its inputs, outputs and `dt`."""
    data = _load(path, group)
    names = [*data.input_names, *data.output_names]
    return [
        replace(
            table_of_arrays(f"{path}, experiment {number}", names, [*u.T, *y.T]),
            dt=data.dt,
            inputs=range(data.inputs),
            outputs=range(data.inputs, len(names)),
        )
        for number, (u, y) in enumerate(zip(data.u, data.y, strict=True))
    ]


def _load(path: str, group: str | None) -> Dataset:
    with open_hdf5(path, FORMAT, VERSION) as file:
        if group is None:
            group = _EXPERIMENTS if _EXPERIMENTS in file else "train"
        if group not in file:
            raise ValueError(f"{path} has no group {group!r}; its groups are {', '.join(file)}")
        stored = file[group]
        if group == _EXPERIMENTS:
            parts = [stored[str(number)] for number in range(len(stored))]
            check_samples(sum(len(part["y"]) for part in parts), path)
            u, y = ([part[side][()] for part in parts] for side in "uy")
        else:
            check_samples(stored["y"].shape[0] * stored["y"].shape[1], path)
            u, y = stored["u"][()], stored["y"][()]
        attrs = file.attrs
        return Dataset(u, y, attrs.get("dt"), attrs.get("input_names"), attrs.get("output_names"))
