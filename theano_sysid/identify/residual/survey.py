"""What a record and its linear model suggest: time scales, orders, starts and windows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...linear import LinearFit
from ...linear.poles import Kind, PoleRule, spectral_radius
from ...training.observers import Network
from ...training.residual import Form, Learner
from ...training.starts import linear_start, plain_start
from ..contest import Contest, runner
from ..holdout import longest_record


class Outcome(NamedTuple):
    """What a search found: as in `Candidate`, but with each model as a list of members."""

    judged: list[list[Network]]
    curve: list[float]
    finish: Callable[[], list[Network]]


class Survey:
    def __init__(self, contest: Contest) -> None:
        self.contest, self.stop = contest, contest.watch.stop
        self.kind = contest.linear.kind
        self.longest = max(map(len, contest.data.y))
        slowest = np.clip(spectral_radius(contest.linear.model.A), 0.1, 1 - 1e-9)
        time_constant = -1 / np.log(slowest)
        self._slow = self.kind == "integrating" or time_constant > max(self.longest / 10, 500)
        self._changes = self._linear_changes()

    def _linear_changes(self) -> list[float]:
        """The spread of the linear model's output, and of its first and second differences."""
        contest = self.contest
        train = contest.folds[0].train
        u, y = (signal[:20_000] for signal in longest_record(train))
        network = linear_start(contest.linear.model, train, integrating=False)
        fed = y if contest.horizon else np.where(np.arange(len(y))[:, None] < 20, y, np.nan)
        y_hat = runner(network).run(u[None], fed[None]).output[0, min(20, len(y) // 2) :]
        return [max(float(np.diff(y_hat, k, axis=0).std()), 1e-6) for k in range(3)]

    def step(self, form: Form) -> float:
        """About how far the state moves in a sample, as a share of its range."""
        k = form.poles == "integrating"
        return float(np.clip(np.nan_to_num(2 * self._changes[k + 1] / self._changes[k]), 0.01, 1))

    def held_out_flatters(self) -> bool:
        """Whether the held-out data are a weak test: few time constants long, or a repeat."""
        fold = self.contest.folds[0]
        held, (train, _) = fold.held[0].u[:2000], longest_record(fold.train)
        held, train = held - held.mean(axis=0), train[:200_000]
        if self._slow or len(held) > len(train):
            return bool(self._slow)
        size = len(train)
        spectra = np.fft.rfft(train, axis=0) * np.fft.rfft(held, size, axis=0).conj()
        matches = np.fft.irfft(spectra.sum(axis=1), size)[: size - len(held) + 1]
        # What the best shifted copy of the training input leaves of the held-out one.
        shift = int(matches.argmax())
        copy = train[shift : shift + len(held)]
        return bool(np.sum((copy - copy.mean(axis=0) - held) ** 2) < 0.1 * np.sum(held**2))

    def linear_order(self, slack: float) -> int:
        """The least order whose held-out loss is within the factor `slack` of the best."""
        linear = self.contest.linear
        best = min(linear.order_scores.values())
        enough = [order for order, loss in linear.order_scores.items() if loss <= slack * best]
        return min([*enough, linear.model.order])

    def plain_orders(self, extra: Sequence[int]) -> list[int]:
        """Orders for starts from nothing: a state for each output, and `extra` more."""
        given, outputs = self.contest.request.order, self.contest.data.outputs
        return [given] if given else [min(outputs, 12) + more for more in extra]

    def poles(self, order: int, linear: LinearFit | None) -> list[Kind]:
        """The kinds of A to try, the likeliest first; a slow pole and an integrator look alike."""
        contest = self.contest
        if self.kind == "unstable":
            return ["unstable"]
        kinds: list[Kind] = ["unstable", "stable"] if contest.request.horizon else ["stable"]
        if self._slow and order > 1 and (linear is not None or contest.data.outputs == 1):
            kinds.insert(bool(contest.request.horizon), "integrating")
        return kinds

    def learner(
        self, form: Form, linear: LinearFit | None, room: tuple[int, int], *seed: int
    ) -> Learner:
        """Random start number `seed` of a form, from a linear model or else from nothing."""
        train = self.contest.folds[0].train
        integrating = form.poles == "integrating"
        if linear is not None:
            model = PoleRule.for_length(form.poles, self.longest).enforce(linear.model)
            start = linear_start(model, train, integrating)
        else:
            start = plain_start(train, form.order, self.step(form), integrating * self._changes[1])
        rng = np.random.default_rng([self.contest.request.seed, *seed])
        return Learner.begin(form, start, room, self.step(form), rng)
