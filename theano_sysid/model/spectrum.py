"""The frequency response that the data show, with no model: averaged spectra, the H₁ estimate."""

from collections.abc import Iterator

import numpy as np
from scipy import fft
from scipy.ndimage import convolve1d
from scipy.special import fdtri

from ..data.dataset import Dataset
from ..linear.arx import bridged
from .responses import FrequencyResponse, check_level

_LEAST_SEGMENT, _LONGEST_SEGMENT, _SPARE_SEGMENTS = 8, 2**16, 10
# A blow or a step makes this share of the input's moves within this share of its record.
_MOST_MOVES, _BRIEF = 0.9, 0.05
# Hann windows that overlap by half are this far independent.
_INDEPENDENT = 0.95


def frequency_response(
    data: Dataset, segment: int | None = None, level: float = 0.95
) -> FrequencyResponse:
    """The measured frequency response, with its coherence and a band at `level`.

    Hammer blows and single steps are transformed whole, with no window. Other records are cut into
    overlapping Hann windows of `segment` samples (Welch's method). Missing outputs are bridged.
    Under feedback the estimate is biased.
    """
    if not isinstance(data, Dataset) or not data.inputs:
        raise ValueError("a frequency response needs a Dataset with at least one input")
    check_level(level)
    m, longest = data.inputs, max(map(len, data.y)) - 1
    if not _LEAST_SEGMENT <= (longest if segment is None else segment) <= longest:
        raise ValueError(
            f"a segment needs at least {_LEAST_SEGMENT} samples, and to fit in an experiment; the "
            f"longest allows {longest}"
        )
    # Differences make a step a pulse, and keep offsets and drift from leaking.
    moves = [
        np.diff(np.hstack([u, bridged(y)]), axis=0) for u, y in zip(data.u, data.y, strict=True)
    ]
    moves = [each for each in moves if len(each) >= _LEAST_SEGMENT]
    is_windowed = segment is not None or not all(_is_brief(each[:, :m]) for each in moves)
    if not is_windowed:
        length, pieces, worth = longest, iter(moves), 1.0
    else:
        usual = np.clip(2 * data.samples // (m + _SPARE_SEGMENTS), _LEAST_SEGMENT, _LONGEST_SEGMENT)
        length = int(segment or min(usual, longest))
        pieces, worth = _windowed(moves, length), _INDEPENDENT
    spectra, count = np.zeros((length // 2, *[m + data.outputs] * 2), complex), 0
    for piece in pieces:
        lines = fft.rfft(piece, length, axis=0)[1:]
        spectra += lines[:, :, None] * lines[:, None].conj()
        count += 1

    # With too few pieces, neighbouring frequencies make up the number.
    response, *_ = _regression(_pooled(spectra, -(-m // count))[0], m)
    pooled, width = _pooled(spectra, -(-(m + 2) // count))
    _, noise, inverse = _regression(pooled, m)
    freedom = max(worth * count * width - m, 1)
    spread = fdtri(2, 2 * freedom, level) / freedom * noise[:, :, None] * inverse[:, None]
    power = np.einsum("fii->fi", pooled[:, m:, m:]).real
    measured = np.any([np.isfinite(y).any(axis=0) for y in data.y], axis=0)
    response[:, ~measured] = np.nan
    frequency = fft.rfftfreq(length, data.dt or 1)[1:]
    coherence = 1 - np.divide(noise, power, np.ones(power.shape), where=power > 0)
    found = frequency, response, np.sqrt(spread), coherence
    # A window mixes the first line with the mean.
    return FrequencyResponse(*(values[int(is_windowed) :] for values in found))


def _is_brief(moves: np.ndarray) -> bool:
    energy = moves**2 / (np.sum(moves**2, axis=0) + 1e-300)
    total, span = np.cumsum([0, *energy.sum(axis=1)]), int(_BRIEF * len(moves)) + 1
    return bool((total[span:] - total[:-span]).max() >= _MOST_MOVES * total[-1])


def _windowed(records: list[np.ndarray], length: int) -> Iterator[np.ndarray]:
    for record in records:
        size = min(length, len(record))
        window = np.sin(np.pi * np.arange(size) / size)[:, None] ** 2
        count = int(np.ceil(2 * (len(record) - size) / size)) + 1
        for first in np.linspace(0, len(record) - size, count).astype(int):
            yield window * record[first : first + size]


def _pooled(spectra: np.ndarray, least: int) -> tuple[np.ndarray, int]:
    """Sums over an odd number of neighbouring frequencies, and that number."""
    width = least | 1
    return convolve1d(spectra, np.ones(width), axis=0, mode="constant"), width


def _regression(spectra: np.ndarray, inputs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gains, the outputs' power that they leave, and the diagonal of the inputs' inverse."""
    uu, yu, yy = (
        spectra[:, :inputs, :inputs],
        spectra[:, inputs:, :inputs],
        spectra[:, inputs:, inputs:],
    )
    sizes = np.sqrt(np.einsum("fii->fi", uu).real)
    # Where an input has no power, nothing is known of its gain.
    is_still, sizes = sizes == 0, np.where(sizes == 0, 1, sizes)
    scales = sizes[:, :, None] * sizes[:, None]
    # The ridge gives inputs that move as one a wide band, and no error.
    inverse = np.linalg.inv(uu / scales + 1e-12 * np.eye(inputs)) / scales
    gains = yu @ inverse
    left = np.einsum("fii->fi", yy).real - np.sum(gains * yu.conj(), axis=2).real
    spreads = np.where(is_still, np.nan, np.einsum("fii->fi", inverse).real)
    return np.where(is_still[:, None], np.nan, gains), left.clip(0), spreads
