"""Plots of a model and of its `Evaluation`. Each draws on the axes given, and returns them.

Channels are given by name or by number. Without `ax`, a plot makes a figure of its own.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..model.model import Model
from .correlation import Correlation
from .drawing import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Channel,
    axes_or_new,
    channel,
    envelope,
    label,
    plain_log_ticks,
    thinned,
)
from .evaluation import LEVEL, Evaluation
from .response_plots import plot_bode as plot_bode
from .response_plots import plot_poles as plot_poles
from .response_plots import plot_step as plot_step
from .time_axis import time_axis

_MOST_SINGULAR_VALUES = 30
# A run is followed this many spans of the measurements beyond them; then it leaves the plot.
_REACH = 0.5


def plot_prediction(
    evaluation: Evaluation, output: Channel = 0, ax: Axes | None = None, rows: slice = slice(None)
) -> Axes:
    """Measured against predicted, with the 95% interval. Experiments lie end to end.

    `rows` picks a part. A long record is drawn as its envelope, which keeps every peak.
    """
    data = evaluation.data
    at, ax = channel(output, data.output_names), axes_or_new(ax)
    series = data.y, evaluation.predicted, *zip(*evaluation.intervals, strict=True)
    y, y_hat, low, high = (_joined(parts, at)[rows] for parts in series)
    time = time_axis(evaluation, ax, rows)
    bottom, top = _limits(y, y_hat, low, high)
    y_hat, low, high = np.clip([y_hat, low, high], 2 * bottom - top, 2 * top - bottom)
    seen = ~np.isnan(y)
    dots: dict[str, Any] = (
        {} if seen.all() else {"linestyle": "none", "marker": ".", "markersize": 3}
    )
    ax.plot(*thinned(time[seen], y[seen]), color=INK, lw=0.9, label="measured", **dots)
    ax.plot(*thinned(time, y_hat), color=ORANGE, lw=0.9, label=evaluation.task)
    time, low, high = envelope(time, low, high)
    ax.fill_between(time, low, high, color=ORANGE, alpha=0.18, lw=0, label=f"{LEVEL:.0%} interval")
    ax.set(ylabel=label(data.output_names[at]), ylim=(bottom, top))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderpad=0)
    return ax


def plot_error(evaluation: Evaluation, output: Channel = 0, ax: Axes | None = None) -> Axes:
    """Measured minus predicted, over time."""
    at, ax = channel(output, evaluation.data.output_names), axes_or_new(ax)
    y = _joined(evaluation.data.y, at)
    reach = 2 * np.ptp(_limits(y))
    error = np.clip(y - _joined(evaluation.predicted, at), -reach, reach)
    time, seen = time_axis(evaluation, ax, slice(None)), ~np.isnan(y)
    ax.axhline(0, color=GREY, lw=0.6)
    ax.plot(*thinned(time[seen], error[seen]), color=BLUE, lw=0.8)
    ax.set_ylabel("error")
    if (np.abs(error) == reach).any():
        ax.set_ylim(-reach / 2, reach / 2)
    return ax


def plot_input(
    evaluation: Evaluation, input: Channel = 0, ax: Axes | None = None, rows: slice = slice(None)
) -> Axes:
    """An input over time, in orange where it leaves the range that the model was trained on."""
    data = evaluation.data
    at, ax = channel(input, data.input_names), axes_or_new(ax)
    time, u = thinned(time_axis(evaluation, ax, rows), _joined(data.u, at)[rows])
    ax.plot(time, u, color=BLUE, lw=0.8, drawstyle="steps-post")
    low, high = evaluation.model.input_range[:, at]
    ax.plot(time, np.where((u < low) | (u > high), u, np.nan), color=ORANGE, lw=1, marker=".", ms=2)
    ax.set_title(label(data.input_names[at]), pad=2, fontsize="medium")
    return ax


def plot_autocorrelation(
    evaluation: Evaluation, output: Channel = 0, ax: Axes | None = None
) -> Axes:
    """The autocorrelation of one-step errors, with the 99% band of white noise."""
    correlation = evaluation.autocorrelation(channel(output, evaluation.data.output_names))
    return _stems(correlation, axes_or_new(ax), "autocorrelation")


def plot_cross_correlation(
    evaluation: Evaluation, output: Channel = 0, input: Channel = 0, ax: Axes | None = None
) -> Axes:
    """The correlation of one-step errors with an earlier input, and its 99% band."""
    data = evaluation.data
    at = channel(input, data.input_names)
    correlation = evaluation.cross_correlation(channel(output, data.output_names), at)
    return _stems(correlation, axes_or_new(ax), f"correlation with {label(data.input_names[at])}")


def plot_horizon(evaluation: Evaluation, output: Channel = 0, ax: Axes | None = None) -> Axes:
    """The RMSE of the prediction against how many samples ahead it is made."""
    data = evaluation.data
    at, ax = channel(output, data.output_names), axes_or_new(ax)
    rmse = evaluation.horizon_rmse[:, at]
    ceiling = 2 * np.ptp(_limits(_joined(data.y, at)))
    rmse = np.where(rmse < max(ceiling, 2 * rmse[0]), rmse, np.nan)
    ax.plot(np.arange(len(rmse)) + 1, rmse, color=BLUE, marker="o", markersize=3, markevery=[0])
    ax.set(xscale="log", xlabel="horizon (samples)", ylabel="RMSE", xlim=(0.9, len(rmse) + 1))
    ax.set_ylim(0, 1.1 * np.nan_to_num(rmse).max() or 1)
    _mark_if_empty(ax, rmse)
    plain_log_ticks(ax.xaxis)
    return ax


def plot_training(model: Model, ax: Axes | None = None) -> Axes:
    """The held-out loss at each check during training."""
    ax, curve = axes_or_new(ax), np.array(model.summary.curve)
    checks = np.arange(len(curve))
    ax.plot(*thinned(checks, curve), color=BLUE, marker="o" if len(curve) < 40 else "", ms=3)
    return _finish_losses(ax, curve, "check", "held-out loss")


def plot_singular_values(model: Model, ax: Axes | None = None) -> Axes:
    """N4SID's singular values, which drop past the order of a linear plant."""
    values = np.array(model.summary.singular_values[: max(_MOST_SINGULAR_VALUES, model.order + 1)])
    return _by_order(model, axes_or_new(ax), np.arange(len(values)) + 1, values, "singular value")


def plot_orders(model: Model, ax: Axes | None = None) -> Axes:
    """The held-out loss of each order of linear model that was tried."""
    orders, losses = np.reshape(model.summary.order_scores, (-1, 2)).T
    return _by_order(model, axes_or_new(ax), orders, losses, "held-out loss")


def _joined(records: Sequence[np.ndarray], at: int) -> np.ndarray:
    return np.concatenate([record[:, at] for record in records])


def _limits(measured: np.ndarray, *others: np.ndarray) -> tuple[float, float]:
    """A range that shows the measurements, and of the others what lies near them."""
    known = next((x[np.isfinite(x)] for x in (measured, *others) if np.isfinite(x).any()), [0.0])
    bottom, top = np.clip([np.min(known), np.max(known)], -1e100, 1e100)
    span = top - bottom or abs(top) or 1.0
    low = np.fmin.reduce([bottom, *(np.fmin.reduce(x) for x in others)])
    high = np.fmax.reduce([top, *(np.fmax.reduce(x) for x in others)])
    low, high = max(low, bottom - _REACH * span), min(high, top + _REACH * span)
    return low - 0.04 * span, high + 0.04 * span


def _stems(correlation: Correlation, ax: Axes, name: str) -> Axes:
    lags, values, band = correlation
    ax.fill_between(lags, -band, band, color=BLUE, alpha=0.14, lw=0)
    ax.axhline(0, color=GREY, lw=0.6)
    colours = np.where(np.abs(values) > band, ORANGE, BLUE)
    ax.vlines(lags, 0, values, colors=list(colours), lw=1)
    ax.scatter(lags, values, s=7, c=colours, zorder=3)
    _mark_if_empty(ax, values)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="lag (samples)", ylabel=name)
    return ax


def _mark_if_empty(ax: Axes, values: np.ndarray) -> None:
    if np.isnan(values).all():
        ax.text(0.5, 0.6, "cannot be computed", ha="center", transform=ax.transAxes)


def _by_order(model: Model, ax: Axes, orders: np.ndarray, values: np.ndarray, name: str) -> Axes:
    ax.plot(orders, values, color=BLUE, marker="o", markersize=3.5, lw=0.8)
    if model.method == "n4sid-em":
        ax.axvline(model.order, color=ORANGE, lw=1, ls="--", label=f"order {model.order}")
        ax.legend(frameon=False, loc="upper right")
    return _finish_losses(ax, values, "order", name)


def _finish_losses(ax: Axes, values: np.ndarray, x_name: str, y_name: str) -> Axes:
    finite = values[np.isfinite(values)]
    if len(finite) and finite.min() > 0 and finite.max() > 3 * finite.min():
        ax.set_yscale("log")
        ax.set_ylim(finite.min() / 1.3, min(finite.max(), 1e20 * finite.min()) * 1.3)
        plain_log_ticks(ax.yaxis)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.set(xlabel=x_name, ylabel=y_name)
    return ax
