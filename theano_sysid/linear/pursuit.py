"""Modes that a model lacks, found one at a time in its errors (matching pursuit)."""

import numpy as np
from scipy import fft
from scipy.linalg import block_diag

from .kalman import free_run
from .statespace import Records, with_ones

# Time constants are tried this factor apart.
_TIME_STEP = 2.5
_MOST_INPUTS = 6


def missing_modes(
    u: Records, errors: Records, most: int, least_gain: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return A and C, in modal form, of up to `most` states that the inputs would drive.

    Each mode must explain the share `least_gain` of what is left of the errors.
    """
    axes = np.linalg.eigh(np.vstack(u).T @ np.vstack(u))[1][:, -_MOST_INPUTS:]
    u, left = [(record - np.median(record, axis=0)) @ axes for record in u], np.vstack(errors)
    ends = np.cumsum([len(record) for record in u])
    blocks, readouts = list[np.ndarray](), list[np.ndarray]()
    while sum(map(len, blocks)) + 2 <= most:
        strongest = left @ np.linalg.eigh(left.T @ left)[1][:, -1]
        pole = _best_pole(u, np.split(strongest, ends[:-1]))
        A = np.array([[pole.real, -pole.imag], [pole.imag, pole.real]])[: 1 + bool(pole.imag)]
        A = A[:, : len(A)]
        runs = [[free_run(A, np.outer(x, np.eye(len(A))[0]), 0 * A[0]) for x in r.T] for r in u]
        design = with_ones(np.vstack([np.hstack(record) for record in runs]))
        weights = np.linalg.lstsq(design.T @ design, design.T @ left, rcond=1e-12)[0]
        explained = design @ weights
        if explained.var(axis=0).sum() < least_gain * left.var(axis=0).sum():
            break
        sizes, directions = np.linalg.eigh(np.atleast_2d(np.cov(explained, rowvar=False)))
        blocks.append(A)
        readouts.append(np.outer(directions[:, -1] * np.sqrt(sizes[-1]), np.eye(len(A))[0]))
        left = left - explained
    C = np.hstack([np.zeros((left.shape[1], 0)), *readouts])
    return block_diag(np.zeros((0, 0)), *blocks), C


def _best_pole(u: Records, errors: Records) -> complex:
    """The pole through which the inputs match the errors best.

    That match is Σₖ correlation(k) poleᵏ, so one FFT gives it at every frequency.
    """
    longest = max(map(len, errors))
    size = 2 * fft.next_fast_len(longest, True)
    cross = own = np.zeros((size // 2 + 1, u[0].shape[1]))
    for inputs, record in zip(u, errors, strict=True):
        spectrum = fft.rfft(inputs, size, axis=0)
        cross = cross + fft.rfft(record, size)[:, None] * spectrum.conj()
        own = own + np.abs(spectrum) ** 2
    cross, own = (fft.irfft(each, size, axis=0)[:longest] for each in (cross, own))
    best, pole = -1.0, 0j
    for tau in _TIME_STEP ** np.arange(np.log(longest) / np.log(_TIME_STEP)):
        radius = np.exp(-1 / tau)
        decay = radius ** np.arange(min(int(10 * tau), longest))[:, None]
        points = 2 * fft.next_fast_len(2 * len(decay), True)
        match = (
            np.abs(fft.rfft(cross[1 : len(decay) + 1] * decay[: longest - 1], points, axis=0)) ** 2
        )
        energy = 2 * fft.rfft(own[: len(decay)] * decay, points, axis=0).real - own[0]
        scores = (match / (np.abs(energy) + 1e-4 * own[0] + 1e-300)).sum(axis=1) * (1 - radius**2)
        # A pair of poles explains twice what one of them does.
        scores[1:-1] *= 1 + np.tanh(np.arange(1, len(scores) - 1) * np.pi * tau / points) ** 2
        if scores[:-1].max() > best:
            best, pole = (
                scores[:-1].max(),
                radius * np.exp(2j * np.pi * scores[:-1].argmax() / points),
            )
    return pole
