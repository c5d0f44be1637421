"""What a run leaves behind, in memory and as HDF5. Tables and figures need nothing else."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from theano_sysid.data.files import open_hdf5, write_hdf5

from .paper import METHOD_LABELS
from .tree import Entry, read_tree, units_of, write_tree

RESULTS_KIND, EXTRA_KIND, GRID_KIND = (f"theano_sysid.{k}" for k in ("results", "scores", "grid"))
VERSION = 2
LOSS_UNITS = "variance of the training output"
_RUNS, _CURVE, _RECORD = ("repetition",), ("repetition", "check"), ("sample", "channel")
GLOSSARY = {
    "seeds": Entry(_RUNS, "1", "the number of each repetition, which is the seed of its network"),
    "filtering_loss": Entry(_RUNS, LOSS_UNITS, "mean squared error on test samples 51 to N/2"),
    "inference_loss": Entry(_RUNS, LOSS_UNITS, "the same on the second half, in a free run"),
    "total_loss": Entry(_RUNS, LOSS_UNITS, "the same on both parts together"),
    "diverged": Entry(_RUNS, "1", "whether training left the finite numbers"),
    "updates": Entry(("check",), "updates", "when each point of the curves was taken"),
    "training_curve": Entry(_CURVE, LOSS_UNITS, "loss on the training windows"),
    "validation_curve": Entry(_CURVE, LOSS_UNITS, "total loss on the validation records"),
    "loss_by_sample": Entry(("sample",), LOSS_UNITS, "the shown seed's, over validation records"),
    "noise_floor": Entry(("loss",), LOSS_UNITS, "filtering, inference and total loss of the noise"),
    "weights": Entry(("row", "column"), "1", "of the shown seed, for whitened data"),
}


@dataclass(frozen=True)
class Provenance:
    """How a set of results was made."""

    settings: dict[str, Any]
    versions: dict[str, str]
    backend: str
    device: str
    workers: int
    wall_seconds: float
    jobs: int
    reused_jobs: int

    def to_tree(self) -> dict[str, Any]:
        return asdict(self) | {name: json.dumps(getattr(self, name)) for name in _AS_JSON}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        return cls(**_pick(cls, tree) | {name: json.loads(tree[name]) for name in _AS_JSON})


_AS_JSON = ("settings", "versions")


@dataclass(frozen=True)
class Scores:
    """One method's test losses on one system, an entry for each repetition."""

    seeds: np.ndarray
    filtering_loss: np.ndarray
    inference_loss: np.ndarray
    total_loss: np.ndarray
    diverged: np.ndarray
    models: list[str]

    def loss(self, name: str) -> np.ndarray:
        """The filtering, inference or total loss."""
        return getattr(self, f"{name}_loss")


@dataclass(frozen=True)
class MethodResults(Scores):
    """The scores; and of one run, what the figures draw and the weights."""

    shown_seed: int
    loss_by_sample: np.ndarray
    example_prediction: np.ndarray
    weights: dict[str, np.ndarray]
    # Empty for a method that is not trained by updates.
    curves: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class SystemResults:
    """Every method's results on one system."""

    system: str
    title: str
    inputs: list[str]
    outputs: list[str]
    dt: float
    test_mean_square: float
    noise_floor: np.ndarray
    whitening: np.ndarray
    example_u: np.ndarray
    example_y: np.ndarray
    methods: dict[str, MethodResults]
    provenance: Provenance

    def save(self, path: Path) -> None:
        """Write the HDF5 file, with a group for each method."""
        tree = asdict(self)
        del tree["provenance"]
        methods = tree.pop("methods")
        u, y = units_of(self.inputs), units_of(self.outputs)
        glossary = GLOSSARY | {
            "example_u": Entry(_RECORD, u, "the input of the first validation record"),
            "example_y": Entry(_RECORD, y, "its measured output"),
            "example_prediction": Entry(_RECORD, y, "the shown seed's prediction of example_y"),
            "whitening": Entry(("statistic", "channel"), f"{u}, {y}", "the means, then the scales"),
        }
        with write_hdf5(path, RESULTS_KIND, VERSION) as file:
            write_tree(file, tree | methods | self.provenance.to_tree(), glossary)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote."""
        with open_hdf5(path, RESULTS_KIND, VERSION, "run `make reproduce` to write it") as file:
            tree = read_tree(file)
            methods = {name: tree[name] for name in METHOD_LABELS if name in tree}
            if tree["format_version"] == 1:
                # All seeds shared their records, so the median one could be shown.
                for method in methods.values():
                    method["shown_seed"] = method.pop("median_seed")
            tree["methods"] = {name: MethodResults(**each) for name, each in methods.items()}
            return cls(**_pick(cls, tree | {"provenance": Provenance.from_tree(tree)}))


# Scores by system, then by method.
Sheet = dict[str, dict[str, Scores]]


@dataclass(frozen=True)
class Extra:
    """Scores from beyond the paper: a sheet for each point of a sweep."""

    sheets: dict[str, Sheet]
    test_mean_square: dict[str, float]
    provenance: Provenance

    def is_on_the_records_of(self, results: SystemResults) -> bool:
        """False if both scored this system, and on other test records, beyond rounding."""
        ours = self.test_mean_square.get(results.system, results.test_mean_square)
        return bool(np.isclose(ours, results.test_mean_square, rtol=1e-7, atol=0))

    def save(self, path: Path) -> None:
        """Write the HDF5 file, with scores under ``points/<point>/<system>/<method>``."""
        points = {
            label: {
                system: {method: _pick(Scores, vars(scores)) for method, scores in methods.items()}
                for system, methods in sheet.items()
            }
            for label, sheet in self.sheets.items()
        }
        tree = {"points": points, "test_mean_square": self.test_mean_square}
        with write_hdf5(path, EXTRA_KIND, VERSION) as file:
            write_tree(file, tree | self.provenance.to_tree(), GLOSSARY)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote."""
        with open_hdf5(path, EXTRA_KIND, VERSION, "delete it, then run `make extras`") as file:
            tree = read_tree(file)
            sheets = {
                label: {
                    system: {method: Scores(**scores) for method, scores in methods.items()}
                    for system, methods in sheet.items()
                }
                for label, sheet in tree["points"].items()
            }
            return cls(sheets, tree["test_mean_square"], Provenance.from_tree(tree))


@dataclass(frozen=True)
class Grid:
    """Losses by point, system, method, repetition and kind; `labels` names the first three."""

    labels: dict[str, list[str]]
    losses: np.ndarray
    provenance: Provenance

    def sheet(self, point: str) -> Sheet:
        by_system = self.losses[self.labels["point"].index(point)]
        return {
            system: dict(zip(self.labels["method"], map(_bare_scores, by_method), strict=True))
            for system, by_method in zip(self.labels["system"], by_system, strict=True)
        }

    def save(self, path: Path) -> None:
        dimensions = (*self.labels, "repetition", "loss")
        entry = Entry(dimensions, LOSS_UNITS, "filtering, inference and total test loss")
        tree = {"labels": self.labels, "losses": self.losses} | self.provenance.to_tree()
        with write_hdf5(path, GRID_KIND, VERSION) as file:
            write_tree(file, tree, {"losses": entry})

    @classmethod
    def load(cls, path: Path) -> Self:
        with open_hdf5(path, GRID_KIND, VERSION, "delete it, then run `make extras`") as file:
            tree = read_tree(file)
            return cls(tree["labels"], tree["losses"], Provenance.from_tree(tree))


def _bare_scores(losses: np.ndarray) -> Scores:
    filtering, inference, total = losses.T
    runs = len(losses)
    return Scores(np.arange(runs), filtering, inference, total, np.isinf(total), [""] * runs)


def _pick(record: type, tree: dict[str, Any]) -> dict[str, Any]:
    return {item.name: tree[item.name] for item in fields(record)}
