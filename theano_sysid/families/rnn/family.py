"""The paper's network, and gated ones. RMSprop trains them, so samples are set aside to judge."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...compiler.layout import FlatWeights
from ...data.dataset import Dataset
from ...graphs.architecture import Network
from ...graphs.gated import CELLS
from ...graphs.rnn import Rnn
from ...linear.poles import Kind
from ...optimise.objective import Objective
from ...optimise.samples import Samples, is_settled, lengths_of, rows_of, warm_up
from ...optimise.windows import Trial as HeldOut
from ..family import BLOCKS_A_FOLD, FOLDS, Family, Finished, Folds, Known, Round, Trial
from .finish import finished_within
from .settings import RnnSettings, Run
from .training import train_rnns

_FIRST_HELD_BLOCK = FOLDS * BLOCKS_A_FOLD * 4 // 5 + 1
_CHECKS, _CHECKED_WINDOWS, _CHECKED_STEPS = 40, 8, 4000
# Multiply-adds a second in single precision, on a modest core; and those of a weight in a step.
_RATE, _PASSES = 2e10, 3.6
# A network that is only judged again leaves its share of a round to the others.
_JUDGING = 1e-9
# Sixteen states serve so many inputs and outputs, and leave time for the finish.
_FEW_CHANNELS = 4


class RnnCandidate(NamedTuple):
    """With `needs_finish`, its next training is by Levenberg–Marquardt; see `finished`."""

    run: Run
    settings: RnnSettings
    network: Network | None = None
    needs_finish: bool = False
    free_run_first: bool = False


class RnnFamily(Family[RnnCandidate]):
    method = "rnn"
    most_states = 256
    name = "a tanh network"
    # What the two starts differ in: the pretraining, and a number added to the seed.
    starts: tuple[Run, ...] = Run(0, "causal"), Run(0)

    @classmethod
    def objection(cls, known: Known, inputs: int, outputs: int) -> str | None:
        if any(known.delay or ()) or known.feedthrough or known.stable is False:
            return f"{cls.name} has no dead time, feedthrough or unstable pole; use another method"
        return None

    def rounds(self, values: int) -> list[Round]:
        if not self.alone:
            return [Round(min(1 + values / 5000, 10), 1)]
        return [Round(min(3 + values / 500, 40), 2), Round(min(3 + values / 500, 120), 1)]

    def propose(
        self, number: int, seconds: float, leaders: Sequence[RnnCandidate]
    ) -> list[RnnCandidate]:
        """Starts for RMSprop; then what it made of them, for a second-order finish."""
        if number:
            finishes = [leader._replace(needs_finish=True) for leader in leaders]
            if self.problem.horizon:  # Its free runs mean little.
                return finishes
            return [finishes[0], finishes[0]._replace(free_run_first=True)]
        channels = self.problem.samples.u.shape[1] + self.problem.samples.y.shape[1]
        lengths = np.diff(self.problem.samples.bounds)
        # Windows must fit the records that hold most samples, since a record's first only warms up.
        typical = lengths @ lengths // lengths.sum()
        settings = RnnSettings(
            state=self.problem.known.order
            or (32 if seconds > 10 and channels > _FEW_CHANNELS else 16),
            batch=32,
            rate=3e-3,
            window=int(np.clip(typical // 5, 1, RnnSettings.window)),
            pretrain_horizon=int(np.clip(typical // 10, 1, RnnSettings.pretrain_horizon)),
        )
        seed = self.problem.seed
        return [RnnCandidate(run._replace(seed=run.seed + seed), settings) for run in self.starts]

    def seconds(self, candidate: RnnCandidate, samples: int) -> float:
        """Of an update. The finish suits its samples to its time, so it counts as one too."""
        if candidate.network and not candidate.needs_finish:
            return _JUDGING
        weights = FlatWeights(self._architecture(candidate).shapes).size
        return candidate.settings.batch * RnnSettings.window * _PASSES * weights / _RATE

    def _architecture(self, candidate: RnnCandidate) -> Rnn:
        samples = self.problem.samples
        return CELLS[self.method](samples.u.shape[1], samples.y.shape[1], candidate.settings.state)

    def train(self, candidate: RnnCandidate, folds: Folds, seconds: float) -> Trial[RnnCandidate]:
        problem, samples = self.problem, self.problem.samples
        windows, judged = folds.windows, samples
        if problem.validation is None:
            held_count = int(np.count_nonzero(folds.blocks >= _FIRST_HELD_BLOCK))
            cut = rows_of(windows)[folds.blocks >= 0][-held_count]
            held = np.maximum(windows, cut - warm_up(lengths_of(windows))[:, None])[
                windows[:, 1] > cut
            ]
            held[:, 0] = np.maximum(held[:, 0], windows[windows[:, 1] > cut, 0])
            windows = np.minimum(windows, cut)[windows[:, 0] < cut]
        else:
            judged, held = problem.validation.samples, problem.validation.folds.windows
        network, curve = candidate.network, tuple[float, ...]()
        if network is None:
            network, curve = self._descended(
                candidate, windows, self._checks(judged, held), seconds
            )
        elif candidate.needs_finish:
            network = finished_within(
                seconds, network, samples, windows, candidate.free_run_first, problem.horizon,
                problem.stop,
            )  # fmt: skip
        errors = np.full(judged.y.shape, np.nan)
        errors[rows_of(held)] = self._errors(network, judged, held)
        if problem.validation is None:
            errors[:cut] = np.nan
        errors = errors[rows_of(folds.windows if problem.validation is None else held)]
        fitted = np.nanmean(self._errors(network, samples, windows) ** 2, axis=0)
        trained = candidate._replace(network=network, needs_finish=False)
        # With no likelihood to break a tie, the held-out error decides.
        return Trial(trained, errors, fitted, np.inf, 0, curve)

    def _descended(
        self, candidate: RnnCandidate, windows: np.ndarray, checks: HeldOut, seconds: float
    ) -> tuple[Network, tuple[float, ...]]:
        """The network after RMSprop, and its validation curve."""
        problem, updates = self.problem, max(int(seconds / self.seconds(candidate, 0)), _CHECKS)
        settings = replace(
            candidate.settings,
            updates=updates,
            validate_every=updates // _CHECKS,
            pretrain_updates=updates // 6,
            k=updates / 15,
        )
        # Where forecasts are judged, a free stretch lasts a third of the horizon on average.
        least_fed = min(3 / problem.horizon, 1) if problem.horizon else 0.0
        (trained,) = train_rnns(
            Dataset(*problem.samples.cut(windows)), checks, settings, [candidate.run],
            problem.device, cell=CELLS[self.method], falling_rate=True, cold_starts=True,
            least_fed=least_fed, stop=problem.stop,
        )  # fmt: skip
        network = Network(self._architecture(candidate), trained.weights)
        return network, tuple(trained.validation_curve)

    def finish(self, members: Sequence[RnnCandidate]) -> Finished:
        run, settings, network, *_ = members[0]
        assert network is not None
        pretrained = ", with pretraining" * (run.pretraining != "none")
        description = f"{self.name} of {settings.state} states{pretrained}"
        inputs = network.architecture.inputs
        delays, ignored = (0,) * inputs, np.zeros((0, inputs))
        kind: Kind = "unstable" if self.problem.unstable else "stable"
        return Finished(network, [], delays, ignored, description, settings.state, kind)

    def _errors(self, network: Network, samples: Samples, windows: np.ndarray) -> np.ndarray:
        """For each sample of the windows, in the free run or in the forecast from it."""
        horizon = self.problem.horizon
        objective = Objective.of_use(samples, windows, horizon)
        y_hat = objective.outputs_from_zero(network)
        return np.where(
            is_settled(windows)[:, None], objective.errors_at(horizon or 1, y_hat), np.nan
        )

    def _checks(self, samples: Samples, windows: np.ndarray) -> HeldOut:
        """Runs that pick the best weights during training; with a horizon, fed and free in turn."""
        windows = windows[np.argsort(-lengths_of(windows), kind="stable")[:_CHECKED_WINDOWS]]
        rows = windows[:, :1] + np.arange(min(lengths_of(windows).max(), _CHECKED_STEPS))
        inside = rows < windows[:, 1:]
        y = np.where(inside[..., None], samples.y[rows * inside], np.nan)
        age = rows - windows[:, :1] - warm_up(lengths_of(windows))[:, None]
        horizon = self.problem.horizon
        free = ((age >= 0) & (age // horizon % 2 == 0 if horizon else True))[..., None]
        return HeldOut(
            samples.u[rows * inside], np.where(free, np.nan, y), np.where(free, y, np.nan)
        )


class GruFamily(RnnFamily):
    method, name = "gru", "a GRU"
    starts = Run(0), Run(1)

    def is_worth_trying(self) -> bool:
        """In the time that `auto` could give it, it trails the residual network; see the docs."""
        return False


class LstmFamily(GruFamily):
    method, name = "lstm", "an LSTM"
