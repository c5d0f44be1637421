"""Trains the paper's network, or a gated one: BPTT, RMSprop and scheduled sampling."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...compiler.backends import predictor, trainer_class
from ...data.dataset import Dataset
from ...graphs.architecture import Network
from ...graphs.loop import Weights
from ...graphs.losses import prediction_loop, window_loop
from ...graphs.rnn import Rnn
from ...graphs.updates import RMSPROP
from ...optimise.schedule import inverse_sigmoid, warm_cosine
from ...optimise.scores import hide_second_half
from ...optimise.windows import RecordTable, Trial, Walks
from .initial import glorot
from .pretraining import pretrain
from .settings import RnnSettings, Run


class TrainedRnn(NamedTuple):
    """The weights that did best on validation, and the losses after `updates` updates.

    `diverged` says that a loss stopped being finite; the best weights before that are kept.
    """

    weights: Weights
    updates: np.ndarray
    training_curve: np.ndarray
    validation_curve: np.ndarray
    best_update: int
    diverged: bool


def train_rnns(
    train: Dataset,
    validation: Dataset | Trial,
    settings: RnnSettings,
    runs: Sequence[Run],
    backend: str = "cpu",
    *,
    cell: type[Rnn] = Rnn,
    falling_rate: bool = False,
    cold_starts: bool = False,
    least_fed: float = 0.0,
    stop: Callable[[], bool] = lambda: False,
    advanced: Callable[[int], None] = lambda updates: None,
) -> list[TrainedRnn]:
    """Train one network for each run, side by side; no run's numbers depend on the others.

    Parameters
    ----------
    train, validation
        Whitened records. A `Dataset` for validation is scored by the paper's total loss.
    cell
        The paper's network, or a gated one, which is not pretrained.
    falling_rate
        Depart from the paper: lower the rate along a cosine.
    cold_starts
        Depart from the paper: score the first window of a walk too.
    least_fed
        Depart from the paper: the chance of feeding a measurement falls no lower than this.
    stop
        Asked before each stretch of updates; ends training when true.
    advanced
        Told the length of each finished stretch.
    """
    rnn = cell(train.inputs, train.outputs, settings.state)
    trial = Trial.of_halves(validation) if isinstance(validation, Dataset) else validation
    predict = predictor(backend, prediction_loop(rnn, "float32"), trial.u, trial.fed)
    best = _starting_weights(rnn, train, settings, runs, backend, stop)

    table = RecordTable(train, settings.window, "float32")
    # With and without pretraining, a seed meets the same windows and coins.
    rngs = [np.random.default_rng([run.seed, 1]) for run in runs]
    walks = [Walks(table, settings.window, settings.batch, rng, cold_starts) for rng in rngs]
    plans = np.concatenate([walk.plan for walk in walks])
    trainer = trainer_class(backend)(
        window_loop(rnn, "float32"), RMSPROP, best, [table.rows, plans],
        settings.batch, settings.window,
    )  # fmt: skip

    checks: list[int] = []
    training, validating = [], []
    lowest, best_update = np.full(len(runs), np.inf), np.zeros(len(runs), int)
    for done in range(0, settings.updates, settings.validate_every):
        if stop():
            break
        updates = np.arange(done, min(done + settings.validate_every, settings.updates))
        starts, carry = map(np.stack, zip(*(w.take(len(updates)) for w in walks), strict=True))
        starts[:, :, 1] += len(walks[0].plan) * np.arange(len(runs))[:, None, None]
        rate = settings.rate * (warm_cosine(updates, settings.updates) if falling_rate else 1)
        epsilon = np.maximum(inverse_sigmoid(updates, settings.k), least_fed)
        losses = trainer.advance(starts, carry, rate=rate, epsilon=epsilon)

        checks.append(done + len(updates))
        # Warm-up windows count as zero in the kernel's mean.
        training.append(losses.mean(1, float) / np.maximum(carry.mean((1, 2)), 1e-9))
        present = trainer.weights()
        validating.append(np.array([trial.loss(y_hat) for y_hat in predict(present)]))
        for m in np.flatnonzero(validating[-1] < lowest):
            best[m], lowest[m], best_update[m] = present[m], validating[-1][m], checks[-1]
        advanced(len(updates))

    curves = np.reshape([training, validating], (2, len(checks), len(runs))).transpose(2, 0, 1)
    return [
        TrainedRnn(weights, np.array(checks), c[0], c[1], int(at), not np.isfinite(c).all())
        for weights, c, at in zip(best, curves, best_update, strict=True)
    ]


def _starting_weights(
    rnn: Rnn,
    train: Dataset,
    settings: RnnSettings,
    runs: Sequence[Run],
    backend: str,
    stop: Callable[[], bool],
) -> list[Weights]:
    weights: dict[int, Weights] = {}
    for form in dict.fromkeys(run.pretraining for run in runs):
        members = [i for i, run in enumerate(runs) if run.pretraining == form]
        rngs = [np.random.default_rng([runs[i].seed, 0]) for i in members]
        if form == "none":
            group = [glorot(rnn.shapes, rng) for rng in rngs]
        else:
            group = pretrain(rnn, train, settings, rngs, form == "causal", backend, stop)
        weights |= zip(members, group, strict=True)
    return [weights[i] for i in range(len(runs))]


def predict_halves(
    network: Network, u: np.ndarray, y: np.ndarray, backend: str = "cpu"
) -> np.ndarray:
    """Filtering on the first half of (records, samples, channels), inference on the second."""
    loop = prediction_loop(network.architecture, "float32")
    return predictor(backend, loop, u, hide_second_half(y))([network.weights])[0]
