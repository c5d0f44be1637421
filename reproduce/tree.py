"""Nested dictionaries as HDF5: arrays are datasets, dictionaries groups, the rest attributes."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import h5py
import numpy as np

# A dataset of at most so many numbers is shown in an outline, and is not worth compressing.
_FEW = 32


class Entry(NamedTuple):
    """What a dataset holds. `dimensions` names its axes, and a unit of "1" marks a pure number."""

    dimensions: tuple[str, ...]
    units: str
    description: str


def units_of(channels: Iterable[str]) -> str:
    """From names such as ``force (N)``."""
    return ", ".join(name.partition("(")[2].removesuffix(")") or "1" for name in channels)


def write_array(group: h5py.Group, name: str, values: np.ndarray, entry: Entry | None) -> None:
    filters = {"shuffle": True, "compression": "gzip"} if values.size > _FEW else {}
    dataset = group.create_dataset(name, data=values, **filters)
    if entry:
        dataset.attrs.update(description=entry.description, units=entry.units)
        for dimension, label in zip(dataset.dims, entry.dimensions, strict=False):
            dimension.label = label


def write_tree(group: h5py.Group, tree: Mapping[str, Any], glossary: Mapping[str, Entry]) -> None:
    """Write `tree`, and describe each dataset whose name, or whose group's, is in `glossary`."""
    inherited = glossary.get(group.name.rpartition("/")[2])
    for name, value in tree.items():
        if isinstance(value, Mapping):
            write_tree(group.create_group(name, track_order=True), value, glossary)
        elif isinstance(value, np.ndarray):
            write_array(group, name, value, glossary.get(name, inherited))
        else:
            group.attrs[name] = value


def read_tree(group: h5py.Group) -> dict[str, Any]:
    """Read what `write_tree` wrote."""
    tree = {name: np.asarray(value).tolist() for name, value in group.attrs.items()}
    for name in group:
        item = group[name]
        tree[name] = read_tree(item) if isinstance(item, h5py.Group) else item[()]
    return tree


def outline(item: h5py.Group | h5py.Dataset, indent: str = "") -> list[str]:
    """List the attributes, groups and datasets under `item`, with the values of small ones."""
    lines = [f"{indent}@{name} = {np.asarray(v).tolist()}" for name, v in item.attrs.items()]
    for name in item:
        child = item[name]
        if isinstance(child, h5py.Group):
            lines += [f"{indent}{name}/", *outline(child, indent + "  ")]
        else:
            lines.append(f"{indent}{name}  {heading(child)}")
            if 0 < child.size <= _FEW:
                lines.append(f"{indent}  = {' '.join(f'{v:.4g}' for v in np.ravel(child))}")
    return lines


def heading(dataset: h5py.Dataset) -> str:
    """Its type, its dimensions with their sizes, its units and its description."""
    sizes = zip(dataset.dims, dataset.shape, strict=True)
    shape = ", ".join(f"{dimension.label} {size}".strip() for dimension, size in sizes)
    units = dataset.attrs.get("units", "1")
    parts = [f"{dataset.dtype} ({shape})", f"in {units}" * (units != "1")]
    return "  ".join(filter(None, [*parts, dataset.attrs.get("description")]))
