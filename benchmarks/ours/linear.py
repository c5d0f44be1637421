"""N4SID, EM and the Kalman filter."""

import numpy as np

from theano_sysid.linear import StateSpace, em_step, kalman_predict, n4sid

from ..answers import identified
from ..worker import Arrays, Work


def subspace(u: np.ndarray, y: np.ndarray, order: int, horizon: int) -> Work:
    return Work(lambda: identified(*n4sid([u], [y], order, horizon)[:3]))


def em(u: np.ndarray, y: np.ndarray, **matrices: np.ndarray) -> Work:
    start = _model(**matrices)

    def run() -> Arrays:
        model, log_likelihood = em_step(start, [u], [y])
        changes = {name: getattr(model, name) - matrices[name] for name in "ABQ"}
        return {"log-likelihood": log_likelihood, **changes}

    return Work(run)


def kalman(u: np.ndarray, y: np.ndarray, **matrices: np.ndarray) -> Work:
    model = _model(**matrices)
    return Work(lambda: {"y": kalman_predict(model, u, y)})


def _model(A: np.ndarray, B: np.ndarray, C: np.ndarray, Q: np.ndarray, R: np.ndarray) -> StateSpace:
    (p, n), m = C.shape, B.shape[1]
    return StateSpace(
        A, B, C, np.zeros((p, m)), np.zeros(n), np.zeros(p), Q, R, np.zeros(n), np.eye(n)
    )
