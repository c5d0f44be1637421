"""Refitting a model to its free-run error, by repeated linear least squares.

EM stalls as the process noise tends to zero; there, the likelihood is this error. A free run is
linear in ``B, D, b, d`` and the first state. Feeding the model's own output back as one more
input, ``A + L C``, lets the same regression move the poles: a Gauss–Newton step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .kalman import free_run, outputs, state_drive
from .poles import PoleRule
from .statespace import Records, StateSpace, with_ones

# Each segment has its own first state. Their length bounds the memory.
_SEGMENT = 2**15
_ERROR_FLOOR = 1e-14
_DAMPINGS = 10.0 ** np.arange(-14, 3, 2)


class _Run(NamedTuple):
    """A free run over one segment, from the first state that fits best."""

    signals: np.ndarray  # [C x, u, 1]
    errors: np.ndarray  # NaN where not measured


class _Fit(NamedTuple):
    model: StateSpace
    runs: list[_Run]
    weights: np.ndarray  # of each output: one over its root mean square error
    cost: float  # the logarithm of the mean square error, averaged over the measurements


def fit_output_error(
    model: StateSpace,
    u: Records,
    y: Records,
    rule: PoleRule,
    steps: int,
    stop: Callable[[], bool],
) -> StateSpace:
    """Lower the free-run error of a model that obeys ``rule``. ``Q`` and ``R`` are untouched."""
    segments = _segments(u, y)
    # A gain that is statistically nothing, or that no user would notice.
    negligible = max(0.1 / sum(record.size for record in y), 2e-5)
    fit, lightest = _evaluate(model, segments, np.ones(len(model.d))), 2
    for _ in range(steps):
        if stop() or not np.isfinite(fit.cost):
            break
        propose = _proposer(fit, rule)
        for level in range(lightest, len(_DAMPINGS)):
            trial = _evaluate(propose(_DAMPINGS[level]), segments, fit.weights)
            if trial.cost < fit.cost or stop():
                break
        lightest = max(level - 1, 0)
        gain = fit.cost - trial.cost
        if gain > 0:
            fit = trial
        if not gain > negligible:
            break
    return fit.model


def fit_drift(model: StateSpace, u: Records, y: Records) -> StateSpace:
    """Refit the part of ``b`` that feeds an integrator, where any error grows without bound."""
    fit = _evaluate(model, _segments(u, y), np.ones(len(model.d)))
    normal, n = _normal_equations(fit), model.order
    last = n * fit.runs[0].signals.shape[1]
    offset, direction = slice(last - n, last), _integrator_vectors(model)[1]
    drift = direction @ normal[offset, -1] / (direction @ normal[offset, offset] @ direction)
    return model._replace(b=model.b + drift * direction) if np.isfinite(drift) else model


def _integrator_vectors(model: StateSpace) -> tuple[np.ndarray, np.ndarray]:
    """Return the left and right eigenvectors of the pole at 1."""
    left, _, right = np.linalg.svd(model.A - np.eye(model.order))
    return left[:, -1], right[-1]


def _segments(u: Records, y: Records) -> list[tuple[np.ndarray, np.ndarray]]:
    return [
        (inputs[start : start + _SEGMENT], measured[start : start + _SEGMENT])
        for inputs, measured in zip(u, y, strict=True)
        for start in range(0, len(measured), _SEGMENT)
    ]


def _evaluate(
    model: StateSpace, segments: list[tuple[np.ndarray, np.ndarray]], weights: np.ndarray
) -> _Fit:
    transients = _transients(model, max(len(y) for _, y in segments))
    runs = [_best_run(model, u, y, transients[:, : len(y)], weights) for u, y in segments]
    errors = np.concatenate([run.errors for run in runs])
    missing = np.isnan(np.concatenate([y for _, y in segments]))
    counts = len(errors) - missing.sum(axis=0)
    variances = (np.where(missing, 0, errors) ** 2).sum(axis=0) / counts.clip(1) + _ERROR_FLOOR
    return _Fit(model, runs, variances**-0.5, counts @ np.log(variances) / counts.sum())


def _transients(model: StateSpace, samples: int) -> np.ndarray:
    """Return ``C Aᵗ``, shaped (outputs, samples, order)."""
    rest = np.zeros((samples, model.order))
    return np.array([free_run(model.A.T, rest, row, samples) for row in model.C])


def _best_run(
    model: StateSpace, u: np.ndarray, y: np.ndarray, transients: np.ndarray, weights: np.ndarray
) -> _Run:
    x = free_run(model.A, state_drive(model, u), np.zeros(model.order), len(u))
    errors, missing = y - outputs(model, x, u), np.isnan(y)
    design = (transients * (~missing * weights).T[:, :, None]).reshape(-1, model.order)
    target = (np.where(missing, 0, errors) * weights).T.ravel()
    decay = (transients @ _solve(design.T @ design, design.T @ target, _DAMPINGS[0])).T
    return _Run(with_ones(x @ model.C.T + decay, u), errors - decay)


def _solve(gram: np.ndarray, right: np.ndarray, damping: float) -> np.ndarray:
    """Return NaN where the damping is lost in rounding, so that a heavier one is tried."""
    scale = np.abs(gram.diagonal())
    damped = gram + np.diag(damping * (scale + 1e-8 * scale.max()) + 1e-200)
    try:
        return np.linalg.solve(damped, right)
    except np.linalg.LinAlgError:
        return np.full(right.shape, np.nan)


def _normal_equations(fit: _Fit) -> np.ndarray:
    """Return the Gram matrix of [regressors, error], with each first state eliminated."""
    model, (p, n), q = fit.model, fit.model.C.shape, fit.runs[0].signals.shape[1]
    size = (n + p) * q + 1
    transients = _transients(model, max(len(run.errors) for run in fit.runs))
    total = np.zeros((size, size))
    for signals, errors in fit.runs:
        gram, samples = np.zeros((n + size, n + size)), len(errors)
        for i, row in enumerate(model.C):
            # The transposed system gives, in one run, the effect of a signal through every state.
            through_states = [
                free_run(model.A.T, np.outer(signal, row), np.zeros(n), samples)
                for signal in signals.T
            ]
            design = np.hstack([transients[i, :samples], *through_states, signals, errors[:, [i]]])
            design[np.isnan(errors[:, i])] = 0.0
            used = np.r_[: n + n * q, n + (n + i) * q : n + (n + i + 1) * q, -1]
            gram[np.ix_(used, used)] += fit.weights[i] ** 2 * (design.T @ design)
        total += gram[n:, n:] - gram[n:, :n] @ _solve(gram[:n, :n], gram[:n, n:], _DAMPINGS[0])
    return total


def _proposer(fit: _Fit, rule: PoleRule) -> Callable[[float], StateSpace]:
    """Return the function from a damping to the next model."""
    model, (p, n) = fit.model, fit.model.C.shape
    normal = _normal_equations(fit)
    gram, slope = normal[:-1, :-1], normal[:-1, -1]
    pole_shift = np.zeros(len(slope))
    if rule.kind == "integrating":
        left, right = _integrator_vectors(model)
        pole_shift[: n * p] = np.outer(model.C @ right, left).ravel()

    def propose(damping: float) -> StateSpace:
        step, correction = _solve(gram, np.column_stack([slope, pole_shift]), damping).T
        if pole_shift @ correction > 0:
            step = step - correction * (pole_shift @ step) / (pole_shift @ correction)
        if not np.isfinite(step).all():
            return model
        q = len(step) // (n + p)
        F, G = step[: n * q].reshape(q, n).T, step[n * q :].reshape(p, q)
        A, B, b = model.A + F[:, :p] @ model.C, model.B + F[:, p:-1], model.b + F[:, -1]
        C, D, d = model.C + G[:, :p] @ model.C, model.D + G[:, p:-1], model.d + G[:, -1]
        return rule.enforce(model._replace(A=A, B=B, C=C, D=D, b=b, d=d))

    return propose
