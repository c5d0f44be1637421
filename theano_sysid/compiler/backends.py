"""Chooses where graphs run. Importing this module loads no compiler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ..graphs.loop import Loop, Weights
    from .trainer import Trainer

BACKENDS = ("cpu", "cuda", "aesara")


def require(backend: str) -> None:
    """Raise `ValueError` unless this machine can run `backend`."""
    if backend not in BACKENDS:
        raise ValueError(f"unknown back end {backend!r}; choose from {', '.join(BACKENDS)}")
    if backend == "cuda":
        if find_spec("numba_cuda") is None:
            raise ValueError("device cuda needs numba-cuda: pip install '.[gpu]'")
        from .cuda.cards import require_card

        require_card()


def device_in_turn(backend: str, turn: int) -> AbstractContextManager[object]:
    """Within it, CUDA work runs on one of this machine's cards, which take turns."""
    require(backend)
    if backend != "cuda":
        return nullcontext()
    from .cuda.cards import card_in_turn

    return card_in_turn(turn)


def trainer_class(backend: str) -> type[Trainer]:
    require(backend)
    if backend == "aesara":
        from .reference import AesaraTrainer

        return AesaraTrainer
    if backend == "cuda":
        from .cuda.bptt import CudaTrainer

        return CudaTrainer
    from .cpu.bptt import CpuTrainer

    return CpuTrainer


def predictor(
    backend: str, loop: Loop, *sequences: np.ndarray
) -> Callable[[Sequence[Weights]], np.ndarray]:
    """A function from several models' weights to their outputs on the same records.

    Sequences are (records, steps, rows); the result is (models, records, steps, rows).
    """
    require(backend)
    records = [np.ascontiguousarray(values, loop.dtype) for values in sequences]
    if backend == "cuda":
        from .cuda.predictor import CudaPredictor

        return CudaPredictor(loop, records)
    from .cpu.runner import CpuRunner
    from .reference import AesaraRunner

    runner = AesaraRunner if backend == "aesara" else CpuRunner
    return lambda models: np.stack([runner(loop, w).run(*records).output for w in models])
