"""Input and output records, checked once at the door."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .names import channel_order
from .resampling import resampled, resampled_length

MAX_CHANNELS = 64
MAX_SAMPLES = 50_000_000
# Sample times that differ by less than this share are the same.
DT_TOLERANCE = 0.01


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Dataset:
    """One or more experiments on a system, in the user's units.

    Parameters
    ----------
    u, y
        Inputs and outputs, time first: ``(samples,)`` or ``(samples, channels)`` arrays, lists
        of numbers, or pandas objects. For several experiments, a list of arrays or one
        ``(records, samples, channels)`` array. `u` is None for a system with no input.
        NaN in `y` means not measured.
    dt
        Sample time in seconds, if known.
    input_names, output_names
        One name for each channel. By default those of the pandas columns, or u1.. and y1...
    notes
        Sentences on what was done to the data. `fit` repeats them in its summary.

    Attributes
    ----------
    u, y : tuple of ndarray
        One read-only float64 ``(samples, channels)`` copy for each experiment.

    Examples
    --------
    >>> Dataset([0, 1, 1], [0.0, 0.5, 0.75], dt=0.1)
    Dataset(u1 -> y1, 3 samples in 1 experiment, dt=0.1)
    """

    u: tuple[np.ndarray, ...]
    y: tuple[np.ndarray, ...]
    dt: float | None
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    notes: tuple[str, ...]

    def __init__(
        self,
        u: Any,
        y: Any,
        dt: float | None = None,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        dt = sample_time(dt)
        outputs, output_names = _records(y, "y", output_names, missing=True)
        if not output_names:
            raise ValueError("y has no channels; at least one output is needed")
        if u is None:
            u = [np.empty((len(record), 0)) for record in outputs]
        inputs, input_names = _records(u, "u", input_names, missing=False)
        _check_paired(inputs, outputs)
        vars(self).update(
            u=inputs, y=outputs, dt=dt, input_names=input_names, output_names=output_names
        )
        vars(self).update(notes=(notes,) if isinstance(notes, str) else tuple(notes))

    @property
    def inputs(self) -> int:
        """Number of input channels."""
        return len(self.input_names)

    @property
    def outputs(self) -> int:
        """Number of output channels."""
        return len(self.output_names)

    @property
    def samples(self) -> int:
        """Number of samples, over all experiments."""
        return sum(map(len, self.y))

    def with_records(self, u: Any, y: Any) -> Dataset:
        """Other records, with the same names, sample time and notes."""
        return Dataset(u, y, self.dt, self.input_names, self.output_names, self.notes)

    def __getitem__(self, samples: slice) -> Dataset:
        """These samples of each experiment. One that has none of them is left out."""
        if not isinstance(samples, slice):
            raise TypeError(f"a Dataset takes a slice, as in data[100:2000], not {samples!r}")
        if samples.step not in (None, 1):
            raise ValueError("a slice with a step would alias; use resample, which filters first")
        kept = [at for at, y in enumerate(self.y) if len(y[samples])]
        if not kept:
            longest = max(map(len, self.y))
            raise ValueError(f"the slice holds no sample; the longest experiment has {longest}")
        return self.with_records(*([side[at][samples] for at in kept] for side in (self.u, self.y)))

    def resample(self, dt: float) -> Dataset:
        """The same experiments, sampled every `dt` seconds.

        For a longer `dt`, inputs and outputs pass the same low-pass filter first. For a shorter
        one, inputs are held, and outputs are not measured between the old samples.
        """
        if self.dt is None or (wanted := sample_time(dt)) is None:
            raise ValueError("resampling needs the old sample time and the new one; give dt")
        ratio = wanted / self.dt
        if math.isclose(ratio, 1):
            return self
        lengths = [resampled_length(len(y), ratio) for y in self.y]
        check_samples(sum(lengths), f"sampled every {wanted:g} s, the data")
        if max(lengths) < 2:
            raise ValueError(f"a sample time of {wanted:g} s outlasts the longest experiment")
        records = (resampled(u, y, ratio) for u, y in zip(self.u, self.y, strict=True))
        u, y = zip(*records, strict=True)
        how = "after a low-pass filter" if ratio > 1 else "with the inputs held"
        notes = [*self.notes, f"The data were resampled from {self.dt:g} s to {wanted:g} s, {how}."]
        return Dataset(u, y, wanted, self.input_names, self.output_names, notes)

    def matching(
        self, input_names: Sequence[str], output_names: Sequence[str], dt: float | None
    ) -> Dataset:
        """These channels, in this order; refused if the names or the sample time do not suit."""
        check_sample_time(self.dt, dt)
        inputs = channel_order(self.input_names, input_names, "the data's inputs")
        outputs = channel_order(self.output_names, output_names, "the data's outputs")
        u, y = [u[:, inputs] for u in self.u], [y[:, outputs] for y in self.y]
        return Dataset(u, y, dt or self.dt, input_names, output_names, self.notes)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process would otherwise receive writable arrays.
        return Dataset, (self.u, self.y, self.dt, self.input_names, self.output_names, self.notes)

    def __repr__(self) -> str:
        channels = f"{', '.join(self.input_names) or 'no input'} -> {', '.join(self.output_names)}"
        experiments = f"{len(self.y)} experiment{'s' * (len(self.y) > 1)}"
        return f"Dataset({channels}, {self.samples} samples in {experiments}, dt={self.dt})"


def as_signal(
    values: Any, what: str, names: Sequence[str] | None = None, missing: bool = False
) -> np.ndarray:
    """Check one record and return it as a new float64 ``(samples, channels)`` array.

    Parameters
    ----------
    values
        An array, list or pandas object, time first. Masked values and None become NaN.
    what
        What to call it in an error, such as ``"u"``.
    names
        The channels expected. A data frame that holds them is picked from by name.
    missing
        Whether NaN is allowed.
    """
    if values is None:
        raise ValueError(f"{what} is None; expected an array of (samples, channels)")
    if names is not None and hasattr(values, "columns"):
        values = _pick_columns(values, what, names)
    array = _as_array(values, what)
    _check_shape(array.shape, what, names)
    signal = _as_floats(array[:, None] if array.ndim == 1 else array, what, names)
    bad = np.isinf(signal) if missing else ~np.isfinite(signal)
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        rule = "use NaN for a sample that was not measured" if missing else "it must be finite"
        raise ValueError(f"{_cell(what, row, column, names)} is {signal[row, column]}; {rule}")
    return signal


def sample_time(dt: Any) -> float | None:
    """Check a sample time: None, or a positive number of seconds."""
    if dt is None:
        return None
    if hasattr(dt, "total_seconds"):
        dt = dt.total_seconds()
    if isinstance(dt, bool | np.timedelta64) or not (
        isinstance(dt, numbers.Real) and 0 < float(dt) < math.inf
    ):
        raise ValueError(f"dt must be a positive number of seconds, not {dt!r}")
    return float(dt)


def check_sample_time(given: float | None, wanted: float | None) -> None:
    """Refuse data that were sampled at another rate than a model's."""
    if given and wanted and abs(given / wanted - 1) > DT_TOLERANCE:
        raise ValueError(
            f"the data are sampled every {given:g} s, but the model steps every {wanted:g} s; "
            f"call resample({wanted:g}) on them"
        )


def check_samples(samples: int, what: str) -> None:
    """Refuse more samples than the stated limit."""
    if samples > MAX_SAMPLES:
        raise ValueError(f"{what} has more samples than the limit of {MAX_SAMPLES:,}")


def _records(
    values: Any, what: str, names: Sequence[str] | None, missing: bool
) -> tuple[tuple[np.ndarray, ...], tuple[str, ...]]:
    """One side of a dataset: its frozen records and its channel names."""
    experiments = _experiments(values)
    if not experiments:
        raise ValueError(f"{what} holds no experiments")
    check_samples(sum(len(one) for one in experiments if _is_series(one)), what)
    if names is None:
        names = _pandas_names(experiments[0])
    if names is not None:
        names = _distinct(names, what)
    records = []
    for number, experiment in enumerate(experiments):
        label = f"{what}[{number}]" if len(experiments) > 1 else what
        record = as_signal(experiment, label, names, missing)
        if not len(record):
            raise ValueError(f"{label} has no samples")
        if names is None:
            _check_time_first(record.shape, label)
            names = tuple(f"{what}{channel + 1}" for channel in range(record.shape[1]))
        record.flags.writeable = False
        records.append(record)
    return tuple(records), tuple(names or ())


def _experiments(values: Any) -> list[Any]:
    """Split into experiments. Plain lists of one length are the rows of a single table."""
    if getattr(values, "ndim", None) == 3:
        return list(values)
    if not (isinstance(values, list | tuple) and values and all(map(_is_series, values))):
        return [values]
    first = values[0]
    rows = all(isinstance(one, list | tuple) and len(one) == len(first) for one in values)
    return [values] if rows and not any(map(_is_series, first)) else list(values)


def _is_series(values: Any) -> bool:
    return isinstance(values, list | tuple | range) or getattr(values, "ndim", 0) > 0


def _pandas_names(values: Any) -> list[str] | None:
    labels = list(getattr(values, "columns", [getattr(values, "name", None)]))
    return labels if all(isinstance(label, str) for label in labels) else None


def _distinct(names: Sequence[str], what: str) -> tuple[str, ...]:
    names = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(set(names)) < len(names):
        raise ValueError(f"the channels of {what} need different names, not {', '.join(names)}")
    return names


def _pick_columns(frame: Any, what: str, names: Sequence[str]) -> Any:
    labels = [str(label) for label in frame.columns]
    return frame.iloc[:, channel_order(labels, names, f"the columns of {what}")]


def _as_array(values: Any, what: str) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{what} has rows of unequal lengths") from None
    if array.dtype == object and hasattr(values, "isna"):
        return np.where(values.isna(), np.nan, array)
    # One string in a list makes NumPy turn the numbers beside it into text too.
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def _check_shape(shape: tuple[int, ...], what: str, names: Sequence[str] | None) -> None:
    if len(shape) not in (1, 2):
        raise ValueError(f"{what} has shape {shape}; expected (samples,) or (samples, channels)")
    check_samples(shape[0], what)
    channels = shape[1] if len(shape) == 2 else 1
    if names is not None and channels != len(names):
        hint = f": transpose it to {shape[::-1]}" if shape[0] == len(names) and shape[1:] else ""
        raise ValueError(
            f"{what} has shape {shape}; expected (samples, {len(names)}) "
            f"for {', '.join(names) or 'no channels'}{hint}"
        )
    if channels > MAX_CHANNELS:
        _check_time_first(shape, what)
        raise ValueError(f"{what} has {channels} channels; the limit is {MAX_CHANNELS}")


def _check_time_first(shape: tuple[int, ...], what: str) -> None:
    if shape[0] < shape[1]:
        raise ValueError(
            f"{what} has shape {shape}, more channels than samples; time comes first, so "
            f"transpose it to {shape[::-1]}, or give several experiments as a list of arrays"
        )


def _as_floats(array: np.ndarray, what: str, names: Sequence[str] | None) -> np.ndarray:
    if array.dtype == object:
        for (row, column), value in np.ndenumerate(array):
            if value is not None and not _is_real(value):
                raise ValueError(f"{_cell(what, row, column, names)} is {value!r}, not a number")
    elif array.dtype.kind not in "biuf":
        raise ValueError(f"{what} holds {array.dtype} values; expected real numbers")
    return np.array(array, dtype=np.float64, order="C")


def _is_real(value: Any) -> bool:
    return isinstance(value, numbers.Number | np.bool_) and np.asarray(value).dtype.kind != "c"


def _cell(what: str, row: Any, column: Any, names: Sequence[str] | None) -> str:
    return f"{what}, row {row}, column {column if names is None else repr(names[column])}"


def _check_paired(inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
    if len(inputs) != len(outputs):
        raise ValueError(f"u holds {len(inputs)} experiments but y holds {len(outputs)}")
    for number, (u, y) in enumerate(zip(inputs, outputs, strict=True)):
        if len(u) != len(y):
            at = f"[{number}]" if len(inputs) > 1 else ""
            raise ValueError(
                f"u{at} has shape {u.shape} but y{at} has shape {y.shape}; "
                "they need the same number of samples"
            )
