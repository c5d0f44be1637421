"""One look for every figure, and files that are the same bytes each time."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator
from PIL import Image

from theano_sysid.data.files import atomic_path

from ..paper import AUTO, CAUSAL, GRU, LINEAR, LSTM, PRETRAINED, RESIDUAL, RNN

PAGE_WIDTH = 6.8  # inches
INK, GREY = "#222222", "#999999"
# Okabe and Ito's colours, which colour-blind readers tell apart, with dashes for grey print.
BLUE, ORANGE, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
METHOD_LINES: dict[str, dict[str, Any]] = {
    LINEAR: {"color": BLUE, "linestyle": "-"},
    RNN: {"color": ORANGE, "linestyle": (0, (4, 1.2))},
    PRETRAINED: {"color": GREEN, "linestyle": (0, (5, 1, 1, 1))},
    CAUSAL: {"color": PURPLE, "linestyle": (0, (1.2, 0.9))},
    GRU: {"color": "#56B4E9", "linestyle": (0, (2, 1))},
    LSTM: {"color": PURPLE, "linestyle": (0, (5, 1, 1, 1))},
    AUTO: {"color": INK, "linestyle": (0, (2, 1))},
    RESIDUAL: {"color": "#E69F00", "linestyle": "-"},
}
# Where the ticks go in each decade, by the least span of an axis that uses them.
_LOG_STEPS = ((500, (1,)), (40, (1, 3)), (5, (1, 2, 5)), (0, (1, 1.2, 1.5, 2, 3, 5, 7)))
_STYLE = {
    # STIX ships with Matplotlib, so every machine has it.
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.0,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}


def plain_log_ticks(axis: Axis) -> None:
    """Label a finished logarithmic axis with plain numbers, about as many for any span."""
    low, high = axis.get_view_interval()
    steps = next(steps for span, steps in _LOG_STEPS if high >= span * low)
    axis.set_major_locator(LogLocator(subs=steps, numticks=8))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def save_figure(draw: Callable[..., Figure], stem: Path, *arguments: Any) -> None:
    """Write ``draw(*arguments)`` to ``stem.png`` and ``stem.pdf``, whatever the user's style."""
    with matplotlib.style.context(["default", _STYLE]):
        figure = draw(*arguments)
        with atomic_path(stem.with_suffix(".pdf")) as temporary:
            figure.savefig(temporary, metadata={"CreationDate": None})
        figure.set_layout_engine("none")  # The first layout serves both.
        figure.savefig(pixels := io.BytesIO(), format="png")
    # Line art needs few colours, and a palette makes the file a third of the size.
    with atomic_path(stem.with_suffix(".png")) as temporary, Image.open(pixels) as image:
        few = image.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
        few.save(temporary, dpi=image.info["dpi"])
