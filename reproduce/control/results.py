"""What the swing-up leaves behind, in memory and as HDF5."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from theano_sysid.data.files import open_hdf5, write_hdf5

from ..results import LOSS_UNITS
from ..tree import Entry, read_tree, write_tree

KIND, VERSION = "theano_sysid.control", 1
SYSTEM, FILE = "cart_pole", "control.h5"
# Success is within UPRIGHT radians for the last BALANCED_SAMPLES of SAMPLES, on the track.
SAMPLES, BALANCED_SAMPLES, UPRIGHT = 500, 100, 0.2
_TRIALS = ("trial", "sample")
_GLOSSARY = {
    "horizons": Entry(("horizon",), "samples", "how far ahead the forecasts look"),
    "forecast_loss": Entry(("horizon",), LOSS_UNITS, "mean squared error on the test records"),
    "succeeded": Entry(("trial",), "1", "whether the pole ended upright, the cart on its track"),
    "position": Entry(_TRIALS, "m", "the cart's true position; NaN after it left the track"),
    "angle": Entry(_TRIALS, "rad", "the pole's true angle from upright"),
    "force": Entry(_TRIALS, "N", "the controller's input"),
}


@dataclass(frozen=True)
class Controlled:
    """One model's forecasts, and the trials under its controller.

    `method` is as `fit` takes it, and `fit_seconds` the processor time of all its threads.
    """

    method: str
    model: str
    fit_seconds: float
    forecast_loss: np.ndarray
    succeeded: np.ndarray
    position: np.ndarray
    angle: np.ndarray
    force: np.ndarray


@dataclass(frozen=True)
class ControlResults:
    """Every model's results. `controller` holds the MPC's arguments as text.

    Trial i has the seed ``first_seed + i``.
    """

    dt: float
    track: float
    controller: str
    horizons: np.ndarray
    noise_floor: float
    methods: dict[str, Controlled]
    first_seed: int = 0

    def save(self, path: Path) -> None:
        with write_hdf5(path, KIND, VERSION) as file:
            write_tree(file, {"swing_up": asdict(self)}, _GLOSSARY)

    @classmethod
    def load(cls, path: Path) -> Self:
        with open_hdf5(path, KIND, VERSION, "run `make control` to write it") as file:
            tree = read_tree(file["swing_up"])
            methods = {name: Controlled(**part) for name, part in tree.pop("methods").items()}
            return cls(**tree, methods=methods)
