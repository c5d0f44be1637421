"""Figures 10 to 12: one system's predictions, loss along the record, and training curves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..paper import CAUSAL, GRU, LSTM, METHOD_LABELS
from ..results import SystemResults
from .style import GREY, INK, METHOD_LINES, PAGE_WIDTH, plain_log_ticks

_ZOOM = 75  # samples on each side of the change to inference
_BLOCKS = 50


def system_figure(results: SystemResults) -> Figure:
    """Draw a system with any number of inputs and outputs."""
    drawn = {name: method for name, method in results.methods.items() if name not in (GRU, LSTM)}
    results = replace(results, methods=drawn)
    inputs, outputs = len(results.inputs), len(results.outputs)
    heights = [0.55] * inputs + [1.0] * (outputs + 1) + [1.0, 1.05]
    figure = Figure(figsize=(PAGE_WIDTH, 1.5 * sum(heights) + 1.2), layout="constrained")
    grid = figure.add_gridspec(len(heights), 2, height_ratios=heights)
    *record, zoom, by_sample = (figure.add_subplot(grid[row, :]) for row in range(len(heights) - 1))
    _record(record[:inputs], record[inputs:], results)
    _zoom(zoom, results)
    _loss_by_sample(by_sample, results)
    _curves(figure.add_subplot(grid[-1, 0]), figure.add_subplot(grid[-1, 1]), results)
    measured = Line2D([], [], color=GREY, marker=".", linestyle="", label="measured")
    lines = [Line2D([], [], label=METHOD_LABELS[m], **METHOD_LINES[m]) for m in results.methods]
    floor = Line2D([], [], color=INK, linewidth=0.6, label="noise floor")
    figure.legend(handles=[measured, floor, *lines], loc="outside lower center", ncols=3)
    figure.align_ylabels()
    return figure


def _record(
    input_axes: Sequence[Axes], output_axes: Sequence[Axes], results: SystemResults
) -> None:
    index = np.arange(1, len(results.example_y) + 1)
    for axes, label, u in zip(input_axes, results.inputs, results.example_u.T, strict=True):
        axes.plot(index, u, color=INK, linewidth=0.4)
        axes.set_ylabel(label)
    for channel, axes in enumerate(output_axes):
        _predictions(axes, results, channel, slice(None), weight=0.5)
    for axes in (*input_axes, *output_axes):
        axes.set_xlim(0, len(index))
        axes.tick_params(labelbottom=axes is output_axes[-1])
        _mark_change(axes, len(index) // 2, named=axes is output_axes[0])
    input_axes[0].set_title(f"(a) {results.title}: a validation record")


def _zoom(axes: Axes, results: SystemResults) -> None:
    half = len(results.example_y) // 2
    _predictions(axes, results, 0, slice(max(half - _ZOOM, 0), half + _ZOOM), weight=1.1)
    _mark_change(axes, half)
    axes.set(
        xlim=(half - _ZOOM, half + _ZOOM),
        xlabel=f"Sample index, in detail ({results.dt:g} s a sample)",
    )


def _predictions(
    axes: Axes, results: SystemResults, channel: int, part: slice, weight: float
) -> None:
    index, y = np.arange(1, len(results.example_y) + 1)[part], results.example_y[part, channel]
    # The dots would make up most of a PDF's size.
    axes.plot(index, y, ".", color=GREY, markersize=4 * weight, mew=0, rasterized=len(y) > 1000)
    axes.margins(y=0.1)
    axes.set_ylim(axes.get_ylim())  # A prediction that runs away must not flatten the rest.
    for method, fitted in results.methods.items():
        if method != CAUSAL:
            y_hat = fitted.example_prediction[part, channel]
            axes.plot(index, y_hat, linewidth=weight, **METHOD_LINES[method])
    axes.set_ylabel(results.outputs[channel])


def _loss_by_sample(axes: Axes, results: SystemResults) -> None:
    samples = len(results.example_y)
    blocks = np.array_split(np.arange(samples), _BLOCKS)
    centres = [block.mean() + 1 for block in blocks]
    for method, fitted in results.methods.items():
        means = [fitted.loss_by_sample[block].mean() for block in blocks]
        axes.plot(centres, means, linewidth=1.2, **METHOD_LINES[method])
    _mark_change(axes, samples // 2)
    axes.set(title="(b) Validation loss along the record", xlabel="Sample index", xlim=(0, samples))
    _loss_axis(axes, results, "Loss")


def _curves(training: Axes, validation: Axes, results: SystemResults) -> None:
    validation.sharey(training)
    panels = (training, "training"), (validation, "validation")
    for axes, name in panels:
        for method, fitted in results.methods.items():
            if fitted.curves:
                _band(axes, fitted.curves["updates"], fitted.curves[f"{name}_curve"], method)
    # Ticks come last, when the shared axis has seen both sets of curves.
    for axes, name in panels:
        axes.set(xlabel="Update", xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        _loss_axis(axes, results, f"{name.capitalize()} loss")
    diverged = sum(fitted.diverged.sum() for fitted in results.methods.values())
    training.set_title("(c) Training curves" + (f" ({diverged} diverged)" if diverged else ""))


def _band(axes: Axes, updates: np.ndarray, curves: np.ndarray, method: str) -> None:
    """The median and range over seeds. A diverged seed counts as infinite, not as missing."""
    ranked = np.where(np.isnan(curves), np.inf, curves)
    highest = np.fmax.reduce(np.where(np.isfinite(curves), curves, np.nan))
    line = METHOD_LINES[method]
    axes.fill_between(updates, ranked.min(axis=0), highest, color=line["color"], alpha=0.14, lw=0)
    axes.plot(updates, np.median(ranked, axis=0), linewidth=1.1, **line)


def _loss_axis(axes: Axes, results: SystemResults, label: str) -> None:
    axes.axhline(results.noise_floor[-1], color=INK, linewidth=0.6)
    axes.set(yscale="log", ylabel=label)
    plain_log_ticks(axes.yaxis)


def _mark_change(axes: Axes, half: int, named: bool = False) -> None:
    axes.axvline(half + 0.5, color=INK, linewidth=0.7, linestyle="--")
    if named:
        for text, side, align in (("← filtering", -4, "right"), ("inference →", 4, "left")):
            place: dict[str, Any] = {
                "xycoords": ("data", "axes fraction"),
                "textcoords": "offset points",
            }
            axes.annotate(text, (half, 1), (side, 1), ha=align, size=9, **place)
