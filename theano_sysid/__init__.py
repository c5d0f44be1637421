"""System identification with recurrent networks compiled from Aesara graphs.

>>> import theano_sysid as ts
>>> model = ts.fit(ts.read("rig.csv", inputs=["volt"], outputs=["speed"]))  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import math
    from .control.mpc import MPC
    from .data.dataset import Dataset
    from .data.read import read
    from .equations.definition import Equations, Parameter
    from .identify import PoorFitWarning, fit
    from .model.model import ExtrapolationWarning, Model, load
    from .model.spectrum import frequency_response

__version__ = "0.2.0"
__all__ = [
    "MPC",
    "Dataset",
    "Equations",
    "ExtrapolationWarning",
    "Model",
    "Parameter",
    "PoorFitWarning",
    "fit",
    "frequency_response",
    "load",
    "math",
    "read",
]

# Imported on first use: Aesara, Numba and pandas take over a second, which `--help` must not.
_HOMES = {
    "MPC": "control.mpc",
    "Dataset": "data.dataset",
    "Equations": "equations.definition",
    "ExtrapolationWarning": "model.model",
    "Model": "model.model",
    "Parameter": "equations.definition",
    "PoorFitWarning": "identify",
    "fit": "identify",
    "frequency_response": "model.spectrum",
    "load": "model.model",
    "read": "data.read",
}


def __getattr__(name: str) -> Any:
    if name == "math":
        return import_module(".math", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
