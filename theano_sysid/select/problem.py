"""From whitened records and what the user knows, to the problem that the families are set."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ..families.family import Inputs, Known, Problem, Units, Validation
from ..linear.limits import MAX_ORDER, excited_order
from ..optimise.samples import Samples
from .folds import Information
from .inputs import find_delays, find_ignored
from .pilot import begins_at_rest, find_drift, has_feedback, is_unstable, moves_early

# A free run says little of an unstable plant, or of one with no input; short forecasts do.
_SHORT_HORIZON = 8
_PILOT_SAMPLES = 20_000


class Posed(NamedTuple):
    """`excited` is the highest order that the input can identify, if it sets a limit."""

    problem: Problem
    information: Information
    excited: int | None


def pose(
    measured: Samples, validation: Samples | None, known: Known, units: Units,
    seed: int, device: str, stop: Callable[[], bool],
) -> Posed:  # fmt: skip
    # The user's equations are the whole model: nothing else about the plant is guessed.
    guesses, input_names = known.equations is None, units.input_names
    drift = find_drift(measured) if guesses else 0
    samples = Samples(measured.u, measured.y - drift, measured.bounds)
    windows = Information(samples).windows(_PILOT_SAMPLES)
    u, y = samples.cut(windows)
    unstable = guesses and is_unstable(u, y) if known.stable is None else not known.stable
    feedback = has_feedback(u, y, input_names, bool(known.feedthrough)) or unstable

    none = np.zeros((0, len(input_names)))
    plain = Inputs(samples, known.delay or (0,) * len(input_names), none)
    excited, inputs, delays = excited_order(u) if guesses else None, [plain], plain.delays
    if guesses:
        # At a few frequencies, a dead time is one phase among many.
        delays = delays if known.delay or excited else find_delays(samples, windows)
        guess = Inputs(samples, delays, find_ignored(samples.delayed(delays), windows))
        inputs = [guess, plain] if delays != plain.delays or len(guess.ignored) else [plain]

    looks_at_rest = guesses and not unstable and begins_at_rest(samples)
    at_rest = looks_at_rest if known.at_rest is None else known.at_rest
    if at_rest and moves_early(samples):
        known = replace(known, at_rest=True)
    unknown = 0 if known.at_rest else max(delays, default=0)
    information = Information(samples, unknown)
    held = None
    if validation:
        held = Validation(validation, Information(validation, unknown).folds())
    horizon = known.horizon or (
        _SHORT_HORIZON if unstable or (guesses and not input_names) else None
    )
    problem = Problem(
        samples, measured, held, cache(information.windows), information.least, inputs, known,
        horizon, at_rest, feedback, unstable, excited or MAX_ORDER, seed, device, stop, units,
    )  # fmt: skip
    return Posed(problem, information, excited)
