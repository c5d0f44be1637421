"""Starts for a process model: every dead time at once, for each of a grid of time constants."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.linalg import orth
from scipy.signal import lfilter

from ...optimise.noise import correlation_length
from ...optimise.samples import Samples, lengths_of
from .path import Path

_MOST_WINDOWS, _MOST_SAMPLES, _LAGS = 8, 20_000, 22


class Start(NamedTuple):
    """The paths to one output, and the mean square of what they leave."""

    paths: list[Path]
    variance: float


class Grid:
    """The windows end to end, each after a lead in which its first input is held."""

    def __init__(
        self, samples: Samples, windows: np.ndarray, at_rest: bool, most_delay: int,
        delays: Sequence[int] | None,
    ) -> None:  # fmt: skip
        windows = windows[np.argsort(-lengths_of(windows), kind="stable")[:_MOST_WINDOWS]]
        windows = windows[np.cumsum([0, *lengths_of(windows)[:-1]]) < _MOST_SAMPLES]
        self._longest, self._delays = int(lengths_of(windows).max()), delays
        self._lead = lead = max(delays) if delays else min(most_delay, self._longest // 2)
        u, y = samples.cut(windows)
        self._u = [np.pad(each, [(lead, 0), (0, 0)], "edge") for each in u]
        self._y = np.vstack([np.pad(e, [(lead, 0), (0, 0)], constant_values=np.nan) for e in y])
        self._ages = np.concatenate([np.arange(-lead, len(each)) for each in y]).clip(0)
        self._windows = np.repeat(np.eye(len(u)), list(map(len, self._u)), axis=0)
        self._is_moving = ~(at_rest & np.isin(windows[:, 0], samples.bounds))

    def start(self, output: int, integrating: bool) -> Start:
        """One path at a time, beside the others. Their gains are fitted together."""
        inputs = self._u[0].shape[1]
        paths, variance = [Path()] * inputs, np.inf
        lags = np.geomspace(0.3, 2 * self._longest, _LAGS)
        # Where an integrator is asked for, no slow lag may stand in for it.
        slowest = self._longest / 10 if integrating else np.inf
        options = [Path("lag", lag=lag) for lag in lags[lags < slowest]]
        for channel in [*range(inputs)] * min(inputs, 2):
            others = [(i, path) for i, path in enumerate(paths) if i != channel and path.order]
            tried = options + [self._integrator(channel)] * integrating
            fits = [self._best_delay(output, channel, option, others) for option in tried]
            variance, paths[channel] = min(fits, key=lambda fit: fit[0])
        return self._with_gains(output, paths, variance)

    def _integrator(self, channel: int) -> Path:
        """Scaled so that its state has unit spread."""
        rest = self._u[0][0, channel] * (not self._is_moving[0])
        unit = Path("integrator", rest=rest)
        return unit._replace(lag=self._response(channel, unit).std() or 1.0)

    def _response(self, channel: int, path: Path) -> np.ndarray:
        parts = []
        for u in (each[:, channel] for each in self._u):
            if path.integrates:
                parts.append(lfilter([0, 1 / path.lag], [1, -1], u - path.rest))
            else:
                pole = np.exp(-1 / path.lag)
                parts.append(lfilter([0, 1 - pole], [1, -pole], u - u[0]) + u[0])
        return np.roll(np.concatenate(parts), int(path.delay))

    def _unforced(self, paths: Sequence[Path]) -> list[np.ndarray]:
        """What an offset and the first states can add."""
        columns = [np.ones(len(self._y))]
        for path in paths:
            if path.integrates:
                columns += [*self._windows.T, *[self._ages / self._longest] * any(self._is_moving)]
            else:
                columns += [*(self._windows.T[self._is_moving] * np.exp(-self._ages / path.lag))]
        return columns

    def _best_delay(
        self, output: int, channel: int, path: Path, others: Sequence[tuple[int, Path]]
    ) -> tuple[float, Path]:
        y, measured = np.nan_to_num(self._y[:, output]), np.isfinite(self._y[:, output])
        known = [self._response(*other) for other in others]
        known += self._unforced([path, *(other for _, other in others)])
        basis = orth(np.transpose(known) * measured[:, None], 1e-8)
        left, response = y - basis @ (basis.T @ y), self._response(channel, path)
        shared, *explained = self._correlations(np.vstack([left, basis.T]), response)
        (energy,) = self._correlations(measured[None], response**2)
        fresh = energy - np.sum(np.square(explained), axis=0)
        gains = shared**2 / np.maximum(fresh, 1e-9 * energy.max() + 1e-300)
        delay = self._delays[channel] if self._delays else int(gains.argmax())
        return (left @ left - gains[delay]) / measured.sum(), path._replace(delay=delay)

    def _correlations(self, rows: np.ndarray, response: np.ndarray) -> np.ndarray:
        """The product of each row with the response at each delay. The leads absorb the wrap."""
        size = fft.next_fast_len(len(response), True)
        spectra = fft.rfft(rows, size) * fft.rfft(response, size).conj()
        return fft.irfft(spectra, size)[:, : self._lead + 1]

    def _with_gains(self, output: int, paths: list[Path], variance: float) -> Start:
        measured = np.isfinite(self._y[:, output])
        columns = [self._response(*each) for each in enumerate(paths)] + self._unforced(paths)
        design, y = np.transpose(columns)[measured], self._y[measured, output]
        inverse = np.linalg.pinv(design, 1e-8)
        gains = inverse @ y
        errors = np.sqrt(
            max(variance, 0) * correlation_length(y - design @ gains) * np.sum(inverse**2, axis=1)
        )
        # Among so many dead times and lags, one fits by luck to about three standard errors.
        shown = (np.abs(gains) > 3 * errors) | (len(paths) == 1)
        found = zip(paths, gains, shown, strict=False)
        return Start([p._replace(gain=gain) if on else Path() for p, gain, on in found], variance)
