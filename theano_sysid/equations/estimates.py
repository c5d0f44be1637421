"""Named parameters with their standard errors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

# What a path of a process model can have.
PATH_NAMES = "gain", "integrator_gain", "time_constant", "time_constant_2", "dead_time"


def path_labels(inputs: Sequence[str], outputs: Sequence[str]) -> list[str]:
    """What the names of each path's parameters begin with: nothing, if there is only one."""
    labels = [f"{y}/{u} " for y in outputs for u in inputs]
    return labels if len(labels) > 1 else [""]


class Estimate(NamedTuple):
    """The standard `error` is 0 if the value was fixed, and infinite if the data leave it open."""

    value: float
    error: float
    unit: str = ""

    def __str__(self) -> str:
        if math.isinf(self.error):
            return "not determined"
        return f"{with_error(self.value, self.error)} {self.unit}".strip() + " (fixed)" * (
            not self.error
        )


def with_error(value: float, error: float) -> str:
    """Two digits of the error, and those of the value that go as far."""
    if not 0 < error < math.inf:
        return f"{value:.3g}" if error else f"{value:.6g}"
    last = math.floor(math.log10(max(error, 1e-9 * abs(value)))) - 1
    value, error = round(value, -last) + 0.0, max(round(error, -last), 10.0**last)
    first = math.floor(math.log10(max(abs(value), error)))
    if -4 <= first < 6:
        return f"{value:.{max(-last, 0)}f} +/- {error:.{max(-last, 0)}f}"
    return f"{value:.{first - last}e} +/- {error:.1e}"


class Estimates(Mapping[str, Estimate]):
    """The parameters of a model, by name; print it.

    Attributes
    ----------
    correlations : ndarray
        Of the estimates, in their order. NaN for one that is fixed or not determined.
    """

    def __init__(
        self, rows: Mapping[str, Sequence], correlations: Sequence[Sequence[float]]
    ) -> None:
        self._estimates = {name: Estimate(*row) for name, row in rows.items()}
        self.correlations = np.array(correlations, float).reshape(len(rows), len(rows))

    def correlation(self, one: str, other: str) -> float:
        places = {name: i for i, name in enumerate(self)}
        return float(self.correlations[places[one], places[other]])

    def __getitem__(self, name: str) -> Estimate:
        return self._estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    def __repr__(self) -> str:
        return "\n".join(f"{name} = {estimate}" for name, estimate in self.items()) or "{}"
