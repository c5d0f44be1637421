"""States to begin from, when nothing but the user's guesses is known."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...compiler.cpu.sensitivities import Simulator
from ...equations.symbol import EquationError
from ...graphs.losses import prediction_loop
from ...linear.arx import bridged
from ...optimise.objective import Objective
from ...optimise.samples import lengths_of, rows_of, shortened
from .candidate import PhysicalCandidate
from .substeps import most_substeps, needed_substeps

# At the first guess, integration need only be good to this share of the outputs' spread.
_ROUGH = 0.03
_TRACED_STEPS = 200


def with_first_states(
    guess: PhysicalCandidate, spans: np.ndarray, length: float
) -> PhysicalCandidate:
    """On windows of about `length` within the spans, with states that are scaled and fit best.

    Raises
    ------
    EquationError
        If no run has a value.
    """
    windows = shortened(spans, length)
    given = np.array([state.value for state in guess.traced.equations.states.values()])
    # Zero, which a state has if no guess is given, is often outside the equations' domain.
    for values in given, np.where(given == 0, 1, given):
        candidate = replace(guess, windows=windows, x0=_as_measured(guess, values, windows))
        if guess.traced.equations.substeps is None:
            substeps, change = needed_substeps(candidate, lambda change: change.std() / _ROUGH)
            candidate = candidate.with_substeps(substeps if change < np.inf else 1)
        options = [(_misfit(each), each) for each in (candidate, *_along_runs(candidate, spans))]
        misfit, best = min(options, key=lambda option: option[0])
        if misfit < np.inf:
            return best.rescaled(np.vstack([best.x0, _ends(best)]))
    raise EquationError(_explanation(candidate, _as_measured(guess, given, windows)))


def guessed_states(fitted: PhysicalCandidate, windows: np.ndarray) -> np.ndarray:
    """Scaled first states for a model that has been trained: as measured, or else typical."""
    w, x0 = fitted.network.weights, np.zeros((len(windows), fitted.order))
    x = _as_measured(fitted, w["x_centre"], windows)
    x0[:, : fitted.physical_order] = (x - w["x_centre"]) / w["x_spread"]
    return x0


def _measured_states(candidate: PhysicalCandidate) -> dict[int, int]:
    """The states that are outputs just as they are, and those outputs."""
    results = candidate.architecture.measurement.results
    return {state: i for i, state in enumerate(results) if state < candidate.physical_order}


def _as_measured(guess: PhysicalCandidate, values: np.ndarray, windows: np.ndarray) -> np.ndarray:
    w, y = guess.network.weights, bridged(guess.inputs.samples.y[rows_of(windows)])
    x0, firsts = np.tile(values, (len(windows), 1)), np.cumsum([0, *lengths_of(windows)[:-1]])
    for state, i in _measured_states(guess).items():
        x0[:, state] = w["y_centre"][i] + w["y_spread"][i] * y[firsts, i]
    return x0


def _entries(candidate: PhysicalCandidate, objective: Objective, x0: np.ndarray) -> np.ndarray:
    model = Simulator(prediction_loop(candidate.large.architecture, "float64"))
    return model.entries(candidate.w, objective.runs, x0)


def _along_runs(candidate: PhysicalCandidate, spans: np.ndarray) -> Iterator[PhysicalCandidate]:
    """With the hidden states of a long run: a free one, and one that the measured states lead."""
    firsts, measured = candidate.windows[:, 0], _measured_states(candidate)
    K = np.zeros(candidate.network.weights["K"].shape)
    for state, i in measured.items():
        K[state, i] = candidate.network.weights["y_spread"][i]
    cuts = np.isin(rows_of(spans), firsts)
    for fed in (False, True)[: 1 + bool(measured)]:
        objective = Objective.of(candidate.inputs.samples, spans, fed, cuts=cuts)
        starts = candidate.x0[np.isin(firsts, spans[:, 0])]
        x0 = _entries(candidate.with_weights(K=K), objective, starts)
        x0[:, list(measured)] = candidate.x0[:, list(measured)]
        yield replace(candidate, x0=x0)


def _ends(candidate: PhysicalCandidate) -> np.ndarray:
    """The state at the last sample of each window."""
    windows = candidate.windows
    is_last = np.isin(rows_of(windows), windows[:, 1] - 1)
    objective = Objective.of(candidate.inputs.samples, windows, False, cuts=is_last)
    return _entries(candidate, objective, candidate.x0)[is_last[objective.segment_points]]


def _misfit(candidate: PhysicalCandidate) -> float:
    objective = Objective.of(candidate.inputs.samples, candidate.windows, False)
    model = Simulator(prediction_loop(candidate.large.architecture, "float64"))
    y_hat = model.outputs(candidate.w, objective.runs, candidate.x0)
    if not (np.abs(y_hat) < 1e30).all() or not (np.abs(_ends(candidate)) < 1e100).all():
        return np.inf
    return float(np.nanmean((y_hat - objective.target) ** 2))


def _explanation(candidate: PhysicalCandidate, x0: np.ndarray) -> str:
    """Follows each window by Euler's method, to the operation that fails."""
    traced, w, values = candidate.traced, candidate.network.weights, candidate.values
    substeps = most_substeps(candidate)
    for (first, end), x in list(zip(candidate.windows, x0, strict=True))[:: len(x0) // 20 + 1]:
        inputs = w["u_centre"] + w["u_spread"] * candidate.inputs.samples.u[first:end]
        repeats = 1 if traced.equations.is_discrete else 4
        for u in np.repeat(inputs, repeats, axis=0)[:_TRACED_STEPS]:
            x = traced.limits.values([*x, *u, *values])[list(traced.limits.results)]
            if np.abs(x).max() > 1e30:
                break
            if fault := traced.fault(x, u, values):
                return (
                    f"the equations have no value at the first guess: {fault}. Change the guesses, "
                    "give the states first values or bounds, as in states={'level': "
                    "ts.Parameter(5, low=0)}, or guard the argument with ts.math.maximum"
                )
            result = traced.dynamics.values([*x, *u, *values])[list(traced.dynamics.results)]
            x = result if traced.equations.is_discrete else x + w["h"] / repeats * result
    stiff = "" if traced.equations.is_discrete else (
        f" If the equations are right, they are too stiff for {substeps} Runge-Kutta steps in a "
        "sample: replace the fastest state by its equilibrium."
    )  # fmt: skip
    return (
        "at the first guess the states overflow within a few samples. Check the signs, the guesses "
        f"and the unit of time.{stiff}"
    )
