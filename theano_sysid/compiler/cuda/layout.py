"""Which thread computes which numbers, and which memory holds them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..layout import round_up
from ..program import Product, Row, Signal, Stage, Weight, walk

# A thread's tile: one 16-byte load of weights serves its rows.
ROWS, WINDOWS = 4, 1
WARP = 32
# Steps follow one another, so narrow blocks on many multiprocessors finish first. Blocks of 8
# lanes were no faster on an H100, and did not always repeat to the bit.
LANES, MOST_GROUPS = 16, 8
# The 48 KiB of shared memory that every card gives a block without being asked, less a ticket.
SHARED_FLOATS = 12 * 1024 - 4


def height(rows: int) -> int:
    """The rows of a tile."""
    return min(rows, ROWS)


def padded(rows: int) -> int:
    """Rows in whole tiles. Spare rows are computed, but never enter a sum that counts."""
    return rows if rows < ROWS else round_up(rows, ROWS)


def tiles(rows: int) -> int:
    return -(-rows // ROWS)


class Block(NamedTuple):
    """A block runs `lanes` windows at a time. Its `groups` take a signal's tiles in turn.

    So a thread owns the same elements of all signals of one size, and one-row signals all
    belong to the first group.
    """

    lanes: int
    groups: int

    @classmethod
    def fitting(cls, signals: Iterable[Signal]) -> "Block":
        return cls(LANES, min(max(tiles(signal.rows) for signal in signals), MOST_GROUPS))

    @property
    def threads(self) -> int:
        return self.lanes // WINDOWS * self.groups


def foreign_reads(stage: Stage) -> set[Signal]:
    """The signals of which a stage reads other threads' elements."""
    parts = list(walk(stage.value))
    operands = [part.operand for part in parts if isinstance(part, Product | Row)]
    broadcast = [part for part in parts if part.rows != stage.target.rows]
    return {part for part in operands + broadcast if isinstance(part, Signal)}


class PaddedWeights:
    """Weights end to end, with each row of a matrix and each vector on a 16-byte boundary."""

    def __init__(self, weights: Sequence[Weight]) -> None:
        self.starts: dict[Weight, int] = {}
        self.size = 0
        for weight in weights:
            self.starts[weight] = self.size
            self.size += round_up(padded(weight.rows) * self.pitch(weight), ROWS)
        self._positions = np.array(
            [
                start + row * self.pitch(weight) + column
                for weight, start in self.starts.items()
                for row, column in np.ndindex(weight.rows, weight.columns)
            ]
        )

    @staticmethod
    def pitch(weight: Weight) -> int:
        """An odd number of 16-byte units puts the tiles of a warp's groups in different banks."""
        return 1 if weight.columns == 1 else round_up(weight.columns, ROWS) | ROWS

    def pad(self, flat: np.ndarray) -> np.ndarray:
        values = np.zeros((*flat.shape[:-1], self.size), np.float32)
        values[..., self._positions] = flat
        return values

    def strip(self, values: np.ndarray) -> np.ndarray:
        return values[..., self._positions]


class Pool:
    """A block's shared memory, then its own part of the card's main memory for what is left."""

    def __init__(self) -> None:
        self.shared = self.spilled = 0

    def take_shared(self, size: int) -> str | None:
        """The printed place, ``array, offset``, of `size` numbers, if they fit."""
        if self.shared + size > SHARED_FLOATS:
            return None
        self.shared += size
        return f"shared, {self.shared - size}"

    def take(self, size: int) -> str:
        if place := self.take_shared(size):
            return place
        self.spilled += size
        return f"spill, spill_start + {self.spilled - size}"
