"""Plots of a model's small-signal dynamics. `plots` offers them under its own name."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from ..model.description import time_unit
from ..model.model import Model
from ..model.responses import FrequencyResponse, StepResponse
from .drawing import (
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

# Of a long spectrum, about so many points are drawn, evenly on a logarithmic axis.
_MOST_DOTS = 500
# A measured point is solid if its band is this narrow beside its size.
_SOLID = 0.5
_DECIBELS_BEYOND = 15


def plot_poles(model: Model, ax: Axes | None = None) -> Axes:
    """The poles, and the unit circle."""
    poles, ax = model.at().linear.poles, axes_or_new(ax)
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 200))
    ax.plot(poles.real, poles.imag, "x", color=ORANGE, markeredgewidth=1.6, zorder=3)
    ax.plot(circle.real, circle.imag, color=GREY, lw=0.9)
    ax.set(aspect="equal", xlabel="real part", ylabel="imaginary part")
    return ax


def plot_step(
    model: Model, output: Channel = 0, input: Channel = 0, ax: Axes | None = None,
    response: StepResponse | None = None,
) -> Axes:  # fmt: skip
    """The response to a unit step, with its band. `response` saves computing it again."""
    (row, column), ax = _pair(model, output, input), axes_or_new(ax)
    time, *curves = response or model.step_response()
    y, low, high = (curve[:, row, column] for curve in curves)
    unit, size = time_unit(time[-1]) if model.dt else ("samples", 1)
    ax.axhline(0, color=GREY, lw=0.6)
    ax.plot(*thinned(time / size, y), color=ORANGE)
    time, low, high = envelope(time / size, low, high)
    ax.fill_between(time, low, high, color=ORANGE, alpha=0.18, lw=0)
    # A wide band leaves the plot, so the response stays readable.
    shown = np.r_[0, y[np.isfinite(y)]]
    reach, (bottom, top) = np.ptp(shown) or 1, ax.get_ylim()
    ax.set_ylim(max(bottom, shown.min() - reach), min(top, shown.max() + reach))
    ax.set(xlabel=f"time ({unit})", ylabel=f"change in {label(model.output_names[row])}")
    ax.set_title(f"A step of 1 in {label(model.input_names[column])}")
    ax.margins(x=0)
    return ax


def plot_bode(
    model: Model, output: Channel = 0, input: Channel = 0, axes: Sequence[Axes] | None = None,
    measured: FrequencyResponse | None = None, response: FrequencyResponse | None = None,
) -> Sequence[Axes]:  # fmt: skip
    """Gain and phase on two axes, with their band, over a `measured` response if one is given."""
    row, column = _pair(model, output, input)
    if axes is None:
        first = axes_or_new(None)
        grid = first.figure.add_gridspec(2)
        first.set_subplotspec(grid[0])
        axes = first, first.figure.add_subplot(grid[1], sharex=first)
    found = response or model.frequency_response()
    hertz, size, angle = (
        found.frequency,
        found.magnitude[:, row, column],
        found.phase[:, row, column],
    )
    radius = found.radius[:, row, column]
    with np.errstate(all="ignore"):
        gain, low, high = _decibels(
            np.array([size, np.fmax(size - radius, 1e-9 * size), size + radius])
        )
        swing = np.degrees(np.arcsin(np.minimum(radius / size, 1)))
    bands = (low, high), (angle - swing, angle + swing)
    for ax, curve, band, name in zip(
        axes, (gain, angle), bands, ("gain (dB)", "phase (°)"), strict=False
    ):
        ax.plot(hertz, curve, color=ORANGE, label="model", zorder=3)
        ax.fill_between(hertz, *band, color=ORANGE, alpha=0.18, lw=0)
        ax.set(xscale="log", ylabel=name, xlim=hertz[[0, -1]])
        plain_log_ticks(ax.xaxis)
    if np.isfinite(gain).any():
        axes[0].set_ylim(
            gain[np.isfinite(gain)].min() - _DECIBELS_BEYOND / 2, gain.max() + _DECIBELS_BEYOND
        )
    # A dead time winds the phase on without end.
    axes[1].set_ylim(max(angle.min(), angle.max() - 540) - 45, angle.max() + 45)
    if measured:
        _draw_measured(axes, measured, (row, column), hertz, angle)
    axes[0].set_title(f"{label(model.input_names[column])} → {label(model.output_names[row])}")
    axes[-1].set_xlabel(f"frequency ({'Hz' if model.dt else 'cycles a sample'})")
    return axes


def _draw_measured(
    axes: Sequence[Axes], measured: FrequencyResponse, pair: tuple[int, int], hertz: np.ndarray,
    angle: np.ndarray,
) -> None:  # fmt: skip
    """Faint where the data say little. A third axis, if there is one, gets the coherence."""
    size = measured.magnitude[:, *pair]
    edges = np.unique(np.geomspace(1, len(size) + 1, _MOST_DOTS).astype(int)) - 1
    # With the model's own frequencies, which pass through each resonance.
    lines = np.union1d(
        edges[:-1], np.searchsorted(measured.frequency, hertz).clip(0, len(size) - 1)
    )
    frequency, response = measured.frequency[lines], measured.response[lines, *pair]
    is_solid = measured.radius[lines, *pair] < _SOLID * size[lines]
    # Each phase is drawn in the turn that is nearest to the model's.
    ours = np.interp(frequency, hertz, angle)
    phase = ours + (np.degrees(np.angle(response)) - ours + 180) % 360 - 180
    with np.errstate(divide="ignore"):
        gain = _decibels(size[lines])
    for ax, values in zip(axes, (gain, phase), strict=False):
        limits = ax.get_ylim()
        for shown, colour, name in (
            (~is_solid, to_rgba(GREY, 0.3), None),
            (is_solid, INK, "measured"),
        ):
            ax.plot(frequency[shown], values[shown], ".", color=colour, ms=3, mew=0, label=name)
        ax.set_ylim(np.min([*limits, *values[is_solid]]), np.max([*limits, *values[is_solid]]))
    axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)
    if len(axes) > 2 and measured.coherence is not None:
        axes[2].plot(frequency, measured.coherence[lines, pair[0]], color=INK, lw=0.7)
        axes[2].set(ylabel="coherence", ylim=(0, 1.05), yticks=[0, 1])


def _decibels(size: np.ndarray) -> np.ndarray:
    return 20 * np.log10(size)


def _pair(model: Model, output: Channel, input: Channel) -> tuple[int, int]:
    return channel(output, model.output_names), channel(input, model.input_names)
