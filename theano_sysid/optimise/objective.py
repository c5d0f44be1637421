"""What a model is run on, what it is fed, and what it must hit."""

from dataclasses import dataclass, replace

import numpy as np

from ..compiler.cpu.propagation import FIRST, Runs
from ..compiler.cpu.sensitivities import Simulator
from ..compiler.layout import FlatWeights
from ..graphs.architecture import Network
from ..graphs.losses import prediction_loop
from .samples import Samples, ages_in, is_settled, lengths_of, rows_of

# Forecasts from neighbouring samples say much the same, so only this many overlap, and only
# while there are fewer than so many in all.
_OVERLAP, _ENOUGH = 5, 300


def spacing(horizon: int, samples: int) -> int:
    """How many samples apart the forecasts begin."""
    return int(np.clip(samples // _ENOUGH, -(-horizon // _OVERLAP), horizon))


@dataclass(frozen=True, eq=False)
class Objective:
    """A run through each window, and forecasts that branch off it.

    Its points are the windows' samples end to end, and then those of the forecasts.

    Attributes
    ----------
    origins, ahead
        For each point, the window sample that it branches from, and how many steps ahead of
        that it predicts. A point of the run itself is its own origin, and 0 steps ahead.
    classes
        Each class of points has an error variance of its own. A negative one is not scored.
    piece_windows, piece_folds
        The window and the fold of each piece of `runs`.
    """

    samples: Samples
    windows: np.ndarray
    runs: Runs
    target: np.ndarray
    origins: np.ndarray
    ahead: np.ndarray
    classes: np.ndarray
    piece_windows: np.ndarray
    piece_folds: np.ndarray

    @classmethod
    def of(
        cls, samples: Samples, windows: np.ndarray, fed: bool, horizon: int = 1, *,
        folds: np.ndarray | None = None, cuts: np.ndarray | None = None,
    ) -> "Objective":  # fmt: skip
        """Free runs; or, if `fed`, predictions one step ahead and forecasts up to `horizon`.

        `folds` and `cuts` have an entry for each sample of the windows. Segments begin where
        `cuts` is true, and so do the forecasts; by default those are evenly spread.
        """
        rows, ages = rows_of(windows), ages_in(windows)
        window = np.cumsum(ages == 0) - 1
        left = lengths_of(windows)[window] - ages
        folds = np.zeros(len(rows), int) if folds is None else folds
        if cuts is None:
            cuts = (ages % spacing(horizon, len(rows)) == 0) & (horizon > 1)
        opens_piece = (ages == 0) | (np.diff(folds, prepend=folds[0]) != 0)
        firsts = np.flatnonzero(opens_piece | cuts)
        forks = np.flatnonzero(cuts & (horizon > 1))
        forecasts = np.column_stack([forks, forks + np.minimum(left[forks], horizon)])

        origin = np.r_[forks, firsts]
        lengths = np.r_[lengths_of(forecasts), np.diff(firsts, append=len(rows))]
        first_points = np.r_[len(rows) + np.flatnonzero(ages_in(forecasts) == 0), firsts]
        is_branch, piece = np.arange(len(origin)) < len(forks), np.cumsum(opens_piece) - 1
        segments = np.column_stack(
            [first_points, lengths, window[origin], is_branch, piece[origin]]
        )

        points = np.r_[rows, rows[rows_of(forecasts)]]
        ahead = np.r_[np.zeros(len(rows), int), ages_in(forecasts) + 1]
        target = samples.y[points]
        fed_y = np.where((ahead == 0)[:, None] & fed, target, np.nan)
        runs = Runs(samples.u[points], fed_y, segments[np.argsort(origin, kind="stable")])
        origins = np.r_[: len(rows), np.repeat(forks, lengths_of(forecasts))]
        return cls(
            samples, windows, runs, target, origins, ahead, np.sign(ahead),
            window[opens_piece], folds[opens_piece],
        )  # fmt: skip

    @classmethod
    def of_use(cls, samples: Samples, windows: np.ndarray, horizon: int | None) -> "Objective":
        """As a model is used: forecasts, or a free run after the warm-up."""
        objective = cls.of(samples, windows, True, horizon or 1)
        if horizon is None:
            objective.runs.y[is_settled(windows)] = np.nan
        return objective

    def without_warm_up(self) -> "Objective":
        """Leaves unscored the samples that set each window's state, and the forecasts from them."""
        scored = is_settled(self.windows)[self.origins]
        return replace(self, classes=np.where(scored, self.classes, -1))

    @property
    def ages(self) -> np.ndarray:
        """How many samples of its window lie before each point's origin."""
        return ages_in(self.windows)[self.origins]

    @property
    def segment_points(self) -> np.ndarray:
        """The first point of each segment."""
        return self.runs.segments[:, FIRST]

    def outputs_from_zero(self, network: Network) -> np.ndarray:
        """ŷ at each point, when every window starts in the zero state, as a finished model does."""
        model = Simulator(prediction_loop(network.architecture, "float64"))
        w = FlatWeights(network.architecture.shapes).pack(network.weights)
        return model.outputs(w, self.runs, np.zeros((len(self.windows), 0)))

    def errors_at(self, horizon: int, y_hat: np.ndarray) -> np.ndarray:
        """For each sample, the error of the forecast that begins there; NaN if none does.

        At a horizon of 1 these are the errors of the run itself. One that overflowed is huge.
        """
        ends = self.ahead == horizon * (horizon > 1)
        errors = np.full((lengths_of(self.windows).sum(), y_hat.shape[1]), np.nan)
        bounded = np.nan_to_num(y_hat[ends], nan=1e30).clip(-1e30, 1e30)
        errors[self.origins[ends]] = bounded - self.target[ends]
        return errors
