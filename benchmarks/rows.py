"""The rows that benchmarks report, on the screen and in CSV files."""

import csv
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from theano_sysid.data.files import atomic_path

from .harness import Timing


class Ratio(NamedTuple):
    """How many times as long a peer takes; `target` is the least that we aim for."""

    case: str
    peer: str
    ratio: float
    target: float
    our_ms: float
    peer_ms: float
    peer_form: str

    def __str__(self) -> str:
        missed = "  MISSED" if self.ratio < self.target else ""
        return (
            f"{self.case:<58} {self.peer:<22} {self.ratio:6.2f}× (target {self.target:g}×)"
            f"  {self.our_ms:.3g} ms against {self.peer_ms:.4g} ms  {self.peer_form}{missed}"
        )


class Figure(NamedTuple):
    """A measurement of ours alone; `limit` is the most that we aim for."""

    case: str
    value: float | str
    unit: str = ""
    limit: float | None = None

    def __str__(self) -> str:
        line = f"{self.case:<81} {_rounded(self.value)} {self.unit}"
        if self.limit is None:
            return line
        return f"{line} (limit {self.limit:g})" + "  MISSED" * (float(self.value) > self.limit)


Rows = Iterator[Ratio | Figure]
Cases = Mapping[str, Callable[[], Rows]]


def ratio(case: str, ours: Timing, theirs: Timing, target: float, repeats: int = 1) -> Ratio:
    """Compare two timings, each of which covers `repeats` of the case."""
    our_ms, peer_ms = (1e3 * timing.seconds / repeats for timing in (ours, theirs))
    return Ratio(case, theirs.name, peer_ms / our_ms, target, our_ms, peer_ms, theirs.form)


def write_csv(path: Path, rows: Sequence[Any]) -> None:
    """Write named tuples of one kind, under the names of their fields."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        lines = [rows[0]._fields, *(map(_rounded, row) for row in rows)]
        csv.writer(file, lineterminator="\n").writerows(lines)


def save_rows(path: Path, processor: str, rows: Sequence[Ratio | Figure], whole: bool) -> None:
    """Replace a processor's rows for the same measurements, or with `whole` all of its rows."""
    if not rows:
        return
    Saved = namedtuple("Saved", ["processor", *rows[0]._fields])
    with path.open(newline="", encoding="utf-8") as file:
        old = [Saved(**line) for line in csv.DictReader(file)]
    kept = [row for row in old if not whole or row.processor != processor]
    latest = {
        (row.processor, row.case, getattr(row, "peer", "")): row
        for row in [*kept, *(Saved(processor, *row) for row in rows)]
    }
    write_csv(path, sorted(latest.values(), key=lambda row: row.processor))


def _rounded(value: Any) -> Any:
    return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else value
