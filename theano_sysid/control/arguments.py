"""A controller's weights, bounds and schedules, checked."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.dataset import as_signal
from ..model.operating_point import as_sample


def _numbers(values: Any, what: str) -> np.ndarray:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{what} must hold numbers, not {reprlib.repr(values)}") from None


def per_channel(values: Any, what: str, channels: int) -> np.ndarray:
    """One number for all channels, or one for each."""
    array = _numbers(values, what)
    if array.shape not in [(), (channels,)] or np.isnan(array).any():
        raise ValueError(f"{what} must be one number or {channels}, not {reprlib.repr(values)}")
    return np.full(channels, array)


def weight_matrix(weight: Any, what: str, scales: np.ndarray) -> np.ndarray:
    """A number, a diagonal or a matrix, as a symmetric matrix over channels of these scales."""
    matrix, size = _numbers(weight, what), len(scales)
    if matrix.shape in [(), (size,)]:
        matrix = np.diag(np.full(size, matrix))
    if matrix.shape != (size, size) or not np.isfinite(matrix).all():
        raise ValueError(f"{what} must be one finite number, {size}, or a {size}×{size} matrix")
    matrix = (matrix + matrix.T) / 2
    eigenvalues = np.linalg.eigvalsh(matrix * np.outer(scales, scales))
    if eigenvalues[0] < -1e-12 * eigenvalues[-1] or (matrix.diagonal() < 0).any():
        raise ValueError(f"{what} must not be negative (as a matrix, positive semidefinite)")
    return matrix


def split_inputs(names: tuple[str, ...], disturbances: Any) -> tuple[np.ndarray, np.ndarray]:
    """The places of the free inputs, and of the disturbances in the order given."""
    single = isinstance(disturbances, str) or not np.iterable(disturbances)
    given = [] if disturbances is None else [disturbances] if single else list(disturbances)
    for name in given:
        if name not in names:
            raise ValueError(
                f"disturbances names {name!r}, but the model's inputs are {', '.join(names)}"
            )
        if given.count(name) > 1:
            raise ValueError(f"disturbances names {name!r} twice")
    free = [place for place, name in enumerate(names) if name not in given]
    if not free:
        but = " besides the disturbances" if given else ""
        raise ValueError(f"the model has no input to control{but}")
    return np.array(free), np.array([names.index(name) for name in given], int)


def _sides(bounds: Any, what: str) -> tuple[Any, Any]:
    sides = list(bounds) if np.iterable(bounds) else []
    if len(sides) != 2:
        raise ValueError(f"{what} must be a pair (low, high), not {reprlib.repr(bounds)}")
    low, high = sides
    return -np.inf if low is None else low, np.inf if high is None else high


def _check_order(bounds: np.ndarray, what: str, names: Sequence[str], signal: str) -> None:
    low, high = bounds
    room = (low <= high) & (low < np.inf) & (high > -np.inf)
    if not room.all():
        place = np.unravel_index(room.argmin(), room.shape)
        row = f" in row {place[0]}" if room.ndim > 1 else ""
        raise ValueError(
            f"{what} are (low, high), but no {signal} lies from {low[place]:g} to {high[place]:g}, "
            f"for {names[place[-1]]!r}{row}"
        )


def fixed_bounds(bounds: Any, what: str, names: Sequence[str], signal: str) -> np.ndarray:
    """(low, high) for each channel. None is no bound."""
    sides = _sides((None, None) if bounds is None else bounds, what)
    found = np.array([per_channel(side, f"each side of {what}", len(names)) for side in sides])
    _check_order(found, what, names, signal)
    return found


def change_limits(bounds: Any, names: tuple[str, ...]) -> np.ndarray:
    low, high = rates = fixed_bounds(bounds, "rate_bounds", names, "change")
    if (low > 0).any() or (high < 0).any():
        raise ValueError(
            f"rate_bounds must let an input stand still, as (-1, 1) does; not ({low}, {high})"
        )
    return rates


def output_limits(bounds: Any, names: tuple[str, ...]) -> np.ndarray:
    """Shaped (2, 1, outputs)."""
    if np.iterable(bounds) and any(np.size(side) > len(names) for side in bounds):
        raise ValueError(
            f"each side of output_bounds must be one number or {len(names)}; "
            "pass bounds that change with time to step"
        )
    return fixed_bounds(bounds, "output_bounds", names, "output")[:, None]


def fill_output_bounds(table: np.ndarray, bounds: Any, names: tuple[str, ...]) -> None:
    """Fill (low, high) for each sample from a pair of schedules."""
    for rows, side in zip(table, _sides(bounds, "output_bounds"), strict=True):
        if np.ndim(side) == 0:
            rows[:] = _numbers(side, "output_bounds")
        else:
            fill_schedule(rows, side, "output_bounds", names, infinite=True)
    _check_order(table, "output_bounds", names, "output")


def fill_schedule(
    table: np.ndarray, values: Any, what: str, names: tuple[str, ...], infinite: bool = False
) -> None:
    """Fill a table from one row, or from rows of which the last is held."""
    if hasattr(values, "columns") and set(names) <= set(values.columns):
        values = values[list(names)]
    elif hasattr(values, "to_frame") and len(names) > 1:
        values = as_sample(values, what, names)
    elif hasattr(values, "columns"):
        values = as_signal(values[: len(table)], what, names)
    given = _numbers(values, what)
    rows = given
    if given.ndim < 2:
        rows = given.reshape(-1, 1) if len(names) == 1 else given.reshape(1, -1)
    if rows.ndim > 2 or rows.shape[1] != len(names) or not len(rows):
        raise ValueError(
            f"{what} has shape {given.shape}; expected one row or (samples, {len(names)}), "
            f"for {', '.join(names)}"
        )
    rows = rows[: len(table)]
    good = ~np.isnan(rows) if infinite else np.isfinite(rows)
    if not good.all():
        row, column = np.unravel_index(good.argmin(), good.shape)
        raise ValueError(f"{what} is {rows[row, column]} in row {row}, for {names[column]!r}")
    table[: len(rows)], table[len(rows) :] = rows, rows[-1]


def sample(values: Any, what: str, names: tuple[str, ...], missing: bool = False) -> np.ndarray:
    """As `as_sample`, and quick for plain finite numbers."""
    if isinstance(values, float) or (type(values) is np.ndarray and values.dtype == float):
        row = np.array(values).reshape(-1)
        if len(row) == len(names) and np.isfinite(row).all():
            return row
    return as_sample(values, what, names, missing)
