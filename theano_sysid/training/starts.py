"""Where the training of a residual model begins."""

import numpy as np
from scipy.linalg import block_diag, null_space

from ..data.dataset import Dataset
from ..linear import StateSpace, predictor_gains
from ..linear.gains import state_moments
from .observers import Network, blank, from_linear

# After how many measurements each ramp of a learned starting gain ends.
_KNOTS = np.array([2, 5, 12, 30, 100])


def _knots(data: Dataset) -> np.ndarray:
    """The ramps end early in a record, so that training also meets the gain that is left."""
    return _KNOTS ** np.clip(np.log(max(map(len, data.y)) / 8) / np.log(_KNOTS[-1]), 0.5, 1)


def linear_start(model: StateSpace, data: Dataset, integrating: bool) -> Network:
    """A fitted linear model. If `integrating`, its first state integrates and feeds no other."""
    if integrating:
        model = _integrator_first(model, data)
    # A few ramps cannot follow the sharp first gains of a filter that trusts its measurements.
    wary = model._replace(
        Q=model.Q + 1e-4 * np.eye(model.order), R=model.R + 1e-2 * np.eye(data.outputs)
    )
    return from_linear(wary, *predictor_gains(wary, data.y, int(_KNOTS[-1])), _knots(data))


def _integrator_first(model: StateSpace, data: Dataset) -> StateSpace:
    """Change to a basis that begins with the integrator's eigenvector; the rest stays white."""
    along = np.linalg.svd(model.A - np.eye(model.order))[2][-1:]
    rows = np.vstack([along, null_space(along).T])
    covariance = rows @ state_moments(model, data.u, data.y)[1] @ rows.T
    variances, axes = np.linalg.eigh(covariance[1:, 1:])
    to_new = block_diag(1, (axes / np.sqrt(np.maximum(variances, 1e-12))).T) @ rows
    to_old = np.linalg.inv(to_new)
    A = to_new @ model.A @ to_old
    A[:, 0] = np.eye(model.order)[0]
    return model._replace(
        A=A, B=to_new @ model.B, b=to_new @ model.b, C=model.C @ to_old,
        Q=to_new @ model.Q @ to_new.T,
    )  # fmt: skip


def plain_start(data: Dataset, order: int, step: float, integrator_step: float | None) -> Network:
    """A start that knows nothing: slow leaky states, of which the first are the outputs.

    With an `integrator_step`, the first state sums that share of the second.
    """
    network = blank(data.inputs, data.outputs, order, 0, _knots(data))
    A, C = (1 - step / 2) * np.eye(order), np.eye(data.outputs, order)
    K = 0.3 * C.T
    if integrator_step:
        A[0, :2], K[1, 0] = (1, integrator_step), min(0.02 / integrator_step, 3)
    network.weights.update(A=A, C=C, K=K)
    return network
