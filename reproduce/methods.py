"""Fit one method to one system and score it. This is the code that the workers run."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import theano_sysid
from theano_sysid.data.dataset import Dataset
from theano_sysid.data.whitening import Whitening
from theano_sysid.families.rnn.finish import finished
from theano_sysid.families.rnn.settings import RnnSettings, Run
from theano_sysid.families.rnn.training import TrainedRnn, predict_halves, train_rnns
from theano_sysid.graphs.architecture import Network
from theano_sysid.graphs.gated import CELLS
from theano_sysid.graphs.rnn import Rnn
from theano_sysid.linear import fit_linear, kalman_predict
from theano_sysid.linear.em import em_step
from theano_sysid.linear.limits import horizons
from theano_sysid.linear.poles import slowest_radius, stabilised
from theano_sysid.linear.statespace import StateSpace, with_wide_prior
from theano_sysid.linear.subspace import Subspace
from theano_sysid.optimise.samples import Samples
from theano_sysid.optimise.scores import hide_second_half, paper_losses

from .paper import AUTO, CAUSAL, FLOOR, LINEAR, PLAIN_LINEAR, PRETRAINED, RNN
from .systems import Records, Split

RNN_METHODS = {"none": RNN, "literal": PRETRAINED, "causal": CAUSAL}
_PLAIN_ORDERS, _EM_STEPS = (2, 3, 4, 5, 6, 8), 30

# From whitened (records, samples, channels) inputs and outputs to whitened predictions.
Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Variant(NamedTuple):
    """Departures from the paper's network and training. `finish` counts second-order steps."""

    cell: str = RNN
    falling_rate: bool = False
    finish: int = 0
    free_run_first: bool = False


@dataclass(frozen=True)
class Outcome:
    """One fitted model: its filtering, inference and total test loss, and what figures draw."""

    method: str
    seed: int
    model: str
    losses: np.ndarray
    loss_by_sample: np.ndarray
    example_prediction: np.ndarray
    diverged: bool = False
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    curves: dict[str, np.ndarray] = field(default_factory=dict)


class Whitened:
    """A system's records, whitened with the statistics of the training split alone."""

    def __init__(self, records: Records) -> None:
        self.whitening = w = Whitening.of(Dataset(records.train.u, records.train.y))
        self.train, self.validation, self.test = (
            Split(w.inputs(split.u), w.outputs(split.y), w.outputs(split.y_clean))
            for split in (records.train, records.validation, records.test)
        )

    def losses(self, y_hat: np.ndarray) -> np.ndarray:
        """The three test losses. NaN counts as infinitely bad, so that it keeps its rank."""
        losses = np.array(paper_losses(self.test.y, y_hat), dtype=np.float64)
        return np.where(np.isnan(losses), np.inf, losses)

    def validation_loss(self, predict: Predictor) -> float:
        loss = paper_losses(self.validation.y, predict(self.validation.u, self.validation.y)).total
        return np.inf if np.isnan(loss) else loss

    def score(self, predict: Predictor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The test losses, the validation loss by sample, and one validation prediction."""
        with np.errstate(over="ignore", invalid="ignore"):
            y_hat = predict(self.validation.u, self.validation.y)
            return (
                self.losses(predict(self.test.u, self.test.y)),
                np.mean((y_hat - self.validation.y) ** 2, axis=(0, 2)).astype(np.float32),
                self.whitening.restore(y_hat[0]).astype(np.float32),
            )


def run_floor(records: Records, seed: int) -> list[Outcome]:
    """The noise-free output, as if it were a model's prediction."""
    data = Whitened(records)
    return [Outcome(FLOOR, seed, "", data.losses(data.test.y_clean), np.zeros(0), np.zeros(0))]


def run_linear(records: Records, seed: int) -> list[Outcome]:
    """N4SID–EM, scored by its Kalman filter's predictions. `seed` only names the repetition."""
    data = Whitened(records)
    # One thread: the cores go to other jobs, and sums keep their order on any machine size.
    with threadpool_limits(1):
        train, validation = data.train, data.validation
        fit = fit_linear(list(train.u), list(train.y), list(validation.u), list(validation.y))
        scores = data.score(_kalman(fit.model))
    weights = {name: np.asarray(matrix) for name, matrix in fit.model._asdict().items()}
    model = f"order {fit.model.order}" + ", refitted to its free-run error" * fit.output_error
    return [Outcome(LINEAR, seed, model, *scores, weights=weights)]


def run_plain_linear(records: Records, seed: int) -> list[Outcome]:
    """N4SID, then EM, and nothing else. The validation records choose among all their models."""
    data = Whitened(records)
    u, y = list(data.train.u), list(data.train.y)
    radius = slowest_radius(len(y[0]))

    def loss(model: StateSpace) -> float:
        return data.validation_loss(_kalman(with_wide_prior(model)))

    models = []
    with threadpool_limits(1), np.errstate(all="ignore"):
        subspaces = [Subspace(u, y, horizon) for horizon in horizons(u, y, max(_PLAIN_ORDERS))]
        for order in _PLAIN_ORDERS:
            starts = (stabilised(each.model(order, False), radius) for each in subspaces)
            model = start = min(starts, key=loss)
            with suppress(np.linalg.LinAlgError):
                for _ in range(_EM_STEPS):
                    model = stabilised(em_step(model, u, y)[0], radius)
            models += [start, model]
        best = with_wide_prior(min(models, key=loss))
        return [Outcome(PLAIN_LINEAR, seed, f"order {best.order}", *data.score(_kalman(best)))]


def run_rnns(
    records: Records, settings: RnnSettings, runs: Sequence[Run], backend: str, variant: Variant
) -> list[Outcome]:
    """A network, once for each of the `runs`."""
    data, cell = Whitened(records), CELLS[variant.cell]
    train, validation = (Dataset(s.u, s.y, records.dt) for s in (data.train, data.validation))
    architecture = like_size(cell, Rnn(train.inputs, train.outputs, settings.state))
    with threadpool_limits(1):
        trained = train_rnns(
            train, validation, replace(settings, state=architecture.state), runs, backend,
            cell=cell, falling_rate=variant.falling_rate,
        )  # fmt: skip
        return [
            _rnn_outcome(data, run, architecture, rnn, backend, variant)
            for run, rnn in zip(runs, trained, strict=True)
        ]


def like_size(cell: type[Rnn], rnn: Rnn) -> Rnn:
    """The network of this cell whose number of weights is nearest to the plain one's."""

    def weights(architecture: Rnn) -> int:
        return sum(map(math.prod, architecture.shapes.values()))

    options = (cell(rnn.inputs, rnn.outputs, state) for state in range(1, rnn.state + 1))
    return min(options, key=lambda option: abs(weights(option) - weights(rnn)))


def run_auto(records: Records, seed: int) -> list[Outcome]:
    """The library's own choice of model, from the training and validation records together."""
    u, y = [*records.train.u, *records.validation.u], [*records.train.y, *records.validation.y]
    model = theano_sysid.fit(Dataset(u, y, records.dt), method="auto", seed=seed, progress=False)
    return [model_outcome(records, model, AUTO, seed)]


def model_outcome(records: Records, model: "theano_sysid.Model", method: str, seed: int) -> Outcome:
    """Score a model that `fit` gave."""
    data = Whitened(records)
    w = data.whitening

    def predict(u: np.ndarray, y: np.ndarray) -> np.ndarray:
        return w.outputs(model.predict(u * w.u_scale + w.u_mean, w.restore(y)))

    return Outcome(method, seed, repr(model), *data.score(_by_record(predict)))


def _rnn_outcome(
    data: Whitened, run: Run, architecture: Rnn, rnn: TrainedRnn, backend: str, variant: Variant
) -> Outcome:
    def predictor(network: Network) -> Predictor:
        return lambda u, y: predict_halves(network, u, y, backend)

    best = Network(architecture, rnn.weights)
    if variant.finish:
        samples = Samples.of(list(data.train.u), list(data.train.y))
        other = finished(best, samples, samples.records, variant.finish, variant.free_run_first)
        best = min(best, other, key=lambda network: data.validation_loss(predictor(network)))
    return Outcome(
        RNN_METHODS[run.pretraining] if variant.cell == RNN else variant.cell,
        run.seed,
        f"{architecture.state} states, best at update {rnn.best_update}",
        *data.score(predictor(best)),
        diverged=bool(rnn.diverged),
        weights=best.weights,
        curves={
            "updates": rnn.updates,
            "training_curve": rnn.training_curve,
            "validation_curve": rnn.validation_curve,
        },
    )


def _kalman(model: StateSpace) -> Predictor:
    return _by_record(lambda u, y: kalman_predict(model, u, y))


def _by_record(predict_one: Predictor) -> Predictor:
    """Predict each record in turn, with the second half of its outputs withheld."""
    return lambda u, y: np.stack(list(map(predict_one, u, hide_second_half(y))))
