"""Readers and splits of the public records that have no official ones."""

from collections.abc import Callable, Sequence
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

Pair = tuple[np.ndarray, np.ndarray]
Splits = tuple[list[Pair], list[Pair]]
Reader = Callable[[Path], Splits]


def _table(path: Path, inputs: Sequence[int], outputs: Sequence[int], header: bool = False) -> Pair:
    separator = r"\s+" if path.suffix == ".dat" else ","
    table = pd.read_csv(path, sep=separator, header=0 if header else None)
    return table.iloc[:, list(inputs)].to_numpy(float), table.iloc[:, list(outputs)].to_numpy(float)


def _files(folder: Path, pattern: str) -> list[Path]:
    if not (paths := sorted(folder.glob(pattern))):
        raise FileNotFoundError(2, "no such files", str(folder / pattern))
    return paths


def two_parts(
    file: str, inputs: Sequence[int], outputs: Sequence[int], header: bool = False,
    cut: int | None = None, end: int | None = None,
) -> Reader:  # fmt: skip
    """One record: its rows up to `cut`, by default half of them, train."""

    def read(folder: Path) -> Splits:
        u, y = (signal[:end] for signal in _table(folder / file, inputs, outputs, header))
        at = cut or len(y) // 2
        return [(u[:at], y[:at])], [(u[at:], y[at:])]

    return read


def hammer(folder: Path) -> Splits:
    """Three blows train, and two test."""
    signals = [np.load(path) for path in _files(folder, "hammer/*.npy")]
    blows = [(force[:, None], response[:, None]) for _, force, response in signals]
    return blows[:3], blows[3:]


def qube(folder: Path) -> Splits:
    """Two runs each, from when the pendulum is upright."""
    tables = [_table(path, [7], [3, 4], header=True) for path in _files(folder, "qube/*.csv")]
    runs = [(u[500:], y[500:]) for u, y in tables]
    return runs[:2], runs[2:]


def engine(folder: Path) -> Splits:
    runs = [_table(path, range(5), range(5, 13)) for path in _files(folder, "bosch_engine/*.csv")]
    return runs[:3], runs[3:]


def bouc_wen(folder: Path) -> Splits:
    def signal(part: str, name: str) -> Pair:
        with h5py.File(folder / "bouc_wen" / f"{part}.h5") as file:
            return file[name]["u"][()].reshape(-1, 1), file[name]["y"][()].reshape(-1, 1)

    return [signal("train", "multisine")], [
        signal("test", "multisine"),
        signal("test", "sinesweep"),
    ]


def mirror(folder: Path) -> Splits:
    """Both periods of each realisation, at three levels. A test is led by its own last samples."""

    def realisations(part: str, lead: int) -> list[Pair]:
        pairs = []
        for level in 100, 200, 300:
            # (samples, channels, realisations, periods) to (realisations, samples, channels)
            arrays = (np.load(folder / "mirror" / f"{s}_{level}mV_{part}.npy") for s in "uy")
            joined = (np.concatenate(array.transpose(3, 2, 0, 1), axis=1) for array in arrays)
            led = (np.concatenate([a[:, a.shape[1] - lead :], a], axis=1) for a in joined)
            pairs += zip(*led, strict=True)
        return pairs

    return realisations("train", 0), realisations("test", 1000)
