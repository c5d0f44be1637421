"""Where weights and signals lie in flat memory."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from ..graphs.loop import Shapes, Weights
from .program import Signal

CACHE_LINE = 64


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def aligned_zeros(shape: int | tuple[int, ...], dtype: str) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


class FlatWeights:
    """All weights end to end, each in row-major order."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        ends = np.cumsum([0, *(math.prod(shape) for shape in shapes.values())]).tolist()
        self.slices = {name: slice(*ends[i : i + 2]) for i, name in enumerate(shapes)}
        self.size: int = ends[-1]

    def pack(self, weights: Mapping[str, np.ndarray | float]) -> np.ndarray:
        """One number may stand for a whole weight."""
        parts = [np.broadcast_to(weights[name], shape) for name, shape in self.shapes.items()]
        return np.concatenate([part.ravel() for part in parts])

    def unpack(self, flat: np.ndarray) -> Weights:
        return {name: flat[self.slices[name]].reshape(s).copy() for name, s in self.shapes.items()}


class Frame:
    """Signals end to end, each taking `lanes` numbers a row and rounded up to `multiple`."""

    def __init__(self, signals: Iterable[Signal], lanes: int = 1, multiple: int = 1) -> None:
        self.offsets: dict[Signal, int] = {}
        self.size = 0
        for signal in signals:
            self.offsets[signal] = self.size
            self.size += round_up(signal.rows * lanes, multiple)

    def at(self, base: str | int) -> dict[Signal, str]:
        """The printed address of each signal, in a frame that starts at `base`."""
        return {signal: f"{base} + {offset}" for signal, offset in self.offsets.items()}
