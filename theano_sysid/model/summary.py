"""How a model was fitted, and how well it did on held-out data."""

import math
from dataclasses import dataclass, field

from ..equations.estimates import Estimates

# A model that leaves this share of the mean's error is hardly better than the mean.
_USELESS = 0.9


@dataclass(frozen=True)
class Summary:
    """What `fit` chose and why. It holds only numbers, text and lists, and is stored as JSON.

    Attributes
    ----------
    method, asked_for
        The method of the model, and the one passed to `fit`.
    description, reason
        The model and why it was chosen, in words.
    order
        The number of states; of each member, for an ensemble.
    kind
        "stable", "integrating" or "unstable".
    horizon
        The model was judged by forecasts so many samples ahead; None for free runs.
    held_out_rmse, mean_rmse
        For each output, in its units: the model's error on held-out data, corrected for the
        choosing, and the error of predicting the mean of the training data.
    held_out_error
        The standard error of each `held_out_rmse`.
    delays
        The dead time of each input, in samples, beside any that the model's own states give.
    parameters, correlations
        For each named parameter its value, standard error and unit; and their correlations.
    first_states
        For each state of the user's equations, its value at the start of each experiment.
    dynamics
        The gains, dead times and leading modes, as lines of text.
    candidates
        The held-out RMSE, in whitened units, of the best model of each family tried.
    curve
        The winner's held-out mean squared error, whitened, at each check during training.
    singular_values, order_scores
        The evidence for the linear order: N4SID's singular values, and pairs (order, loss).
    stopped
        Whether a time limit or Ctrl-C cut the fit short.
    """

    method: str
    asked_for: str
    description: str
    reason: str
    order: int
    kind: str
    horizon: int | None
    outputs: list[str]
    held_out_rmse: list[float]
    mean_rmse: list[float]
    candidates: dict[str, float]
    curve: list[float]
    singular_values: list[float]
    order_scores: list[list[float]]
    notes: list[str]
    samples: int
    seed: int
    device: str
    stopped: bool
    version: str
    held_out_error: list[float] = field(default_factory=list)
    delays: list[int] = field(default_factory=list)
    parameters: dict[str, list] = field(default_factory=dict)
    correlations: list[list[float]] = field(default_factory=list)
    first_states: dict[str, list[float]] | None = None
    dynamics: list[str] = field(default_factory=list)

    @property
    def estimates(self) -> Estimates:
        return Estimates(self.parameters or {}, self.correlations or [])

    @property
    def verdicts(self) -> list[str]:
        """A plain warning for each output that the model hardly predicts."""
        scores = zip(self.outputs, self.held_out_rmse, self.mean_rmse, strict=True)
        advice = "Check that the inputs drive it, and that they vary enough."
        verdicts = []
        for name, ours, mean in scores:
            if math.isnan(ours):
                verdicts.append(
                    f"{name!r} is not measured in the held-out data, so it is unchecked."
                )
            elif not ours < _USELESS * mean:
                verdicts.append(
                    f"On held-out data the model of {name!r} is "
                    f"{'hardly' if ours < mean else 'no'} better than predicting the mean. "
                    f"{'Give the fit more time.' if self.stopped else advice}"
                )
        return verdicts

    def __str__(self) -> str:
        task = f"{self.horizon}-step prediction" if self.horizon else "free run"
        margins = [f" +/- {error:.2g}" for error in self.held_out_error] or [""] * len(self.outputs)
        scores = zip(self.outputs, self.held_out_rmse, margins, self.mean_rmse, strict=True)
        return "\n".join(
            [
                f"{self.method}: {self.description}. {self.reason}",
                f"Held-out RMSE ({task}):",
                *(
                    f"  {name}: {a:.4g}{e}, against {b:.4g} for the mean"
                    for name, a, e, b in scores
                ),
                *["Parameters, with standard errors:"] * bool(self.parameters),
                *(f"  {name} = {estimate}" for name, estimate in self.estimates.items()),
                *(self.dynamics or ()),
                *self.verdicts,
                *self.notes,
            ]
        )
