"""One self-contained HTML report."""

import base64
import io
import warnings
from collections.abc import Iterable, Iterator
from html import escape
from itertools import islice, product
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from ..data.files import PathLike, atomic_path
from ..model.model import ExtrapolationWarning, Model
from . import plots
from .drawing import MOST_POINTS
from .evaluation import DIAGNOSED_SAMPLES, LEVEL, Evaluation
from .style import CSS, FIGURES
from .tables import Rows, model_facts, number, score_table

_MOST_OUTPUTS, _MOST_INPUTS, _MOST_BODE_PLOTS, _CLOSE_UP = 6, 4, 5, 500
_WIDE, _NARROW = 11.0, 3.5  # inches
_SCORES = (
    "RMSE is in the output's units. A fit of 100% is perfect, and 0% is as good as the mean. "
    f"The {LEVEL:.0%} interval should hold about that share of the measurements. The losses are "
    "mean squared errors in whitened units: one step ahead on the first half of each experiment, "
    "in free run on the second, and over both."
)


def write_report(evaluation: Evaluation, path: PathLike, title: str = "Model report") -> None:
    """Write the scores and plots, atomically, to one HTML file that needs no other.

    All outputs are scored; the six with the lowest fit are plotted.
    """
    with atomic_path(path) as temporary, matplotlib.style.context(["default", FIGURES]):
        temporary.write_text(_page(evaluation, title), encoding="utf-8", errors="replace")


def _page(evaluation: Evaluation, title: str) -> str:
    model, summary = evaluation.model, evaluation.model.summary
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ExtrapolationWarning)
        outputs = np.sort(_by_fit(evaluation)[:_MOST_OUTPUTS])
        sections = [_output(evaluation, int(at)) for at in outputs]
        sections += [_model(model), _dynamics(model, outputs) if model.is_linear else ""]
    # The other warnings are about missing glyphs, which the browser supplies.
    beyond = {f"The {w.message}." for w in caught if w.category is ExtrapolationWarning}
    cautions = [*evaluation.verdicts, *sorted(beyond), *summary.notes]
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title><style>{CSS}</style></head>
<body><main><header><h1>{escape(title)}</h1>
{_text(f"{summary.method}: {summary.description}")}</header>
{_scores(evaluation, cautions)}{"".join(sections)}</main></body></html>
"""


def _by_fit(evaluation: Evaluation) -> np.ndarray:
    """The outputs from the worst on, and last those that were never measured."""
    fits = np.nan_to_num([score.fit for score in evaluation.scores.values()], nan=-np.inf)
    unmeasured = np.all([np.isnan(y).all(axis=0) for y in evaluation.data.y], axis=0)
    return np.lexsort([fits, unmeasured])


def _scores(evaluation: Evaluation, cautions: list[str]) -> str:
    header, *rows = score_table(evaluation)
    header.insert(3, "in the interval, %")
    for at, row in enumerate(rows):
        row.insert(3, number(100 * evaluation.coverage(at), ".1f"))
    notes = _SCORES
    if len(rows) > _MOST_OUTPUTS:
        notes += f" The {_MOST_OUTPUTS} outputs with the lowest fit are plotted below."
    if evaluation.data.samples > DIAGNOSED_SAMPLES:
        notes += f" Correlations and horizons use the first {DIAGNOSED_SAMPLES:,} scored samples."
    alerts = [_text(caution, "warning") for caution in cautions]
    parts = _text(evaluation.protocol), *alerts, _table(rows, header), _text(notes, "small")
    return _section("Scores", *parts)


def _output(evaluation: Evaluation, at: int) -> str:
    top, bottom = _axes(_WIDE, 4.0, 2, height_ratios=[3, 1])
    plots.plot_prediction(evaluation, at, top).set_xlabel("")
    plots.plot_error(evaluation, at, bottom)
    joins = " Experiments lie end to end." * (len(evaluation.data.y) > 1)
    figures = [_figure(top, "Measured against predicted", f"Below, their difference.{joins}")]
    if evaluation.data.samples > MOST_POINTS:
        start = max((evaluation.data.samples - _CLOSE_UP) // 2, 0)
        ax = plots.plot_prediction(evaluation, at, _axes(_WIDE), slice(start, start + _CLOSE_UP))
        figures.append(_figure(ax, "Close-up", f"The middle {_CLOSE_UP} samples."))
    return _section(evaluation.data.output_names[at], *figures, _grid(_diagnoses(evaluation, at)))


def _diagnoses(evaluation: Evaluation, at: int) -> Iterator[str]:
    yield _figure(
        plots.plot_horizon(evaluation, at, _axes()),
        "Error against horizon",
        "How the error grows after the last measurement.",
    )
    yield _figure(
        plots.plot_autocorrelation(evaluation, at, _axes()),
        "One-step errors against their past",
        "Outside the 99% band, they hold something that could have been predicted.",
    )
    inputs = list(range(evaluation.data.inputs))
    text = "Outside the band, a positive lag means missed dynamics; a negative one, feedback."
    if len(inputs) > _MOST_INPUTS:
        inputs.sort(key=lambda input: -evaluation.cross_correlation(at, input).excess)
        text += f" One of the {_MOST_INPUTS} most correlated inputs."
    for input in inputs[:_MOST_INPUTS]:
        ax = plots.plot_cross_correlation(evaluation, at, input, _axes())
        yield _figure(ax, "One-step errors against an input", text)


def _model(model: Model) -> str:
    summary = model.summary
    evidence = [
        (summary.curve, plots.plot_training, "Training", "The loss on held-out training data."),
        (
            summary.singular_values,
            plots.plot_singular_values,
            "Singular values",
            "From N4SID. They drop past the order of a linear plant.",
        ),
        (
            summary.order_scores,
            plots.plot_orders,
            "Orders tried",
            "The loss of a linear model of each order, on held-out training data.",
        ),
    ]
    figures = (_figure(plot(model, _axes()), *words) for known, plot, *words in evidence if known)
    alerts = [_text(verdict, "warning") for verdict in summary.verdicts]
    facts = _table(model_facts(model))
    return _section("The model", _text(summary.reason), *alerts, facts, _grid(figures))


def _dynamics(model: Model, outputs: Iterable[int]) -> str:
    ax = plots.plot_poles(model, _axes(height=_NARROW))
    figures = [_figure(ax, "Poles", "Stable inside the circle, and slower the nearer to it.")]
    inputs = range(len(model.input_names))
    pairs = len(inputs) * len(model.output_names)
    text = "The response to a sine, up to the Nyquist frequency."
    text += f" One of {pairs} pairs of an input and an output." * (pairs > _MOST_BODE_PLOTS)
    for output, input in islice(product(outputs, inputs), _MOST_BODE_PLOTS):
        axes = plots.plot_bode(model, output, input, _axes(height=_NARROW, rows=2))
        figures.append(_figure(axes[0], "Bode plot", text))
    return _section("Linear dynamics", _grid(figures))


def _axes(width: float = _NARROW, height: float = 2.5, rows: int = 1, **grid: Any) -> Any:
    return Figure((width, height), layout="constrained").subplots(rows, sharex=True, **grid)


def _figure(ax: Any, name: str, text: str) -> str:
    svg = io.BytesIO()
    ax.figure.align_ylabels()
    ax.figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    caption = f"<figcaption><b>{escape(name)}.</b> {escape(text)}</figcaption>"
    return f'<figure><img alt="{escape(name)}" src="{source}">{caption}</figure>\n'


def _section(heading: str, *parts: str) -> str:
    return f"<section><h2>{escape(heading)}</h2>\n{''.join(parts)}</section>\n"


def _grid(figures: Iterable[str]) -> str:
    return f'<div class="grid">{"".join(figures)}</div>'


def _text(text: str, style: str = "") -> str:
    return f'<p class="{style}">{escape(text)}</p>\n'


def _table(rows: Rows, header: list[str] | None = None) -> str:
    """With a header, a table of numbers."""

    def cells(tag: str, texts: Iterable[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    head = f"<thead><tr>{cells('th', header)}</tr></thead>" if header else ""
    body = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>\n" for row in rows)
    return f'<div class="table{" numbers" * bool(header)}"><table>{head}{body}</table></div>\n'
