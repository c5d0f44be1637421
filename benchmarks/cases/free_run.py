"""Free runs: along one long record, where nothing can be batched, and along many."""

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


def _against_vmap(state: int, hidden: int) -> Rows:
    tasks = [ours("interface:simulate"), *jax_releases.both("JAX", "jax_batch:simulate")]
    first, *others = race(tasks, problems.batch_of_inputs(state, hidden), tolerance=1e-10)
    for other in others:
        case = f"simulate, 1,000 records of 500, {state} states, {hidden} units"
        yield ratio(case, first, other, 3)


CASES: Cases = {
    **{f"free-run-{state}": partial(_against_jax, state) for state in (8, 32)},
    **{f"batch-{n}x{h}": partial(_against_vmap, n, h) for n, h in [(4, 0), (3, 5), (10, 24)]},
}
