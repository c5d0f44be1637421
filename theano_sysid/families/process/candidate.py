"""A process model in training, and the linear model that it comes to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...compiler.cpu.runner import CpuRunner
from ...graphs.architecture import Network
from ...graphs.losses import prediction_loop
from ...optimise.jackknife import linear_share
from ...optimise.networks import blank
from ...optimise.samples import Samples
from ..family import Inputs, Problem
from ..parametric import FLAT, BoundedCandidate, scale_of
from ..physical.candidate import plain_network
from ..statespace import Candidate
from .equations import PATH_PARAMETERS, process_equations
from .path import Path

# In samples, and in lengths of the longest record.
_SHORTEST_LAG, _LONGEST_LAG = 0.05, 10


class Taps(Inputs):
    """Two columns for each path: its input after the whole samples of dead time, and one later."""

    @property
    def sources(self) -> np.ndarray:
        return np.arange(len(self.delays)) // 2 % self.raw.u.shape[1]

    def apply(self, samples: Samples) -> Samples:
        return Samples(samples.u[:, self.sources], samples.y, samples.bounds).delayed(self.delays)


@dataclass(frozen=True, eq=False, kw_only=True)
class ProcessCandidate(BoundedCandidate):
    forms: tuple
    keeps_offsets: bool

    @classmethod
    def of(
        cls,
        problem: Problem,
        paths: Sequence[Path],
        offsets: np.ndarray,
        most_delay: int | None,
        keeps_offsets: bool = False,
    ) -> "ProcessCandidate":
        """With `most_delay`, a fraction may run past its sample: the response is extrapolated."""
        samples, known = problem.samples, problem.known
        inputs, outputs = samples.u.shape[1], samples.y.shape[1]
        if known.delay:
            paths = [p._replace(delay=known.delay[i % inputs]) for i, p in enumerate(paths)]
        rows, drifting = [], set()
        for i, path in enumerate(paths):
            free = path.free - ({"fraction"} if known.delay else set())
            # One input level stands for all of an output's drift; at rest it is the first.
            if path.integrates and i // inputs not in drifting and not problem.at_rest:
                free |= {"rest"}
            drifting |= {i // inputs} if path.integrates else set()
            whole, lags = int(path.delay), (_SHORTEST_LAG, _LONGEST_LAG * samples.longest)
            fraction = (0, 1) if most_delay is None else (-whole, most_delay - whole)
            limits = {"lag": lags, "lag_2": lags, "fraction": fraction}
            for name in PATH_PARAMETERS:
                low, high = limits[name] if name in free & limits.keys() else (-np.inf, np.inf)
                value = np.clip(float(path.values()[name]), low, high)
                # A dead time matters on the scale of the lag behind it.
                sizes = {"gain": abs(path.gain), "lag": value, "lag_2": value, "fraction": path.lag}
                rows.append((value, sizes.get(name) or 1, name in free, low, high))
        # An integrator's first state serves as the offset.
        moves = [j not in drifting and not keeps_offsets for j in range(outputs)]
        rows += [(each, 1, moves[j], -np.inf, np.inf) for j, each in enumerate(offsets)]
        value, scale, is_free, low, high = np.transpose(rows)
        scale = scale_of(scale)
        traced = process_equations(inputs, outputs)
        network = plain_network(traced, 0, theta=value / scale, theta_scale=scale)
        delays = tuple(int(path.delay) + later for path in paths for later in (0, 1))
        return cls(
            network, {"theta": FLAT * is_free}, {"theta": value / scale},
            Taps(samples, delays, np.zeros((0, len(delays)))),
            "Box–Jenkins" if problem.feedback or drifting else "output error", "stable",
            "rest" if problem.at_rest and not drifting else "free",
            bounds={"theta": np.array([low, high]) / scale}, forms=tuple(p.form for p in paths),
            keeps_offsets=keeps_offsets,
        )  # fmt: skip

    @property
    def offsets(self) -> np.ndarray:
        return self.values[len(self.forms) * len(PATH_PARAMETERS) :]

    @property
    def paths(self) -> list[Path]:
        rows = self.values[: -len(self.offsets)].reshape(len(self.forms), -1).tolist()
        return [
            Path(form, gain, lag, lag_2, whole + fraction, rest)
            for form, (gain, lag, lag_2, fraction, rest, *_), whole in zip(
                self.forms, rows, self.inputs.delays[::2], strict=True
            )
        ]

    def place(self, path: int, name: str) -> int:
        """Of a path's parameter, in theta."""
        return path * len(PATH_PARAMETERS) + PATH_PARAMETERS.index(name)

    def as_linear(self) -> Candidate:
        """The same model as matrices, without the states that are idle."""
        used = np.flatnonzero([k < path.order for path in self.paths for k in range(2)])
        # A model needs a state, even if no input has an effect.
        used = used if len(used) else np.zeros(1, int)
        linear = Candidate(
            self._matrices(self.w, used), dict.fromkeys("ABbCd", 1.0), {}, self.inputs, self.loss,
            "integrating" if any(path.integrates for path in self.paths) else "stable", self.start,
            windows=self.windows, x0=self.x0[:, used],
        )  # fmt: skip
        shifts = []
        for shift in self.shifts:
            share = 1e3 * linear_share(shift)
            moved = linear.pack(self._matrices(self.w + share * shift, used).weights)
            shifts.append((moved - linear.w) / share)
        return replace(linear, shifts=shifts)

    def _matrices(self, w: np.ndarray, used: np.ndarray) -> Network:
        """Read off one step from zero, and one from each unit state and input."""
        architecture, n = self.large.architecture, len(used)
        runner = CpuRunner(prediction_loop(architecture, "float64"), self.flat.unpack(w))
        points = np.eye(n + architecture.inputs + 1)
        states = np.zeros((len(points), runner.state_size))
        states[:, used] = points[:, :n]
        unmeasured = np.full((len(points), 1, architecture.outputs), np.nan)
        run = runner.run(points[:, None, n:-1], unmeasured, states=states)
        network = blank(architecture.inputs, architecture.outputs, n, 0)
        for (on_x, on_u, constant), values in (
            ("ABb", run.final_states[:, used]),
            ("CDd", run.output[:, 0]),
        ):
            slopes = (values[:-1] - values[-1]).T
            network.weights.update({on_x: slopes[:, :n], on_u: slopes[:, n:], constant: values[-1]})
        return network
