"""One residual model in training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..compiler.cpu.newton import LeastSquares, NormalEquations
from ..compiler.layout import FlatWeights
from ..graphs.loop import Weights
from ..graphs.losses import window_loop
from ..linear.poles import Kind
from .marquardt import Errors, Prior, descend, quadratic
from .objective import Objective
from .observers import Network, resized
from .windows import RecordTable

_STATE_EQUATION = ("A", "B", "b", "V_x")
_UNITS = ("V_x", "V_y", "W_x", "W_u", "G")
_OBSERVER = ("K", "K_start", "K_h", "W_e")
_UNWIRED = {"full": (), "state": ("W_u", "V_y", "G"), "output": ("W_u", "V_x")}
_FRESH_DAMPING = 1e-2
_CALM_SHARES = 1.0, 0.5, 0.2, 0.07, 0.0
_PATIENCE, _NEGLIGIBLE = 10, 1e-3
# Windows run side by side in a vector register, so fewer than this cost no less.
LANES = 8


class Form(NamedTuple):
    """Which parts of the architecture a model uses.

    Attributes
    ----------
    order, hidden
        Its states and units.
    wiring
        "full"; "state" for units that read and feed the state alone, as friction or a spring
        does; "output" for a model that is linear up to its sensor.
    gated
        Whether the state gates the units, and the units steer the gain.
    poles
        "stable" keeps A stable; "integrating" does so beside a first state that integrates and
        feeds only the output; "unstable" leaves A alone.
    caution
        The stiffness of the prior, in samples.
    sharpness
        How steep the units start. Training seldom turns a soft unit into a switch, such as dry
        friction needs.
    """

    order: int
    hidden: int
    wiring: str
    gated: bool
    poles: Kind
    caution: float
    sharpness: float = 1.0


class Windows(NamedTuple):
    """A least-squares problem: an objective on some windows of a table."""

    table: RecordTable
    objective: Objective
    starts: np.ndarray

    @property
    def steps(self) -> int:
        """How many steps a pass over the windows pays for."""
        return max(self.starts.shape[1], LANES) * self.objective.steps

    @property
    def samples(self) -> int:
        """How many different samples the windows cover."""
        return min(self.starts.shape[1] * self.objective.steps, int(self.table.lengths.sum()))

    def errors(self, network: Network) -> Errors:
        """The mean square over what is scored, for networks of this one's architecture."""
        plan, steps = self.objective.plan(), self.objective.steps
        loop = window_loop(network.architecture, "float64", squared=False)
        sums = LeastSquares(loop, [self.table.rows, plan], self.starts, steps, epsilon=0.5)
        rows, planned = self.starts[..., None] + np.arange(steps)
        measured = ~np.isnan(self.table.rows[rows, network.architecture.inputs :])
        count = max((measured.sum(-1) * plan[planned, 1]).sum(), 1)
        return lambda w, free: NormalEquations._make(np.divide(s, count) for s in sums(w, free))


Blend = Sequence[tuple[float, Windows]]


def _mean_square(errors: Errors, network: Network) -> float:
    flat = FlatWeights(network.architecture.shapes).pack(network.weights)
    return errors(flat, np.zeros(0, int)).rtr + 1e-30


def _blended(blend: Blend, network: Network) -> Errors:
    """The weighted mean of several problems' errors, each as a share of what it is now.

    It is scaled to the present error of the first.
    """
    parts = [windows.errors(network) for _, windows in blend]
    if len(parts) == 1:
        return parts[0]
    now = np.fmin([_mean_square(part, network) for part in parts], 1)
    shares = np.array([share for share, _ in blend]) * now[0] / now

    def errors(w: np.ndarray, free: np.ndarray) -> NormalEquations:
        totals = zip(*(part(w, free) for part in parts), strict=True)
        return NormalEquations._make(np.tensordot(shares, total, 1) for total in totals)

    return errors


@dataclass(frozen=True)
class Learner:
    """A model of some `Form`, kept inside a larger architecture so that one kernel serves all.

    `step` is the share of its range that the state covers in a sample, which scales the prior.
    """

    form: Form
    padded: Network
    centre: Weights
    step: float
    cost: float = np.inf
    mean_square: float = np.inf
    damping: float = _FRESH_DAMPING

    @classmethod
    def begin(
        cls, form: Form, start: Network, room: tuple[int, int], step: float,
        rng: np.random.Generator,
    ) -> "Learner":  # fmt: skip
        """Add random units to a linear `start`, in an architecture of `room` (order, hidden).

        A start that no input drives yet also gets random weights into its state and output.
        """
        padded = resized(start, *room)
        bare = cls(form._replace(hidden=0), padded, padded.weights, step)
        learner = bare.grown(form.hidden, rng)
        if start.weights["B"].any() or not start.architecture.inputs:
            return learner
        spread = {"B": 0.3 * step, "V_x": 0.3 * step / np.sqrt(form.hidden), "G": 0.3}
        return learner._shaken(spread | ({"V_y": 0.3} if form.wiring == "output" else {}), rng)

    def grown(self, hidden: int, rng: np.random.Generator) -> "Learner":
        """With more units, which feed nothing yet."""
        spread = self.form.sharpness / np.sqrt(self.form.order + self.padded.architecture.inputs)
        larger = replace(self, form=self.form._replace(hidden=hidden), damping=_FRESH_DAMPING)
        return larger._shaken({"W_x": spread, "W_u": spread, "c": 0.5, "W_e": 1.0}, rng)

    def _shaken(self, spreads: dict[str, float], rng: np.random.Generator) -> "Learner":
        """Draw those of the named weights that are in use but still zero."""
        weights, used = dict(self.padded.weights), self._used()
        for name, spread in spreads.items():
            idle = used[name] & (weights[name] == 0)
            weights[name] = weights[name] + idle * rng.normal(0, spread, idle.shape)
        return replace(self, padded=Network(self.padded.architecture, weights))

    @property
    def network(self) -> Network:
        return resized(self.padded, self.form.order, self.form.hidden)

    def _used(self) -> dict[str, np.ndarray]:
        form, architecture = self.form, self.padded.architecture
        ones = {name: np.ones(values.shape) for name, values in self.network.weights.items()}
        room = self.padded.weights["W_x"].shape[::-1]
        used = resized(Network(self.network.architecture, ones), *room).weights
        unused = [*architecture.fixed, *_UNWIRED[form.wiring]]
        unused += [] if form.gated else ["G", "K_h", "W_e"]
        for name in unused:
            used[name][:] = 0
        if form.poles == "integrating":
            used["A"][:, 0] = used["W_x"][:, 0] = used["G"][:, 0] = 0
            # Friction acts on a speed. Units that moved the position too would learn to hide drift.
            used["V_x"][0] *= form.wiring != "state"
        return {name: values > 0 for name, values in used.items()}

    @property
    def size(self) -> int:
        """The number of weights that are trained."""
        return sum(int(used.sum()) for used in self._used().values())

    def work(self, windows: Windows) -> float:
        """About how many multiply-adds an iteration takes; budgets are counted in these."""
        free = self.size
        (hidden, order), outputs = self.padded.weights["W_x"].shape, len(self.padded.weights["d"])
        rows = order + outputs
        a_step = outputs * free**2 / 2 + 1.5 * free * rows * (order + 2) + 16 * hidden * rows * rows
        return windows.steps * a_step + free**3 + 2e7

    def training(self, blend: Blend, iterations: int, stop: Callable[[], bool]) -> list["Learner"]:
        """This learner, then what each iteration makes of it."""
        return list(self._descend(blend, self._used(), iterations, stop))

    def with_observer(self, blend: Blend, iterations: int, stop: Callable[[], bool]) -> "Learner":
        """With its gains trained, and nothing else.

        Warm-ups say little of the steady gain, which may be unstable. No descent finds its way
        out of that, so this one starts from the best of several shares of it.
        """
        parts = [(share, windows.errors(self.padded)) for share, windows in blend]

        def misfit(learner: "Learner") -> float:
            squares = np.array([_mean_square(errors, learner.padded) for _, errors in parts])
            return float(np.nan_to_num(np.log(squares) @ [s for s, _ in parts], nan=np.inf))

        used = {name: mask & (name in _OBSERVER) for name, mask in self._used().items()}
        *_, tuned = min(self.calmed(), key=misfit)._descend(blend, used, iterations, stop)
        return replace(self, padded=tuned.padded)

    def calmed(self) -> Iterator["Learner"]:
        """This learner, then with ever less steady gain; the first measurement keeps its own."""
        architecture, old = self.padded
        for share in _CALM_SHARES:
            K_start = old["K_start"].copy()
            K_start[:, -architecture.outputs :] += (1 - share) * old["K"]
            new = {"K": share * old["K"], "K_h": share * old["K_h"], "K_start": K_start}
            yield replace(self, padded=Network(architecture, old | new))

    def variance(self, windows: Windows, probe: RecordTable) -> float:
        """How loosely `windows` pin down the outputs on the same windows of `probe`.

        This is the variance of those outputs under the Laplace approximation, times the number of
        independent samples: the mean square times about `size`, if the probe holds nothing new.
        """
        flat, errors = FlatWeights(self.padded.architecture.shapes), windows.errors(self.padded)
        prior, w = self._prior(flat, self._used(), windows), flat.pack(self.padded.weights)
        probed = windows._replace(table=probe).errors(self.padded)(w, prior.free).JtJ
        try:
            leverage = abs(np.linalg.solve(quadratic(errors, prior, w)[0], probed).trace())
        except np.linalg.LinAlgError:
            return np.inf
        return float(np.nan_to_num(leverage * errors(w, prior.free[:0]).rtr, nan=np.inf))

    def _descend(
        self, blend: Blend, used: dict[str, np.ndarray], iterations: int, stop: Callable[[], bool]
    ) -> Iterator["Learner"]:
        """Ends early once progress is negligible."""
        yield self
        if stop():
            return
        architecture, costs = self.padded.architecture, list[float]()
        flat = FlatWeights(architecture.shapes)
        damping = min(max(self.damping, 1e-8) * 10, _FRESH_DAMPING)
        start, prior = flat.pack(self.padded.weights), self._prior(flat, used, blend[0][1])
        for step in islice(
            descend(_blended(blend, self.padded), prior, start, damping), iterations
        ):
            yield replace(
                self, padded=Network(architecture, flat.unpack(step.weights)), cost=step.cost,
                mean_square=step.mean_square, damping=step.damping,
            )  # fmt: skip
            costs.append(step.cost)
            if stop() or (len(costs) > _PATIENCE and costs[-_PATIENCE] - step.cost < _NEGLIGIBLE):
                return

    def _prior(self, flat: FlatWeights, used: dict[str, np.ndarray], windows: Windows) -> Prior:
        # The rate under an integrator is seen only in small differences, which takes high gains.
        gain = 3 * (self.step**2 if self.form.poles == "integrating" else 1)
        stiffness = dict.fromkeys(flat.shapes, 0.1) | dict.fromkeys(_UNITS, 1.0)
        stiffness |= dict.fromkeys(_OBSERVER, gain) | {"W_x": self.form.sharpness**-2}
        stiffness |= {name: stiffness[name] / self.step**2 for name in _STATE_EQUATION}
        order = self.form.order
        bounded = slice({"stable": 0, "integrating": 1, "unstable": order}[self.form.poles], order)
        return Prior(
            np.flatnonzero(flat.pack(used)),
            flat.pack(self.centre),
            flat.pack(stiffness) * self.form.caution / windows.samples,
            flat.unpack(np.arange(flat.size))["A"][bounded, bounded],
        )
