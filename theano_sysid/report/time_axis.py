"""The axis along which experiments lie end to end: dates, a unit of time that suits, or samples."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num, num2date
from matplotlib.ticker import MaxNLocator

from ..model.description import time_unit
from .drawing import GREY
from .evaluation import Evaluation

_MOST_JOINS, _DAY = 50, 86_400


def time_axis(evaluation: Evaluation, ax: Axes, rows: slice) -> np.ndarray:
    """Label the axis, mark the joins and the samples that set the state, and give the times."""
    data, dates = evaluation.data, evaluation.dates
    origin, step, name = 0.0, 1.0, "sample"
    if data.dt and dates:
        origin, step, name = date2num(dates[0][0]), data.dt / _DAY, ""
    elif data.dt:
        unit, size = time_unit(data.dt * data.samples)
        step, name = data.dt / size, f"time ({unit})"
    time = origin + np.arange(data.samples)[rows] * step
    if not len(time):
        raise ValueError(f"rows {rows} hold none of the {data.samples} samples")
    edges = origin + np.cumsum([0, *map(len, data.y)]) * step
    shown = np.flatnonzero((edges[1:] > time[0]) & (edges[:-1] <= time[-1]))
    for at in shown if len(shown) <= _MOST_JOINS else ():
        end = min(edges[at] + evaluation.init * step, edges[at + 1])
        title = "sets the state" if at == shown[0] and end > time[0] else None
        ax.axvspan(edges[at], end, color=GREY, alpha=0.16, lw=0, label=title)
        if at:
            ax.axvline(edges[at], color=GREY, lw=0.8)
    ax.set(xlabel=name, xlim=(time[0], time[-1] + step))
    if data.dt and dates:
        _label_dates(ax, edges, date2num([each[0] for each in dates]))
    return time


def _label_dates(ax: Axes, edges: np.ndarray, firsts: np.ndarray) -> None:
    if len(firsts) == 1:
        ax.xaxis.set_major_locator(locator := AutoDateLocator())
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        return
    clock = "%H:%M" if np.ptp(ax.get_xlim()) * _DAY > 600 else "%H:%M:%S"

    def date_at(place: float, _: float) -> str:
        at = np.searchsorted(edges[1:-1], place, "right")
        return num2date(firsts[at] + place - edges[at]).strftime(f"{clock}\n%Y-%m-%d")

    ax.xaxis.set_major_locator(MaxNLocator(7))
    ax.xaxis.set_major_formatter(date_at)
