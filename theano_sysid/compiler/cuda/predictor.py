"""The prediction kernel: every model on every record, in one launch."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ...graphs.loop import Loop, Weights
from ...graphs.symbolic import COMPILING
from ..layout import FlatWeights
from ..lowering import lower
from ..program import Program, Signal
from ..runner import checked_size
from .kernel import COUNT, FLOATS, Kernel
from .layout import WINDOWS, Block
from .printer import TilePrinter, early, traded_in
from .queue import Queue

# Enough to fill any card. Past it a block takes several turns, which bounds spilled memory.
_MOST_BLOCKS = 1024


class PredictionKernel:
    """The grid is (models, blocks for each model)."""

    def __init__(self, program: Program, block: Block) -> None:
        self.program, self.block = program, block
        tables = [f"in_{signal.name}" for signal in program.sequences]
        self.kernel = kernel = Kernel(
            block.threads,
            dict.fromkeys(["weights", "spill", *tables, "out"], FLOATS)
            | dict.fromkeys(["records", "steps"], COUNT),
        )
        self.tiles = tiles = TilePrinter(kernel, block, program, traded_in(program.stages))
        kernel.line(
            "model = cuda.blockIdx.x",
            "block = model * cuda.gridDim.y + cuda.blockIdx.y",
            f"weights_start = model * {tiles.weights.size}",
            f"passes = (records + {block.lanes - 1}) // {block.lanes}",
        )
        tiles.begin([*program.signals, *map(early, program.sequences)])
        tiles.barrier()
        with tiles.loop("for part in range(cuda.blockIdx.y, passes, cuda.gridDim.y):"):
            kernel.line(f"first = part * {block.lanes} + lane")
            tiles.clear(program.states)
            with tiles.steps(program.sequences, self._fetch):
                tiles.stages(program.stages)
                self._print_output()
                tiles.copy(program.states, program.next_states)

    def _fetch(self, targets: Sequence[Signal], step: str) -> None:
        for target, signal in zip(targets, self.program.sequences, strict=True):
            sample = f"min(first + {{w}}, records - 1) * steps + {step}"
            self.tiles.gather(target, f"in_{signal.name}", signal.rows, sample)

    def _print_output(self) -> None:
        kernel, output = self.kernel, self.program.output
        for place, access in self.tiles.each_tile(output, write=False):
            values = kernel.let(kernel.load(place, access))
            for r, w in np.ndindex(access.rows, WINDOWS):
                index = f"((model * records + first + {w}) * steps + t) * {output.rows} + row + {r}"
                with kernel.block(f"if first + {w} < records and row + {r} < {output.rows}:"):
                    kernel.put(f"out, {index}", f"{values}[{r}][{w}]")


@cache
def prediction_kernel(loop: Loop) -> PredictionKernel:
    with COMPILING:
        program = lower(loop)
        return PredictionKernel(program, Block.fitting(program.signals))


class CudaPredictor:
    """Keeps records, each sequence shaped (records, steps, rows), on the card."""

    def __init__(self, loop: Loop, sequences: Sequence[np.ndarray]) -> None:
        self._printed = prediction_kernel(loop)
        self._flat = FlatWeights(loop.shapes)
        self._size = checked_size(self._printed.program, sequences)
        self._queue = queue = Queue(self._printed.kernel)
        self._sequences = [queue.upload(f"in_{i}", values) for i, values in enumerate(sequences)]

    def __call__(self, models: Sequence[Weights]) -> np.ndarray:
        """Outputs from zero states, shaped (models, records, steps, rows)."""
        printed, (records, steps) = self._printed, self._size
        shape = len(models), records, steps, printed.program.output.rows
        if 0 in shape:
            return np.empty(shape, np.float32)
        queue, flat = self._queue, np.array([self._flat.pack(w) for w in models])
        weights = queue.upload("weights", printed.tiles.weights.pad(flat))
        blocks = min(-(-records // printed.block.lanes), -(-_MOST_BLOCKS // len(models)))
        spill = queue.reserve("spill", len(models) * blocks * printed.tiles.pool.spilled)
        out = queue.reserve("out", int(np.prod(shape)))
        queue.launch((len(models), blocks), weights, spill, *self._sequences, out, records, steps)
        return queue.download(out).reshape(shape)
