"""The first trial of each controller, as a small GIF."""

from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from theano_sysid.data.files import atomic_path

from ..figures.style import GREY, INK, METHOD_LINES
from .figures import LABELS
from .results import SAMPLES, Controlled, ControlResults

_SAMPLES_A_FRAME = 2
_POLE = 1.0  # m


class _Scene:
    """One track, with its cart and pole."""

    def __init__(self, axes: Axes, method: str, results: ControlResults) -> None:
        self._found: Controlled = results.methods[method]
        self._track = track = results.track
        axes.plot([-track, track], [0, 0], "|-", color=GREY, linewidth=1)
        axes.set(xlim=(-track - 1, track + 1), ylim=(-1.1, 1.1), aspect="equal")
        axes.text(-track - 1, 0.8, LABELS[method], size=9)
        axes.axis("off")
        (self._cart,) = axes.plot([], [], color=INK, linewidth=9, solid_capstyle="butt")
        (self._pole,) = axes.plot([], [], color=METHOD_LINES[method]["color"], linewidth=3)
        self._note = axes.text(-track - 1, 0.5, "", size=8, color=GREY)

    def show(self, sample: int) -> None:
        position, angle = self._found.position[0], self._found.angle[0]
        last = min(sample, np.flatnonzero(np.isfinite(position))[-1])
        x, tilt = float(position[last]), float(angle[last])
        self._cart.set_data([x - 0.2, x + 0.2], [0, 0])
        self._pole.set_data([x, x + _POLE * np.sin(tilt)], [0, _POLE * np.cos(tilt)])
        self._note.set_text("off the track" * bool(last < sample))


def save_animation(path: Path, results: ControlResults) -> None:
    """It plays in real time."""
    with matplotlib.style.context("default"):
        figure = Figure(figsize=(4.4, 1.45 * len(results.methods)), dpi=90)
        canvas = FigureCanvasAgg(figure)
        rows = figure.subplots(len(results.methods), squeeze=False)[:, 0]
        figure.subplots_adjust(0.02, 0.01, 0.98, 0.99, hspace=0.02)
        scenes = [
            _Scene(a, method, results) for a, method in zip(rows, results.methods, strict=True)
        ]
        clock, frames = figure.text(0.97, 0.96, "", size=9, ha="right"), []
        for sample in range(0, SAMPLES, _SAMPLES_A_FRAME):
            for scene in scenes:
                scene.show(sample)
            clock.set_text(f"{sample * results.dt:.1f} s")
            canvas.draw()
            frames.append(Image.fromarray(np.array(canvas.buffer_rgba())).convert("RGB"))
    # One palette for all frames, so that only what moves is stored.
    palette = frames[-1].quantize(32, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    milliseconds = round(1000 * results.dt * _SAMPLES_A_FRAME)
    with atomic_path(path) as temporary:
        first.save(temporary, save_all=True, append_images=rest, duration=milliseconds, loop=0)
