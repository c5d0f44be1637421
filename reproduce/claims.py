"""The paper's five claims, as ratios of losses on the same records, with their intervals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .paper import LINEAR, PRETRAINED, RNN, SYSTEM_NAMES
from .results import Scores

HOLDS, ON_THE_LINE, UNDECIDED, FAILS = VERDICTS = "holds", "on the line", "undecided", "fails"
# With fewer repetitions, an interval means nothing.
MIN_SEEDS = 3
# A ratio is on its line if its interval holds the line, and stays within this factor of it.
CLOSE = 1.1
# An infinite loss counts as this many times the other.
_HOPELESS = 1e6

ScoresBySystem = Mapping[str, Mapping[str, Scores]]


class Finding(NamedTuple):
    """A measured ratio, its 95% interval, and what that says of the claim."""

    ratio: float
    low: float
    high: float
    verdict: str


@dataclass(frozen=True)
class Comparison:
    """States that one method's loss over another's lies above, or at most at, a line."""

    system: str
    numerator: str
    denominator: str
    loss: str = "total"
    line: float = 1.0
    above: bool = True

    def judge(self, sheet: ScoresBySystem) -> Finding:
        """Measure the ratio, and see on which side of the line its interval lies."""
        scores = sheet[self.system]
        top, bottom = (scores[m].loss(self.loss) for m in (self.numerator, self.denominator))
        ratio, low, high = paired_ratio(top, bottom)
        if low <= self.line <= high:
            is_close = self.line / CLOSE < low and high < self.line * CLOSE
            return Finding(ratio, low, high, ON_THE_LINE if is_close else UNDECIDED)
        return Finding(ratio, low, high, HOLDS if (low > self.line) == self.above else FAILS)


@dataclass(frozen=True)
class Claim:
    """A sentence that is true if all its comparisons are."""

    text: str
    comparisons: tuple[Comparison, ...]

    def weakest(self, sheet: ScoresBySystem) -> tuple[Comparison, Finding]:
        """The comparison with the worst verdict; of several, the one that is least as claimed."""

        def weakness(comparison: Comparison) -> tuple[int, float]:
            finding = comparison.judge(sheet)
            beyond = np.log(finding.ratio / comparison.line)
            return VERDICTS.index(finding.verdict), -beyond if comparison.above else beyond

        comparison = max(self.comparisons, key=weakness)
        return comparison, comparison.judge(sheet)

    def verdict(self, sheet: ScoresBySystem) -> str:
        return self.weakest(sheet)[1].verdict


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


def paired_ratio(top: np.ndarray, bottom: np.ndarray) -> tuple[float, float, float]:
    """The geometric mean of the ratios, repetition by repetition, and Student's 95% interval."""
    with np.errstate(invalid="ignore", divide="ignore"):
        logs = np.log(top / bottom).clip(-np.log(_HOPELESS), np.log(_HOPELESS))
    mean, count = np.nan_to_num(logs).mean(), len(logs)
    # Where both sides diverged, the ratio could be anything.
    if count < MIN_SEEDS or np.isnan(logs).any():
        return float(np.exp(mean)), 0.0, np.inf
    margin = stdtrit(count - 1, 0.975) * logs.std(ddof=1) / np.sqrt(count)
    return float(np.exp(mean)), float(np.exp(mean - margin)), float(np.exp(mean + margin))
