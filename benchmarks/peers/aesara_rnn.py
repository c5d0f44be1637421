"""Our own graphs through Aesara's C mode. Runs in our environment, with flags that enable it."""

import numpy as np

from theano_sysid.graphs.losses import window_loop
from theano_sysid.graphs.symbolic import aesara, at
from theano_sysid.graphs.updates import RMSPROP

from ..answers import trained
from ..ours.rnn import architecture
from ..worker import Arrays, Work


def train(
    rows: np.ndarray, plan: np.ndarray, starts: np.ndarray, carry: np.ndarray,
    rate: np.ndarray, epsilon: np.ndarray, steps: int, **weights: np.ndarray,
) -> Work:  # fmt: skip
    if not aesara.config.cxx or "openblas" not in aesara.config.blas__ldflags:
        raise RuntimeError("AESARA_FLAGS must name a C++ compiler and OpenBLAS")
    rnn = architecture(weights)
    loop = window_loop(rnn, "float32")
    shared = {name: aesara.shared(value) for name, value in weights.items()}
    states = aesara.shared(np.zeros((rnn.state, carry.shape[1]), np.float32))
    carried, pace, loss = at.frow("carry"), at.fscalar("rate"), loop.output.mean()

    updates = {states: loop.states[0][-1]}
    for name, gradient in zip(
        loop.weights, aesara.grad(loss, list(loop.weights.values())), strict=True
    ):
        w, square = shared[name], aesara.shared(np.zeros_like(weights[name]))
        updates[w], updates[square] = RMSPROP.step(pace, w, gradient, square)
    givens = {loop.weights[name]: value for name, value in shared.items()}
    givens[loop.initial_states[0]] = states * carried
    inputs = [*loop.sequences.values(), carried, pace, loop.scalars["epsilon"]]
    function = aesara.function(inputs, loss, updates=updates, givens=givens)
    function.trust_input = True
    columns = rows[:, : rnn.inputs], rows[:, rnn.inputs :], plan[:, :1], plan[:, 1:]

    def update(i: int) -> float:
        windows = starts[i, :, None] + np.arange(steps)[:, None]
        sequences = (
            np.ascontiguousarray(table[windows[k // 2]].transpose(0, 2, 1))
            for k, table in enumerate(columns)
        )
        return function(*sequences, carry[i, None].astype("f"), rate[i, ...], epsilon[i, ...])

    def run() -> Arrays:
        losses = [update(i) for i in range(len(rate))]
        return trained(losses, weights, {name: w.get_value() for name, w in shared.items()})

    return Work(run, "C mode, OpenBLAS")
