"""What the families with named parameters share: their values and errors, in the user's units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..equations.definition import Parameter
from ..optimise.covariance import covariance, linked
from ..optimise.posterior import Parameters
from .family import Named
from .statespace import Candidate, StateSpaceFamily

# The spread of a prior that says nothing, for a weight of about 1.
FLAT = 1e7
# Two estimates that are this correlated, and each within so many errors of zero, are confused.
_CONFUSED, _WEAK = 0.98, 2.0


def scale_of(values: np.ndarray) -> np.ndarray:
    """Powers of two of about their size, so that a bound or a fixed value comes back exactly."""
    return np.ldexp(1.0, np.frexp(values)[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class BoundedCandidate(Candidate):
    """`bounds` holds the least and the greatest values of some weights."""

    bounds: Mapping[str, np.ndarray]

    @property
    def values(self) -> np.ndarray:
        """The parameters of its equations."""
        return self.network.weights["theta"] * self.network.weights["theta_scale"]

    @cached_property
    def parameters(self) -> Parameters:
        spreads, limits = self.pack(self.spreads), np.full((2, self.flat.size), np.inf)
        limits[0] *= -1
        for name, bounds in self.bounds.items():
            limits[:, self.flat.slices[name]] = bounds
        free = np.flatnonzero(spreads)
        return Parameters(
            self.large.architecture, self.order, free, self.pack(self.centre)[free],
            spreads[free] ** -2.0, self.start, limits=limits,
        )  # fmt: skip


def estimates(
    family: StateSpaceFamily, candidate: Candidate, fitted: Mapping[str, Parameter],
    slopes: np.ndarray,
) -> tuple[Named, list[str]]:  # fmt: skip
    """With errors and notes, for `fitted` values that move with the flat weights by `slopes`."""
    names, values = list(fitted), np.array([each.value for each in fitted.values()])
    matrix, groups = _covariance(family, candidate, slopes)
    errors = np.sqrt(matrix.diagonal().clip(0))
    for group in groups:
        errors[group] = np.inf
    known = np.where((errors > 0) & (errors < np.inf), errors, np.nan)
    correlations = (matrix / np.outer(known, known)).clip(-1, 1)

    is_weak = _WEAK * known > np.abs(values)
    confused = (np.abs(correlations) > _CONFUSED) & np.outer(is_weak, is_weak)
    notes = [_open_note([names[i] for i in group]) for group in groups]
    notes += [
        f"The data can hardly tell {_listed([names[i] for i in group])} apart. Fix one of them, or "
        "record with a richer input."
        for group in linked(confused)
        if len(group) > 1
    ]
    notes += [
        f"{name} ended on its bound, {each.value:.6g}, so the data would take it further."
        for name, each in fitted.items()
        if not each.fixed and each.value in (each.low, each.high)
    ]
    rows = {
        name: [each.value, float(error), each.unit]
        for (name, each), error in zip(fitted.items(), errors, strict=True)
    }
    return Named(rows, correlations.tolist()), notes


def _covariance(
    family: StateSpaceFamily, candidate: Candidate, slopes: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Of the values, and the groups of them that the data leave open."""
    free = candidate.parameters.free
    if not len(free):
        return np.zeros((len(slopes), len(slopes))), []
    _, posterior, point = family.trained(candidate, candidate.windows, 0, None)
    posterior.adapt(point)
    matrix, groups = covariance(posterior, point)
    # With nothing but its prior to hold it, a weight has no effect at all.
    alone = np.flatnonzero(matrix.diagonal() > (FLAT / 2) ** 2)
    matrix[alone] = matrix[:, alone] = 0
    if family.problem.known.horizon:
        # Forecasts overlap, which only the folds allow for.
        shifts = np.array(candidate.shifts)[:, free]
        growth = np.sqrt(np.fmax(np.sum(shifts**2, axis=0) / (matrix.diagonal() + 1e-300), 1))
        matrix *= np.outer(growth, growth)
    slopes = slopes[:, free]
    moved = [np.flatnonzero(slopes[:, group].any(axis=1)) for group in [*groups, *alone[:, None]]]
    return slopes @ matrix @ slopes.T, [group for group in moved if len(group)]


def _open_note(names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"The data do not determine {names[0]}: it has no effect of its own on the outputs."
    return (
        f"The data cannot tell {_listed(names)} apart: other values of them give the same outputs. "
        "Fix one of them, or measure more."
    )


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}"
