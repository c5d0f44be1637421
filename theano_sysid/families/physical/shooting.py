"""From rough guesses to the optimum: multiple shooting, on ever longer windows.

A short run has few local minima, and cannot diverge. Each length starts the next.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from ...equations.symbol import EquationError
from ...linear.arx import bridged
from ...optimise.marquardt import FRESH_DAMPING
from ...optimise.noise import ROUNDING, correlation_length
from ...optimise.samples import lengths_of, shortened
from ..statespace import StateSpaceFamily
from .candidate import DOUBT, UNSTABLE_GROWTH, PhysicalCandidate
from .first_states import guessed_states, with_first_states

_GROWTH, _ITERATIONS = 4, 40
# Starts end when so many agree on the best fit, or when its errors are all but white.
_MOST_STARTS, _AGREEING, _SAME_FIT, _WHITE = 16, 4, 0.01, 1.2
# Longer runs have lost the plant if their squared error grows by this factor at once; or by the
# second in all, where the short ones suggest that it is unstable.
_LOST, _LOST_IF_UNSTABLE = 30.0, 2.0


class Fit(NamedTuple):
    """For each output, the mean square of the errors and their correlation length."""

    candidate: PhysicalCandidate
    variances: np.ndarray
    lengths: np.ndarray

    @property
    def loss(self) -> float:
        return float(np.log(self.variances).mean())

    @property
    def is_white(self) -> bool:
        return bool(np.all((self.lengths < _WHITE) & (self.variances < 0.5)))


class Shooting:
    def __init__(self, family: StateSpaceFamily) -> None:
        self._family, self._problem = family, family.problem
        self._guess = PhysicalCandidate.guessed(self._problem)
        self._spans = self._problem.informative(self._problem.least_samples)
        longest = self._spans[lengths_of(self._spans).argmax()]
        self._least = 3 * (self._guess.order + 1)
        self._swing = max(_half_period(self._guess.inputs.samples.y[slice(*longest)]), self._least)
        self._longest = float(np.ptp(longest))
        # Starts are compared on windows of this length.
        self._common = min(self._swing * _GROWTH, self._longest)
        self._common = min(self._common, self._stable_length())

    def best(self) -> Fit:
        """The best of several starts, each fitted on windows of a few swings."""
        fits = [self._from(self._guess, self._swing)]
        for guess, length in self._other_starts():
            best = min(fits, key=lambda fit: fit.loss)
            agreeing = sum(fit.loss < best.loss + _SAME_FIT for fit in fits)
            if best.is_white or agreeing >= _AGREEING or self._problem.stop():
                break
            with suppress(EquationError, np.linalg.LinAlgError):
                fits.append(self._from(guess, length))
        return min(fits, key=lambda fit: fit.loss)

    def grown(self, fit: Fit, looks_unstable: bool) -> Fit | None:
        """On the whole spans, if a free run can follow them."""
        length, first = self._common, fit.loss
        while length < self._longest:
            length *= _GROWTH
            most = first + np.log(_LOST_IF_UNSTABLE) if looks_unstable else fit.loss + np.log(_LOST)
            if (fit := self.refit(fit.candidate, shortened(self._spans, length))).loss > most:
                return None
        return fit

    def moved(self, candidate: PhysicalCandidate, windows: np.ndarray) -> PhysicalCandidate:
        """With first states for other windows, fitted to their first swings."""
        x0 = guessed_states(candidate, windows)
        for length in min(self._swing, self._common), self._common:
            leads = np.column_stack(
                [windows[:, 0], np.minimum(windows[:, 1], windows[:, 0] + int(length))]
            )
            x0 = self._with_states(replace(candidate, windows=leads, x0=x0)).x0
        # Those that it has were fitted to all of their window.
        known = np.isin(windows[:, 0], candidate.windows[:, 0])
        x0[known] = candidate.x0[np.searchsorted(candidate.windows[:, 0], windows[known, 0])]
        return replace(candidate, windows=windows, x0=x0)

    def refit(self, candidate: PhysicalCandidate, windows: np.ndarray) -> Fit:
        fresh = replace(candidate.with_prior(near=True), damping=FRESH_DAMPING)
        trained = self._family.descend(fresh, windows, _ITERATIONS, horizon=1)
        assert isinstance(trained, PhysicalCandidate)
        errors = self._family.errors(trained, trained.inputs.samples)
        variances = np.nansum(errors**2, axis=0) / np.isfinite(errors).sum(axis=0).clip(1)
        return Fit(trained.rescaled(), variances + ROUNDING, correlation_length(errors))

    def _with_states(self, candidate: PhysicalCandidate) -> PhysicalCandidate:
        """The first states that suit its free runs best, at its present parameters."""
        still = replace(
            candidate, spreads={}, loss="output error", start="free", damping=FRESH_DAMPING
        )
        x0 = self._family.descend(still, candidate.windows, _ITERATIONS, horizon=1).x0
        return replace(candidate, x0=x0)

    def _from(self, guess: PhysicalCandidate, length: float) -> Fit:
        length = min(length, self._common)
        candidate = with_first_states(guess, self._spans, length)
        held = guess.traced.equations.hold
        candidate = candidate.with_hold(held is not False)
        candidate = self._with_states(candidate)
        fit = self.refit(candidate.rescaled(), candidate.windows)
        while True:
            length = min(length * _GROWTH, self._common)
            fit = self.refit(fit.candidate, shortened(self._spans, length))
            if length == self._common:
                break
        if held is None and candidate.architecture.inputs:
            smooth = self.refit(fit.candidate.with_hold(False), fit.candidate.windows)
            fit = min(fit, smooth, key=lambda each: each.loss)
        return fit

    def _stable_length(self) -> float:
        """The longest run that the guessed equations can follow, if they are unstable."""
        growth, samples = with_first_states(self._guess, self._spans, self._least).growth()
        return max(UNSTABLE_GROWTH * samples / max(growth, 1e-9), self._least)

    def _other_starts(self) -> Iterator[tuple[PhysicalCandidate, float]]:
        """The guess on other windows, and then guesses around it."""
        lengths = max(self._swing / _GROWTH, self._least), self._common, self._swing
        yield from ((self._guess, length) for length in lengths[:2])
        rng, theta = np.random.default_rng(self._problem.seed), self._guess.network.weights["theta"]
        is_free = np.asarray(self._guess.spreads["theta"]) > 0
        for number in range(_MOST_STARTS - 3):
            drawn = theta * DOUBT ** (is_free * rng.uniform(-1.2, 1.2, len(theta)))
            drawn = drawn.clip(*self._guess.bounds["theta"])
            yield self._guess.with_weights(theta=drawn), lengths[number % len(lengths)]


def _half_period(y: np.ndarray) -> float:
    """Of the fastest output: three times the lag at which its autocorrelation falls to a half."""
    y = bridged(y)
    power = np.abs(fft.rfft(y - y.mean(axis=0), 2 * len(y), axis=0)) ** 2
    correlations = fft.irfft(power, axis=0)[1 : len(y)]
    return 3.0 * float((correlations <= correlations[0] / 2).argmax(axis=0).min() + 1)
