"""Boxes, arrows and labels on a grid, for block diagrams."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from .style import INK

Point = tuple[float, float]
LEARNED, FIXED = "#DCEBF5", "#F1F1F1"
_INCHES_PER_UNIT = 0.45
_LINE = 0.9


class Canvas:
    """A figure that spans ``x`` and ``y``. One unit is the same length in every diagram."""

    def __init__(self, x: tuple[float, float], y: tuple[float, float]) -> None:
        size = ((x[1] - x[0]) * _INCHES_PER_UNIT, (y[1] - y[0]) * _INCHES_PER_UNIT)
        self.figure = Figure(figsize=size)
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=x, ylim=y)
        self.axes.set_axis_off()

    def text(self, at: Point, text: str, align: str = "center", size: float = 12) -> None:
        self.axes.text(*at, text, ha=align, va="center_baseline", size=size, color=INK)

    def note(self, at: Point, text: str, align: str = "center") -> None:
        """Words, in smaller type than symbols."""
        self.text(at, text, align, size=9.5)

    def box(self, at: Point, text: str, size: Point = (1.2, 0.9), fill: str = LEARNED) -> None:
        self._rounded(at, size, facecolor=fill, edgecolor=INK)
        self.text(at, text)

    def frame(self, at: Point, size: Point, text: str) -> None:
        """A dashed outline, named in its upper right corner."""
        self._rounded(at, size, fill=False, edgecolor="#777777", linestyle=(0, (4, 3)))
        self.text((at[0] + size[0] / 2 - 0.2, at[1] + size[1] / 2 - 0.4), text, "right")

    def circle(self, at: Point, radius: float, fill: str = "white") -> None:
        self.axes.add_patch(Circle(at, radius, facecolor=fill, edgecolor=INK, lw=_LINE, zorder=3))

    def adder(self, at: Point) -> None:
        """A summing junction of radius 0.3."""
        self.circle(at, 0.3)
        self.axes.plot(*at, marker="+", color=INK, markersize=8, markeredgewidth=_LINE, zorder=4)

    def junction(self, at: Point) -> None:
        self.circle(at, 0.055, fill=INK)

    def line(self, *points: Point, dashed: bool = False, width: float = _LINE) -> None:
        x, y = zip(*points, strict=True)
        self.axes.plot(x, y, color=INK, lw=width, ls=(0, (2, 2)) if dashed else "-", zorder=0.5)

    def arrow(self, *points: Point) -> None:
        """A line through the points, with its head at the last."""
        style = "-|>,head_length=4.5,head_width=2"
        self.axes.add_patch(
            FancyArrowPatch(
                path=Path(points), arrowstyle=style, color=INK, lw=_LINE, joinstyle="miter"
            )
        )

    def source(self, text: str, *points: Point) -> None:
        """An arrow with a label to the left of its start."""
        self.text((points[0][0] - 0.12, points[0][1]), text, "right")
        self.arrow(*points)

    def sink(self, text: str, *points: Point) -> None:
        """An arrow with a label to the right of its head."""
        self.arrow(*points)
        self.text((points[-1][0] + 0.12, points[-1][1]), text, "left")

    def _rounded(self, at: Point, size: Point, **style: Any) -> None:
        corner = (at[0] - size[0] / 2, at[1] - size[1] / 2)
        self.axes.add_patch(
            FancyBboxPatch(corner, *size, "round,pad=0,rounding_size=0.1", lw=_LINE, **style)
        )
