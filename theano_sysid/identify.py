"""From a dataset to a model."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from . import __version__
from .compiler.backends import require
from .compiler.cpu.runner import CpuRunner
from .data.dataset import Dataset
from .data.whitening import Whitening
from .equations.definition import Equations
from .equations.tracing import Traced, trace
from .families.family import Family, Finished, Known, Units, UnstablePlant
from .families.table import FAMILIES, WITH_EQUATIONS
from .graphs.losses import prediction_loop
from .linear.limits import MAX_DELAY
from .model.description import described
from .model.intervals import Coverage, ErrorTable, Replicates, runs_from_zero
from .model.model import Model, whole_number
from .model.summary import Summary
from .optimise.networks import delayed
from .optimise.samples import Samples, is_settled
from .select import evidence
from .select.comparison import estimate
from .select.outcome import Outcome, finish
from .select.problem import Posed, pose
from .select.readings import screen
from .select.search import Search
from .select.watch import Watch

_LEAST_SAMPLES, _LEAST_LENGTH = 30, 10
# The work of a network's step grows with about the cube of the number of outputs.
_MOST_NETWORK_OUTPUTS = 12
_MEASURED_SAMPLES = 50_000


class PoorFitWarning(UserWarning):
    """A model is hardly better than predicting the mean."""


def fit(
    data: Dataset,
    method: str | Equations = "auto",
    order: int | None = None,
    seed: int = 0,
    *,
    residual: bool = False,
    horizon: int | None = None,
    validation: Dataset | None = None,
    at_rest: bool | None = None,
    delay: int | Sequence[int] | None = None,
    feedthrough: bool | None = None,
    stable: bool | None = None,
    time_limit: float | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Model:
    """Identify a model, chosen and scored by cross-validation.

    Parameters
    ----------
    data
        From `Dataset` or `read`.
    method
        "n4sid-em" (linear), "process" (gains, lags and dead times), "rnn" (the paper's network),
        "residual" (linear plus a network), or "auto" for whichever does best on held-out data;
        or your own `Equations`.
    order
        The number of states; by default it is chosen. For "process", those of each path.
    seed
        The same seed gives the same model on one machine, unless the fit is cut short.
    residual
        Add a network to the `Equations`, for what they miss.
    horizon
        Train and judge by forecasts of this many samples: for a plant on which a long free run
        means little.
    validation
        Records that choose and score the model in place of cross-validation, and never train it.
    at_rest
        Whether each experiment begins in the equilibrium of its first input.
    delay
        The dead time in samples: one for all inputs, or one for each.
    feedthrough
        Whether an input acts on an output within the same sample.
    stable
        True keeps every pole inside the unit circle; False says that the plant is unstable.
    time_limit
        Seconds within which the fit returns the best model so far, as it does on Ctrl-C.
    device
        "cuda" trains the paper's network on an NVIDIA GPU.
    progress
        Show a progress bar, and print the summary at the end, both on standard error.

    Where `at_rest`, `delay`, `feedthrough` or `stable` is None, the data decide.
    """
    _check_data(data, method)
    traced = _traced(data, method, order, feedthrough, residual)
    method = method if isinstance(method, str) else WITH_EQUATIONS[bool(residual)].method
    facts = {"at_rest": at_rest, "feedthrough": feedthrough, "stable": stable}
    known = replace(_checked_known(data, method, order, horizon, delay, facts), equations=traced)
    if device not in ("cpu", "cuda"):
        raise ValueError(f"unknown device {device!r}; choose from cpu, cuda")
    require(device)
    seed, validation = whole_number(seed, "seed", 0), _checked_validation(validation, data)
    watch = Watch(time_limit, progress)
    model = watch.supervise(lambda: _identify(data, validation, method, known, seed, device, watch))
    if progress:
        print(model.summary, file=sys.stderr)
    else:
        for verdict in model.summary.verdicts:
            warnings.warn(verdict, PoorFitWarning, stacklevel=2)
    return model


def _check_data(data: Any, method: Any) -> None:
    if not isinstance(data, Dataset):
        raise ValueError(f"fit takes a Dataset(u, y) or what read gives, not {type(data).__name__}")
    if not isinstance(method, Equations) and method not in ("auto", *FAMILIES):
        choices = f"auto, {', '.join(FAMILIES)}, or give Equations"
        raise ValueError(f"unknown method {method!r}; choose from {choices}")
    if method == "residual" and data.outputs > _MOST_NETWORK_OUTPUTS:
        limit = f"the limit of {_MOST_NETWORK_OUTPUTS} for residual"
        raise ValueError(f"{data.outputs} outputs are past {limit}")
    longest = max(map(len, data.y))
    if longest < _LEAST_LENGTH or data.samples < _LEAST_SAMPLES:
        raise ValueError(
            f"{data.samples} samples, {longest} in the longest experiment, are too few: a fit "
            f"needs at least {_LEAST_SAMPLES} samples, and {_LEAST_LENGTH} in one experiment"
        )


def _traced(
    data: Dataset, method: Any, order: Any, feedthrough: Any, residual: Any
) -> Traced | None:
    if not isinstance(method, Equations):
        if residual:
            raise ValueError("residual=True goes with Equations; without, say method='residual'")
        return None
    if order is not None or feedthrough is not None:
        raise ValueError("the equations settle the order and the feedthrough; give neither")
    if not data.dt and not method.is_discrete:
        raise ValueError(
            "rates need the sample time, and the data have none; give dt or a time column"
        )
    return trace(method, data.input_names, data.output_names)


def _checked_known(
    data: Dataset, method: str, order: Any, horizon: Any, delay: Any, facts: dict[str, Any]
) -> Known:
    kinds = [kind for name, kind in FAMILIES.items() if method in ("auto", name)]
    most = min((kind.most_states for kind in kinds), default=0)
    if order is not None and (order := whole_number(order, "order", 1)) > most:
        raise ValueError(f"order {order} is past the limit of {most} for {method}")
    if horizon is not None:
        # A longer forecast would leave too few to train and judge by.
        horizon = min(whole_number(horizon, "horizon", 1), max(map(len, data.y)) // 2)
    for name, value in facts.items():
        if value is not None and not isinstance(value, bool | np.bool_):
            raise ValueError(f"{name} must be True, False or None, not {value!r}")
    if delay is not None:
        delays = [delay] * data.inputs if np.ndim(delay) == 0 else list(delay)
        if len(delays) != data.inputs:
            raise ValueError(f"delay has {len(delays)} values, but there are {data.inputs} inputs")
        delay = tuple(whole_number(each, "delay, in samples,", 0) for each in delays)
        if sum(delay) > MAX_DELAY:
            raise ValueError(
                f"delays of {sum(delay)} samples in all are past the limit of {MAX_DELAY}"
            )
        if max(delay, default=0) >= max(map(len, data.y)) - 1:
            raise ValueError(f"a delay of {max(delay)} samples outlasts the longest experiment")
    said: dict[str, Any] = {
        name: None if value is None else bool(value) for name, value in facts.items()
    }
    known = Known(order, horizon, delay=delay, **said)
    if method in FAMILIES and (why := FAMILIES[method].objection(known, data.inputs, data.outputs)):
        raise ValueError(why)
    return known


def _checked_validation(validation: Any, data: Dataset) -> Dataset | None:
    if validation is None:
        return None
    if not isinstance(validation, Dataset):
        raise ValueError(f"validation must be a Dataset, not {type(validation).__name__}")
    validation = validation.matching(data.input_names, data.output_names, data.dt)
    if max(np.isfinite(y).any(axis=1).sum() for y in validation.y) < _LEAST_LENGTH:
        raise ValueError(
            f"validation needs at least {_LEAST_LENGTH} measured samples in one experiment"
        )
    return validation


def _identify(
    data: Dataset, validation: Dataset | None, method: str, known: Known, seed: int, device: str,
    watch: Watch,
) -> Model:  # fmt: skip
    read = dict.fromkeys(data.notes + (validation.notes if validation else ()))
    data, set_aside = screen(data)
    whitening = Whitening.of(data)
    held = None if validation is None else _whitened(screen(validation).data, whitening)
    units = Units(whitening, data.dt, data.input_names, data.output_names)

    def searched(known: Known) -> tuple[Posed, Outcome]:
        posed = pose(_whitened(data, whitening), held, known, units, seed, device, watch.stop)
        search = Search(posed.problem, posed.information, watch)
        return posed, search.run(
            _families(method, known, data), method if method in FAMILIES else None
        )

    try:
        posed, outcome = searched(known)
    except UnstablePlant:
        posed, outcome = searched(replace(known, stable=False))
    watch.phase("observer and intervals", 1.0)
    outcome, finished = finish(outcome)
    winner = outcome.winner

    problem, windows = posed.problem, posed.information.windows(_MEASURED_SAMPLES)
    if problem.validation:
        windows = problem.validation.folds.windows
    u, y = (held or problem.samples).delayed(finished.delays).cut(windows)
    predict = partial(runs_from_zero, u=u, y=y, free=not problem.horizon)
    network, settled = finished.network, is_settled(windows)
    y_hat = predict(CpuRunner(prediction_loop(network.architecture, "float64"), network.weights))
    misses = (np.vstack(y_hat) - np.vstack(y))[settled]
    notes = [*read, *set_aside]
    summary = _summarise(
        data, method, posed, outcome, finished, misses, whitening, notes, watch.stopped
    )
    optimism = 1.0 if held else winner.mean.mean_squares / winner.mean.trial.fitted
    with_drift = (held or problem.measured).cut(windows)[1]
    errors = ErrorTable.measure(network, u, with_drift, y_hat, optimism)
    scales = Replicates.of(network, finished.replicates).calibration(
        network,
        lambda runner: np.vstack(predict(runner))[settled],
        (summary.held_out_rmse / whitening.y_scale) ** 2,
    )
    network, *others = (delayed(each, finished.delays) for each in (network, *finished.replicates))
    replicates = Replicates.of(network, others)._replace(scales=scales)
    coverage = Coverage.of(
        problem.samples,
        finished.ignored,
        max(finished.delays, default=0),
        finished.kind == "stable",
    )
    inputs = np.concatenate([[u.min(axis=0), u.max(axis=0)] for u in data.u])
    model = Model(
        network, whitening, data.input_names, data.output_names, data.dt,
        np.array([inputs.min(axis=0), inputs.max(axis=0)]), errors, summary, replicates, coverage,
    )  # fmt: skip
    return described(model)


def _families(method: str, known: Known, data: Dataset) -> list[type[Family]]:
    if known.equations:
        return [family for family in WITH_EQUATIONS if family.method in ("physical", method)]
    first, *others = FAMILIES.values()
    if method in FAMILIES and not FAMILIES[method].is_nonlinear:
        return [FAMILIES[method]]
    if method != "auto":
        return [first, *(family for family in others if family.method == method)]
    others *= data.outputs <= _MOST_NETWORK_OUTPUTS
    return [first, *(f for f in others if not f.objection(known, data.inputs, data.outputs))]


def _whitened(data: Dataset, whitening: Whitening) -> Samples:
    """Each record up to its last measurement: what follows can neither teach nor judge."""
    measured = [np.flatnonzero(np.isfinite(y).any(axis=1)) for y in data.y]
    ends = {i: rows[-1] + 1 for i, rows in enumerate(measured) if len(rows)}
    u = [whitening.inputs(data.u[i][:end]) for i, end in ends.items()]
    return Samples.of(u, [whitening.outputs(data.y[i][:end]) for i, end in ends.items()])


def _summarise(
    data: Dataset, method: str, posed: Posed, outcome: Outcome, finished: Finished,
    misses: np.ndarray, whitening: Whitening, data_notes: list[str], stopped: bool,
) -> Summary:  # fmt: skip
    """`misses` are the finished model's errors on the judged records, in whitened units."""
    problem, winner, linear = posed.problem, outcome.winner, outcome.results[0]
    rivals = [each for result in outcome.results for each in (result.mean, *result.last)]
    rmse, standard_error = estimate(winner.mean, rivals)
    # The comparison knew each first state. In use, the first measurements have to give it.
    in_use = np.fmax(_root_mean_square(misses) / rmse, 1)
    rmse, standard_error = in_use * rmse, in_use * standard_error
    judged = (problem.validation or problem).samples.y
    return Summary(
        method=winner.family.method,
        asked_for=method,
        description=evidence.description(finished),
        reason=evidence.reason(outcome, method),
        order=finished.order,
        kind=finished.kind,
        horizon=problem.horizon,
        outputs=list(data.output_names),
        held_out_rmse=(rmse * whitening.y_scale).tolist(),
        mean_rmse=(_root_mean_square(judged) * whitening.y_scale).tolist(),
        candidates={
            name: float(np.exp((winner.mean.loss + gap) / 2))
            for name, gap in outcome.losses.items()
        },
        curve=[float(loss) for loss in winner.mean.trial.curve],
        singular_values=evidence.singular_values(linear).tolist(),
        order_scores=[[n, loss] for n, loss in evidence.order_scores(linear).items()],
        notes=[
            *data_notes,
            *evidence.network_gain(outcome),
            *evidence.notes(posed, finished, data, whitening.y_scale, stopped),
        ],
        samples=data.samples,
        seed=problem.seed,
        device=problem.device,
        stopped=stopped,
        version=__version__,
        held_out_error=(standard_error * whitening.y_scale).tolist(),
        delays=list(finished.delays),
        **finished.named._asdict(),
    )


def _root_mean_square(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.nansum(values**2, axis=0) / np.isfinite(values).sum(axis=0).clip(1))
