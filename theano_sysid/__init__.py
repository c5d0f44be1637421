"""System identification with recurrent networks compiled from Aesara graphs.

>>> import theano_sysid as ts
>>> model = ts.fit(ts.read("rig.csv", inputs=["volt"], outputs=["speed"]))  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .control.mpc import MPC
    from .data.dataset import Dataset
    from .data.read import read
    from .identify import PoorFitWarning, fit
    from .model.model import ExtrapolationWarning, Model, load

__version__ = "0.1.0"
__all__ = [
    "MPC",
    "Dataset",
    "ExtrapolationWarning",
    "Model",
    "PoorFitWarning",
    "fit",
    "load",
    "read",
]

# Imported on first use: Aesara, Numba and pandas take over a second, which `--help` must not.
_HOMES = {
    "MPC": "control.mpc",
    "Dataset": "data.dataset",
    "ExtrapolationWarning": "model.model",
    "Model": "model.model",
    "PoorFitWarning": "identify",
    "fit": "identify",
    "load": "model.model",
    "read": "data.read",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
