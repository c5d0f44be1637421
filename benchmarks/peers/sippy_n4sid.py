"""N4SID in SIPPY, with the cheapest of its three weightings."""

import numpy as np
from sippy_unipi import OLSims_methods, system_identification

from ..answers import identified
from ..worker import Arrays, Work


def public(u: np.ndarray, y: np.ndarray, order: int, horizon: int) -> Work:
    def run() -> Arrays:
        model = system_identification(y.T, u.T, "N4SID", SS_f=horizon, SS_fixed_order=order)
        return identified(model.A, model.B, model.C)

    return Work(run, "system_identification")


def algebra(u: np.ndarray, y: np.ndarray, order: int, horizon: int) -> Work:
    """The public call ends by simulating its model in a Python loop. Ours simulates nothing."""
    m, p, windows = u.shape[1], y.shape[1], len(y) - 2 * horizon + 1

    def run() -> Arrays:
        factors = OLSims_methods.SVD_weighted(y.T, u.T, horizon, p)
        _, _, M, n, _ = OLSims_methods.algorithm_1(
            y.T, u.T, p, m, horizon, windows, *factors, 0.0, order, False
        )
        return identified(*OLSims_methods.extracting_matrices(M, n)[:3])

    return Work(run, "its inner functions, without the closing simulation")
