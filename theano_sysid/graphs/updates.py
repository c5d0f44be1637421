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


def _rmsprop(rate: Tensor, w: Tensor, g: Tensor, square: Tensor) -> States:
    """Tieleman and Hinton (2012): r = 0.9 r + 0.1 g², then w -= rate g / sqrt(r + 1e-6)."""
    square = number(0.9, g) * square + number(0.1, g) * at.square(g)
    return w - rate * g / at.sqrt(square + number(1e-6, g)), square


RMSPROP = Rule(_rmsprop, ("square",))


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
