"""Physical parameters from the user's equations, beside SciPy, CasADi and JAX."""

from ..harness import Timing, best_times, call, check_agreement, ours, peer, race, started
from ..oscillator import record
from ..rows import Cases, Rows, ratio
from . import jax_releases

_AGREEMENT = 2e-3


def _peers() -> Rows:
    for samples in 2000, 50_000:
        tasks = [
            ours("equations:whole_fit"),
            ours("equations:optimiser"),
            peer("CasADi", "casadi_equations:estimate"),
            *jax_releases.both("JAX", "jax_equations:estimate"),
        ]
        whole, alone, *others = race(tasks, record(samples), _AGREEMENT)
        for part, timing in ("optimiser", alone), ("whole fit", whole):
            for other in others:
                yield ratio(f"Equations, {samples:,} samples, {part}", timing, other, 2)


def _scipy() -> Rows:
    """One run of SciPy, which takes long enough."""
    data = record(2000)
    found = call(peer("SciPy", "scipy_equations:estimate"), data)
    theirs = Timing("SciPy", "least_squares over solve_ivp", found["seconds"])
    with started(ours("equations:whole_fit"), data) as worker:
        check_agreement(theirs.name, worker.results, found, _AGREEMENT)
        yield ratio("Equations, 2,000 samples, whole fit", *best_times([worker]), theirs, 10)


CASES: Cases = {"equations-peers": _peers, "equations-scipy": _scipy}
