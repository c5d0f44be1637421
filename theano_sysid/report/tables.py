"""Tables of text, for the terminal and the report alike."""

from collections.abc import Sequence

import numpy as np

from ..model.model import Model
from .evaluation import Evaluation

Rows = Sequence[Sequence[str]]


def number(value: float, form: str = ".4g") -> str:
    """A dash for what could not be computed, and an exponent for what has diverged."""
    return "-" if np.isnan(value) else format(value, form if abs(value) < 1e6 else ".4g")


def score_table(evaluation: Evaluation) -> list[list[str]]:
    """A header, then a row for each output."""
    return [["output", "RMSE", "fit %", "filtering loss", "inference loss", "total loss"]] + [
        [name, number(rmse), number(fit, ".2f"), *map(number, losses)]
        for name, (rmse, fit, *losses) in evaluation.scores.items()
    ]


def model_facts(model: Model) -> list[tuple[str, str]]:
    """Pairs of a label and its value."""
    summary = model.summary
    ranges = zip(model.input_names, *model.input_range, strict=True)
    inputs = ", ".join(f"{name} ({low:.4g} to {high:.4g})" for name, low, high in ranges)
    facts = [
        ("inputs", inputs or "none"),
        ("outputs", ", ".join(model.output_names)),
        ("sample time", f"{model.dt:g} s" if model.dt else "not known"),
        ("order", str(model.order)),
        ("dynamics", summary.kind),
    ]
    if model.is_linear:
        poles = sorted((pole for pole in model.linear.poles if pole.imag >= 0 and pole), key=abs)
        facts.append(("poles", ", ".join(map(_pole, reversed(poles)))))
    settings = f"method {summary.asked_for}, seed {summary.seed}, device {summary.device}"
    return [
        *facts,
        ("fitted on", f"{summary.samples:,} samples"),
        ("fitted with", f"theano-sysid {summary.version}, {settings}"),
    ]


def aligned(rows: Rows, numbers: bool = True) -> str:
    """Rows as lines. Columns of `numbers`, which follow the first, are flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad = str.rjust if numbers else str.ljust
    lines = ([label.ljust(widths[0]), *map(pad, cells, widths[1:])] for label, *cells in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _pole(pole: complex) -> str:
    return f"{pole.real:.4g}" + f" +/- {pole.imag:.4g}j" * bool(pole.imag)
