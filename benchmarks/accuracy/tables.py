"""Every final score as CSV rows, and their medians as a Markdown table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from theano_sysid.reproduce.tables import markdown_table

from .runs import AUTO, LINEAR, PEER_TASKS, Run, median_seconds
from .sets import SETS


class Row(NamedTuple):
    set: str
    test: str
    unit: str
    method: str
    seed: int
    rmse: str
    seconds: float | None
    gigabytes: float | None
    coverage: float | None
    interval_score: float | None


def runs_of(runs: list[Run], name: str, method: str) -> list[Run]:
    return [run for run in runs if (run.set, run.method) == (name, method)]


def sets_in(runs: list[Run]) -> list[str]:
    return [name for name in SETS if any(run.set == name for run in runs)]


def rows(runs: list[Run]) -> Iterator[Row]:
    for run in runs:
        measured = SETS[run.set]
        for index, test in enumerate(measured.tests):
            rmse = "failed" if run.failure else _text(run.rmse[-1][index], 4)
            seconds = None if run.failure else run.seconds[-1]
            yield Row(
                run.set,
                test,
                measured.unit,
                run.method,
                run.seed,
                rmse,
                seconds,
                run.gigabytes,
                *(run.interval or (None, None)),
            )


def medians(runs: list[Run]) -> str:
    """The median test RMSE and wall time of each method, beside the published record."""
    methods = [AUTO, LINEAR, *PEER_TASKS]
    lines = [["Test RMSE", "Best published black box", *methods, "auto's interval: holds, score"]]
    for name in sets_in(runs):
        measured = SETS[name]
        published = " / ".join(f"{e:g}" for e in (measured.published or {}).values()) or "–"
        cells = [_cell(runs_of(runs, name, method)) for method in methods]
        lines.append(
            [
                f"{measured.title}, {measured.unit}",
                published,
                *cells,
                _interval(runs_of(runs, name, AUTO)),
            ]
        )
    return markdown_table(lines)


def _interval(runs: list[Run]) -> str:
    if not (scores := [run.interval for run in runs if run.interval]):
        return "–"
    coverage, score = np.median(scores, axis=0)
    return f"{coverage:.1%}, {score:.2g}"


def _cell(runs: list[Run]) -> str:
    finished = [run.rmse[-1] for run in runs if not run.failure]
    if not finished:
        return "failed" if runs else "–"
    # A failure counts as the worst of scores.
    failures = len(runs) - len(finished)
    middle = np.median(finished + [[np.inf] * len(finished[0])] * failures, axis=0)
    note = f", {failures} of {len(runs)} failed" if failures else ""
    note += ", until training diverged" * any(run.diverged for run in runs)
    return f"{' / '.join(_text(e, 3) for e in middle)} ({median_seconds(runs):.0f} s{note})"


def _text(rmse: float, digits: int) -> str:
    return f"{rmse:#.{digits}g}".rstrip(".") if np.isfinite(rmse) else "diverged"
