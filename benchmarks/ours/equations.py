"""A fit of the user's equations: all of it, and the part that the peers do too."""

from dataclasses import replace

import numpy as np

import theano_sysid as ts
from theano_sysid.data.whitening import Whitening
from theano_sysid.equations.tracing import trace
from theano_sysid.families.family import Known, Units
from theano_sysid.families.physical.candidate import PhysicalCandidate
from theano_sysid.families.physical.family import PhysicalFamily
from theano_sysid.optimise.samples import Samples
from theano_sysid.select.problem import pose

from ..oscillator import DT, GUESS, NAMES, TRUE, rates
from ..worker import Arrays, Work

# The peers are told the hold and the number of steps too.
_SPRING = ts.Equations(
    lambda x, u, p: rates(x, u[0], list(p)), lambda x, u, p: [x[0]], ["position", "speed"],
    dict(zip(NAMES, GUESS, strict=True)), hold=True, substeps=1,
)  # fmt: skip


def whole_fit(u: np.ndarray, y: np.ndarray) -> Work:
    """With multiple shooting, cross-validation, standard errors, an observer and intervals."""

    def run() -> Arrays:
        model = ts.fit(ts.Dataset(u, y, dt=DT), _SPRING, progress=False)
        values = [each.value for each in model.parameters.values()]
        return {"parameters over the true ones": values / TRUE}

    return Work(run)


def optimiser(u: np.ndarray, y: np.ndarray) -> Work:
    """Levenberg–Marquardt on one free run, from the guess."""
    data = ts.Dataset(u, y, dt=DT)
    whitening, names = Whitening.of(data), (data.input_names, data.output_names)
    samples = Samples.of([whitening.inputs(data.u[0])], [whitening.outputs(data.y[0])])
    known, units = Known(equations=trace(_SPRING, *names)), Units(whitening, DT, *names)
    problem = pose(samples, None, known, units, 0, "cpu", lambda: False).problem
    family, guess = PhysicalFamily(problem, [], True), PhysicalCandidate.guessed(problem)
    guess = replace(guess, windows=samples.records, x0=np.array([[y[0], 0]]))

    def run() -> Arrays:
        trained = family.descend(guess, samples.records, 100)
        assert isinstance(trained, PhysicalCandidate)
        return {"parameters over the true ones": trained.values / TRUE}

    return Work(run)
