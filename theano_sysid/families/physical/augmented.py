"""The user's equations plus a network for what they miss."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...optimise.marquardt import FRESH_DAMPING
from ...optimise.networks import resized, sizes
from ...optimise.samples import rows_of, shortened
from ..family import Folds, Round, Trial
from ..statespace import Candidate, StateSpaceFamily
from .candidate import PhysicalCandidate
from .family import PhysicalFamily

_UNITS, _SHORT_WINDOWS = 8, (30, 200)
# For each start, the prior spread of a unit's effect on the states, as a share of their move in a
# step; that on the outputs; and how steep the units are.
_STARTS = (1, 0, 1), (0.1, 0.1, 1), (0.1, 0, 1), (0, 0.3, 1), (0.3, 0, 5), (1, 0.3, 1)


class AugmentedFamily(PhysicalFamily):
    """The parameters stay those of the equations alone: a network could mimic any of them."""

    method = "physical+residual"
    iterations = 40
    left_out = 1.0

    def rounds(self, values: int) -> list[Round]:
        seconds = min(12 + values / 1000, 90)
        return [Round(seconds / 2, 2), Round(seconds / 2, 1)]

    def train(self, candidate: Candidate, folds: Folds, seconds: float) -> Trial[Candidate]:
        candidate = self._on(candidate, folds.windows)
        if not candidate.shifts and not candidate.is_fed:
            # Short runs first: their cost has fewer valleys.
            seconds /= 2
            iterations = int(seconds / self.seconds(candidate, len(folds.blocks)))
            for length in _SHORT_WINDOWS:
                short = shortened(folds.windows, length)
                candidate = self.descend(candidate, short, iterations // len(_SHORT_WINDOWS))
        return StateSpaceFamily.train(self, candidate, folds, seconds)

    def propose(self, number: int, seconds: float, leaders: Sequence[Candidate]) -> list[Candidate]:
        if number:
            return []
        plain, rng = self.earlier[0].candidate, np.random.default_rng(self.problem.seed)
        if plain.loss == "Box–Jenkins" and not self.problem.feedback:
            # What the autoregression took for noise is what the network is to explain.
            plain = replace(plain, loss="output error")
        x = plain.states(rows_of(plain.windows[[np.diff(plain.windows).argmax()]])[:10_000])
        moves = np.diff(x, axis=0).std(axis=0)
        moves[plain.physical_order :] = 0
        return [_with_units(plain, moves * a, b, steep, rng) for a, b, steep in _STARTS]

    def describe(self, members: Sequence[Candidate]) -> str:
        return f"{super().describe(members)}, plus {sizes(members[0].network)[1]} tanh units"


def _with_units(
    plain: PhysicalCandidate, on_states: np.ndarray, on_outputs: float, steepness: float,
    rng: np.random.Generator,
) -> Candidate:  # fmt: skip
    """Units that feed nothing yet. Those that reach an output do not read the input."""
    network = resized(plain.network, plain.order, _UNITS)
    reading = {"W_x": steepness, "W_u": steepness * (not on_outputs), "c": 1.0}
    for name, spread in reading.items():
        network.weights[name] += rng.normal(0, spread / 2, network.weights[name].shape)
    spreads = {
        **plain.spreads,
        **reading,
        "theta": 0.0,
        "V_x": on_states[:, None],
        "V_y": on_outputs,
    }
    return replace(plain, network=network, spreads=spreads, damping=FRESH_DAMPING, shifts=())
