"""The model file: one versioned HDF5 file of arrays, numbers and text."""

import json
from dataclasses import asdict, fields
from typing import Any

import h5py
import numpy as np

from ..data.files import PathLike, open_hdf5, write_hdf5
from ..data.whitening import Whitening
from ..graphs.architecture import Architecture
from ..graphs.residual import Ensemble, Residual
from ..graphs.rnn import Rnn
from ..training.observers import Network
from .intervals import LEVELS, ErrorTable
from .model import Model
from .summary import Summary

FORMAT, VERSION = "theano_sysid.model", 1
_ARCHITECTURES = {kind.__name__.lower(): kind for kind in (Rnn, Residual, Ensemble)}


def save(model: Model, path: PathLike) -> None:
    with write_hdf5(path, FORMAT, VERSION) as file:
        texts = {
            "architecture": _describe(model.network.architecture),
            "input_names": model.input_names,
            "output_names": model.output_names,
            "summary": asdict(model.summary),
        }
        for name, value in texts.items():
            file.attrs[name] = json.dumps(value, ensure_ascii=False)
        file.attrs["dt"] = model.dt or np.nan
        groups = {
            "weights": model.network.weights,
            "whitening": model.whitening._asdict(),
            "errors": model.errors._asdict() | {"levels": LEVELS},
            "training": {"input_range": model.input_range},
        }
        for group, arrays in groups.items():
            for name, values in arrays.items():
                # A checksum makes a flipped bit an error, not another model.
                file.create_dataset(f"{group}/{name}", data=values, fletcher32=values.size > 0)


def load(path: PathLike) -> Model:
    """Open a file that `Model.save` wrote, on any device."""
    with open_hdf5(path, FORMAT, VERSION, "fit the model again, or restore the file") as file:
        architecture = _rebuild(_text(file, "architecture"))
        m, p = architecture.inputs, architecture.outputs
        weights = {k: _array(file, f"weights/{k}", s) for k, s in architecture.shapes.items()}
        sizes = zip(Whitening._fields, (m, m, p, p), strict=True)
        horizons = file["errors/horizons"][()]
        quantiles = _array(file, "errors/quantiles", (len(horizons), len(LEVELS), p))
        dt = float(file.attrs["dt"])
        return Model(
            Network(architecture, weights),
            Whitening(*(_array(file, f"whitening/{name}", (size,)) for name, size in sizes)),
            tuple(_text(file, "input_names")),
            tuple(_text(file, "output_names")),
            None if np.isnan(dt) else dt,
            _array(file, "training/input_range", (2, m)),
            ErrorTable(horizons, quantiles),
            Summary(**_text(file, "summary")),
        )


def _describe(architecture: Architecture) -> dict[str, Any]:
    sizes = {field.name: getattr(architecture, field.name) for field in fields(architecture)}
    nested = {k: _describe(v) for k, v in sizes.items() if isinstance(v, Architecture)}
    return {"type": type(architecture).__name__.lower(), **sizes, **nested}


def _rebuild(description: dict[str, Any]) -> Architecture:
    kind = _ARCHITECTURES[description.pop("type")]
    # Sizes are printed into kernels, so nothing but whole numbers may come out of a file.
    sizes: dict[str, Any] = {
        name: _rebuild(value) if isinstance(value, dict) else value
        for name, value in description.items()
        if isinstance(value, dict | int)
    }
    return kind(**sizes)


def _text(file: h5py.File, name: str) -> Any:
    try:
        return json.loads(file.attrs[name])
    except ValueError:
        raise KeyError(f"{name} is not JSON") from None


def _array(file: h5py.File, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if file[name].shape != shape:
        raise KeyError(f"{name} has shape {file[name].shape}, not {shape}")
    return file[name][()]
