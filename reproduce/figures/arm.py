"""Figure 9: the three-mass arm as a mechanical sketch."""

import numpy as np
from matplotlib.figure import Figure

from .canvas import FIXED, Canvas, Point

_MASSES = ((2.0, "motor", "$J a_m$"), (6.4, "gear", "$J a_g$"), (10.8, "arm", "$J a_a$"))


def arm() -> Figure:
    c = Canvas(x=(-2.2, 12.2), y=(-3.2, 2.4))
    for centre, name, inertia in _MASSES:
        c.box((centre, 0), inertia, (1.6, 2.6))
        c.note((centre, 1.65), name)
    c.source("torque $u$", (0, 0.7), (1.2, 0.7))
    c.arrow((1.2, -0.7), (0, -0.7))
    c.text((-0.12, -0.7), "speed $y$", "right")
    for centre, spring, damper in ((4.2, "$k_{g1},\\ k_{g3}$", "$d_g$"), (8.6, "$k_a$", "$d_a$")):
        _spring(c, (centre, 0.7))
        c.text((centre, 1.55), spring)
        _damper(c, (centre, -0.7))
        c.text((centre, -1.3), damper)
    c.arrow((3.75, 0.2), (4.7, 1.25))  # The usual sign for a nonlinear element.
    _friction(c, 2.0)
    return c.figure


def _spring(c: Canvas, at: Point) -> None:
    x = [-1.4, -0.72, *np.linspace(-0.63, 0.63, 8), 0.72, 1.4]
    y = [0, 0, *[0.22, -0.22] * 4, 0, 0]
    c.line(*((at[0] + dx, at[1] + dy) for dx, dy in zip(x, y, strict=True)))


def _damper(c: Canvas, at: Point) -> None:
    x, y = at
    c.line((x - 1.4, y), (x - 0.35, y))
    c.line((x + 0.35, y + 0.27), (x - 0.35, y + 0.27), (x - 0.35, y - 0.27), (x + 0.35, y - 0.27))
    c.line((x + 0.05, y + 0.17), (x + 0.05, y - 0.17), width=2)
    c.line((x + 0.05, y), (x + 1.4, y))


def _friction(c: Canvas, x: float) -> None:
    c.line((x, -1.3), (x, -2.7))
    c.box((x, -2), "friction", (1.8, 0.7), FIXED)
    c.note((x + 1.1, -2), "viscous, Coulomb and Stribeck", "left")
    c.line((x - 0.9, -2.7), (x + 0.9, -2.7))
    for start in np.linspace(x - 0.7, x + 0.9, 9):
        c.line((start, -2.7), (start - 0.2, -2.95), width=0.6)
