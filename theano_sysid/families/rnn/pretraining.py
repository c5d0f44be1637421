"""Runs the paper's three pretraining steps, for several networks side by side."""

from collections.abc import Callable, Sequence

import numpy as np

from ...compiler.backends import predictor, trainer_class
from ...data.dataset import Dataset
from ...graphs import pretraining as graphs
from ...graphs.loop import Loop, Weights
from ...graphs.rnn import Rnn
from ...graphs.updates import RMSPROP
from ...linear.arx import bridged
from ...optimise.windows import RecordTable
from .initial import glorot
from .settings import RnnSettings

_MOST_CASES = 40_000
_UPDATES_A_CALL = 1000


def pretrain(
    rnn: Rnn,
    data: Dataset,
    settings: RnnSettings,
    rngs: Sequence[np.random.Generator],
    causal: bool,
    backend: str,
    stop: Callable[[], bool],
) -> list[Weights]:
    """Weights for Equations (1) and (2), one set for each generator."""
    coder = graphs.Autoencoder(rnn, settings.pretrain_horizon, causal)
    now, following = _cases(data, coder.horizon)

    def regress(loop: Loop, tables: Sequence[np.ndarray]) -> list[Weights]:
        return _regress(loop, tables, settings, rngs, backend, stop)

    encoders = regress(graphs.representation_loop(coder), [np.hstack(now)])
    # Each case is a record of one step, since none depends on another.
    pairs = [np.concatenate(pair)[:, None] for pair in zip(now, following, strict=True)]
    encoded = predictor(backend, graphs.encoding_loop(coder), *pairs)(encoders)
    states = encoded.reshape(len(rngs), 2, -1, rnn.state)
    u, y = now[1][:, : rnn.inputs], now[2][:, : rnn.outputs]
    dynamics = regress(graphs.dynamics_loop(rnn), [np.hstack([s, u, y, s1]) for s, s1 in states])
    observations = regress(graphs.observation_loop(rnn), [np.hstack([s, y]) for s, _ in states])
    return [a | b for a, b in zip(dynamics, observations, strict=True)]


def _cases(data: Dataset, horizon: int) -> list[tuple[np.ndarray, ...]]:
    """(past, future inputs, future outputs) at many samples t, and the same at t + 1."""
    table = RecordTable(data.with_records(data.u, [bridged(y) for y in data.y]), 0, "float32")
    records = zip(table.firsts, table.lengths, strict=True)
    times = np.concatenate([first + np.arange(horizon, n - horizon) for first, n in records])
    if not len(times):
        raise ValueError(f"pretraining needs a record of more than {2 * horizon} samples")
    times = times[:: -(-len(times) // _MOST_CASES)]

    def at(t: np.ndarray) -> tuple[np.ndarray, ...]:
        ahead = t[:, None] + np.arange(horizon)
        future = table.rows[ahead]
        parts = table.rows[ahead - horizon], future[..., : data.inputs], future[..., data.inputs :]
        return tuple(part.reshape(len(t), -1) for part in parts)

    return [at(times), at(times + 1)]


def _regress(
    loop: Loop,
    tables: Sequence[np.ndarray],
    settings: RnnSettings,
    rngs: Sequence[np.random.Generator],
    backend: str,
    stop: Callable[[], bool],
) -> list[Weights]:
    """RMSprop on random rows of one table for all models, or of one table each."""
    rows, batch = len(tables[0]), settings.batch
    firsts = rows * np.arange(len(tables)).reshape(-1, 1, 1, 1)
    start = [glorot(loop.shapes, rng) for rng in rngs]
    trainer = trainer_class(backend)(loop, RMSPROP, start, [np.concatenate(tables)], batch, 1)
    for done in range(0, settings.pretrain_updates, _UPDATES_A_CALL):
        if stop():
            break
        size = min(_UPDATES_A_CALL, settings.pretrain_updates - done), 1, batch
        starts = np.stack([rng.integers(rows, size=size) for rng in rngs])
        trainer.advance(starts + firsts, carry=False, rate=settings.rate)
    return trainer.weights()
