"""Linear state-space identification: N4SID, the Kalman filter and smoother, and EM.

Data arrive whitened, as one ``(samples, channels)`` array for each record. ``u`` may have no
columns, and NaN in ``y`` means not measured.
"""

from .em import em_step
from .fit import LinearFit, fit_linear, refit
from .gains import predictor_gains
from .kalman import kalman_predict, log_likelihood, smooth
from .limits import MAX_ORDER
from .statespace import StateSpace
from .subspace import Subspace, n4sid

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
