"""Two ways to sum the weights' gradients, ``left @ right.T``, over steps and windows."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from ..layout import Frame, round_up
from ..program import Backward, Outer, Signal, Weight
from . import simd
from .printer import LanePrinter
from .simd import Access, Shape, machine

# A matrix with at least this many rows and columns repays the transposing of its right factor.
_WIDE = 4, 12


class Gradients:
    """Prints its parts of an update. `start_of` says where a weight's gradient lies behind `x`.

    Attributes
    ----------
    taped
        The backward signals that the tape must keep for each step.
    end
        Where its own memory ends, which begins at `scratch`.
    """

    def __init__(
        self, lanes: LanePrinter, backward: Backward, terms: Sequence[Outer],
        start_of: Callable[[Weight], int], scratch: int,
    ) -> None:  # fmt: skip
        self.lanes, self.kernel, self.backward = lanes, lanes.kernel, backward
        self.terms, self.start_of = sorted(terms, key=lambda term: term.left.name), start_of
        self.taped: list[Signal] = []
        self.end = scratch
        self._sums = machine().registers * 3 // 4
        self._lay_out()

    def _lay_out(self) -> None:
        raise NotImplementedError

    def print_step(self) -> None:
        """After a step of the backward pass."""

    def print_window(self, tape: int, stride: int) -> None:
        """After the whole backward pass, whose frames lie `stride` apart from `tape` on."""

    def print_batch(self) -> None:
        """After the last windows of a batch."""

    def _tiles(self, terms: Sequence[Outer]) -> Iterator[tuple[Outer, str, str, Shape]]:
        """A few rows of a left factor stay in the cache while they meet all its right factors."""
        for left, group in groupby(terms, lambda term: term.left):
            shared = list(group)
            for i, rows in self.kernel.tiles("i", left.rows, self._sums // 3):
                for term in shared:
                    most = min(8, self._sums // rows)
                    for j, columns in self.kernel.tiles("j", term.weight.columns, most):
                        yield term, i, j, self.kernel.shape(rows, columns)

    def _factor(self, signal: Signal, row: str, stride: int = 0) -> tuple[Access, str]:
        count = self.lanes.lanes
        return Access(count, count, stride), f"x, {self.lanes.places[signal]} + {row} * {count}"

    def _add_lanes(self, tile: str, weight: Weight, i: str, j: str) -> None:
        place = f"x, {self.start_of(weight)} + {i} * {weight.columns} + {j}"
        self.kernel.accumulate(tile, weight.columns, place)


class FromTape(Gradients):
    """Sums over all steps at once. It reads the tape many times, so it needs a large cache."""

    def _lay_out(self) -> None:
        carried = *self.backward.d_next_states, *self.backward.d_states
        # A state's derivatives are overwritten two steps later.
        self._copies = {
            left: Signal(f"taped_{left.name}", left.rows)
            for _, left, _ in self.terms
            if left in carried
        }
        stages = (target for target, _ in self.backward.stages if target not in carried)
        self.taped = [*stages, *self._copies.values()]

    def print_step(self) -> None:
        self.lanes.copy(self._copies.values(), self._copies)

    def print_window(self, tape: int, stride: int) -> None:
        def factor(signal: Signal, row: str) -> tuple[Access, str]:
            moves = signal != self.backward.d_output
            return self._factor(self._copies.get(signal, signal), row, stride * moves)

        kernel = self.kernel
        kernel.line(f"f = {tape}")
        for (weight, left, right), i, j, shape in self._tiles(self.terms):
            tile = kernel.contract(
                kernel.fill(shape, 0), factor(left, i), factor(right, j), "steps"
            )
            self._add_lanes(tile, weight, i, j)


class StepByStep(Gradients):
    """Sums each step's share while its signals are in the first cache, and tapes none of them.

    A wide matrix is updated by a matrix product. Each entry of a narrow one has a register's worth
    of partial sums in memory, which are added up once for each batch.
    """

    def _lay_out(self) -> None:
        width, count = self.kernel.width, self.lanes.lanes
        stages = [s for s, _ in self.backward.stages if s not in self.backward.d_states]
        frame = Frame(stages, count)
        self.lanes.places |= frame.at(self.end)
        self._wide = [t for t in self.terms if _is_wide(t.weight)]
        self._narrow = [t for t in self.terms if not _is_wide(t.weight)]
        self._transposed = self.end + frame.size
        columns = max((round_up(term.right.rows, width) for term in self._wide), default=0)
        self.end = self._transposed + columns * count
        self._partial: dict[Weight, int] = {}
        for weight in dict.fromkeys(term.weight for term in self._narrow):
            self._partial[weight] = self.end
            self.end += round_up(weight.rows * weight.columns * width, count)

    def print_step(self) -> None:
        kernel = self.kernel
        for (weight, left, right), i, j, shape in self._tiles(self._narrow):
            place = self._partial_sums(weight, i, j)
            factors = self._factor(left, i), self._factor(right, j)
            tile = kernel.contract(kernel.load(shape, *place), *factors, 1, self.lanes.registers)
            kernel.store(tile, *place)
        for right in dict.fromkeys(term.right for term in self._wide):
            self._print_transpose(right)
            for term in self._wide:
                if term.right == right:
                    self._print_product(term)

    def print_batch(self) -> None:
        kernel = self.kernel
        for weight in self._partial:
            # As one long row, since the matrix and its gradient are both in row-major order.
            for j, size in kernel.tiles("j", weight.rows * weight.columns, 8):
                shape, place = kernel.shape(1, size), self._partial_sums(weight, "0", j)
                self._add_lanes(kernel.load(shape, *place), weight, "0", j)
                kernel.store(kernel.fill(shape, 0), *place)

    def _partial_sums(self, weight: Weight, i: str, j: str) -> tuple[Access, str]:
        width = self.kernel.width
        place = f"x, {self._partial[weight]} + ({i} * {weight.columns} + {j}) * {width}"
        return Access(weight.columns * width, width), place

    def _print_transpose(self, signal: Signal) -> None:
        """To a row for each window, filled up with zeros to whole registers."""
        kernel, width, count = self.kernel, self.kernel.width, self.lanes.lanes
        stride, (whole, rest) = round_up(signal.rows, width), divmod(signal.rows, width)

        def print_squares(j: str, rows: int) -> None:
            name = kernel.operation(simd.transpose, kernel.shape(rows, 1), count, stride)
            with kernel.block(f"for lane in range(0, {count}, {width}):"):
                source = f"{self.lanes.places[signal]} + {j} * {width * count} + lane"
                target = f"{self._transposed} + lane * {stride} + {j} * {width}"
                kernel.line(f"{name}(x, {source}, x, {target})")

        for j, _ in kernel.tiles("j", whole, 1):
            print_squares(j, width)
        if rest:
            print_squares(str(whole), rest)

    def _print_product(self, term: Outer) -> None:
        kernel, width, count, weight = self.kernel, self.kernel.width, self.lanes.lanes, term.weight
        registers = -(-weight.columns // width)
        most = 2 if registers % 2 == 0 else 3
        add_to = kernel.operation(simd.add_to, Access(weight.columns, width))
        for i, rows in kernel.tiles("i", weight.rows, self._sums // most):
            left = Access(row=count, k=1, scalar=True), self._factor(term.left, i)[1]
            for j, columns in kernel.tiles("j", registers, most):
                across = Access(column=width, k=registers * width)
                right = across, f"x, {self._transposed} + {j} * {width}"
                zero = kernel.fill(kernel.shape(rows, columns), -0.0)
                place = f"x, {self.start_of(weight)} + {i} * {weight.columns} + {j} * {width}"
                kernel.line(f"{add_to}({kernel.contract(zero, left, right, count)}, {place})")


def _is_wide(weight: Weight) -> bool:
    return weight.rows >= _WIDE[0] and weight.columns >= _WIDE[1]
