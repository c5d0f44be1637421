"""One self-contained HTML report."""

import base64
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from html import escape
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from ..data.files import PathLike, atomic_path
from ..linear.arx import bridged
from ..model.description import described
from ..model.model import ExtrapolationWarning, Model
from ..model.spectrum import frequency_response
from . import plots
from .drawing import MOST_POINTS
from .evaluation import DIAGNOSED_SAMPLES, LEVEL, Evaluation
from .style import CSS, FIGURES
from .tables import Rows, model_facts, number, score_table
from .trust import checks

_MOST_OUTPUTS, _MOST_INPUTS, _MOST_DRAWN_INPUTS, _MOST_PAIRS, _CLOSE_UP = 6, 4, 8, 6, 500
# In inches.
_WIDE, _HALF, _NARROW = 11.0, 5.4, 3.5
_OUTPUT_HEIGHT, _INPUT_HEIGHT, _PAIR_HEIGHT = 1.7, 0.8, 3.6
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
        outputs = sorted(_by_fit(evaluation)[:_MOST_OUTPUTS].tolist())
        sections = [
            _runs(evaluation, outputs),
            _responses(evaluation, outputs),
            _scores(evaluation),
        ]
        sections += [_diagnosis(evaluation, int(at)) for at in outputs] + [_model(model)]
    # The other warnings are about missing glyphs, which the browser supplies.
    beyond = {f"The {w.message}." for w in caught if w.category is ExtrapolationWarning}
    cautions = [*evaluation.verdicts, *sorted(beyond), *summary.verdicts]
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title><style>{CSS}</style></head>
<body><main><header><h1>{escape(title)}</h1>
{_text(f"{summary.method}: {summary.description}")}</header>
{_at_a_glance(evaluation, outputs, cautions)}{"".join(sections)}</main></body></html>
"""


def _by_fit(evaluation: Evaluation) -> np.ndarray:
    """The outputs from the worst on, and last those that were never measured."""
    fits = np.nan_to_num([score.fit for score in evaluation.scores.values()], nan=-np.inf)
    unmeasured = np.all([np.isnan(y).all(axis=0) for y in evaluation.data.y], axis=0)
    return np.lexsort([fits, unmeasured])


def _at_a_glance(evaluation: Evaluation, outputs: Iterable[int], cautions: list[str]) -> str:
    rows = []
    for at in outputs:
        cells = (
            f'<div class="check {grade}"><strong>{escape(figure)}</strong>'
            f"<em>{grade}</em>{escape(text)}</div>"
            for grade, figure, text in checks(evaluation, at)
        )
        name = escape(evaluation.data.output_names[at])
        rows.append(f'<div class="checks"><h3>{name}</h3>{"".join(cells)}</div>\n')
    alerts = [_text(caution, "warning") for caution in cautions]
    return _section("At a glance", _text(evaluation.protocol), *rows, *alerts)


def _scores(evaluation: Evaluation) -> str:
    header, *rows = score_table(evaluation)
    header.insert(3, "in the interval, %")
    for at, row in enumerate(rows):
        row.insert(3, number(100 * evaluation.coverage(at), ".1f"))
    notes = _SCORES
    if len(rows) > _MOST_OUTPUTS:
        notes += f" The {_MOST_OUTPUTS} outputs with the lowest fit are plotted."
    if evaluation.data.samples > DIAGNOSED_SAMPLES:
        notes += f" Correlations and horizons use the first {DIAGNOSED_SAMPLES:,} scored samples."
    return _section("Scores", _table(rows, header), _text(notes, "small"))


def _runs(evaluation: Evaluation, outputs: Sequence[int]) -> str:
    """The outputs above the inputs that drove them."""
    data, inputs = evaluation.data, range(min(evaluation.data.inputs, _MOST_DRAWN_INPUTS))
    heights = [_OUTPUT_HEIGHT * (1.3 if len(outputs) == 1 else 1)] * len(outputs)
    heights += [_INPUT_HEIGHT] * len(inputs)
    text = "Below, the inputs; orange where they leave the range of the training data." * bool(
        inputs
    )
    text += f" These are the first {len(inputs)} of {data.inputs}." * (data.inputs > len(inputs))
    text += " Experiments lie end to end." * (len(data.y) > 1)
    parts = [(slice(None), "Measured against predicted", text)]
    if data.samples > MOST_POINTS:
        parts.append(
            (_busiest(data.y, outputs), "Close-up", f"The {_CLOSE_UP} samples that vary most.")
        )
    figures = []
    for rows, *words in parts:
        axes = np.ravel(_axes(_WIDE, sum(heights) + 0.6, len(heights), height_ratios=heights))
        for ax, at in zip(axes, outputs, strict=False):
            plots.plot_prediction(evaluation, int(at), ax, rows)
        for ax, at in zip(axes[len(outputs) :], inputs, strict=True):
            plots.plot_input(evaluation, at, ax, rows)
        for ax in axes[1 : len(outputs)]:
            ax.get_legend().remove()
        for ax in axes[:-1]:
            ax.set_xlabel("")
        figures.append(_figure(axes[0], *words))
    return _section("The run", *figures)


def _busiest(records: Sequence[np.ndarray], outputs: Sequence[int]) -> slice:
    """Within the longest experiment."""
    longest = int(np.argmax(list(map(len, records))))
    y = bridged(records[longest][:, outputs])
    blocks = y[: len(y) // _CLOSE_UP * _CLOSE_UP].reshape(-1, _CLOSE_UP, len(outputs))
    activity = (blocks.var(axis=1) / (y.var(axis=0) + 1e-300)).sum(axis=1)
    first = sum(map(len, records[:longest])) + _CLOSE_UP * int(np.argmax([*activity, -1]))
    return slice(first, first + _CLOSE_UP)


def _responses(evaluation: Evaluation, outputs: Sequence[int]) -> str:
    model = described(evaluation.model)
    rows = [(name, str(estimate)) for name, estimate in model.parameters.items()]
    parts = [_text("Parameters, with standard errors:"), _table(rows)] if rows else []
    if model.summary.dynamics:
        heading, *lines = model.summary.dynamics
        items = "".join(f"<li>{escape(line.strip())}</li>" for line in lines)
        parts += [_text(heading) * (not model.is_linear), f"<ul>{items}</ul>"]
    # A nonlinear model may have no equilibrium to step from.
    with suppress(ValueError, np.linalg.LinAlgError), np.errstate(all="ignore"):
        parts += _response_figures(evaluation, outputs) if model.input_names else []
    return _section("Dynamics", *parts) if parts else ""


def _response_figures(evaluation: Evaluation, outputs: Sequence[int]) -> list[str]:
    """For each output its strongest input, and then the next strongest."""
    model, measured = evaluation.model, None
    step, response = model.step_response(), model.frequency_response()
    with suppress(ValueError):
        measured = frequency_response(evaluation.data)
    effects = np.nan_to_num(np.abs(step.response).max(axis=0)) * model.whitening.u_scale
    ranked = np.argsort(-effects, axis=1, kind="stable")
    pairs = [(int(at), int(ranked[at, k])) for k in range(ranked.shape[1]) for at in outputs]
    figures = []
    for pair in sorted([pair for pair in pairs if effects[pair]][:_MOST_PAIRS]):
        ax = plots.plot_step(model, *pair, _axes(_HALF, _PAIR_HEIGHT), step)
        figures.append(_figure(ax, "Step response", "With the 95% band of the model."))
        heights = [3, 2, 1][: 3 if measured else 2]
        axes = _axes(_HALF, _PAIR_HEIGHT, len(heights), height_ratios=heights)
        plots.plot_bode(model, *pair, axes, measured, response)
        text = "Dots are measured from these data, and are faint where the data say little."
        if not model.is_linear:
            text += " They average over large moves, where the line is for small ones."
        figures.append(_figure(axes[0], "Bode plot", text * bool(measured)))
    shown = _text(f"The strongest {_MOST_PAIRS} of {effects.size} pairs are drawn.", "small")
    return [f'<div class="grid pairs">{"".join(figures)}</div>', shown * (len(pairs) > _MOST_PAIRS)]


def _diagnosis(evaluation: Evaluation, at: int) -> str:
    error = plots.plot_error(evaluation, at, _axes(_WIDE, 1.7))
    figure = _figure(error, "Error", "Measured minus predicted.")
    name = evaluation.data.output_names[at]
    return _section(f"Errors of {name}", figure, _grid(_diagnoses(evaluation, at)))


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
    figures = [_figure(plot(model, _axes()), *words) for known, plot, *words in evidence if known]
    if model.is_linear:
        ax = plots.plot_poles(model, _axes())
        figures.append(
            _figure(ax, "Poles", "Stable inside the circle, and slower the nearer to it.")
        )
    notes = map(_text, [summary.reason, *summary.notes])
    return _section("The model", *notes, _table(model_facts(model)), _grid(figures))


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
