"""Record the cart-pole, fit models to it, and score their forecasts and their controllers."""

import time
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
from tqdm import tqdm

import theano_sysid as ts
from theano_sysid.optimise.scores import UNSCORED, mean_square

from ..jobs import Runner
from ..methods import Whitened, model_outcome
from ..paper import GRU, LINEAR, LSTM, RESIDUAL, RNN
from ..results import MethodResults
from ..settings import StudySettings
from ..study import Problem, method_results, run_study
from ..systems import Records, save_records
from ..systems.cart_pole import CART_POLE, TRACK
from ..systems.cart_pole_records import TITLE, cart_pole_records, describe_cart_pole
from .results import FILE, SYSTEM, Controlled, ControlResults
from .task import CONTROLLER, FIRST_SEED, Trial, run_trial

TRIALS = 50
MODEL_FILE = "cart_pole_model.h5"
# The method and order that `fit` is given. With six states, the rates of sine and cosine can each
# have one, and then constant gains are enough to observe the spin at any angle.
_FITS = {
    LINEAR: ("n4sid-em", None), RNN: ("rnn", None), GRU: ("gru", 10), LSTM: ("lstm", 9),
    RESIDUAL: ("residual", 6),
}  # fmt: skip
_FIT_HORIZON = 25
# Position, angle and force are stored in these steps, which halves the file.
_STEPS = np.c_[[1 / 256, 1 / 256, 1 / 16]]
_HORIZONS = np.array([1, 2, 3, 5, 7, 10, 15, 20, 30, 40, 50])


def run_control(
    out: Path, data: Path, settings: StudySettings, runner: Runner, quick: bool
) -> None:
    """Write the records into `data`, and the results and the residual model into `out`."""
    records = cart_pole_records((12, 3, 3)) if quick else cart_pole_records()
    for folder in (data, out):
        folder.mkdir(parents=True, exist_ok=True)
    save_records(data / f"{SYSTEM}.h5", records, describe_cart_pole())
    problem = Problem(SYSTEM, TITLE, CART_POLE.inputs, CART_POLE.outputs, records)
    settings = replace(settings, records=len(records.train.u))
    (study,) = run_study([problem], settings, runner, variant_seeds=settings.seeds)

    u, y, _ = records.train
    training = ts.Dataset(list(u), list(y), records.dt, CART_POLE.inputs, CART_POLE.outputs)
    methods, models = {}, {}
    for name, (method, order) in _FITS.items():
        start = time.process_time()
        models[name] = model = ts.fit(
            training, method, order, horizon=_FIT_HORIZON, time_limit=5 if quick else None
        )
        seconds = time.process_time() - start
        trials = _trials(model, 2 if quick else TRIALS, runner.workers)
        methods[name] = Controlled(
            method, model.summary.description, seconds, forecast_losses(model, records),
            np.array([trial.succeeded for trial in trials]),
            *((np.array(trials) / _STEPS).round() * _STEPS).astype(np.float16).swapaxes(0, 1),
        )  # fmt: skip

    rows = {name: _table_row(records, models[name], name) for name in (LINEAR, RESIDUAL)}
    # A baseline should be the best of its kind, and under feedback either fit may be.
    rows[LINEAR] = min(rows[LINEAR], study.methods[LINEAR], key=_validation_loss)
    replace(study, methods=study.methods | rows).save(out / f"{SYSTEM}.h5")
    models[RESIDUAL].save(out / MODEL_FILE)
    floor = float(study.noise_floor[-1])
    results = ControlResults(
        records.dt, TRACK, repr(CONTROLLER), _HORIZONS, floor, methods, FIRST_SEED
    )
    results.save(out / FILE)


def _table_row(records: Records, model: ts.Model, method: str) -> MethodResults:
    outcome = model_outcome(records, model, method, seed=0)
    description = f"order {model.summary.order}, fitted to forecasts of {_FIT_HORIZON} samples"
    return method_results([replace(outcome, model=description)])


def _validation_loss(row: MethodResults) -> float:
    return float(row.loss_by_sample[UNSCORED:].mean())


def forecast_losses(model: ts.Model, records: Records) -> np.ndarray:
    """The test loss at each horizon, on the same samples: those with a settled state behind all."""
    data, first = Whitened(records), UNSCORED + _HORIZONS[-1]
    losses = []
    for horizon in _HORIZONS:
        y_hat = np.array(
            [model.predict(u, y, horizon) for u, y, _ in zip(*records.test, strict=True)]
        )
        losses.append(mean_square(data.test.y[:, first:], data.whitening.outputs(y_hat[:, first:])))
    return np.array(losses)


def _trials(model: ts.Model, count: int, workers: int | None) -> list[Trial]:
    with joblib.parallel_config("loky", n_jobs=workers or -1, inner_max_num_threads=1):
        calls = (joblib.delayed(run_trial)(model, FIRST_SEED + i) for i in range(count))
        trials = joblib.Parallel(return_as="generator")(calls)
        return list(tqdm(trials, total=count, desc=f"Swing-up, {model.method}", unit="trial"))
