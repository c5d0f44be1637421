"""The paper's network, through the compiled kernels."""

import time
from typing import Any

import numpy as np

from theano_sysid.compiler.cpu.bptt import CpuTrainer
from theano_sysid.compiler.cpu.runner import CpuRunner
from theano_sysid.graphs.gated import Gru, Lstm
from theano_sysid.graphs.losses import prediction_loop, window_loop
from theano_sysid.graphs.rnn import Rnn
from theano_sysid.graphs.updates import RMSPROP

from ..answers import GRU, LSTM, gates_of, trained
from ..worker import Arrays, Work


def architecture(weights: Arrays) -> Rnn:
    gates = gates_of(weights)
    state, inputs = weights["W_u_n" if gates else "W_u"].shape
    return {"": Rnn, GRU: Gru, LSTM: Lstm}[gates](inputs, len(weights["C"]), state)


def train(
    rows: np.ndarray, plan: np.ndarray, starts: np.ndarray, carry: np.ndarray,
    rate: np.ndarray, epsilon: np.ndarray, steps: int, **weights: np.ndarray,
) -> Work:  # fmt: skip
    loop = window_loop(architecture(weights), "float32")
    trainer = CpuTrainer(loop, RMSPROP, [weights], [rows, plan], carry.shape[1], steps)

    def run() -> Arrays:
        losses = trainer.advance(starts[None], carry[None], rate=rate, epsilon=epsilon)
        return trained(losses[0], weights, trainer.weights()[0])

    return Work(run)


def free_run(u: np.ndarray, **weights: np.ndarray) -> Work:
    rnn = architecture(weights)
    runner = CpuRunner(prediction_loop(rnn, "float32"), weights)
    unmeasured = np.full((1, len(u), rnn.outputs), np.nan, np.float32)
    return Work(lambda: {"y": runner.run(u[None], unmeasured).output[0]})


def compile_time(**problem: Any) -> Arrays:
    """From no graph to a model's two kernels, for training and for prediction."""
    weights = {name: problem[name] for name in architecture(problem).shapes}
    start = time.perf_counter()
    train(**problem)
    free_run(problem["rows"][:1, :1], **weights)
    return {"seconds": time.perf_counter() - start}
