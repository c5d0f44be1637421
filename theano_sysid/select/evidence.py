"""What the search found, in words and numbers for the summary."""

import numpy as np

from ..data.dataset import Dataset
from ..families.family import Finished
from ..families.linear import LinearFamily
from ..families.physical.augmented import AugmentedFamily
from ..families.physical.family import PhysicalFamily
from ..linear.poles import Kind
from .outcome import Outcome, Result
from .problem import Posed


def description(finished: Finished) -> str:
    if any(name.endswith("dead_time") for name in finished.named.parameters):
        return finished.description
    delays = ", ".join(map(str, finished.delays))
    return finished.description + f", behind a dead time of {delays} samples" * any(finished.delays)


def reason(outcome: Outcome, method: str) -> str:
    losses = dict(outcome.losses)
    del losses[outcome.winner.family.method]
    if not losses:
        return "No other was tried." if method == "auto" else "The method was given."
    lead = "It did best" if min(losses.values()) > 0 else "No other did clearly better"
    ratios = (f"{np.exp(gap / 2):.3g} times its own for {name}" for name, gap in losses.items())
    if outcome.won_in_use:
        lead = "No other did as well once its observer had to find the state. The state was known"
    return f"{lead} on held-out data, where the typical RMSE was {' and '.join(ratios)}."


def network_gain(outcome: Outcome) -> list[str]:
    """What a network adds to the user's equations, if one was tried."""
    losses = outcome.losses
    if AugmentedFamily.method not in losses:
        return []
    if outcome.winner.family.method != AugmentedFamily.method:
        return ["A network adds nothing that holds on held-out data, so the equations stand alone."]
    share = 1 - np.exp(-losses[PhysicalFamily.method] / 2)
    return [f"The network removes {share:.0%} of the held-out RMSE of the equations alone."]


def singular_values(linear: Result) -> np.ndarray:
    family = linear.family
    return family.singular_values if isinstance(family, LinearFamily) else np.zeros(0)


def order_scores(linear: Result) -> dict[int, float]:
    """The least held-out mean square of each order, in the round in which all met."""
    trials = linear.first if isinstance(linear.family, LinearFamily) else []
    worst_first = sorted(trials, key=lambda each: -each.loss)
    scores = {each.trial.candidate.order: float(np.exp(each.loss)) for each in worst_first}
    return dict(sorted(scores.items()))


def plant_notes(kind: Kind, order: int, excited: int | None) -> list[str]:
    notes = []
    if excited is not None:
        notes.append(
            f"The input excites too little: it has so few frequencies that it supports order "
            f"{excited} at most, and the model has order {order}. Do not trust it at other "
            "frequencies; record with a richer input, such as noise or a sweep."
        )
    if kind == "integrating":
        notes.append(
            "The plant integrates (a pole at 1), so small errors add up in a long free run."
        )
    if kind == "unstable":
        notes.append(
            "The plant is unstable. A free run diverges, so the model was judged by prediction a "
            "few steps ahead."
        )
    return notes


def notes(
    posed: Posed, finished: Finished, data: Dataset, scales: np.ndarray, stopped: bool
) -> list[str]:
    problem, found = posed.problem, plant_notes(finished.kind, finished.order, posed.excited)
    if problem.feedback and not problem.horizon:
        found.append(
            "The inputs react to the outputs, as under feedback, so the model was chosen by its "
            "likelihood: there, a model of the controller can have the better free run."
        )
    drifts = np.ptp(np.nan_to_num(problem.measured.y - problem.samples.y), axis=0) * scales
    for name, drift in zip(data.output_names, drifts, strict=True):
        if drift:
            found.append(f"Set aside a drift of {drift:.3g} in {name!r}, which no input explains.")
    for direction in finished.ignored:
        names = [
            repr(n)
            for n, share in zip(data.input_names, direction, strict=True)
            if abs(share) > 0.1
        ]
        subject = f"Input {names[0]}" if len(names) == 1 else f"Moving {' and '.join(names)} apart"
        found.append(
            f"{subject} showed no effect, so the model gives it none, and wide intervals beyond "
            "what was recorded. If it matters, record larger moves of it."
        )
    cut_short = ["The fit was cut short; this is the best model so far."] * stopped
    return [*found, *finished.notes, *cut_short]
