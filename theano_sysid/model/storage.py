"""The model file: one versioned HDF5 file of arrays, numbers and text."""

import json
from dataclasses import asdict, fields
from typing import Any

import h5py
import numpy as np

from ..data.files import PathLike, open_hdf5, write_hdf5
from ..data.whitening import Whitening
from ..graphs.architecture import Architecture, Network
from ..graphs.delay import Delayed
from ..graphs.gated import Gru, Lstm
from ..graphs.physical import Physical
from ..graphs.residual import Ensemble, Residual
from ..graphs.rnn import Rnn
from ..graphs.trace import Trace
from .intervals import LEVELS, Coverage, Envelope, ErrorTable, Replicates
from .summary import Summary

FORMAT, VERSION = "theano_sysid.model", 2
_ARCHITECTURES = {
    kind.__name__.lower(): kind for kind in (Rnn, Gru, Lstm, Residual, Ensemble, Delayed, Physical)
}


def save(model: dict[str, Any], path: PathLike) -> None:
    """Write the fields of a `Model`."""
    horizons, quantiles, envelope = model["errors"]
    shifts, scales = model["replicates"] or Replicates({})
    with write_hdf5(path, FORMAT, VERSION) as file:
        texts = {
            "architecture": _describe(model["network"].architecture),
            "input_names": model["input_names"],
            "output_names": model["output_names"],
            "summary": asdict(model["summary"]),
        }
        for name, value in texts.items():
            file.attrs[name] = json.dumps(value, ensure_ascii=False)
        file.attrs["dt"] = model["dt"] or np.nan
        groups = {
            "weights": model["network"].weights,
            "whitening": model["whitening"]._asdict(),
            "errors": {"horizons": horizons, "quantiles": quantiles, "levels": LEVELS},
            "envelope": envelope._asdict() if envelope else {},
            "training": {"input_range": model["input_range"]},
            "replicates": shifts,
            "calibration": {"scales": np.atleast_1d(scales)},
            "coverage": model["coverage"]._asdict() if model["coverage"] else {},
        }
        for group, arrays in groups.items():
            for name, values in arrays.items():
                # Dead times are large matrices of zeros.
                filters = {"compression": "gzip"} if values.size else {}
                file.create_dataset(f"{group}/{name}", data=values, **filters)


def load(path: PathLike) -> dict[str, Any]:
    """Read the fields of a `Model`. Version 1 has no replicates, coverage or envelope."""
    with open_hdf5(path, FORMAT, VERSION, "fit the model again, or restore the file") as file:
        try:
            architecture = _rebuild(_text(file, "architecture"))
        except ValueError as error:
            raise KeyError(str(error)) from None
        m, p, shapes = architecture.inputs, architecture.outputs, architecture.shapes
        weights = {name: _array(file, f"weights/{name}", shape) for name, shape in shapes.items()}
        sizes = zip(Whitening._fields, (m, m, p, p), strict=True)
        horizons = file["errors/horizons"][()]
        quantiles = _array(file, "errors/quantiles", (len(horizons), len(LEVELS), p))
        shifts = {
            name: _array(file, f"replicates/{name}", (len(rows), *shapes[name]))
            for name, rows in file.get("replicates", {}).items()
        }
        coverage, envelope, calibration = (
            {name: values[()] for name, values in file.get(group, {}).items()}
            for group in ("coverage", "envelope", "calibration")
        )
        dt = float(file.attrs["dt"])
        return {
            "network": Network(architecture, weights),
            "whitening": Whitening(*(_array(file, f"whitening/{k}", (size,)) for k, size in sizes)),
            "input_names": tuple(_text(file, "input_names")),
            "output_names": tuple(_text(file, "output_names")),
            "dt": None if np.isnan(dt) else dt,
            "input_range": _array(file, "training/input_range", (2, m)),
            "errors": ErrorTable(horizons, quantiles, Envelope(**envelope) if envelope else None),
            "summary": Summary(**_text(file, "summary")),
            "replicates": Replicates(shifts, **calibration),
            "coverage": Coverage(**coverage) if coverage else None,
        }


def _describe(architecture: Architecture | Trace) -> dict[str, Any]:
    sizes = {field.name: getattr(architecture, field.name) for field in fields(architecture)}
    nested = {k: _describe(v) for k, v in sizes.items() if isinstance(v, Architecture | Trace)}
    return {"type": type(architecture).__name__.lower(), **sizes, **nested}


def _rebuild(description: dict[str, Any]) -> Any:
    if (name := description.pop("type")) == "trace":
        return Trace.from_lists(**description)
    kind = _ARCHITECTURES[name]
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
