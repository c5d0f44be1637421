"""How far a controller looks ahead, and at which samples it chooses inputs."""

from typing import NamedTuple

import numpy as np

from .blocks import block_ends
from .plant import Plant
from .regulator import Regulator, Weights

MAX_HORIZON, MAX_UNKNOWNS = 10_000, 2000
# The horizon that is chosen covers the plant's own settling, within these limits.
_SHORTEST, _LONGEST = 50, 500
_UNSETTLED = 0.05
# The solver's precision falls with the square of how far an unstable plant's response grows.
_MOST_GROWTH = 1e4
# A linear model's program is built only once, so it can have more moves.
_MOVES, _LINEAR_MOVES, _TAIL_MOVES = 50, 100, 15
# For a rate limit, an input's range is at most this many times its spread in the training data.
_WIDEST_RANGE = 4
# A loop with the user's own terminal weight may be this many times as slow as the best.
_SLOWEST = 10
# The most eager loop has this share of S. It is followed until this share of its cost is left,
# for at most so many ordinary settling times.
_EAGER, _RUNAWAY_LEFT, _RUNAWAY_TIMES = 1e-6, 1e-8, 3


class ShortHorizonError(ValueError):
    """A horizon at which the loop would not settle."""


class Timing(NamedTuple):
    """In samples.

    Attributes
    ----------
    dead_time
        The longest of any free input.
    settling
        Of the best loop, after the dead time.
    slewing
        What the slowest input needs to cross its range.
    open_loop
        Until the plant's step responses have settled.
    growth
        Until its response has grown too far for the solver.
    """

    dead_time: int
    settling: int
    slewing: int
    open_loop: int
    growth: int

    @property
    def needed(self) -> int:
        """Enough to see a change of reference through."""
        return min(self.dead_time + self.settling + self.slewing, MAX_HORIZON)

    @property
    def default_horizon(self) -> int:
        wanted = max(self.needed, self.dead_time + self.open_loop, _SHORTEST)
        return min(wanted, self.dead_time + self.growth, MAX_HORIZON)


class Schedule(NamedTuple):
    """The horizon, how far the controller would like to look, and the moves in the horizon."""

    horizon: int
    lookahead: int
    moves: int

    def times(self, plant: Plant, regulator: Regulator) -> np.ndarray:
        """The samples at which inputs are chosen, as far ahead as this linearisation allows."""
        horizon, lookahead, moves = self
        if plant.long_range:
            lookahead = min(lookahead, plant.dead_time + _growth_time(regulator))
        times = block_ends(min(horizon, lookahead), moves)
        if lookahead > horizon:
            tail_moves = max(_TAIL_MOVES, moves // 2 - len(times))
            times = np.r_[times, horizon + block_ends(lookahead - horizon, tail_moves)]
        if len(times) * len(plant.free) > MAX_UNKNOWNS:
            raise ValueError(
                f"{len(times)} moves of {len(plant.free)} inputs are past the limit of "
                f"{MAX_UNKNOWNS} unknowns; lower moves"
            )
        return times


@np.errstate(all="ignore")
def choose_schedule(
    plant: Plant, weights: Weights, terminal: np.ndarray | None, slewing: float,
    horizon: int | None, moves: int | None,
) -> Schedule:  # fmt: skip
    moves = moves or (_LINEAR_MOVES if plant.linear and horizon else _MOVES)
    found = timing(plant, weights, slewing)
    horizon = int(horizon or found.default_horizon)
    if terminal is None:
        return Schedule(horizon, max(horizon, found.needed), moves)
    if plant.long_range:
        _check_horizon(plant, weights, terminal, horizon)
    return Schedule(horizon, horizon, moves)


def slewing_time(bounds: np.ndarray, rates: np.ndarray, u_scale: np.ndarray) -> float:
    """The samples that the slowest input needs to cross its range."""
    ranges, slowest = np.minimum(bounds[1] - bounds[0], _WIDEST_RANGE * u_scale), np.abs(rates)
    return float(np.max(ranges / np.where(slowest > 0, slowest, np.inf)))


def timing(plant: Plant, weights: Weights, slewing: float) -> Timing:
    slewing = int(np.ceil(min(slewing, _LONGEST)))
    if not plant.long_range:
        settling, slewing = min(plant.dead_time, _SHORTEST), min(slewing, _SHORTEST)
        return Timing(plant.dead_time, settling, slewing, _SHORTEST, MAX_HORIZON)
    regulator = plant.regulator(weights, plant.rest)
    settling = _SHORTEST
    if (ordinary := regulator.settling_time(MAX_HORIZON)) is not None:
        # A plan can hold a wrong-way output at a bound with an input that runs away, but slowly
        # enough to last to its end. The most eager loop shows how long that can go on.
        eager = plant.regulator(Weights(weights.Q, 0 * weights.R, _EAGER * weights.S), plant.rest)
        most = _RUNAWAY_TIMES * ordinary
        settling = max(ordinary, eager.settling_time(most, _RUNAWAY_LEFT) or most)
    growth = _growth_time(regulator)
    travelled = np.cumsum(_impulse_response_sizes(regulator)[: min(growth, 4 * _LONGEST)])
    open_loop = min(int(np.searchsorted(travelled, (1 - _UNSETTLED) * travelled[-1])), _LONGEST)
    settling = min(settling, MAX_HORIZON if plant.linear else 3 * _LONGEST)
    return Timing(plant.dead_time, settling, slewing, open_loop, growth)


@np.errstate(all="ignore")
def _growth_time(regulator: Regulator) -> int:
    sizes = _impulse_response_sizes(regulator)
    early = max(sizes[: len(regulator.A) + 1].max(), 1.0)
    too_large = ~(sizes <= _MOST_GROWTH * early)
    return max(int(too_large.argmax()), 1) if too_large.any() else MAX_HORIZON


def _impulse_response_sizes(regulator: Regulator) -> np.ndarray:
    """The largest entry at each sample, to past `MAX_HORIZON`."""
    power, states = regulator.A, regulator.B.T
    while len(states) < MAX_HORIZON * regulator.B.shape[1]:
        power, states = power @ power, np.vstack([states, states @ power.T])
    outputs = np.r_[regulator.D.T, states @ regulator.C.T]
    return np.abs(outputs).reshape(-1, regulator.D.size).max(axis=1)


def _check_horizon(plant: Plant, weights: Weights, terminal: np.ndarray, horizon: int) -> None:
    """Refuse a horizon at which the loop, with this weight on its last output, would not settle."""
    regulator, dead_time = plant.regulator(weights, plant.rest), plant.dead_time
    settling = regulator.settling_time(MAX_HORIZON)
    if settling is None:
        return
    first, within = max(horizon - dead_time, 1), _SLOWEST * (settling + 1)
    horizons = range(first, min(first + within, MAX_HORIZON - dead_time + 1))
    least = regulator.least_horizon(weights.Q + terminal, horizons, within)
    if least is not None and least + dead_time > horizon:
        raise ShortHorizonError(
            f"with this terminal_weight, a horizon of {horizon} would not bring the plant to its "
            f"reference, or only very slowly; the least that would is {least + dead_time}. "
            "Without terminal_weight, any horizon works"
        )
