"""A process model as `Equations`: a path from each input to each output, stepped exactly.

Time is in samples and signals are whitened. A path has two states,

    x₁' = rate · (u − rest − leak · x₁)        x₂' = rate₂ · (x₁ − x₂)

and its input changes from `before` to `now` at a `fraction` of the sample.
"""

from functools import cache
from types import SimpleNamespace
from typing import Any

from ... import math
from ...equations.definition import Equations
from ...equations.tracing import Traced, trace

# `leak`, `second` and `twin` are 0 or 1: a lag and no integrator; a second lag; an equal one.
PATH_PARAMETERS = "gain", "lag", "lag_2", "fraction", "rest", "leak", "second", "twin"


def _mean_decay(z: Any) -> Any:
    """(1 − exp(−z)) / z."""
    return math.where(abs(z) < 1e-4, 1 - z / 2 + z**2 / 6, -math.expm1(-z) / z)


def _advance(x1: Any, x2: Any, u: Any, h: Any, p: Any) -> tuple[Any, Any]:
    first, second = p.leak / p.lag, 1 / math.where(p.twin, p.lag, p.lag_2)
    slope = (u - p.rest - p.leak * x1) / p.lag
    rise = slope * h * _mean_decay(first * h)
    slower, gap = math.minimum(first, second), abs(first - second)
    behind = slope * h * math.exp(-slower * h) * _mean_decay(gap * h)
    return x1 + rise, x1 + rise - behind + (x2 - x1) * math.exp(-second * h)


def _paths(p: Any, count: int) -> list[SimpleNamespace]:
    return [
        SimpleNamespace(**{name: p[f"{name} {i}"] for name in PATH_PARAMETERS})
        for i in range(count)
    ]


@cache
def process_equations(inputs: int, outputs: int) -> Traced:
    """Paths run through the inputs for each output. The offsets follow their parameters."""
    count = inputs * outputs

    def step(x: Any, u: Any, p: Any) -> list[Any]:
        following: list[Any] = []
        for i, path in enumerate(_paths(p, count)):
            now, before = u[2 * i : 2 * i + 2]
            between = _advance(x[2 * i], x[2 * i + 1], before, path.fraction, path)
            following += _advance(*between, now, 1 - path.fraction, path)
        return following

    def measured(x: Any, u: Any, p: Any) -> list[Any]:
        parts = [
            path.gain * math.where(path.second, x[2 * i + 1], x[2 * i])
            for i, path in enumerate(_paths(p, count))
        ]
        return [sum(parts[j * inputs : (j + 1) * inputs], p[f"offset {j}"]) for j in range(outputs)]

    names = [f"{name} {i}" for i in range(count) for name in PATH_PARAMETERS]
    names += [f"offset {j}" for j in range(outputs)]
    states = [f"x{i}" for i in range(2 * count)]
    equations = Equations(None, measured, states, dict.fromkeys(names, 0.0), step=step)
    return trace(equations, states, [f"y{j}" for j in range(outputs)])
