"""Tables made of the variables in MATLAB and NumPy files."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import h5py
import numpy as np

from . import dataset
from .files import parsing
from .names import fold
from .table import Table, table_of_arrays

_ELEMENT = re.compile(r"\{(\d+)\}")


class _Object(NamedTuple):
    """An instance of a MATLAB class, which is stored in a form that only MATLAB knows."""

    kind: str


def mat_tables(path: str, hints: Sequence[str]) -> list[Table]:
    """The vectors and matrices of a .mat file, those inside structs and cells too.

    Element 1 of a struct array is ``runs{1}``. If `hints` leave the element open, as in
    ``runs.u``, there is a table for each.
    """
    with parsing(path, "a MATLAB file"):
        if h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                variables = dict(_flattened(_from_hdf5(file)))
        else:
            variables = dict(_flattened(_from_version_5(path)))
    asked = {fold(hint).split("[")[0] for hint in hints} - set(map(fold, variables))
    endings = tuple(f".{name}" for name in asked)
    elements: dict[str, dict[str, Any]] = {}
    for name, value in variables.items():
        if element := _ELEMENT.search(name):
            elements.setdefault(element[1], {})[_ELEMENT.sub("", name, 1)] = value
    shared = {name: value for name, value in variables.items() if not _ELEMENT.search(name)}
    tables = [
        _table(f"{path}, element {number}", shared | own, first_row=1)
        for number, own in elements.items()
        if any(f".{fold(name)}".endswith(endings) for name in own)
    ]
    return tables or [_table(path, variables, first_row=1)]


def numpy_table(path: str) -> Table:
    """The vectors and matrices of an .npy or .npz file. Pickled objects are never loaded."""
    with parsing(path, "a NumPy file of plain arrays"):
        if zipfile.is_zipfile(path):
            with np.load(path, allow_pickle=False) as file:
                return _table(path, dict(_flattened(dict(file))), first_row=0)
        array = np.lib.format.open_memmap(path, "r")
    if array.dtype.names:
        return _table(path, dict(_flattened(array)), first_row=0)
    table = _table(path, {"column": array}, first_row=0)
    return replace(table, names=[f"column{at}" for at in range(len(table.names))])


def _from_version_5(path: str) -> dict[str, Any]:
    from scipy.io import matlab  # slow to import, and only this format needs it

    def named(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for name, value in fields.items():
            if isinstance(value, matlab.MatlabOpaque) and "_Class" in value.dtype.names:
                yield name, _Object(value["_Class"].item(0))
            elif isinstance(value, matlab.MatlabOpaque):  # As an older SciPy gives it.
                own_name, _, kind, _ = value.item(0)
                yield own_name.decode() or name, _Object(kind.decode())
            else:
                yield name, dict(named(value)) if isinstance(value, dict) else value

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An older SciPy names each object None, and warns of it.
        return dict(named(matlab.loadmat(path, simplify_cells=True)))


def _from_hdf5(node: h5py.Group | h5py.Dataset) -> Any:
    """A version 7.3 variable in the form that SciPy gives to an older one."""
    kind = node.attrs.get("MATLAB_class", b"")
    if "MATLAB_object_decode" in node.attrs:
        return _Object(kind.decode())
    if "MATLAB_empty" in node.attrs or "MATLAB_sparse" in node.attrs:
        return None
    if isinstance(node, h5py.Group):
        fields = {name: _from_hdf5(node[name]) for name in node if not name.startswith("#")}
        # The fields of a struct array are references, and have no class of their own.
        if fields and all(
            isinstance(value, list) and "MATLAB_class" not in node[name].attrs
            for name, value in fields.items()
        ):
            return [
                dict(zip(fields, one, strict=True)) for one in zip(*fields.values(), strict=True)
            ]
        return fields
    dataset.check_samples(max(node.shape, default=0), node.name)
    array = np.asarray(node).T  # MATLAB stores its arrays column first.
    if array.dtype == h5py.ref_dtype:
        return [_from_hdf5(node.file[reference]) for reference in array.flat]
    if kind == b"char":
        return "".join(map(chr, array.flat))
    return array["real"] + 1j * array["imag"] if array.dtype.names else array


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays and objects in a variable, by their paths."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = list(value.flat)
    elif isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, Mapping):
        for field, inner in value.items():
            if not field.startswith("__"):
                yield from _flattened(inner, f"{name}.{field}".lstrip("."))
        # Simulink's signals carry their own names.
        if isinstance(label := value.get("label"), str) and label and "values" in value:
            yield from _flattened(value["values"], re.sub(r"[^.]*$", "", name, count=1) + label)
    elif isinstance(value, list) and value:
        if all(isinstance(one, Mapping) and all(map(_is_scalar, one.values())) for one in value):
            # A struct for each sample.
            fields = {field: np.ravel([one[field] for one in value]) for field in value[0]}
            yield from _flattened(fields, name)
        else:
            for number, inner in enumerate(value):
                yield from _flattened(inner, f"{name}{{{number}}}")
    elif isinstance(value, _Object) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "biufcmM"
    ):
        yield name, value


def _is_scalar(value: Any) -> bool:
    return np.isscalar(value) or (isinstance(value, np.ndarray) and value.size == 1)


def _table(source: str, variables: Mapping[str, Any], first_row: int) -> Table:
    """A vector is a column. A matrix `m` gives m[0], m[1], ..., with its longer side as time."""
    columns, unread = {}, []
    for name, value in variables.items():
        if isinstance(value, _Object):
            unread.append(
                f"{name!r} is a MATLAB {value.kind} object, which only MATLAB can read: "
                "save its data as plain arrays"
            )
        elif (array := value.squeeze()).ndim == 1 and len(array):
            columns[name] = array
        elif array.ndim == 2:
            channels = array.T if array.shape[0] >= array.shape[1] else array
            columns.update({f"{name}[{at}]": channel for at, channel in enumerate(channels)})
        elif array.ndim > 2:
            unread.append(f"{name!r} has {array.ndim} axes, and only vectors and matrices are read")
    remark = "".join(f"; {one}" for one in unread[:3])
    if not columns:
        raise ValueError(f"{source} holds no vectors or matrices of numbers{remark}")
    table = table_of_arrays(source, list(columns), list(columns.values()), first_row)
    return replace(table, remark=remark)
