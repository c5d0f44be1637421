"""Where each claim holds, and how near each regime comes to the paper's tables."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from ..claims import CLAIMS, VERDICTS
from ..explanation import BASELINES, Cell, cells
from ..paper import LINEAR, SHORT_NAMES
from ..results import Grid
from .style import INK, PAGE_WIDTH

# In the order of VERDICTS.
_COLOURS = ("#8FD0BB", "#CFE3F3", "#EEEEEE", "#F0B48A")


def regimes_figure(grid: Grid) -> Figure:
    """A row for each point of the grid."""
    every, points = cells(grid), grid.labels["point"]
    by_baseline = {name: [cell for cell in every if cell.baseline == name] for name in BASELINES}
    figure = Figure(figsize=(1.25 * PAGE_WIDTH, 1.7 + 0.19 * len(points)), layout="constrained")
    verdicts, distances = figure.subplots(1, 2, sharey=True, width_ratios=(8, 6))
    _verdicts(verdicts, by_baseline)
    _distances(distances, by_baseline)
    verdicts.set_yticks(
        range(len(points)), [p.replace(" ", ", ").replace("=", " ") for p in points]
    )
    for axes in verdicts, distances:
        axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=7.5)
        axes.spines[:].set_visible(False)
    patches = [Patch(color=c, label=v) for c, v in zip(_COLOURS, VERDICTS, strict=True)]
    figure.legend(handles=patches, loc="outside lower center", ncols=len(patches))
    return figure


def _verdicts(axes: Axes, by_baseline: dict[str, list[Cell]]) -> None:
    columns = {}
    for n, claim in enumerate(CLAIMS, 1):
        has_baseline = claim.comparisons[0].denominator == LINEAR
        for name in list(by_baseline)[: None if has_baseline else 1]:
            findings = [claim.weakest(cell.sheet)[1] for cell in by_baseline[name]]
            columns[f"Claim {n}\n{name * has_baseline}"] = findings
    verdicts = [[VERDICTS.index(f.verdict) for f in column] for column in columns.values()]
    colours = ListedColormap(_COLOURS)
    axes.imshow(np.transpose(verdicts), cmap=colours, vmin=0, vmax=len(VERDICTS), aspect="auto")
    _write(axes, {name: [f.ratio for f in column] for name, column in columns.items()})
    axes.set_title("(a) The verdict, and the ratio that decides it")


def _distances(axes: Axes, by_baseline: dict[str, list[Cell]]) -> None:
    columns = {
        f"{label}\n{name}": [cell.distance(system) for cell in column]
        for system, label in SHORT_NAMES.items()
        for name, column in by_baseline.items()
    }
    values = np.array(list(columns.values()))
    # The darkest greys stay unused, so that the numbers can be read.
    axes.imshow(values.T, cmap="Greys", norm=LogNorm(1, max(values.max(), 2) ** 2.5), aspect="auto")
    _write(axes, columns)
    for first in range(0, len(values), len(by_baseline)):
        own = values[first : first + len(by_baseline)]
        column, row = np.unravel_index(own.argmin(), own.shape)
        corner = float(first + column - 0.5), float(row - 0.5)
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=INK, clip_on=False))
    axes.set_title("(b) Factor from the paper's table")


def _write(axes: Axes, columns: dict[str, list[float]]) -> None:
    for x, column in enumerate(columns.values()):
        for y, value in enumerate(column):
            axes.text(x, y, f"{value:.3g}", ha="center", va="center", size=7.5)
    axes.set_xticks(range(len(columns)), list(columns))
