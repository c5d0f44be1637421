"""Update rules. Each acts element by element on all weights laid end to end."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from .loop import Loop, States, scan
from .symbolic import Tensor, at, number


class Rule(NamedTuple):
    """``step(rate, w, gradient, *slots) -> (w, *slots)``, and the names of its slots."""

    step: Callable[..., States]
    slots: tuple[str, ...]


def _moving_average(average: Tensor, value: Tensor, memory: float) -> Tensor:
    return number(memory, value) * average + number(1 - memory, value) * value


def _rmsprop(rate: Tensor, w: Tensor, g: Tensor, square: Tensor) -> States:
    """Tieleman and Hinton (2012): r = 0.9 r + 0.1 g², then w -= rate g / sqrt(r + 1e-6)."""
    square = _moving_average(square, at.square(g), 0.9)
    return w - rate * g / at.sqrt(square + number(1e-6, g)), square


def _adam(rate: Tensor, w: Tensor, g: Tensor, mean: Tensor, square: Tensor, pace: Tensor) -> States:
    """Kingma and Ba (2015), with each weight's rate multiplied by its `pace`.

    A rate that starts near zero takes the place of the bias correction.
    """
    mean = _moving_average(mean, g, 0.9)
    square = _moving_average(square, at.square(g), 0.99)
    return w - rate * pace * mean / at.sqrt(square + number(1e-16, g)), mean, square, pace


RMSPROP = Rule(_rmsprop, ("square",))
ADAM = Rule(_adam, ("mean", "square", "pace"))


@cache
def update_loop(rule: Rule, size: int, dtype: str) -> Loop:
    """A rule as a recurrence: its states are the weights and slots, its input the gradient."""

    def body(p: Any, states: States, gradient: Tensor) -> tuple[States, Tensor]:
        w, *slots = states
        return rule.step(p.rate, w, gradient, *slots), gradient

    return scan(
        body,
        dtype=dtype,
        shapes={},
        streams=[{"gradient": size}],
        state_sizes=[size] * (1 + len(rule.slots)),
        scalars=["rate"],
    )
