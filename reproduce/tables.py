"""A system's losses as Markdown, CSV and LaTeX."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from theano_sysid.data.files import atomic_path

from .paper import CALIBRATED, LINEAR, LOSSES, METHOD_LABELS, PAPER_LOSSES, PAPER_METHODS
from .results import Scores

Rows = Sequence[Sequence[object]]
_TO_LATEX = str.maketrans({"–": "--", "†": r"$^\dagger$", "‡": r"$^\ddagger$", "%": r"\%"})


@dataclass(frozen=True)
class LossTable:
    """Each method's median and range over its runs, beside the paper's figure if it has one."""

    system: str
    title: str
    methods: Mapping[str, Scores]
    noise_floor: np.ndarray
    index: int | None = None

    @property
    def heading(self) -> str:
        """The title with the table's number, which LaTeX would add by itself."""
        return f"Table {self.index}: {self.title}" if self.index else self.title

    def save(self, stem: Path) -> None:
        """Write ``stem.md``, ``stem.csv`` and ``stem.tex``."""
        write_text(stem.with_suffix(".md"), f"**{self.heading}**\n\n{self.markdown()}\n")
        write_text(stem.with_suffix(".csv"), self.csv())
        write_text(stem.with_suffix(".tex"), self.latex())

    def markdown(self) -> str:
        return f"{markdown_table(self._cells())}\n\n{self._notes()}"

    def latex(self) -> str:
        # The range goes under the median, so that the table fits a page.
        header, *body = ([_stacked(cell) for cell in row] for row in self._cells())
        lines = [
            r"\begin{table}  % needs the booktabs and graphicx packages",
            r"\centering",
            rf"\caption{{{f'{self.title}. {self._notes()}'.translate(_TO_LATEX)}}}",
            r"\resizebox{\linewidth}{!}{%",
            rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}",
            r"\toprule",
            " & ".join(header) + r" \\",
            r"\midrule",
            *(" & ".join(row) + r" \\" for row in body),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        rows: list[list[object]] = [
            ["method", "loss", "median", "min", "max", "runs", "diverged", "paper", "calibrated"]
        ]
        for method, scores in self.methods.items():
            for loss in LOSSES:
                calibrated = (self.system, method, loss) in CALIBRATED
                rows.append(
                    [method, loss, *summary(scores, loss), self._paper(method, loss), calibrated]
                )
        for loss, floor in zip(LOSSES, self.noise_floor, strict=True):
            rows.append(["noise_floor", loss, f"{floor:.6g}", *[""] * 5, self._in_paper])
        return csv_text(rows)

    @property
    def _in_paper(self) -> bool:
        return self.system in PAPER_LOSSES

    def _paper(self, method: str, loss: str) -> str:
        reported = PAPER_LOSSES.get(self.system, {}).get(method)
        return f"{reported[LOSSES.index(loss)]:.4f}" if reported else ""

    def _cells(self) -> list[list[str]]:
        ours = [f"{loss.capitalize()} loss" for loss in LOSSES]
        rows = [self._row("Method", ours, ["Paper"] * len(LOSSES), "Diverged")]
        for method, scores in self.methods.items():
            marks = ["†" * ((self.system, method, loss) in CALIBRATED) for loss in LOSSES]
            rows.append(
                self._row(
                    METHOD_LABELS[method] + "‡" * (self._in_paper and method not in PAPER_METHODS),
                    [_spread(scores.loss(loss)) for loss in LOSSES],
                    [self._paper(method, loss) + m for loss, m in zip(LOSSES, marks, strict=True)],
                    f"{scores.diverged.sum()} of {len(scores.seeds)}",
                )
            )
        floors = list(map(number, self.noise_floor))
        return [
            *rows,
            self._row("Noise floor" + "†" * self._in_paper, floors, [""] * len(LOSSES), ""),
        ]

    def _row(self, label: str, ours: list[str], paper: list[str], diverged: str) -> list[str]:
        paired = [cell for pair in zip(ours, paper, strict=True) for cell in pair]
        return [label, *(paired if self._in_paper else ours), diverged]

    def _notes(self) -> str:
        notes = ["Mean squared error on whitened test records: median (least–greatest) over runs."]
        if LINEAR in self.methods:
            model, *others = self.methods[LINEAR].models
            notes.append(
                "Each repetition has its own records and noise, and a row with fewer runs has the "
                f"first ones. On the first, N4SID–EM has {model}."
                if others
                else f"All runs share their records, so N4SID–EM ({model}) has one."
            )
        if self._in_paper:
            notes.append("† Our data was calibrated on this figure, so agreement is no evidence.")
            notes.append("‡ Beyond the paper.")
        return " ".join(notes)


def summary(scores: Scores, loss: str) -> list[object]:
    """Median, least and greatest loss, the number of runs, and how many diverged."""
    values = scores.loss(loss)
    statistics = [f"{statistic(values):.6g}" for statistic in (np.median, np.min, np.max)]
    return [*statistics, len(values), scores.diverged.sum()]


def number(value: float) -> str:
    """Four significant digits: enough to tell losses near the noise floor apart."""
    return f"{value:#.4g}"


def markdown_table(rows: Rows) -> str:
    """Lay out a header and the rows under it."""
    header, *body = rows
    lines = [header, ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Lay out rows as comma-separated values."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def write_text(path: Path, text: str) -> None:
    """Write a whole file or none of it."""
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _spread(values: np.ndarray) -> str:
    median = number(float(np.median(values)))
    return (
        f"{median} ({number(values.min())}–{number(values.max())})" if len(values) > 1 else median
    )


def _stacked(cell: str) -> str:
    median, _, spread = cell.translate(_TO_LATEX).partition(" (")
    if not spread:
        return median
    return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{median}\\{{\scriptsize ({spread}}}\end{{tabular}}"
