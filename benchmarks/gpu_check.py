"""Checks the CUDA kernels on this machine's card against Aesara, then times them and JAX."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numba import config

from reproduce.systems import SYSTEMS, generate
from theano_sysid.compiler.backends import require, trainer_class
from theano_sysid.data.dataset import Dataset
from theano_sysid.data.whitening import Whitening
from theano_sysid.families.rnn.initial import glorot
from theano_sysid.families.rnn.settings import RnnSettings, Run
from theano_sysid.families.rnn.training import train_rnns
from theano_sysid.graphs.gated import Gru, Lstm
from theano_sysid.graphs.losses import window_loop
from theano_sysid.graphs.rnn import Rnn
from theano_sysid.graphs.updates import RMSPROP
from theano_sysid.optimise.scores import hide_second_half
from theano_sysid.optimise.windows import RecordTable, Trial, Walks

from .harness import BenchmarkError, Task, call, check_agreement
from .worker import Arrays

_TINY = RnnSettings(
    state=2, batch=2, window=2, updates=2, validate_every=2, pretrain_updates=1, pretrain_horizon=2
)
_TOLERANCE = 1e-4
# How long JAX may go on compiling other forms of its loop.
_JAX_SECONDS = 90
Splits = tuple[Dataset, Trial]


def whitened(system: str, records: int | None = None, samples: int | None = None) -> Splits:
    """A system's training and validation records, or the first part of them."""
    generated = generate(system)
    w = Whitening.of(Dataset(generated.train.u, generated.train.y))
    (u, y), (held_u, held_y) = (
        (w.inputs(split.u[:records, :samples]), w.outputs(split.y[:records, :samples]))
        for split in (generated.train, generated.validation)
    )
    return Dataset(u, y), Trial(held_u, hide_second_half(held_y), held_y)


def every_kind(seeds: int) -> list[Run]:
    return [
        run
        for seed in range(seeds)
        for run in (Run(seed), Run(seed, "literal"), Run(seed, "causal"))
    ]


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - start, result


def check(data: Splits, settings: RnnSettings, runs: Sequence[Run], cell: type[Rnn] = Rnn) -> None:
    """A few updates of every phase must give Aesara's weights, and the same bits when alone."""
    settings = replace(settings, updates=3, validate_every=3, pretrain_updates=2)

    def results(backend: str, members: Sequence[Run]) -> list[Arrays]:
        return [
            {
                "weights": np.concatenate([values.ravel() for values in rnn.weights.values()]),
                "training loss": rnn.training_curve,
                "validation loss": rnn.validation_curve,
            }
            for rnn in train_rnns(*data, settings, members, backend, cell=cell)
        ]

    seconds, found = timed(results, "cuda", runs)
    for ours, expected in zip(found, results("aesara", runs), strict=True):
        check_agreement("CUDA", expected, ours, _TOLERANCE)
    check_agreement("a run on its own", found[-1], results("cuda", runs[-1:])[0], 0)
    print(
        f"{cell.__name__}, state {settings.state}, batch {settings.batch}: within {_TOLERANCE:g} "
        f"of Aesara, and repeatable to the bit ({seconds:.1f} s with compiling)"
    )


def check_crowd(data: Splits, settings: RnnSettings) -> None:
    """More blocks than fit the card at once. A race between them would make some copy differ."""
    copies, updates = [Run(0)] * 150, 2000
    first, *others = train_rnns(*data, replace(settings, updates=updates), copies, "cuda")
    for other in others:
        check_agreement("a copy of the same run", first.weights, other.weights, 0)
    print(f"{len(copies)} copies of one run, {updates} updates each: equal to the bit")


def time_study(systems: Sequence[Splits], settings: RnnSettings, runs: Sequence[Run]) -> str:
    """Pretraining, BPTT and validation, with the host's work, once the kernels are compiled."""
    seconds = sum(timed(train_rnns, *data, settings, runs, "cuda")[0] for data in systems)
    size = f"{len(systems)} systems × {len(runs)} networks × {settings.updates} updates"
    return f"The study's training, {size}: {seconds:.1f} s (target 30 s on an H100)"


def race_jax(data: Dataset, settings: RnnSettings, seeds: int, python: Path, real: bool) -> str:
    """One launch of updates on both sides. Only our time includes sending the windows' starts."""
    rnn, steps = Rnn(data.inputs, data.outputs, settings.state), settings.window
    updates, table = settings.validate_every, RecordTable(data, steps, "float32")
    rngs = [np.random.default_rng(seed) for seed in range(seeds)]
    # Networks that forget, so that the two sides' rounding errors do not grow apart.
    weights = [{name: w / 2 for name, w in glorot(rnn.shapes, rng).items()} for rng in rngs]
    walks = [Walks(table, steps, settings.batch, rng) for rng in rngs]
    starts, carry = map(np.stack, zip(*(walk.take(updates) for walk in walks), strict=True))
    tables = {"rows": table.rows, "plan": walks[0].plan.astype("f")}
    schedule = {
        "rate": np.full(updates, settings.rate, "f"),
        "epsilon": np.linspace(0.9, 0.1, updates, dtype="f"),
    }
    trainer = trainer_class("cuda")(
        window_loop(rnn, "float32"), RMSPROP, weights, list(tables.values()), settings.batch, steps
    )
    times, losses = zip(
        *(timed(trainer.advance, starts, carry, **schedule) for _ in range(3)), strict=True
    )

    # This process holds part of the card, and its import path may hold the older NumPy.
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "PYTHONPATH": ""}
    problem = {name: np.stack([model[name] for model in weights]) for name in rnn.shapes}
    problem |= {"starts": starts, "carry": carry, **tables, **schedule}
    jax = call(
        Task("JAX", "peers.jax_vmap:train", python, environment),
        {**problem, "steps": steps, "seconds": _JAX_SECONDS * real},
    )
    if real and jax["platform"] == "cpu":
        raise BenchmarkError(f"the JAX of {python} does not see the card; it needs jax[cuda13]")
    check_agreement("JAX", {"losses": losses[0]}, jax, 100 * _TOLERANCE)
    return (
        f"One update of {seeds} networks: {1e3 * min(times) / updates:.3g} ms, against "
        f"{1e3 * jax['seconds'] / updates:.3g} ms for jax.vmap: {jax['seconds'] / min(times):.3g}× "
        f"(target 5×)\nJAX's losses agree; its form: {jax['form']}"
    )


def with_jax(choice: str | None) -> Path:
    """The first interpreter that has JAX."""
    names = [choice] if choice else [sys.executable, "python3", "python"]
    for path in filter(None, map(shutil.which, names)):
        environment = {**os.environ, "PYTHONPATH": ""}
        command = [path, "-c", "import jax"]
        if subprocess.run(command, env=environment, capture_output=True).returncode == 0:
            return Path(path).absolute()
    raise BenchmarkError(f"JAX is not in {' or '.join(names)}; name its Python with JAX_PYTHON=")


def run(simulate: bool, jax_python: str | None) -> None:
    require("cuda")
    from numba import cuda

    if config.ENABLE_CUDASIM and not simulate:
        raise ValueError("NUMBA_ENABLE_CUDASIM is set; unset it, or pass --simulate")
    print(
        "Numba's simulator: the times mean nothing" if simulate else cuda.get_current_device().name
    )
    settings, seeds = (_TINY, 1) if simulate else (RnnSettings(), 10)
    short = whitened("nonlinear_msd", *((1, 6) if simulate else (3, 300)))
    check(short, settings, every_kind(1))
    if not simulate:
        # Ragged tiles, a ragged team, and weights too large for shared memory.
        check(short, replace(settings, state=83, batch=70), [Run(0), Run(1)])
        for cell, state in (Gru, 22), (Lstm, 20):
            check(short, replace(settings, state=state), [Run(0), Run(1)], cell)
        check_crowd(short, settings)
    systems = [short] if simulate else [whitened(name) for name in SYSTEMS]
    runs = every_kind(seeds)
    print(time_study(systems, settings, runs))
    try:
        python = with_jax(jax_python)
    except BenchmarkError as error:
        if jax_python:
            raise
        print(f"Not compared: {error}")
    else:
        print(race_jax(systems[-1][0], settings, len(runs), python, real=not simulate))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--simulate", action="store_true", help="tiny sizes, and no card")
    parser.add_argument("--jax-python", metavar="PATH", help="an interpreter that has JAX")
    options = parser.parse_args()
    if options.simulate and not config.ENABLE_CUDASIM:
        # Numba read its settings when it was imported.
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"})
    try:
        run(options.simulate, options.jax_python)
    except (BenchmarkError, ValueError) as error:
        sys.exit(f"gpu-check: {error}")


if __name__ == "__main__":
    main()
