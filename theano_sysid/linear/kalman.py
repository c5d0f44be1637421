"""The Kalman filter and smoother, block by block, so that memory stays bounded."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .kernels import filter_block, run_block, smooth_block
from .statespace import Records, StateSpace, dense

_BLOCK_ENTRIES = 2**20


class Filtered(NamedTuple):
    """One block of the filter. Its sample ``t`` uses the matrices at ``slots[t]``."""

    rows: slice
    states: np.ndarray  # (samples + 1, n), each predicted from the samples before it
    errors: np.ndarray  # (samples, p), zero where not measured
    slots: np.ndarray
    covariances: np.ndarray
    gains: np.ndarray
    precisions: np.ndarray
    next_covariance: np.ndarray
    log_likelihood: float


class Smoothed(NamedTuple):
    """One block of the smoother. Its sample ``t`` uses the matrices at ``slots[t]``.

    Given the whole record, the process noise ``w[t]`` has mean ``Q @ gradients[t]``, covariance
    ``Q - Q @ curvatures[slot] @ Q``, and covariance ``-Q @ couplings[slot]`` with the state.
    """

    rows: slice
    states: np.ndarray
    gradients: np.ndarray
    slots: np.ndarray
    covariances: np.ndarray
    curvatures: np.ndarray
    couplings: np.ndarray
    log_likelihood: float


def kalman_predict(model: StateSpace, u: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Predict each output of one record from the measurements before it.

    Parameters
    ----------
    model : StateSpace
    u : ndarray, shape (samples, inputs)
    y : ndarray, shape (samples, outputs)
        The model runs open loop where this is NaN.

    Returns
    -------
    ndarray, shape (samples, outputs)
    """
    y_hat = np.empty(y.shape)
    for block in _filtered_blocks(model, u, y):
        y_hat[block.rows] = outputs(model, block.states[:-1], u[block.rows])
    return y_hat


def log_likelihood(model: StateSpace, u: Records, y: Records) -> float:
    """Return the log-density of the measured outputs of all records."""
    records = zip(u, y, strict=True)
    return sum(b.log_likelihood for record in records for b in _filtered_blocks(model, *record))


def settled_gain(model: StateSpace, samples: int = 300) -> np.ndarray:
    """Return the gain of the predictor after so many measurements."""
    u, y = (np.zeros((samples, channels)) for channels in model.D.shape[::-1])
    block = _filter(model, u, y, slice(None), model.x0, model.P0)
    return block.gains[block.slots[-1]].copy()


def smooth(model: StateSpace, u: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the mean of each state, shaped ``(samples, order)``, given one whole record."""
    return np.concatenate([block.states for block in smoothed_blocks(model, u, y)][::-1])


def smoothed_blocks(model: StateSpace, u: np.ndarray, y: np.ndarray) -> Iterator[Smoothed]:
    """Smooth one record, and yield its blocks from the last to the first."""
    n, p = model.order, y.shape[1]
    # Keep only the prior of each block, and filter the block again on the way back.
    priors = []
    for block in _filtered_blocks(model, u, y):
        priors.append((block.rows, block.states[0].copy(), block.covariances[0].copy()))
    At, Ct = dense(model.A.T), dense(model.C.T)
    gradient, curvature = np.zeros(n), np.zeros((n, n))
    for rows, x, P in reversed(priors):
        if rows != block.rows:
            block = _filter(model, u, y, rows, x, P)
        samples = len(block.errors)
        gradients, slots = np.empty((samples + 1, n)), np.empty(samples, np.int64)
        gradients[-1] = gradient
        matrices = np.empty((3, samples, n, n))
        filtered = block.errors, block.slots, block.covariances, block.gains, block.precisions
        results = curvature, gradients, block.states, slots, *matrices
        smooth_block(At, Ct, *filtered, *results, np.empty((4, n, n)), np.empty((n, p)))
        gradient = gradients[0]
        covariances, curvatures, couplings = matrices[:, : slots[0] + 1]
        means = block.states[:-1], gradients[1:]
        yield Smoothed(rows, *means, slots, covariances, curvatures, couplings, block[-1])


def outputs(model: StateSpace, x: np.ndarray, u: np.ndarray) -> np.ndarray:
    """Return ``C x + D u + d`` for every sample."""
    return np.dot(x, model.C.T) + np.dot(u, model.D.T) + model.d


def state_drive(model: StateSpace, u: np.ndarray) -> np.ndarray:
    """Return ``B u + b`` for every sample."""
    return np.dot(u, model.B.T) + model.b


def free_run(A: np.ndarray, drive: np.ndarray, x0: np.ndarray) -> np.ndarray:
    """Return the states of ``x⁺ = A x + drive``."""
    x = dense(np.vstack([x0, drive[:-1]]))
    run_block(dense(A), x)
    return x


def _filtered_blocks(model: StateSpace, u: np.ndarray, y: np.ndarray) -> Iterator[Filtered]:
    if y.shape[1:] != model.d.shape or u.shape != (len(y), model.B.shape[1]):
        raise ValueError(
            f"u of shape {u.shape} and y of shape {y.shape} do not suit a model with "
            f"{model.B.shape[1]} inputs and {len(model.d)} outputs"
        )
    length = _BLOCK_ENTRIES // max(*model.C.shape, 4) ** 2 + 1
    x, P = model.x0, model.P0
    for start in range(0, len(y), length):
        block = _filter(model, u, y, slice(start, start + length), x, P)
        x, P = block.states[-1].copy(), block.next_covariance
        yield block


def _filter(
    model: StateSpace, u: np.ndarray, y: np.ndarray, rows: slice, x: np.ndarray, P: np.ndarray
) -> Filtered:
    target = dense(y[rows] - np.dot(u[rows], model.D.T) - model.d)
    (samples, p), n = target.shape, model.order
    states, errors = np.empty((samples + 1, n)), np.empty((samples, p))
    states[0], P, slots = x, dense(P).copy(), np.empty(samples, np.int64)
    covariances, gains, precisions = (np.empty((samples, *s)) for s in [(n, n), (n, p), (p, p)])
    system = map(dense, (model.A, model.C, model.Q, model.R, state_drive(model, u[rows])))
    results = states, errors, slots, covariances, gains, precisions
    scratch = np.empty((3, n, n)), np.empty((3, n, p)), np.empty((p, n))
    return Filtered(rows, *results, P, filter_block(*system, target, P, *results, *scratch))
