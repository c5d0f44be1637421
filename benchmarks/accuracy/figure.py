"""Test error against wall time, a panel for each set."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from theano_sysid.reproduce.figures import style

from .runs import AUTO, CUT_SHORT, LINEAR, PEER_TASKS, Run
from .sets import SETS
from .tables import runs_of, sets_in

_LOOKS: dict[str, dict] = {
    AUTO: {"color": style.INK, "marker": "o", "markersize": 3.5, "linewidth": 1.4, "zorder": 3},
    LINEAR: {"color": style.BLUE, "marker": "D", "markersize": 3.5, "linestyle": ""},
    "ARX": {"color": style.GREY, "marker": "x", "markersize": 4, "linestyle": ""},
    "SIPPY": {"color": style.GREY, "marker": "+", "markersize": 5, "linestyle": ""},
    "GRU": {"color": style.ORANGE, "marker": "*", "markersize": 5, "linestyle": ""},
    "deepSI": {"color": style.ORANGE, "marker": "s", "markersize": 3, "linestyle": "--"},
    "jax-sysid": {"color": style.GREEN, "marker": "^", "markersize": 3.5, "linestyle": "-."},
}
_PUBLISHED: dict = {"color": style.GREY, "linestyle": ":", "linewidth": 1.2}
# A model that ran away must not flatten the rest of its panel.
_WIDEST_SPAN = 1000


def error_against_time(runs: list[Run]) -> Figure:
    names = sets_in(runs)
    columns = min(len(names), 3)
    lines = -(-len(names) // columns)
    figure = Figure((style.PAGE_WIDTH, 0.5 + 1.8 * lines), layout="constrained")
    for number, name in enumerate(names, 1):
        _panel(figure.add_subplot(lines, columns, number), name, runs)
    looks = {**_LOOKS, "best published black box": _PUBLISHED}
    handles = [Line2D([], [], label=label, **look) for label, look in looks.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=4)
    return figure


def _panel(ax: Axes, name: str, runs: list[Run]) -> None:
    measured = SETS[name]
    curves = _curves(name, runs)
    errors = [error for _, points in curves for _, error in points]
    ceiling = _WIDEST_SPAN * min(errors, default=np.inf)
    for method, points in curves:
        shown = np.reshape([point for point in points if point[1] < ceiling], (-1, 2))
        ax.plot(*shown.T, **_LOOKS[method])
    if published := list((measured.published or {}).values()):
        ax.axhline(_overall(published), **_PUBLISHED)
    lost = {
        run.method
        for run in runs
        if run.set == name and (run.failure or _overall(run.rmse[-1]) >= ceiling)
    }
    note = "".join(f"\n{method}: failed or off the scale" for method in sorted(lost))
    count = len(measured.tests)
    several = f"\n(geometric mean of {count})" * (count > 1)
    ax.set(title=measured.title, xlabel=f"wall time, s{note}", yscale="log")
    ax.set(ylabel=f"RMSE, {measured.unit}{several}", xlim=(0, 1.05 * ax.get_xlim()[1]))
    low, high = ax.get_ylim()
    ax.set_ylim(low / 1.3, high * 1.3)
    style.plain_log_ticks(ax.yaxis)


def _curves(name: str, runs: list[Run]) -> list[tuple[str, list[tuple[float, float]]]]:
    """A curve for each run. Our first seed's joins the fits that were cut short."""
    short = [p for method in CUT_SHORT for run in runs_of(runs, name, method) for p in _points(run)]
    return [
        (method, sorted(_points(run) + short * (method == AUTO and run.seed == 0)))
        for method in (AUTO, LINEAR, *PEER_TASKS)
        for run in runs_of(runs, name, method)
    ]


def _points(run: Run) -> list[tuple[float, float]]:
    return list(zip(run.seconds, map(_overall, run.rmse), strict=True))


def _overall(errors: list[float]) -> float:
    return float(np.exp(np.mean(np.log(errors))))
