"""The family of the user's equations: its candidates differ in their loss and their hold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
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
# The log mean square error of a predictor that does no better than the mean.
_LOST = 0.0


class PhysicalFamily(StateSpaceFamily):
    method = "physical"
    most_states = 32
    iterations = 10
    left_out = 0.9

    def __init__(self, problem: Problem, earlier: Sequence[Trial], alone: bool) -> None:
        super().__init__(problem, earlier, alone)
        self._halving, self._by_free_runs = 0.0, False

    def rounds(self, values: int) -> list[Round]:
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
        # Only the second round, which reads all samples, lets the parameters go anywhere.
        candidate = self._on(candidate, folds.windows).with_prior(near=not candidate.shifts)
        trial = super().train(candidate, folds, 100 * self.seconds(candidate, len(folds.blocks)))
        # What equations miss is no noise, so a likelihood must not overrule the free runs.
        return trial._replace(deviance=0.0) if self._by_free_runs else trial

    @cached_property
    def _shooting(self) -> Shooting:
        return Shooting(self)

    def _on(self, candidate: Candidate, windows: np.ndarray) -> PhysicalCandidate:
        """With first states for these windows; and with another gain, if its own loses them."""
        assert isinstance(candidate, PhysicalCandidate)
        if np.array_equal(windows, candidate.windows):
            return candidate
        moved = self._shooting.moved(candidate, windows)
        is_lost = moved.is_fed and self._loss(moved) > _LOST
        return self._with_best_gain(candidate, windows, moved.x0) if is_lost else moved

    def _loss(self, candidate: Candidate) -> float:
        errors = self.errors(candidate, candidate.inputs.samples)[is_settled(candidate.windows)]
        return float(np.nanmean(np.log(np.nanmean(errors**2, axis=0) + ROUNDING)))

    def propose(self, number: int, seconds: float, leaders: Sequence[Candidate]) -> list[Candidate]:
        if number:
            return []
        short = self._resolved(self._shooting.best())
        kind = short.candidate.measured_kind()
        long = None if self.problem.horizon else self._shooting.grown(short, kind == "unstable")
        if long:
            kind = long.candidate.measured_kind()
            long = long._replace(candidate=replace(long.candidate, poles=kind))
        elif kind == "unstable" and not self.problem.horizon:
            raise UnstablePlant
        short = short._replace(candidate=replace(short.candidate, poles=kind))
        if long and long.is_white:
            return self._both_holds(self._resolved(long))
        # An integrator adds up every disturbance, which only a predictor can take out again.
        if not long or kind == "integrating":
            return list(map(self._predictor, self._both_holds(short)))
        long = self._resolved(long)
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
        spans = self.problem.informative(self.problem.least_samples)
        return self._with_best_gain(form, spans, form.states(spans[:, 0]))

    def _with_best_gain(
        self, form: PhysicalCandidate, spans: np.ndarray, x0: np.ndarray
    ) -> PhysicalCandidate:
        # Its Jacobians are taken along its own windows, where it stays near the data.
        options = (replace(each, windows=spans, x0=x0) for each in form.predictors())
        return min(options, key=self._loss)

    def _resolved(self, fit: Fit) -> Fit:
        """With so many sub-steps that halving them hardly moves the outputs or the estimates."""
        for attempt in range(3 * (fit.candidate.traced.equations.substeps is None)):
            substeps, self._halving = needed_substeps(fit.candidate, self._measure(fit))
            present = fit.candidate.architecture.substeps
            if substeps == present or (attempt and substeps < present):
                break
            fit = self._shooting.refit(fit.candidate.with_substeps(substeps), fit.candidate.windows)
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
        plain = self.earlier[0].candidate if self.earlier else best
        slopes = np.zeros((len(fitted), plain.flat.size))
        slopes[:, plain.flat.slices["theta"]] = np.diag(scale)
        named, notes = estimates(self, plain, fitted, slopes)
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
