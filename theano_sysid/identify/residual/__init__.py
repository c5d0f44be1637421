"""The search for a residual model: one policy, which looks at the record and never at its name."""

import numpy as np

from ...training.observers import Network, averaged, delayed
from ..contest import Candidate, Contest
from .dead_time import without_dead_time
from .folds import cross_validate
from .race import eliminate
from .survey import Survey


def residual_candidate(contest: Contest) -> Candidate:
    shifted, delays = without_dead_time(contest)
    search = cross_validate if len(shifted.folds) > 1 else eliminate
    forms, judged, curve, finish = search(Survey(shifted))

    def assembled(members: list[Network]) -> Network:
        return delayed(averaged(members), delays)

    orders, units = (
        " or ".join(map(str, np.unique(sizes)))
        for sizes in ([form.order for form in forms], [form.hidden for form in forms])
    )
    description = (
        "a residual network" if len(forms) == 1 else f"the mean of {len(forms)} residual networks"
    )
    description += f" of {orders} states and {units} units"
    if any(delays):
        description += f", behind a dead time of {', '.join(map(str, delays))} samples"
    return Candidate(
        "residual", description, forms[0].order,
        [assembled(members) for members in judged], curve, lambda: assembled(finish()),
    )  # fmt: skip
