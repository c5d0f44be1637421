"""How the user states a physical model."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from math import inf, isfinite
from typing import Any

from ..graphs.physical import MOST_SUBSTEPS

Function = Callable[[Any, Any, Any], Any]
MOST_STATES, _MOST_PARAMETERS = 32, 128


@dataclass(frozen=True)
class Parameter:
    """A first guess, which the fit keeps from `low` to `high`, or leaves alone if it is `fixed`.

    `unit` is only printed.
    """

    value: float
    _: KW_ONLY
    low: float = -inf
    high: float = inf
    fixed: bool = False
    unit: str = ""

    def __post_init__(self) -> None:
        for name, default in ("value", None), ("low", -inf), ("high", inf):
            number = default if getattr(self, name) is None else getattr(self, name)
            if not isinstance(number, numbers.Real):
                raise ValueError(f"its {name} must be a number, not {number!r}")
            object.__setattr__(self, name, float(number))
        if not isfinite(self.value):
            raise ValueError(f"a first guess must be finite, not {self.value}")
        if not self.low <= self.value <= self.high:
            raise ValueError(
                f"the first guess {self.value:g} is outside its bounds, {self.low:g} to "
                f"{self.high:g}"
            )


class Equations:
    """A physical model, for ``fit(data, method=equations)``.

    Each function takes the states `x`, the inputs `u` and the parameters `p`, all in the data's
    units. `x` and `u` unpack like tuples, and `p` has an attribute for each parameter. They are
    called once, with stand-ins for numbers, so they choose with `math.where` and not with `if`.

    Parameters
    ----------
    rates
        Returns dx/dt, with time in the unit of the data's `dt`.
    outputs
        Returns what is measured, in the order of the data's outputs.
    states
        Their names; or for each name a guess at its first value, or a `Parameter` with bounds that
        the state never leaves. Each experiment's first state is estimated.
    parameters
        For each name a first guess, or a `Parameter`.
    step
        Returns the state at the next sample, in place of `rates`.
    hold
        True if the inputs are held between samples, False if they move in a line from one to the
        next. By default the data decide.
    substeps
        Runge–Kutta steps in a sample. By default, as many as halving shows to be needed.
    """

    def __init__(
        self,
        rates: Function | None = None,
        outputs: Function | None = None,
        states: Sequence[str] | Mapping[str, float | Parameter] = (),
        parameters: Mapping[str, float | Parameter] | None = None,
        *,
        step: Function | None = None,
        hold: bool | None = None,
        substeps: int | None = None,
    ) -> None:
        dynamics = rates or step
        if not callable(dynamics) or (rates and step):
            raise ValueError("give one function of (x, u, p): rates for dx/dt, or a discrete step")
        if not callable(outputs):
            raise ValueError("outputs must be a function, such as lambda x, u, p: [x[0]]")
        if step and (hold is not None or substeps is not None):
            raise ValueError("hold and substeps go with rates; a discrete step has neither")
        if hold not in (None, True, False):
            raise ValueError(f"hold must be True, False or None, not {hold!r}")
        if substeps is not None and substeps not in range(1, MOST_SUBSTEPS + 1):
            raise ValueError(f"substeps must be from 1 to {MOST_SUBSTEPS}, not {substeps!r}")
        self.dynamics, self.outputs, self.is_discrete = dynamics, outputs, step is not None
        self.hold, self.substeps = (True, 0) if step else (hold, substeps and int(substeps))
        self.states = _named(_state_guesses(states), "state", MOST_STATES)
        self.parameters = _named(parameters, "parameter", _MOST_PARAMETERS)
        for name, state in self.states.items():
            if state.fixed:
                raise ValueError(
                    f"state {name!r} cannot be fixed, since each experiment's first state is "
                    "estimated; if they begin in equilibrium, fit with at_rest=True"
                )

    def __repr__(self) -> str:
        return f"Equations(states={list(self.states)}, parameters={list(self.parameters)})"


def _state_guesses(states: Any) -> Any:
    if isinstance(states, Mapping):
        return states
    if not isinstance(states, list | tuple) or len(set(map(str, states))) < len(states):
        raise ValueError(f"states must be a list of different names, not {states!r}")
    return dict.fromkeys(states, 0.0)


def _named(guesses: Any, what: str, most: int) -> dict[str, Parameter]:
    if not isinstance(guesses, Mapping) or not guesses:
        raise ValueError(f"name at least one {what}, as in {what}s={{'name': first_guess}}")
    if len(guesses) > most:
        raise ValueError(f"{len(guesses)} {what}s are past the limit of {most}")
    named = {}
    for name, guess in guesses.items():
        if not isinstance(name, str):
            raise ValueError(f"the name of a {what} must be text, not {name!r}")
        try:
            named[name] = guess if isinstance(guess, Parameter) else Parameter(guess)
        except ValueError as error:
            raise ValueError(f"{what} {name!r}: {error}") from None
    return named
