"""A model's gains, dead times and modes, in words."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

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


def _lines(model: Model, readout: Readout) -> list[str]:
    time, hertz = ("s", "Hz") if model.dt else ("samples", "cycles a sample")
    point = zip(model.input_names + model.output_names, np.r_[readout.linear[4:6]], strict=True)
    where = ", ".join(f"{name} = {value:.4g}" for name, value in list(point)[:_MOST_PRINTED])
    lines = ["Dynamics:" if model.is_linear else f"Dynamics near {where}:"]
    gain, dead_times = readout.gain, readout.dead_times
    effects = np.abs(gain) * model.whitening.u_scale / model.whitening.y_scale[:, None]
    strongest = np.sort(np.argsort(-effects, axis=None, kind="stable")[:_MOST_PRINTED])
    for i, j in (divmod(int(pair), gain.shape[1]) for pair in strongest):
        y, u = model.output_names[i], model.input_names[j]
        line = (
            f"{y} integrates {u}" if np.isinf(gain[i, j]) else f"gain {gain[i, j]:.3g} {y} per {u}"
        )
        lines.append(
            f"  {line}" + f", dead time {dead_times[i, j]:.4g} {time}" * bool(dead_times[i, j])
        )
    if gain.size > _MOST_PRINTED:
        lines.append(f"  and {gain.size - _MOST_PRINTED} weaker gains")
    leading = [mode for mode in readout.modes if mode.share > _LEADING]
    # An average of networks has each mode several times.
    modes = dict.fromkeys(_mode_in_words(mode, time, hertz) for mode in leading)
    return lines + [f"  {mode}" for mode in list(modes)[:_MOST_PRINTED]]


def _mode_in_words(mode: Mode, time: str, hertz: str) -> str:
    if mode.frequency:
        return f"mode at {mode.frequency:.4g} {hertz}, damping ratio {mode.damping:.2g}"
    if np.isinf(mode.time_constant):
        return "an integrator"
    grows = "unstable, " * (mode.time_constant < 0)
    return f"{grows}time constant {abs(mode.time_constant):.3g} {time}"
