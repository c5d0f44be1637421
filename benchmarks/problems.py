"""The seeded arrays that both sides of a case are given."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.signal import lfilter, ss2tf

from theano_sysid.data.dataset import Dataset
from theano_sysid.families.rnn.initial import glorot
from theano_sysid.graphs.gated import CELLS
from theano_sysid.graphs.residual import Residual
from theano_sysid.graphs.rnn import Rnn
from theano_sysid.optimise.windows import RecordTable, Walks

WINDOW = 50


class Size(NamedTuple):
    state: int
    batch: int
    inputs: int = 1
    outputs: int = 1
    cell: str = "rnn"

    def __str__(self) -> str:
        channels = f", {self.inputs} in, {self.outputs} out" * (self.inputs * self.outputs > 1)
        cell = f"{self.cell.upper()}, " * (self.cell != "rnn")
        return f"{cell}state {self.state}, batch {self.batch}{channels}"

    @property
    def updates(self) -> int:
        """How many updates one timing covers: fewer where each is long."""
        work = self.state**2 * self.batch * (1 if self.cell == "rnn" else 8)
        return int(np.clip(5e6 / work, 10, 250))


def training(size: Size, samples: int = 2000) -> dict[str, Any]:
    """Updates as `train_rnns` makes them, with epsilon falling so that both feeds occur."""
    rng, updates = np.random.default_rng(0), size.updates
    u = rng.normal(size=(20, samples, size.inputs))
    y = np.tanh(lfilter([0.4], [1, -0.9], u, axis=1) @ rng.normal(size=(size.inputs, size.outputs)))
    table = RecordTable(Dataset(list(u), list(y)), WINDOW, "float32")
    walks = Walks(table, WINDOW, size.batch, rng)
    starts, carry = walks.take(updates)
    return {
        "rows": table.rows,
        "plan": walks.plan.astype(np.float32),
        "starts": starts,
        "carry": carry,
        "rate": np.full(updates, 1e-3, np.float32),
        "epsilon": np.linspace(0.9, 0.1, updates, dtype=np.float32),
        "steps": WINDOW,
        **_weights(CELLS[size.cell](size.inputs, size.outputs, size.state), rng),
    }


def free_run(state: int, samples: int) -> dict[str, Any]:
    """One record of input, and the weights of a network."""
    rng = np.random.default_rng(0)
    return {"u": rng.normal(size=(samples, 1)).astype("f"), **_weights(Rnn(1, 1, state), rng)}


def batch_of_inputs(
    state: int, hidden: int, records: int = 1000, samples: int = 500
) -> dict[str, Any]:
    """Candidate inputs, and the weights of a stable residual model that a free run reads."""
    rng, shapes = np.random.default_rng(0), Residual(1, 1, state, hidden, 0).shapes
    unread = "K", "K_h", "K_start", "W_e", "fade", "spread", "skip"
    weights = {name: rng.normal(0, 0.2, shapes[name]) for name in shapes if name not in unread}
    weights["A"] *= 0.7 / np.linalg.norm(weights["A"], 2)
    weights["V_x"] /= max(hidden, 1)
    return {"u": rng.normal(size=(records, samples, 1)), **weights}


def _weights(rnn: Rnn, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A network that forgets, so that two sides' rounding errors do not grow apart."""
    return {name: 0.5 * value for name, value in glorot(rnn.shapes, rng).items()}


def saturating(samples: int, channels: int = 1) -> dict[str, Any]:
    """A noisy record of a resonance for each channel, coupled, and seen through a tanh."""
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-2, 2, (samples // 5, channels)), 5, axis=0)
    modes = [lfilter([0, 0.1], [1, -1.6 + 0.2 * i, 0.7], u[:, i]) for i in range(channels)]
    y = np.tanh(np.transpose(modes) @ (np.eye(channels) + 0.2))
    return {"u": u, "y": y + 0.02 * rng.normal(size=y.shape)}


def linear(samples: int) -> dict[str, Any]:
    """A noisy record of two damped modes, and the fourth-order model that made it."""
    rng = np.random.default_rng(0)
    A = block_diag([[0.9, 0.3], [-0.3, 0.9]], [[0.5, 0.7], [-0.7, 0.5]])
    B, C = np.array([[0.0], [0.4], [0.0], [0.4]]), np.array([[1.0, 0.0, 1.0, 0.0]])
    u = rng.normal(size=(samples, 1))
    numerator, denominator = ss2tf(A, B, C, 0)
    y = lfilter(numerator[0], denominator, u + 0.1 * rng.normal(size=u.shape), axis=0)
    y += 0.1 * rng.normal(size=y.shape)
    return {"u": u, "y": y, "A": A, "B": B, "C": C, "Q": 1e-3 * np.eye(4), "R": np.array([[0.01]])}
