"""A model's runs on a dataset, made once and shared by the scores, the plots and the report."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..model.forecast import filtered
from ..model.intervals import Interval
from ..model.metrics import Score
from ..model.model import Model, whole_number
from ..optimise.scores import UNSCORED, mean_square
from .correlation import Correlation, autocorrelation, cross_correlation

LEVEL = 0.95
# Correlations and errors by horizon have long settled by this many samples.
DIAGNOSED_SAMPLES = 100_000
_MOST_LAGS, _LONGEST_HORIZON, _MOST_ORIGINS = 25, 200, 2000
_USELESS_FIT = 10.0


def default_init(records: Sequence[np.ndarray]) -> int:
    """How many samples set the state: 50, or a quarter of a record of under 100."""
    longest = max(map(len, records))
    return UNSCORED if longest >= 2 * UNSCORED else longest // 4


class Evaluation:
    """How a model does on a dataset.

    Parameters
    ----------
    init
        The first `init` samples of each experiment set the state, and are not scored. By default
        50, or a quarter of a record of under 100.
    horizon
        Judge the prediction this many samples ahead, or "free" for a free run. By default
        what the fit was judged by: the horizon of its summary.
    dates
        For each experiment, the date and time of each sample, for the plots.

    Attributes
    ----------
    scores : dict
        A `Score` for each output, by name.
    """

    def __init__(
        self,
        model: Model,
        data: Dataset,
        init: int | None = None,
        horizon: int | str | None = None,
        dates: Sequence[Any] | None = None,
    ) -> None:
        self.model, self.data = model, model.matching(data)
        self.dates = (
            None if dates is None else [np.asarray(each, "datetime64[us]") for each in dates]
        )
        if self.dates is not None and [each.shape for each in self.dates] != [
            y.shape[:1] for y in data.y
        ]:
            raise ValueError(
                "dates must hold an array for each experiment, with a date for each row"
            )
        if all(np.isnan(y).all() for y in self.data.y):
            raise ValueError(f"the data hold no measurement of {', '.join(model.output_names)}")
        self.init = default_init(data.y) if init is None else init
        self._horizon_given = horizon is not None
        self.horizon = model.summary.horizon
        if horizon is not None:
            self.horizon = None if horizon == "free" else whole_number(horizon, "horizon", 1)
        self._records = list(zip(self.data.u, self.data.y, strict=True))
        with np.errstate(all="ignore"):
            self.scores: dict[str, Score] = model.score(
                self.data, self.init, self.horizon or "free"
            )
        if all(np.isnan(y[self.init :]).all() for y in self.data.y):
            raise ValueError(f"no output is measured after the first {self.init}; lower init")

    @property
    def task(self) -> str:
        return f"{self.horizon}-step prediction" if self.horizon else "free run"

    @property
    def protocol(self) -> str:
        """What was scored, in words."""
        lengths = np.array([len(y) for y in self.data.y])
        several, short = len(lengths) > 1, np.count_nonzero(lengths <= self.init)
        text = f"{self.task.capitalize()} on {lengths.sum():,} samples"
        text += f" in {len(lengths)} experiments" * several
        if self.init:
            text += (
                f"; the first {self.init}{' of each' * several} set the state and are not scored"
            )
        if short:
            text += f", which leaves nothing of {short} of them"
        if self.horizon and not self._horizon_given:
            cause = "is unstable" if self.data.inputs else "has no input"
            text += f". The model {cause}, so a free run would say little"
        return f"{text}."

    @property
    def verdicts(self) -> list[str]:
        """A plain warning for each output that is not measured, or hardly predicted."""
        found = []
        for channel, (name, score) in enumerate(self.scores.items()):
            if all(np.isnan(y[self.init :, channel]).all() for y in self.data.y):
                found.append(f"{name!r} is not measured in the scored samples.")
            elif not np.isfinite(score.rmse):
                found.append(f"The {self.task} of {name!r} diverges.")
            elif score.fit <= _USELESS_FIT:
                degree = "hardly" if score.fit > 0 else "no"
                found.append(
                    f"On these data the model of {name!r} is {degree} better than their mean."
                )
        return found

    @cached_property
    def predicted(self) -> list[np.ndarray]:
        """The run that was scored, for each experiment."""
        if self.horizon:
            return [self.model.predict(u, y, self.horizon) for u, y in self._records]
        return [self.model.simulate(u, y[: self.init]) for u, y in self._records]

    @cached_property
    def intervals(self) -> list[Interval]:
        """The 95% bounds around `predicted`."""
        model = self.model
        with np.errstate(all="ignore"):
            if self.horizon:
                return [model.predict_interval(u, y, self.horizon, LEVEL) for u, y in self._records]
            return [model.simulate_interval(u, y[: self.init], LEVEL) for u, y in self._records]

    def coverage(self, output: int) -> float:
        """The share of an output's scored measurements that its intervals hold."""
        parts = zip(self.data.y, self.intervals, strict=True)
        y, low, high = np.hstack(
            [[x[self.init :, output] for x in (y, *ends)] for y, ends in parts]
        )
        measured = np.count_nonzero(~np.isnan(y))
        return np.count_nonzero((low <= y) & (y <= high)) / measured if measured else np.nan

    def autocorrelation(self, output: int) -> Correlation:
        """Of an output's one-step prediction errors."""
        return autocorrelation([errors[:, output] for errors in self._residuals], self._lags)

    def cross_correlation(self, output: int, input: int) -> Correlation:
        """Of an output's one-step prediction errors with an input, `lag` samples earlier."""
        inputs = [u[self.init :, input] for u, _ in self._diagnosed]
        return cross_correlation([e[:, output] for e in self._residuals], inputs, self._lags)

    @cached_property
    def horizon_rmse(self) -> np.ndarray:
        """Shaped (horizons, outputs), from one step on; all horizons share their origins."""
        steps = np.arange(np.clip(self._longest // 4, 1, _LONGEST_HORIZON))
        stride = -(-sum(len(y) - self.init for _, y in self._diagnosed) // _MOST_ORIGINS)
        runner, targets, forecasts = self.model.runner, [], []
        for u, y in self._diagnosed:
            origins = np.arange(self.init, len(y) - steps[-1], stride)
            rows, states = origins[:, None] + steps, filtered(runner, u, y)[origins]
            targets.append(y[rows])
            forecasts.append(
                runner.run(u[rows], np.full_like(y[rows], np.nan), states=states).output
            )
        channels = zip(np.concatenate(targets).T, np.concatenate(forecasts).T, strict=True)
        return np.sqrt([list(map(mean_square, y, y_hat)) for y, y_hat in channels]).T

    @cached_property
    def _diagnosed(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The experiments as far as they hold the first `DIAGNOSED_SAMPLES` scored samples."""
        kept, room = [], DIAGNOSED_SAMPLES
        for u, y in self._records:
            if room > 0 and len(y) > self.init:
                kept.append((u[: self.init + room], y[: self.init + room]))
                room -= len(y) - self.init
        return kept

    @cached_property
    def _residuals(self) -> list[np.ndarray]:
        return [(y - self.model.predict(u, y))[self.init :] for u, y in self._diagnosed]

    @property
    def _longest(self) -> int:
        return max(len(y) for _, y in self._diagnosed) - self.init

    @property
    def _lags(self) -> int:
        return int(np.clip(self._longest // 4, 1, _MOST_LAGS))
