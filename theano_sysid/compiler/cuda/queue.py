"""A stream of work on a card, and the memory that it uses."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from .kernel import Kernel


class Queue:
    """Work in one queue runs in order, and beside that of other queues.

    Arrays are flat, and are kept by name and size: freeing one would wait for the whole card.
    """

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._stream = kernel, cuda.stream()
        self._arrays: dict[tuple[str, int], Any] = {}
        self._launchers: dict[tuple[int, ...], Callable[..., None]] = {}

    def reserve(self, name: str, size: int, dtype: Any = np.float32) -> Any:
        """Uninitialised memory. A kernel cannot be handed an array of no size."""
        if (name, size) not in self._arrays:
            self._arrays[name, size] = cuda.device_array(max(size, 1), dtype, stream=self._stream)
        return self._arrays[name, size]

    def upload(self, name: str, values: np.ndarray) -> Any:
        array = self.reserve(name, values.size, values.dtype)
        if values.size:
            flat = np.ravel(values)
            array.copy_to_device(flat, stream=self._stream)
            self._stream.synchronize()  # `flat` must outlive the copy.
        return array

    def launch(self, grid: tuple[int, ...], *arguments: Any) -> None:
        if grid not in self._launchers:
            self._launchers[grid] = self._kernel.launcher(grid, self._stream)
        self._launchers[grid](*arguments)

    def download(self, array: Any) -> np.ndarray:
        """Its values, once the queued work is done."""
        # A copy that waited for the kernel would hold up other threads' copies.
        self._stream.synchronize()
        values = array.copy_to_host(stream=self._stream)
        self._stream.synchronize()
        return values
