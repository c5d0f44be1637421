"""What both sides of a case return to be compared. Needs NumPy alone."""

from collections.abc import Container

import numpy as np
from numpy.typing import ArrayLike

from .worker import Arrays


def trained(losses: ArrayLike, start: Arrays, end: Arrays) -> Arrays:
    """The losses, and how far each weight moved: the weights themselves would agree untrained."""
    moves = [np.ravel(np.asarray(end[name]) - start[name]) for name in sorted(start)]
    return {"losses": np.asarray(losses), "weight change": np.concatenate(moves)}


def identified(A: np.ndarray, B: np.ndarray, C: np.ndarray) -> Arrays:
    """The impulse response, which does not depend on the basis of the state."""
    return {"impulse response": np.array([C @ np.linalg.matrix_power(A, k) @ B for k in range(50)])}


GRU, LSTM = "rzn", "ifon"


def gates_of(weights: Container[str]) -> str:
    """The letters that end the names of a gated cell's weights; none for the paper's network."""
    return next((gates for gates in (GRU, LSTM) if f"W_s_{gates[0]}" in weights), "")
