"""The search for a residual model: one policy, which looks at the record and never at its name."""

import numpy as np

from ...training.observers import Network, averaged, delayed
from ..contest import Candidate, Contest, Finished
from .dead_time import without_dead_time
from .folds import cross_validate
from .race import eliminate
from .survey import Survey

# The work of a step grows with about the cube of the number of outputs.
MAX_OUTPUTS = 12


def residual_candidate(contest: Contest) -> Candidate:
    shifted, delays = without_dead_time(contest)
    search = cross_validate if len(shifted.folds) > 1 else eliminate
    outcome = search(Survey(shifted))

    def assembled(members: list[Network]) -> Network:
        return delayed(averaged(members), delays)

    def finish() -> Finished:
        members = outcome.finish()
        hidden, order = np.transpose([member.weights["W_x"].shape for member in members])
        states, units = (" or ".join(map(str, np.unique(sizes))) for sizes in (order, hidden))
        several = f"the mean of {len(members)} residual networks"
        description = several if len(members) > 1 else "a residual network"
        description += f" of {states} states and {units} units"
        if any(delays):
            description += f", behind a dead time of {', '.join(map(str, delays))} samples"
        return Finished(assembled(members), description, int(order[0]))

    return Candidate("residual", list(map(assembled, outcome.judged)), outcome.curve, finish)
