"""The source of one CUDA kernel, and its compilation and launch."""

import hashlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from numba import cuda

from ...graphs.symbolic import COMPILING
from ..cache import load_module
from ..source import Source
from . import intrinsics
from .intrinsics import SIMULATED, Access

FLOATS, INTEGERS, COUNT = "float32[::1]", "int64[::1]", "int64"
_ONE_NUMBER = Access()


class Kernel(Source):
    """A function of flat arrays and counts, for blocks of `threads` threads."""

    def __init__(self, threads: int, parameters: Mapping[str, str]) -> None:
        super().__init__()
        self.threads = threads
        self.signature = f"void({', '.join(parameters.values())})"
        self._definitions: dict[str, str] = {}
        self._tiles = 0
        self.line(f"def kernel({', '.join(parameters)}):")
        self.depth = 1
        # The mask changes nothing, but tells the optimiser the range.
        self.line(f"thread = cuda.threadIdx.x & {(1 << (threads - 1).bit_length()) - 1}")

    def __str__(self) -> str:
        # Numba's cache does not notice a changed import, so the source names its version.
        digest = hashlib.sha256(Path(intrinsics.__file__).read_bytes()).hexdigest()
        head = [
            "import math",
            "from numba import cuda",
            "from numpy import float32, int64",
            f"from {intrinsics.__name__} import Access, add, add_product, loader, storer",
            f"# For intrinsics {digest} and {self.threads} threads.",
            "ZERO, ONE = float32(0), float32(1)",
            *(f"{name} = {value}" for value, name in self._definitions.items()),
        ]
        return "\n".join([*head, super().__str__()])

    def _define(self, kind: str, value: str) -> str:
        return self._definitions.setdefault(value, f"{kind}_{len(self._definitions)}")

    def let(self, value: str) -> str:
        """Put a value into a new variable, and return its name."""
        self._tiles += 1
        self.line(f"a{self._tiles} = {value}")
        return f"a{self._tiles}"

    def zeros(self, rows: int, columns: int) -> str:
        return self.let(self._define("ZEROS", f"((ZERO,) * {columns},) * {rows}"))

    def declare(self, name: str, space: str, size: int) -> None:
        """An uninitialised array in "shared" or "local" memory."""
        alignment = "" if SIMULATED else ", alignment=16"
        self.line(f"{name} = cuda.{space}.array({size}, float32{alignment})")

    def load(self, place: str, access: Access = _ONE_NUMBER) -> str:
        """The expression for the tile at a place, which is written ``array, offset``."""
        return f"{self._define('load', f'loader({access})')}({place})"

    def store(self, place: str, tile: str, access: Access = _ONE_NUMBER) -> None:
        self.line(f"{self._define('store', f'storer({access})')}({place}, {tile})")

    def get(self, place: str) -> str:
        """The expression for one number."""
        return f"{self.load(place)}[0][0]"

    def put(self, place: str, number: str) -> None:
        self.store(place, f"(({number},),)")

    @contextmanager
    def share(self, name: str, count: int, worker: str, workers: int) -> Iterator[str]:
        """Deal `count` jobs out to the workers in turn. Yields the number of the turn."""
        turns = -(-count // workers)
        with ExitStack() as blocks:
            if turns > 1:
                blocks.enter_context(self.block(f"for turn in range({turns}):"))
                worker += f" + turn * {workers}"
            self.line(f"{name} = {worker}")
            if count % workers:
                blocks.enter_context(self.block(f"if {name} < {count}:"))
            yield "turn" if turns > 1 else "0"

    def ptx(self, capability: tuple[int, int] = (9, 0)) -> str:
        """The kernel as PTX. Needs no card."""
        function = load_module(str(self)).kernel
        bounds = self.threads, 1
        return cuda.compile_ptx(function, self.signature, cc=capability, launch_bounds=bounds)[0]

    def launcher(self, grid: tuple[int, ...], stream: Any) -> Callable[..., None]:
        """A function of the kernel's arguments that queues it."""
        with COMPILING, warnings.catch_warnings():
            # Few blocks are by design: there are only a few for each model.
            warnings.filterwarnings("ignore", ".*Grid size")
            if not SIMULATED:
                # Left to the first launch, two threads could load it onto the card at once.
                for overload in self._compiled.overloads.values():
                    overload.bind()
            return self._compiled[grid, self.threads, stream]

    @cached_property
    def _compiled(self) -> Any:
        bounds = {} if SIMULATED else {"launch_bounds": (self.threads, 1)}
        return cuda.jit(self.signature, cache=True, **bounds)(load_module(str(self)).kernel)
