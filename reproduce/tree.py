"""Nested dictionaries as HDF5: arrays are datasets, dictionaries groups, the rest attributes."""

from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np


def write_tree(group: h5py.Group, tree: Mapping[str, Any], glossary: Mapping[str, str]) -> None:
    """Write `tree`, and describe each dataset whose name is in the `glossary`."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            write_tree(group.create_group(name, track_order=True), value, glossary)
        elif isinstance(value, np.ndarray):
            dataset = group.create_dataset(
                name, data=value, fletcher32=True, shuffle=True, compression="gzip"
            )
            if name in glossary:
                dataset.attrs["description"] = glossary[name]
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
    """List the attributes, groups and datasets under `item`, a line each."""
    lines = [f"{indent}@{name} = {np.asarray(v).tolist()}" for name, v in item.attrs.items()]
    for name in item:
        child = item[name]
        if isinstance(child, h5py.Group):
            lines += [f"{indent}{name}/", *outline(child, indent + "  ")]
        else:
            about = "; ".join(map(str, child.attrs.values()))
            lines.append(f"{indent}{name}  {child.dtype} {child.shape}  {about}".rstrip())
    return lines
