"""A model's gains, dead times and modes, in words."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..equations.estimates import with_error
from .dynamics import Mode
from .model import Model
from .readouts import Readout

_MOST_PRINTED, _LEADING = 6, 0.05


def described(model: Model) -> Model:
    """With its gains, dead times and modes in its summary, if it has an equilibrium."""
    # A process model's parameters say it all.
    if model.method != "process" and not model.summary.dynamics:
        with suppress(ValueError, np.linalg.LinAlgError), np.errstate(all="ignore"):
            summary = replace(model.summary, dynamics=_lines(model, model.at()))
            return replace(model, summary=summary)
    return model


def time_unit(seconds: float) -> tuple[str, float]:
    """The largest unit of which so long a time holds several, and its length."""
    units = ("days", 86_400), ("h", 3600)
    return next((unit for unit in units if seconds >= 2 * unit[1]), ("s", 1))


def _lines(model: Model, readout: Readout) -> list[str]:
    heading = "Dynamics:"
    if not model.is_linear:
        names, values = model.input_names + model.output_names, np.r_[readout.linear[4:6]]
        point = [f"{name} = {value:.4g}" for name, value in zip(names, values, strict=True)]
        heading = f"Dynamics near {', '.join(point[:_MOST_PRINTED])}:"
    # An average of networks has each mode several times.
    modes = dict.fromkeys(_mode(model, mode) for mode in readout.modes if mode.share > _LEADING)
    return [heading, *(f"  {line}" for line in _gains(model, readout) + [*modes][:_MOST_PRINTED])]


def _gains(model: Model, readout: Readout) -> list[str]:
    gain, errors, dead_times = readout.gain, readout.gain_error, readout.dead_times
    effects = np.abs(gain) * model.whitening.u_scale / model.whitening.y_scale[:, None]
    lines = []
    for pair in np.sort(np.argsort(-effects, axis=None, kind="stable")[:_MOST_PRINTED]):
        i, j = divmod(int(pair), gain.shape[1])
        y, u = model.output_names[i], model.input_names[j]
        line = f"gain {with_error(gain[i, j], errors[i, j])} {y} per {u}"
        line = f"{y} integrates {u}" if np.isinf(gain[i, j]) else line
        lines.append(
            line + f", dead time {_time(model, dead_times[i, j])}" * bool(dead_times[i, j])
        )
    return lines + [f"and {gain.size - _MOST_PRINTED} weaker gains"] * (gain.size > _MOST_PRINTED)


def _mode(model: Model, mode: Mode) -> str:
    if mode.frequency:
        unit = "Hz" if model.dt else "cycles a sample"
        return f"mode at {mode.frequency:.4g} {unit}, damping ratio {mode.damping:.2g}"
    if np.isinf(mode.time_constant):
        return "an integrator"
    grows = "unstable, " * (mode.time_constant < 0)
    return f"{grows}time constant {_time(model, abs(mode.time_constant))}"


def _time(model: Model, time: float) -> str:
    unit, size = time_unit(time) if model.dt else ("samples", 1)
    return f"{float(f'{time / size:.3g}'):g} {unit}"
