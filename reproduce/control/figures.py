"""Forecast error against horizon, and the swing-up trials."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..figures.style import INK, METHOD_LINES, PAGE_WIDTH, plain_log_ticks
from ..paper import GRU, LINEAR, LSTM, RESIDUAL, RNN
from .results import BALANCED_SAMPLES, SAMPLES, UPRIGHT, Controlled, ControlResults

LABELS = {
    LINEAR: "Linear model",
    RNN: "The paper's RNN",
    GRU: "GRU",
    LSTM: "LSTM",
    RESIDUAL: "Residual network",
}


def horizon_figure(results: ControlResults) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 2.9), layout="constrained")
    axes = figure.add_subplot()
    for method, found in results.methods.items():
        line = {"marker": "o", "markersize": 3, "label": LABELS[method], **METHOD_LINES[method]}
        axes.plot(results.horizons, found.forecast_loss, **line)
    axes.axhline(results.noise_floor, color=INK, linewidth=0.6, label="noise floor")
    axes.set(
        title="Cart-pole: forecast error against horizon",
        xlabel=f"Samples ahead ({results.dt:g} s a sample)",
        ylabel="Test loss",
        yscale="log",
        xlim=(0, None),
    )
    plain_log_ticks(axes.yaxis)
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def swing_up_figure(results: ControlResults) -> Figure:
    figure = Figure(figsize=(PAGE_WIDTH, 4.8), layout="constrained")
    grid = figure.subplots(3, len(results.methods), sharex=True, sharey="row", squeeze=False)
    for column, (method, found) in zip(grid.T, results.methods.items(), strict=True):
        _trials(list(column), found, results, METHOD_LINES[method]["color"])
        column[0].set_title(f"{LABELS[method]}\n{found.succeeded.sum()} of {len(found.succeeded)}")
    labels = "Angle from upright (rad)", "Position (m)", "Force (N)"
    for axes, label in zip(grid[:, 0], labels, strict=True):
        axes.set_ylabel(label)
    figure.align_ylabels()
    return figure


def _trials(column: list[Axes], found: Controlled, results: ControlResults, colour: str) -> None:
    time, end = np.arange(SAMPLES) * results.dt, SAMPLES * results.dt
    for axes, values in zip(column, (abs(found.angle), found.position, found.force), strict=True):
        if values is not found.force:  # Fifty noisy forces would hide one another.
            axes.plot(time, values.T, color=colour, alpha=0.2, linewidth=0.5, rasterized=True)
        axes.plot(time, values[0], color=INK, linewidth=0.7)
    angle, position, force = column
    angle.fill_between([time[-BALANCED_SAMPLES], end], 0, UPRIGHT, color="0.85", linewidth=0)
    angle.set_yticks([0, np.pi / 2, np.pi], ["0", "π/2", "π"])
    for edge in (-results.track, results.track):
        position.axhline(edge, color=INK, linewidth=0.6, linestyle="--")
    force.set(xlabel="Time (s)", xlim=(0, end))
