"""Move blocking: inputs are chosen at a few samples, and ramp from each to the next."""

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import csr_array


def block_ends(samples: int, blocks: int) -> np.ndarray:
    """The last sample of each block. The first has one sample, and the rest grow geometrically."""
    if samples <= blocks:
        return np.arange(samples)
    powers = np.arange(blocks)
    most = samples ** (1 / (blocks - 1))
    growth = brentq(lambda ratio: np.sum(ratio**powers) - samples, 1, most)
    return np.round(np.cumsum(growth**powers)).astype(int) - 1


def interpolation(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sample up to one past the last move: the move before, and the share of the next."""
    place = np.interp(np.arange(times[-1] + 2), times, np.arange(len(times)))
    before = place.astype(int)
    return before, place - before


def input_curvatures(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrices of Σ u² and Σ Δu² as quadratic forms in one input's moves."""
    before, share = (values[:-1] for values in interpolation(times))
    samples, after = np.arange(len(before)), np.minimum(before + 1, len(times) - 1)
    ramps = csr_array((np.r_[1 - share, share], (np.r_[samples, samples], np.r_[before, after])))
    changes = np.eye(len(times)) - np.eye(len(times), k=-1)
    return (ramps.T @ ramps).toarray(), changes.T / np.diff(times, prepend=-1) @ changes
