"""The ratios behind each of the paper's claims, at every point of a sweep."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..claims import CLAIMS, Claim, Comparison
from ..paper import LINEAR, METHOD_LABELS, SHORT_NAMES
from ..results import Sheet
from .style import BLUE, GREEN, ORANGE, PAGE_WIDTH, plain_log_ticks

_TITLES = (
    "1. Linear: N4SID–EM wins",
    "2. Nonlinear: N4SID–EM wins",
    "3. MDOF: the RNNs win",
    "4. Pretraining never hurts",
    "5. MDOF: pretraining is far better",
)
_MARKS = ((ORANGE, "o"), (GREEN, "s"), (BLUE, "^"))


def sweep_figure(sheets: Mapping[str, Sheet]) -> Figure:
    """Draw a panel for each claim, with a row for each point."""
    height = 3 * (1.35 + 0.22 * len(sheets))
    figure = Figure(figsize=(PAGE_WIDTH, height), layout="constrained")
    for n, (claim, title) in enumerate(zip(CLAIMS, _TITLES, strict=True), 1):
        axes = figure.add_subplot(3, 2, n)
        _panel(axes, claim, sheets)
        axes.set_title(title, pad=17)
        axes.tick_params(labelleft=n % 2 == 1)
    return figure


def _panel(axes: Axes, claim: Claim, sheets: Mapping[str, Sheet]) -> None:
    rows, count = np.arange(len(sheets)), len(claim.comparisons)
    for n, (comparison, (colour, marker)) in enumerate(
        zip(claim.comparisons, _MARKS, strict=False)
    ):
        ratio, low, high = np.transpose([comparison.judge(s)[:3] for s in sheets.values()])
        y = rows + 0.24 * (n - (count - 1) / 2)
        axes.hlines(y, low, high, color=colour, linewidth=1.2)
        axes.plot(ratio, y, marker, color=colour, markersize=3.5, label=_label(comparison, claim))
        axes.axvline(comparison.line, color=colour if _lines_differ(claim) else "0.3", lw=0.7)
    _ratio_axis(axes)
    _shade(axes, claim)
    first = claim.comparisons[0]
    over = "RNN / N4SID–EM" if first.denominator == LINEAR else _pair(first)
    axes.set(xlabel=f"Loss ratio, {over}", ylim=(len(sheets) - 0.5, -0.5))
    axes.set_yticks(rows, list(sheets))
    spacing = {"handletextpad": 0, "columnspacing": 0.6, "borderpad": 0, "borderaxespad": 0.2}
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=count, fontsize=8.5, **spacing)


def _ratio_axis(axes: Axes) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.set_xlim(low / 1.15, high * 1.15)
    plain_log_ticks(axes.xaxis)


def _shade(axes: Axes, claim: Claim) -> None:
    """Shade the side of each line on which the claim holds."""
    left, right = axes.get_xlim()
    for line, above in sorted({(c.line, c.above) for c in claim.comparisons}):
        axes.axvspan(line, right if above else left, color="black", alpha=0.07, linewidth=0)


def _lines_differ(claim: Claim) -> bool:
    return len({comparison.line for comparison in claim.comparisons}) > 1


def _pair(comparison: Comparison) -> str:
    top, bottom = (
        METHOD_LABELS[m].split()[1] for m in (comparison.numerator, comparison.denominator)
    )
    return f"{top} / {bottom} pretraining"


def _label(comparison: Comparison, claim: Claim) -> str:
    """Name what sets a comparison apart from the claim's others."""
    if _lines_differ(claim):
        return comparison.loss
    if comparison.denominator == LINEAR:
        return METHOD_LABELS[comparison.numerator].removeprefix("RNN ")
    return SHORT_NAMES[comparison.system]
