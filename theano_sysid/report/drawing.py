"""What the plots have in common."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, NullLocator

INK, GREY, BLUE, ORANGE = "#1f2933", "#8a94a0", "#0072B2", "#D55E00"
MOST_POINTS = 2000
_LONGEST_LABEL = 32

Channel = int | str


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # Only here: it chooses a window system.

    return plt.subplots(layout="constrained")[1]


def channel(which: Channel, names: Sequence[str]) -> int:
    """The position of a channel given by name or number."""
    if isinstance(which, str) and which in names:
        return names.index(which)
    if which in range(len(names)):
        return int(which)
    raise ValueError(f"there is no channel {which!r}; choose from [{', '.join(names)}]")


def label(name: str) -> str:
    """A user's name as text that fits, and that Matplotlib does not take for mathematics."""
    text = "".join(letter if letter.isprintable() else " " for letter in name)
    if len(text) > _LONGEST_LABEL:
        text = text[: _LONGEST_LABEL - 1] + "…"
    return text.replace("$", r"\$")


def plain_log_ticks(axis: Axis) -> None:
    """Label a finished logarithmic axis with plain numbers, about as many for any span."""
    low, high = axis.get_view_interval()
    steps = (1,) if high > 100 * low else (1, 2, 5) if high > 5 * low else (1, 1.2, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=steps, numticks=8))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def envelope(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    """A band of at most `MOST_POINTS` points that keeps every peak."""
    if len(x) <= MOST_POINTS:
        return x, low, high
    starts = np.linspace(0, len(x), MOST_POINTS // 2, endpoint=False).astype(int)
    return x[starts], np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)


def thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A line of at most `MOST_POINTS` points that keeps every peak."""
    if len(x) <= MOST_POINTS:
        return x, y
    x, low, high = envelope(x, y, y)
    return x.repeat(2), np.column_stack([low, high]).ravel()
