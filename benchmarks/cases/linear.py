"""Linear identification."""

from typing import Any

from .. import problems
from ..harness import ours, peer, race
from ..rows import Cases, Rows, ratio
from . import jax_releases


def subspace_problem(samples: int) -> dict[str, Any]:
    problem = problems.linear(samples)
    return {"u": problem["u"], "y": problem["y"], "order": 4, "horizon": 20}


def _n4sid() -> Rows:
    tasks = [
        ours("linear:subspace"),
        peer("SIPPY", "sippy_n4sid:public"),
        peer("SIPPY, algebra alone", "sippy_n4sid:algebra"),
    ]
    # The weightings differ, so the two estimates agree only to within their statistical error.
    first, *others = race(tasks, subspace_problem(100_000), tolerance=0.01)
    for other in others:
        yield ratio("N4SID, 100,000 samples, order 4, 20 block rows", first, other, 5)


def _em() -> Rows:
    tasks = [ours("linear:em"), *jax_releases.both("dynamax on JAX", "dynamax_em:em")]
    # dynamax adds 1e-9 to the diagonal of each matrix that it inverts.
    first, *others = race(tasks, problems.linear(10_000), tolerance=1e-3)
    for other in others:
        yield ratio("EM iteration, 10,000 samples, order 4", first, other, 20)


CASES: Cases = {"linear-n4sid": _n4sid, "linear-em": _em}
