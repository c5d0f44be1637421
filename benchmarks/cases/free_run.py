"""The network's free run along one long record, where nothing can be batched."""

from functools import partial

from .. import problems
from ..harness import ours, race
from ..rows import Cases, Rows, ratio
from . import jax_releases


def _against_jax(state: int) -> Rows:
    tasks = [ours("rnn:free_run"), *jax_releases.both("JAX", "jax_tasks:free_run")]
    first, *others = race(tasks, problems.free_run(state, 1_000_000), tolerance=1e-5)
    for other in others:
        yield ratio(f"free run, 1,000,000 samples, state {state}", first, other, 2)


CASES: Cases = {f"free-run-{state}": partial(_against_jax, state) for state in (8, 32)}
