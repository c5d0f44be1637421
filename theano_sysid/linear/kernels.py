"""The recursions over time, as plain loops for Numba. Callers allocate the results.

Covariances do not depend on the measured values, and they converge. Each kernel therefore fills
a new *slot* only while they still change, and notes the slot that each sample uses.
"""

import math

from numba import njit
from numpy import ndarray

from ..compiler.machine_code import cached_njit

# Sums may be reordered, so that they vectorise. NaN keeps its meaning.
_OPTIONS = {
    "error_model": "numpy", "fastmath": {"contract", "reassoc"}, "no_cfunc_wrapper": True,
    "_nrt": False,
}  # fmt: skip
_kernel = cached_njit(nogil=True, **_OPTIONS)
_inner = njit(no_cpython_wrapper=True, **_OPTIONS)

_TOLERANCE = 1e-10
# Added to decaying signals, which would otherwise end as slow denormal numbers.
_TINY = 1e-100


@_inner
def _add_product(out: ndarray, keep: float, sign: float, a: ndarray, b: ndarray) -> None:
    """Set ``out = keep * out + sign * a @ b.T``, where ``keep`` is 0 or 1."""
    rows, columns = len(a), len(b)
    # Two rows by two columns at a time halves the loads. An odd last one is computed twice.
    for i in range(0, rows, 2):
        i1 = min(i + 1, rows - 1)
        for j in range(0, columns, 2):
            j1 = min(j + 1, columns - 1)
            s00 = s01 = s10 = s11 = 0.0
            for k in range(a.shape[1]):
                s00 += a[i, k] * b[j, k]
                s01 += a[i, k] * b[j1, k]
                s10 += a[i1, k] * b[j, k]
                s11 += a[i1, k] * b[j1, k]
            s00, s01, s10, s11 = sign * s00, sign * s01, sign * s10, sign * s11
            if keep:
                s00, s01 = s00 + out[i, j], s01 + out[i, j1]
                s10, s11 = s10 + out[i1, j], s11 + out[i1, j1]
            out[i, j], out[i, j1], out[i1, j], out[i1, j1] = s00, s01, s10, s11


@_inner
def _assign(out: ndarray, source: ndarray) -> None:
    """Set ``out = source.T``."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = source[j, i]


@_inner
def _advance(current: ndarray, following: ndarray) -> bool:
    """Overwrite a covariance with its symmetrised successor. Return whether it has converged."""
    converged = True
    for i in range(len(current)):
        for j in range(i + 1):
            value = 0.5 * (following[i, j] + following[j, i])
            scale = abs(following[i, i] * following[j, j])
            change = value - current[i, j]
            converged &= change * change <= _TOLERANCE * _TOLERANCE * scale + _TINY
            current[i, j] = current[j, i] = value
    return converged


@_inner
def _invert_measured(S: ndarray, y: ndarray, t: int) -> float:
    """Invert the part of ``S`` measured at ``t``, zero the rest, and return log det(2π S)."""
    p = len(S)
    log_det = 0.0
    for k in range(p):
        if math.isnan(y[t, k]):
            for j in range(p):
                S[k, j] = S[j, k] = 0.0
            continue
        pivot = S[k, k]
        log_det += math.log(2 * math.pi * pivot)
        S[k, k] = 1.0
        for j in range(p):
            S[k, j] /= pivot
        for i in range(p):
            if i != k:
                factor = S[i, k]
                S[i, k] = 0.0
                for j in range(p):
                    S[i, j] -= factor * S[k, j]
    return log_det


@_kernel
def filter_block(
    A: ndarray,
    C: ndarray,
    Q: ndarray,
    R: ndarray,
    drive: ndarray,
    y: ndarray,
    P: ndarray,
    x: ndarray,
    errors: ndarray,
    slots: ndarray,
    covariances: ndarray,
    gains: ndarray,
    precisions: ndarray,
    squares: ndarray,
    talls: ndarray,
    CP: ndarray,
) -> float:
    """Filter ``x⁺ = A x + drive + w``, ``y = C x + v`` from ``x[0]``; return the log-likelihood.

    ``P`` is advanced in place. The last three arguments are scratch space.
    """
    p, n = C.shape
    L, LP, following = squares[0], squares[1], squares[2]
    Ct, APC, KR = talls[0], talls[1], talls[2]
    _assign(Ct, C)
    slot, converged, log_det, deviance = -1, False, 0.0, 0.0
    for t in range(len(y)):
        for i in range(p):
            converged = converged and math.isnan(y[t, i]) == math.isnan(y[t - 1, i])
        if not converged:
            slot += 1
            K, S = gains[slot], precisions[slot]
            _assign(covariances[slot], P)
            _add_product(CP, 0.0, 1.0, C, P)
            _assign(S, R)
            _add_product(S, 1.0, 1.0, CP, C)
            log_det = _invert_measured(S, y, t)
            _add_product(APC, 0.0, 1.0, A, CP)
            _add_product(K, 0.0, 1.0, APC, S)
            # Joseph's form, L P L' + K R K' + Q with L = A - K C, stays positive.
            _assign(LP, A)
            _assign(L, LP)
            _add_product(L, 1.0, -1.0, K, Ct)
            _add_product(LP, 0.0, 1.0, L, P)
            _add_product(KR, 0.0, 1.0, K, R)
            _assign(following, Q)
            _add_product(following, 1.0, 1.0, LP, L)
            _add_product(following, 1.0, 1.0, KR, K)
            converged = _advance(P, following)
        slots[t] = slot
        for i in range(n):
            total = drive[t, i] + _TINY
            for j in range(n):
                total += A[i, j] * x[t, j]
            x[t + 1, i] = total
        for i in range(p):
            error = 0.0
            if not math.isnan(y[t, i]):
                error = y[t, i]
                for j in range(n):
                    error -= C[i, j] * x[t, j]
                for j in range(n):
                    x[t + 1, j] += gains[slot, j, i] * error
            errors[t, i] = error
            deviance += precisions[slot, i, i] * error * error
            for j in range(i):
                deviance += 2.0 * precisions[slot, i, j] * error * errors[t, j]
        deviance += log_det
    return -0.5 * deviance


@_kernel
def smooth_block(
    At: ndarray,
    Ct: ndarray,
    errors: ndarray,
    filter_slots: ndarray,
    predicted: ndarray,
    gains: ndarray,
    precisions: ndarray,
    N: ndarray,
    r: ndarray,
    x: ndarray,
    slots: ndarray,
    covariances: ndarray,
    curvatures: ndarray,
    couplings: ndarray,
    squares: ndarray,
    CS: ndarray,
) -> None:
    """Smooth the predicted states ``x`` in place, backwards from ``r[-1]`` and ``N``.

    This is the Bryson–Frazier form, which inverts no state covariance and so allows a singular
    ``Q``. ``r`` and ``-N`` are the gradient and Hessian of the later samples' log-likelihood by
    the predicted state. A slot holds ``P - P N P``, the next sample's ``N``, and its ``N L P``.
    """
    n, p = Ct.shape
    Lt, product, NL, following = squares[0], squares[1], squares[2], squares[3]
    slot, converged, previous = -1, False, -1
    for t in range(len(errors) - 1, -1, -1):
        k = filter_slots[t]
        if not converged or k != previous:
            slot += 1
            P = predicted[k]
            _assign(product, At)
            _assign(Lt, product)
            _add_product(Lt, 1.0, -1.0, Ct, gains[k])
            _assign(curvatures[slot], N)
            _add_product(product, 0.0, 1.0, Lt, N)
            _assign(NL, product)
            _add_product(couplings[slot], 0.0, 1.0, NL, P)
            _add_product(CS, 0.0, 1.0, Ct, precisions[k])
            _add_product(following, 0.0, 1.0, CS, Ct)
            _add_product(following, 1.0, 1.0, product, Lt)
            converged = _advance(N, following)
            _add_product(product, 0.0, 1.0, P, N)
            _assign(covariances[slot], P)
            _add_product(covariances[slot], 1.0, -1.0, product, P)
        previous = k
        slots[t] = slot
        for i in range(n):
            total = _TINY
            for j in range(n):
                total += Lt[i, j] * r[t + 1, j]
            for j in range(p):
                total += CS[i, j] * errors[t, j]
            r[t, i] = total
        for i in range(n):
            total = x[t, i]
            for j in range(n):
                total += predicted[k, i, j] * r[t, j]
            x[t, i] = total


@_kernel
def run_block(A: ndarray, x: ndarray) -> None:
    """Run ``x[t] += A x[t - 1]`` in place."""
    n = len(A)
    for t in range(1, len(x)):
        for i in range(n):
            total = x[t, i] + _TINY
            for j in range(n):
                total += A[i, j] * x[t - 1, j]
            x[t, i] = total
