"""Linear networks in modal form: A has a block for each real pole, and for each pair."""

from contextlib import suppress

import numpy as np

from ..graphs.architecture import Network
from ..linear.poles import modal_basis
from ..linear.statespace import Records
from ..optimise.networks import in_basis
from .linear_starts import filtered_states

# Entries of A below this are the rounding of a change of basis.
_COUPLED = 1e-10


def of(network: Network, u: Records, y: Records) -> Network | None:
    """In modal form, with states of unit size on these records; None if it has no such form."""
    with suppress(np.linalg.LinAlgError):
        modal = in_basis(network, modal_basis(network.weights["A"]))
        x = np.vstack([filtered_states(modal, *record) for record in zip(u, y, strict=True)])
        sizes = np.sqrt(np.nan_to_num(np.mean(x**2, axis=0)))
        return in_basis(modal, np.diag(sizes.clip(1e-4, 1e6)))
    return None


def paired(A: np.ndarray) -> np.ndarray:
    """Which states share a block with the next."""
    return np.abs(np.r_[A.diagonal(1) * A.diagonal(-1), 0]) > _COUPLED**2


def blocks(A: np.ndarray) -> np.ndarray:
    """The number of each state's block."""
    return np.cumsum(~np.roll(paired(A), 1)) - 1


def band(A: np.ndarray) -> np.ndarray:
    """Ones where A may move: in its blocks, and between real poles, which may become a pair."""
    pairs = paired(A)
    real = ~(pairs | np.roll(pairs, 1))
    linked = 1.0 * (pairs | real & np.roll(real, -1))[:-1]
    return np.eye(len(A)) + np.diag(linked, 1) + np.diag(linked, -1)
