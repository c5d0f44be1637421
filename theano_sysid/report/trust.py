"""Three checks of each output, which say at a glance whether to trust the model on these data."""

from typing import Literal, NamedTuple

import numpy as np

from .evaluation import LEVEL, Evaluation
from .tables import number

Grade = Literal["good", "fair", "poor"]
# For each check, the least that is good, and the least that is fair.
_FIT, _COVERAGE = (80, 50), (0.85, 0.6)
# The most, for the error beside the one that the fit reported.
_ERROR_RATIO = 1.5, 3.0


class Check(NamedTuple):
    grade: Grade
    figure: str
    meaning: str


def checks(evaluation: Evaluation, output: int) -> list[Check]:
    """None, if the output is not measured."""
    summary, coverage = evaluation.model.summary, evaluation.coverage(output)
    if np.isnan(coverage):
        return []
    rmse, fit, *_ = list(evaluation.scores.values())[output]
    found = [
        Check(_graded(fit, *_FIT), f"{number(fit, '.0f')}%", f"fit of the {evaluation.task}"),
        Check(_graded(coverage, *_COVERAGE), f"{coverage:.0%}", f"inside the {LEVEL:.0%} interval"),
    ]
    promised = summary.held_out_rmse[output]
    if evaluation.horizon == summary.horizon and promised > 0:
        grade = _graded(-rmse / promised, *(-most for most in _ERROR_RATIO))
        found.append(Check(grade, number(rmse, ".3g"), f"RMSE, for {promised:.3g} expected"))
    return found


def _graded(value: float, good: float, fair: float) -> Grade:
    return "good" if value >= good else "fair" if value >= fair else "poor"
