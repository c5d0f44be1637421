"""The family of the user's equations: its candidates differ in their loss and their hold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import orth

from ...linear.poles import Kind
from ...optimise.marquardt import FRESH_DAMPING
from ...optimise.noise import ROUNDING
from ...optimise.posterior import Start
from ...optimise.samples import is_settled
from ..family import Finished, Folds, Problem, Round, Trial, UnstablePlant
from ..parametric import estimates
from ..statespace import Candidate, StateSpaceFamily
from .candidate import PhysicalCandidate
from .shooting import Fit, Shooting
from .substeps import needed_substeps

# Halving the step may move the outputs by this share of their errors, and the estimates by this
# share of theirs. Even clean data are taken to have some noise, as a share of their spread.
_OF_NOISE, _OF_ERROR, _LEAST_NOISE = 0.2, 0.5, 3e-4
# Seconds for an operation of the equations, in a run and in the derivatives of one result.
_OPERATION = 1e-9


class PhysicalFamily(StateSpaceFamily):
    method = "physical"
    most_states = 32
    iterations = 10
    left_out = 0.9

    def __init__(self, problem: Problem, earlier: Sequence[Trial], alone: bool) -> None:
        super().__init__(problem, earlier, alone)
        self._halving, self._by_free_runs = 0.0, False

    @classmethod
    def rounds(cls, values: int, alone: bool) -> list[Round]:
        # No time for the first, so that it reads the fewest samples; `train` ignores the budget.
        return [Round(1e-9, 2), Round(60 + values / 1000, 1)]

    def seconds(self, candidate: Candidate, samples: int) -> float:
        assert isinstance(candidate, PhysicalCandidate)
        architecture = candidate.architecture
        operations = len(architecture.dynamics.steps) * max(4 * architecture.substeps, 1)
        passes = 3 + candidate.order + architecture.outputs
        return super().seconds(candidate, samples) + samples * operations * passes * _OPERATION

    def train(self, candidate: Candidate, folds: Folds, seconds: float) -> Trial[Candidate]:
        """An estimate means little short of the optimum, so only the clock cuts training short."""
        trial = super().train(candidate, folds, 100 * self.seconds(candidate, len(folds.blocks)))
        # What equations miss is no noise, so a likelihood must not overrule the free runs.
        return trial._replace(deviance=0.0) if self._by_free_runs else trial

    def propose(self, number: int, seconds: float, leaders: Sequence[Candidate]) -> list[Candidate]:
        if number:
            return []
        shooting = Shooting(self)
        short = shooting.best()
        kind = short.candidate.measured_kind()
        if kind == "unstable" and not self.problem.horizon:
            raise UnstablePlant
        short = short._replace(candidate=replace(short.candidate, poles=kind))
        long = None if self.problem.horizon else shooting.grown(short)
        if long and long.is_white:
            return self._both_holds(self._resolved(shooting, long))
        # An integrator adds up every disturbance, which only a predictor can take out again.
        if not long or kind == "integrating":
            return list(map(self._predictor, self._both_holds(self._resolved(shooting, short))))
        long = self._resolved(shooting, long)
        short = short._replace(
            candidate=short.candidate.with_substeps(long.candidate.architecture.substeps)
        )
        free, self._by_free_runs = self._both_holds(long), not self.problem.feedback
        coloured = [replace(each, loss="Box–Jenkins") for each in free]
        return [*free, *coloured, *map(self._predictor, self._both_holds(short))]

    def _both_holds(self, fit: Fit) -> list[Any]:
        start: Start = "rest" if self.problem.known.at_rest else "free"
        form = replace(fit.candidate, start=start, damping=FRESH_DAMPING)
        is_open = form.traced.equations.hold is None and form.architecture.inputs
        return [form, form.with_hold(form.is_smooth)] if is_open else [form]

    def _predictor(self, form: PhysicalCandidate) -> Candidate:
        """With the gain that predicts best to begin with."""
        spans = self.problem.informative(self.problem.least_samples)
        x0 = form.states(spans[:, 0])

        def loss(option: Candidate) -> float:
            errors = self.errors(replace(option, windows=spans, x0=x0), option.inputs.samples)
            return np.log(np.nanmean(errors[is_settled(spans)] ** 2, axis=0) + ROUNDING).sum()

        return min(form.predictors(), key=loss)

    def _resolved(self, shooting: Shooting, fit: Fit) -> Fit:
        """With so many sub-steps that halving them hardly moves the outputs or the estimates."""
        for attempt in range(3 * (fit.candidate.traced.equations.substeps is None)):
            substeps, self._halving = needed_substeps(fit.candidate, self._measure(fit))
            present = fit.candidate.architecture.substeps
            if substeps == present or (attempt and substeps < present):
                break
            fit = shooting.refit(fit.candidate.with_substeps(substeps), fit.candidate.windows)
        return fit

    def _measure(self, fit: Fit) -> Callable[[np.ndarray], float]:
        """Of a change in the outputs: at most 1 if the noise hides it, and no estimate moves."""
        plain = fit.candidate
        _, posterior, point = self.trained(plain, plain.windows, 0, None, horizon=1)
        J, errors = posterior.jacobian(point)
        directions = orth(np.nan_to_num(J).reshape(errors.size, J.shape[2])) if J.size else None
        noise = np.maximum(np.sqrt(fit.variances), _LEAST_NOISE)
        # All the records determine the estimates better than these windows do.
        independent = len(self.problem.measured.y) / len(errors) / fit.lengths

        def measure(change: np.ndarray) -> float:
            change = change / noise * np.isfinite(errors)
            along = (
                0 if directions is None else (change * np.sqrt(independent)).ravel() @ directions
            )
            return np.max(
                [np.sqrt(np.mean(change**2)) / _OF_NOISE, np.linalg.norm(along) / _OF_ERROR]
            )

        return measure

    def kind_of(self, candidate: Candidate) -> Kind:
        assert isinstance(candidate, PhysicalCandidate)
        return candidate.poles

    def describe(self, members: Sequence[Candidate]) -> str:
        (best,) = members
        assert isinstance(best, PhysicalCandidate)
        return f"the given equations in {', '.join(best.traced.equations.states)}"

    def finish(self, members: Sequence[Candidate]) -> Finished:
        (best,) = members
        assert isinstance(best, PhysicalCandidate)
        equations, scale = best.traced.equations, best.network.weights["theta_scale"]
        fitted = {
            name: replace(guess, value=value)
            for (name, guess), value in zip(equations.parameters.items(), best.values, strict=True)
        }
        slopes = np.zeros((len(fitted), best.flat.size))
        slopes[:, best.flat.slices["theta"]] = np.diag(scale)
        named, notes = estimates(self, best, fitted, slopes)
        # Under a smooth input the state lags by a sample.
        firsts = best.in_units(best.states(self.problem.measured.bounds[:-1] + best.is_smooth))
        states = dict(zip(equations.states, firsts.T.tolist(), strict=True))
        finished = super().finish(members)
        return finished._replace(
            order=best.physical_order, named=named._replace(first_states=states),
            notes=(*notes, *self._method_notes(best), *finished.notes),
        )  # fmt: skip

    def _method_notes(self, best: PhysicalCandidate) -> list[str]:
        substeps, loss = best.architecture.substeps, best.loss.replace("–", "-")
        note = f"Fitted by the {loss} method"
        if substeps:
            note += f", with {substeps} Runge-Kutta step{'s' * (substeps > 1)} in a sample"
            if best.architecture.inputs:
                note += f" and the input {'smooth' if best.is_smooth else 'held'} between samples"
        unresolved = (
            f"Halving the step still changes the fit {self._halving:.2g} times as much as its "
            "errors allow for. Round off any jump in the rates, as tanh does for "
            "sign, or replace the fastest state by its equilibrium."
        )
        return [f"{note}.", *[unresolved] * (self._halving > 1)]
