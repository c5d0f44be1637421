"""A process model in words, and its parameters in the user's units."""

import numpy as np

from ...equations.definition import Parameter
from ...equations.estimates import path_labels
from ..family import Units
from .candidate import ProcessCandidate

_IN_WORDS = {
    "lag": "one lag",
    "two lags": "two lags",
    "equal lags": "two equal lags",
    "integrator": "an integrator",
    "integrator and lag": "an integrator, a lag",
}


def description(model: ProcessCandidate) -> str:
    if len(model.forms) > 1:
        return f"a process model of {sum(form != 'none' for form in model.forms)} paths"
    return f"a process model with {_IN_WORDS[model.forms[0]]} and a dead time"


def in_units(model: ProcessCandidate, units: Units) -> tuple[dict[str, Parameter], np.ndarray]:
    """The named parameters, and how each moves with the flat weights."""
    whitening, dt, inputs, outputs = units
    time, times, dt = ("s", "s", dt) if dt else ("sample", "samples", 1.0)
    scales, first = model.network.weights["theta_scale"], model.flat.slices["theta"].start
    fitted, slopes = {}, []
    for i, (path, label) in enumerate(zip(model.paths, path_labels(inputs, outputs), strict=True)):
        if not path.order:
            continue
        output, source = divmod(i, len(inputs))
        ratio = whitening.y_scale[output] / whitening.u_scale[source]
        per = f"{outputs[output]} per {inputs[source]}"
        # Its name, its name in the equations, the factor between them, and its unit.
        rows = [("gain", "gain", ratio, per)]
        if path.integrates:
            rows = [("integrator_gain", "gain", ratio / (path.lag * dt), f"{per} per {time}")]
        lags = sorted(path.free & {"lag", "lag_2"}, key=lambda name: -getattr(path, name))
        lags *= 2 if path.form == "equal lags" else 1
        for name, lag in zip(("time_constant", "time_constant_2"), lags, strict=False):
            rows.append((name, lag, dt, times))
        rows.append(("dead_time", "fraction", dt, times))
        for name, own, factor, unit in rows:
            value, place = getattr(path, own.replace("fraction", "delay")), model.place(i, own)
            fitted[label + name] = Parameter(factor * value, unit=unit)
            slopes.append(factor * scales[place] * np.eye(1, model.flat.size, first + place))
    return fitted, np.reshape(slopes, (len(fitted), model.flat.size))


def path_notes(model: ProcessCandidate, units: Units) -> list[str]:
    notes = []
    for path, label in zip(model.paths, path_labels(*units[2:]), strict=True):
        if not path.order:
            notes.append(f"The path {label}showed no effect, so the model gives it none.")
        elif not path.integrates and path.lag > model.inputs.raw.longest:
            notes.append(
                f"The records are shorter than the {label}time constant, so only its ratio to the "
                "gain is well known. Record until the output settles."
            )
    return notes
