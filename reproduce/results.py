"""What a run leaves behind, in memory and as HDF5. Tables and figures need nothing else."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from theano_sysid.data.files import open_hdf5, write_hdf5

from .paper import METHOD_LABELS
from .tree import read_tree, write_tree

RESULTS_KIND, EXTRA_KIND, VERSION = "theano_sysid.results", "theano_sysid.scores", 1
GLOSSARY = {
    "seeds": "the seed of each run; a deterministic method has one run",
    "filtering_loss": "(seeds,) whitened mean squared error on test samples 51 to N/2",
    "inference_loss": "(seeds,) the same on the second half, with no measurement fed back",
    "total_loss": "(seeds,) the same on both parts together",
    "diverged": "(seeds,) whether training left the finite numbers",
    "updates": "(checks,) the update at which each point of the curves was taken",
    "training_curve": "(seeds, checks) loss on the training windows",
    "validation_curve": "(seeds, checks) total loss on the validation records",
    "loss_by_sample": "(samples,) median seed's loss, averaged over the validation records",
    "example_prediction": "(samples, outputs) median seed's prediction of example_y",
    "example_u": "(samples, inputs) the first validation record, in physical units",
    "example_y": "(samples, outputs) its measured outputs",
    "noise_floor": "(filtering, inference, total) test loss of the noise-free output",
    "whitening": "(mean, scale) of each input, then each output; the weights act on whitened data",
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
    """One method's test losses on one system, an entry for each seed."""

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
    """The scores, what the figures draw, and the weights of the median seed."""

    median_seed: int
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
        with write_hdf5(path, RESULTS_KIND, VERSION) as file:
            write_tree(file, tree | methods | self.provenance.to_tree(), GLOSSARY)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote."""
        with open_hdf5(path, RESULTS_KIND, VERSION, "run `make reproduce` to write it") as file:
            tree = read_tree(file)
            tree["methods"] = {m: MethodResults(**tree[m]) for m in METHOD_LABELS if m in tree}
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
        """Whether both were scored on the same test records, to rounding."""
        ours = self.test_mean_square.get(results.system, np.nan)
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


def _pick(record: type, tree: dict[str, Any]) -> dict[str, Any]:
    return {item.name: tree[item.name] for item in fields(record)}
