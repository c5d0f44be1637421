"""Simulated records as HDF5 files."""

from collections.abc import Mapping
from typing import Any

from theano_sysid.data.files import PathLike, open_hdf5, write_hdf5

from ..tree import Entry, units_of, write_array
from .experiment import Records, Split

KIND, VERSION = "theano_sysid.records", 1
_SPLITS = ("train", "validation", "test")
_MEANINGS = {"u": "the input", "y": "the measured output", "y_clean": "the output without noise"}


def save_records(path: PathLike, records: Records, attributes: Mapping[str, Any]) -> None:
    """Write a group for each split, with ``dt`` and `attributes` at the root."""
    with write_hdf5(path, KIND, VERSION) as file:
        file.attrs.update({**attributes, "dt": records.dt})
        for split in _SPLITS:
            for name, values in getattr(records, split)._asdict().items():
                channels = attributes.get("inputs" if name == "u" else "outputs", ())
                entry = Entry(("record", "sample", "channel"), units_of(channels), _MEANINGS[name])
                write_array(file, f"{split}/{name}", values, entry)


def load_records(path: PathLike) -> Records:
    """Read what `save_records` wrote."""
    with open_hdf5(path, KIND, VERSION, "write it again with `make data`") as file:
        train, validation, test = (
            Split(*(file[split][name][()] for name in Split._fields)) for split in _SPLITS
        )
        return Records(train, validation, test, float(file.attrs["dt"]))
