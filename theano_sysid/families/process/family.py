"""From each input to each output: a gain, lags or an integrator, and a dead time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...equations.estimates import Estimate
from ...linear.limits import MAX_DELAY
from ...linear.poles import Kind
from ...optimise.networks import tapped
from ..family import Finished, Folds, Known, Problem, Round, Trial
from ..linear import is_slow
from ..parametric import estimates
from ..statespace import Candidate, Loss, StateSpaceFamily
from .candidate import ProcessCandidate, Taps
from .grid import Grid, Start
from .naming import description, in_units, path_notes
from .path import Path

_MOST_PATHS, _MOST_UNASKED = 12, 6
# Unasked, it is tried if the grid's squared error is this small, or within so many times that of
# the linear model.
_CLOSE, _NEAR_LINEAR = 0.02, 3.0
_ITERATIONS, _MOST_SHIFTS = 40, 5
_SECONDS_A_PATH = 3e-7


class ProcessFamily(StateSpaceFamily):
    method = "process"
    most_states = 32
    is_nonlinear = False
    iterations = 10
    left_out = 0.9

    def __init__(self, problem: Problem, earlier: Sequence[Trial], alone: bool) -> None:
        super().__init__(problem, earlier, alone)
        self._inputs, self._outputs = problem.samples.u.shape[1], problem.samples.y.shape[1]
        self._most_delay = min(MAX_DELAY // self._inputs, problem.samples.longest // 2)
        self._tried: set[tuple] = set()

    @classmethod
    def objection(cls, known: Known, inputs: int, outputs: int) -> str | None:
        if not 0 < inputs * outputs <= _MOST_PATHS:
            return (
                f"a process model has from 1 to {_MOST_PATHS} pairs of an input and an output, not "
                f"{inputs * outputs}"
            )
        if (known.order or 1) > 2:
            return "the order of a process model is that of each path: 1 or 2"
        if known.feedthrough or known.stable is False or known.horizon:
            return (
                "a process model has no feedthrough, unstable pole or horizon; use another method"
            )
        return None

    def is_worth_trying(self) -> bool:
        problem = self.problem
        if problem.horizon or problem.known.order or self._inputs * self._outputs > _MOST_UNASKED:
            return False
        variances = np.min([[start.variance for start in each] for each in self._starts], axis=0)
        return bool(np.all(variances < np.fmax(_NEAR_LINEAR * self.earlier[0].fitted, _CLOSE)))

    def rounds(self, values: int) -> list[Round]:
        return [Round(min(2 + values / 4000, 12), survivors) for survivors in (2, 1, 1, 1, 1)]

    def seconds(self, candidate: Candidate, samples: int) -> float:
        paths = self._inputs * self._outputs
        return super().seconds(candidate, samples) + samples * _SECONDS_A_PATH * paths * (
            1 + paths / 2
        )

    @cached_property
    def _starts(self) -> list[list[Start]]:
        """For each output: with lags alone, and, if they may be, with integrators."""
        problem, known = self.problem, self.problem.known
        windows = problem.informative(problem.least_samples)
        grid = Grid(problem.samples, windows, problem.at_rest, self._most_delay, known.delay)
        kinds = (False,) if known.stable else (False, True)
        return [[grid.start(j, integrating) for j in range(self._outputs)] for integrating in kinds]

    def propose(self, number: int, seconds: float, leaders: Sequence[Candidate]) -> list[Candidate]:
        proposals = list[Candidate]()
        for paths, offsets in self._variations(leaders) if number else self._first_models():
            forms = tuple(path.form for path in paths)
            if forms not in self._tried:
                self._tried.add(forms)
                proposals.append(
                    ProcessCandidate.of(self.problem, paths, offsets, self._most_delay)
                )
        return proposals

    def _first_models(self) -> Iterator[tuple[list[Path], np.ndarray]]:
        best = [
            min(each, key=lambda start: start.variance) for each in zip(*self._starts, strict=True)
        ]
        for starts in best, *self._starts:
            paths = [path for start in starts for path in start.paths]
            if self.problem.known.order != 2:
                yield paths, np.zeros(self._outputs)
            if self.problem.known.order != 1:
                yield [path.lengthened() for path in paths], np.zeros(self._outputs)

    def _variations(self, leaders: Sequence[Candidate]) -> Iterator[tuple[list[Path], np.ndarray]]:
        """The leaders with one path in another form."""
        for leader in leaders:
            assert isinstance(leader, ProcessCandidate)
            for i, path in enumerate(paths := leader.paths):
                for other in path.neighbours():
                    allowed = self.problem.known.order in (None, other.order) or not other.order
                    if allowed and (other.order or len(paths) > 1):
                        other = other._replace(delay=min(other.delay, self._most_delay - 1))
                        yield [*paths[:i], other, *paths[i + 1 :]], leader.offsets

    def train(self, candidate: Candidate, folds: Folds, seconds: float) -> Trial[Candidate]:
        assert isinstance(candidate, ProcessCandidate)
        if candidate.loss != "output error" and not candidate.shifts:
            # Far from the optimum, an autoregression would take the misfit for noise.
            candidate = self._shifted(candidate, folds.windows, "output error")
        candidate = self._shifted(candidate, folds.windows, candidate.loss)
        trial = super().train(
            candidate, folds, _ITERATIONS * self.seconds(candidate, len(folds.blocks))
        )
        assert isinstance(trial.candidate, ProcessCandidate)
        return trial._replace(slow_poles=self._slow_poles(trial.candidate))

    def _shifted(
        self, candidate: ProcessCandidate, windows: np.ndarray, loss: Loss
    ) -> ProcessCandidate:
        """Dead times move freely, and are then split anew into whole samples and a fraction."""
        for _ in range(_MOST_SHIFTS):
            loose = replace(self._split(candidate, self._most_delay), loss=loss)
            trained = self.descend(loose, windows, _ITERATIONS)
            assert isinstance(trained, ProcessCandidate)
            candidate = self._split(trained, None)
            if candidate.inputs.delays == loose.inputs.delays:
                break
        return candidate

    def _slow_poles(self, candidate: ProcessCandidate) -> int:
        lags = [np.inf if p.integrates else p.lag for p in candidate.paths if p.order]
        lags += [
            p.lag if p.form == "equal lags" else p.lag_2 for p in candidate.paths if p.order == 2
        ]
        return int(np.sum(is_slow(1 / np.array(lags), len(self.problem.samples.y))))

    def _split(self, candidate: ProcessCandidate, most_delay: int | None) -> ProcessCandidate:
        new = ProcessCandidate.of(
            self.problem, candidate.paths, candidate.offsets, most_delay, candidate.keeps_offsets
        )
        return replace(new, windows=candidate.windows, x0=candidate.x0)

    def kind_of(self, candidate: Candidate) -> Kind:
        return candidate.kind

    def describe(self, members: Sequence[Candidate]) -> str:
        return "a process model"

    def finish(self, members: Sequence[Candidate]) -> Finished:
        (best,) = members
        assert isinstance(best, ProcessCandidate) and isinstance(best.inputs, Taps)
        fitted, slopes = in_units(best, self.problem.units)
        named, notes = estimates(self, best, fitted, slopes)
        finished = super().finish([best.as_linear()])
        # What all of an input's paths share is its dead time; the rest are states of the model.
        sources, delays = best.inputs.sources, np.array(best.inputs.delays)
        acts = np.repeat([path.order > 0 for path in best.paths], 2)
        used = [delays[acts & (sources == i)] for i in range(self._inputs)]
        shared = np.array([min(each, default=0) for each in used])
        own = (delays - shared[sources]) * acts
        notes = [*self._one_lag_note(best), *path_notes(best, self.problem.units), *notes]
        return finished._replace(
            network=tapped(finished.network, sources, own),
            replicates=[tapped(each, sources, own) for each in finished.replicates],
            delays=tuple(shared.tolist()),
            ignored=np.eye(self._inputs)[[not len(each) for each in used]],
            description=description(best),
            named=named,
            notes=(*notes, *finished.notes),
        )

    def _one_lag_note(self, best: ProcessCandidate) -> list[str]:
        if best.forms not in (("two lags",), ("equal lags",)):
            return []
        # From the level of rest that the better model found: a lag too few would move it.
        first = self.problem.samples.u[0, 0] * (best.start == "rest")
        path = next(best.paths[0].neighbours())._replace(rest=first)
        level = best.offsets + path.gain * first
        plain = ProcessCandidate.of(self.problem, [path], level, None, best.start == "rest")
        plain = replace(plain, windows=best.windows, x0=best.x0 - first)
        plain = self._shifted(plain, best.windows, "output error")
        plain = self._shifted(plain, best.windows, best.loss)
        rows = estimates(self, plain, *in_units(plain, self.problem.units))[0].parameters
        figures = (f"{name.replace('_', ' ')} {Estimate(*row)}" for name, row in rows.items())
        return [f"With one lag, as tuning rules ask: {', '.join(figures)}."]
