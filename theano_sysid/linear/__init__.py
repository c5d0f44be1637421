"""Linear state-space identification: N4SID, the Kalman filter and smoother, and EM.

Data arrive whitened, as one ``(samples, channels)`` array for each record. ``u`` may have no
columns, and NaN in ``y`` means not measured.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .em import em_step
from .gains import predictor_gains
from .kalman import kalman_predict, log_likelihood, smooth
from .limits import MAX_ORDER
from .statespace import StateSpace
from .subspace import Subspace, n4sid

if TYPE_CHECKING:
    from ..select.baseline import LinearFit, fit_linear, refit

__all__ = [
    "MAX_ORDER",
    "LinearFit",
    "StateSpace",
    "Subspace",
    "em_step",
    "fit_linear",
    "kalman_predict",
    "log_likelihood",
    "n4sid",
    "predictor_gains",
    "refit",
    "smooth",
]


def __getattr__(name: str) -> Any:
    # These run the search, which stands above this package.
    if name in ("LinearFit", "fit_linear", "refit"):
        return getattr(import_module("..select.baseline", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
