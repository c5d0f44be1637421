"""The paper's five claims, as ratios of median losses with bootstrap intervals over seeds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .paper import LINEAR, PRETRAINED, RNN, SYSTEM_NAMES
from .results import Scores

HOLDS, FAILS, UNDECIDED = "holds", "fails", "undecided"
RESAMPLES = 10_000
# With fewer seeds, an interval is too narrow to mean anything.
MIN_SEEDS = 3

ScoresBySystem = Mapping[str, Mapping[str, Scores]]


class Finding(NamedTuple):
    """A measured ratio, its 95% interval, and what that says of the claim."""

    ratio: float
    low: float
    high: float
    verdict: str


@dataclass(frozen=True)
class Comparison:
    """States that one method's median loss over another's lies above, or at most at, a line."""

    system: str
    numerator: str
    denominator: str
    loss: str = "total"
    line: float = 1.0
    above: bool = True

    def judge(self, sheet: ScoresBySystem) -> Finding:
        """Measure the ratio. An interval that straddles the line leaves it undecided."""
        scores = sheet[self.system]
        top, bottom = (scores[m].loss(self.loss) for m in (self.numerator, self.denominator))
        ratio, low, high = ratio_of_medians(top, bottom)
        if max(len(top), len(bottom)) < MIN_SEEDS or low <= self.line <= high:
            return Finding(ratio, low, high, UNDECIDED)
        return Finding(ratio, low, high, HOLDS if (low > self.line) == self.above else FAILS)


@dataclass(frozen=True)
class Claim:
    """A sentence that is true if all its comparisons are."""

    text: str
    comparisons: tuple[Comparison, ...]

    def verdict(self, sheet: ScoresBySystem) -> str:
        """One failed comparison is enough to fail it."""
        verdicts = {comparison.judge(sheet).verdict for comparison in self.comparisons}
        return next(verdict for verdict in (FAILS, UNDECIDED, HOLDS) if verdict in verdicts)


CLAIMS = (
    Claim(
        "On the linear mass-spring-damper, N4SID–EM beats both RNNs",
        tuple(Comparison("linear_msd", rnn, LINEAR) for rnn in (RNN, PRETRAINED)),
    ),
    Claim(
        "On the nonlinear mass-spring-damper, N4SID–EM beats both RNNs",
        tuple(Comparison("nonlinear_msd", rnn, LINEAR) for rnn in (RNN, PRETRAINED)),
    ),
    Claim(
        "On the MDOF system, both RNNs beat N4SID–EM",
        tuple(Comparison("mdof_msd", rnn, LINEAR, above=False) for rnn in (RNN, PRETRAINED)),
    ),
    Claim(
        "Pretraining never hurts (by more than 10%)",
        tuple(Comparison(name, PRETRAINED, RNN, line=1.1, above=False) for name in SYSTEM_NAMES),
    ),
    Claim(
        "On the MDOF system, pretraining is 10× better in filtering and 1.5× in inference",
        (
            Comparison("mdof_msd", RNN, PRETRAINED, "filtering", line=10),
            Comparison("mdof_msd", RNN, PRETRAINED, "inference", line=1.5),
        ),
    ),
)


def ratio_of_medians(top: np.ndarray, bottom: np.ndarray) -> tuple[float, float, float]:
    """Return the ratio and its 95% percentile bootstrap interval. Losses may be infinite."""
    rng = np.random.default_rng(0)
    tops, bottoms = (np.median(rng.choice(x, (RESAMPLES, len(x))), axis=1) for x in (top, bottom))
    with np.errstate(invalid="ignore"):
        ratio, ratios = np.median(top) / np.median(bottom), tops / bottoms
    # Where both sides diverged the ratio could be anything, so it widens both ends.
    unknown = np.isnan(ratios)
    low = np.quantile(np.where(unknown, 0, ratios), 0.025, method="lower")
    high = np.quantile(np.where(unknown, np.inf, ratios), 0.975, method="higher")
    return float(ratio), float(low), float(high)
