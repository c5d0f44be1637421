"""Fixed gains with which a fitted model runs as a predictor."""

import numpy as np
from scipy.linalg import solve_discrete_are

from .kalman import smooth
from .poles import spectral_radius
from .statespace import PRIOR_VARIANCE, Records, StateSpace

_MOMENT_SAMPLES = 20_000
_SETTLING_STEPS = 2000
# Without some process noise, relative to the prior, an integrator would never be corrected.
_LEAST_NOISE = 1e-12


def state_moments(model: StateSpace, u: Records, y: Records) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and covariance of the smoothed states, on a bounded part of the records."""
    stride = sum(map(len, y)) // _MOMENT_SAMPLES + 1
    records = list(zip(u, y, strict=True))[::stride]
    x = np.concatenate(
        [smooth(model, *(s[:_MOMENT_SAMPLES] for s in record)) for record in records]
    )
    return x.mean(axis=0), np.atleast_2d(np.cov(x, rowvar=False, bias=True))


def predictor_gains(
    model: StateSpace, y: Records, steps: int, *, u: Records | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gains of ``x⁺ = A x + B u + b + K (measured * (y - ŷ))``, started at ``x = 0``.

    Parameters
    ----------
    model : StateSpace
    y : sequence of ndarray, shape (samples, outputs)
        The training outputs. The gains are the best for channels that go missing as often.
    steps : int
        How many measurements get a gain of their own, while a wide prior narrows.
    u : sequence of ndarray, optional
        The training inputs, to measure the spread of the states. Without them the states are
        taken to be white, as `fit_linear` leaves them.

    Returns
    -------
    gains : ndarray, shape (steps, order, outputs)
    steady : ndarray, shape (order, outputs)
        The gain from then on. ``A - steady @ C`` is stable if ``(A, C)`` is detectable.
    """
    spread = np.eye(model.order)
    if u is not None:
        mean, covariance = state_moments(model, u, y)
        spread = covariance + np.outer(mean, mean)
        spread += 1e-4 * np.diag(spread.diagonal()) + _LEAST_NOISE * np.eye(model.order)
    model = model._replace(Q=model.Q + _LEAST_NOISE * spread)
    together = _mask_moments(y)
    gains, P = np.empty((steps, *model.C.T.shape)), PRIOR_VARIANCE * spread
    for t in range(steps):
        gains[t], P = _riccati_step(model, P, together)
    return gains, _steady_gain(model, P, together)


def steady_gain(
    A: np.ndarray, C: np.ndarray, Q: np.ndarray, R: np.ndarray, y: Records
) -> np.ndarray:
    """The last result of `predictor_gains`, for white states."""
    none = np.zeros(0)
    return predictor_gains(StateSpace(A, none, C, none, none, none, Q, R, none, none), y, 0)[1]


def _mask_moments(y: Records) -> np.ndarray:
    """Return how often each pair of outputs is measured together, ``E[m m']``."""
    masks = ((~np.isnan(record)).astype(float) for record in y)
    return np.asarray(sum(mask.T @ mask for mask in masks)) / sum(map(len, y))


def _riccati_step(
    model: StateSpace, P: np.ndarray, together: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    A, C, rates = model.A, model.C, together.diagonal()
    CPC = C @ P @ C.T
    S = together * (CPC + model.R)
    # S is singular if a channel is never measured, or repeats another without noise.
    K = np.linalg.lstsq(S, (A @ P @ C.T * rates).T, rcond=None)[0].T
    # A P A' + Q - K S K', as a sum of terms that stay positive under rounding.
    L = A - K * rates @ C
    scatter = (together - np.outer(rates, rates)) * CPC + together * model.R
    P = L @ P @ L.T + K @ scatter @ K.T + model.Q
    return K, (P + P.T) / 2


def _steady_gain(model: StateSpace, P: np.ndarray, together: np.ndarray) -> np.ndarray:
    always = np.ones(together.shape)
    try:
        P = solve_discrete_are(model.A.T, model.C.T, (model.Q + model.Q.T) / 2, model.R)
    except (np.linalg.LinAlgError, ValueError):
        P = _settle(model, P, always)
    K = _riccati_step(model, _settle(model, P, together), together)[0]
    if spectral_radius(model.A - K @ model.C) < 1:
        return K
    # Gains for channels that take turns can overshoot when all are measured at once.
    return _riccati_step(model, P, always)[0]


def _settle(model: StateSpace, P: np.ndarray, together: np.ndarray) -> np.ndarray:
    """Iterate the Riccati recursion until it converges, or is seen to diverge."""
    for _ in range(_SETTLING_STEPS):
        previous, P = P, _riccati_step(model, P, together)[1]
        if np.abs(P - previous).max() <= 1e-9 * P.max() or P.max() > 1e12:
            break
    return P
