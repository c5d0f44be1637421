"""Fit one method to one system and score it. This is the code that the workers run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import threadpool_limits

import theano_sysid
from theano_sysid.data.dataset import Dataset
from theano_sysid.data.whitening import Whitening
from theano_sysid.families.rnn.settings import RnnSettings, Run
from theano_sysid.families.rnn.training import TrainedRnn, predict_halves, train_rnns
from theano_sysid.linear import fit_linear, kalman_predict
from theano_sysid.optimise.scores import hide_second_half, paper_losses

from .paper import AUTO, CAUSAL, LINEAR, PRETRAINED, RNN
from .systems import Records, Split

RNN_METHODS = {"none": RNN, "literal": PRETRAINED, "causal": CAUSAL}

# From whitened (records, samples, channels) inputs and outputs to whitened predictions.
Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]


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

    def score(self, predict: Predictor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The test losses, the validation loss by sample, and one validation prediction."""
        with np.errstate(over="ignore", invalid="ignore"):
            y_hat = predict(self.validation.u, self.validation.y)
            return (
                self.losses(predict(self.test.u, self.test.y)),
                np.mean((y_hat - self.validation.y) ** 2, axis=(0, 2)).astype(np.float32),
                self.whitening.restore(y_hat[0]).astype(np.float32),
            )


def run_linear(records: Records) -> list[Outcome]:
    """N4SID–EM, scored by its Kalman filter's predictions."""
    data = Whitened(records)
    # One thread: the cores go to other jobs, and sums keep their order on any machine size.
    with threadpool_limits(1):
        train, validation = data.train, data.validation
        fit = fit_linear(list(train.u), list(train.y), list(validation.u), list(validation.y))
        scores = data.score(_by_record(lambda u, y: kalman_predict(fit.model, u, y)))
    weights = {name: np.asarray(matrix) for name, matrix in fit.model._asdict().items()}
    model = f"order {fit.model.order}" + ", refitted to its free-run error" * fit.output_error
    return [Outcome(LINEAR, 0, model, *scores, weights=weights)]


def run_rnns(
    records: Records, settings: RnnSettings, runs: Sequence[Run], backend: str
) -> list[Outcome]:
    """The paper's RNN, once for each of the `runs`."""
    data = Whitened(records)
    with threadpool_limits(1):
        train, validation = (Dataset(s.u, s.y, records.dt) for s in (data.train, data.validation))
        trained = train_rnns(train, validation, settings, runs, backend)
        return [_rnn_outcome(data, *pair, backend) for pair in zip(runs, trained, strict=True)]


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


def _rnn_outcome(data: Whitened, run: Run, rnn: TrainedRnn, backend: str) -> Outcome:
    return Outcome(
        RNN_METHODS[run.pretraining],
        run.seed,
        f"best at update {rnn.best_update}",
        *data.score(lambda u, y: predict_halves(rnn.weights, u, y, backend)),
        diverged=bool(rnn.diverged),
        weights=rnn.weights,
        curves={
            "updates": rnn.updates,
            "training_curve": rnn.training_curve,
            "validation_curve": rnn.validation_curve,
        },
    )


def _by_record(predict_one: Predictor) -> Predictor:
    """Predict each record in turn, with the second half of its outputs withheld."""
    return lambda u, y: np.stack(list(map(predict_one, u, hide_second_half(y))))
