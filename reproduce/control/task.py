"""The swing-up task: its cost, its trials, and what counts as success."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from theano_sysid import MPC, Model
from theano_sysid.control.horizon import ShortHorizonError
from theano_sysid.control.mpc import SolveWarning

from ..systems.cart_pole import MAX_FORCE, TRACK, advance, measure, state_at
from .results import BALANCED_SAMPLES, SAMPLES, UPRIGHT

# Nothing was developed on the seeds from here up, which give the scores.
FIRST_SEED = 5000
# Chosen on seeds from 1000 to 1100, and the same for every model.
CONTROLLER: dict[str, Any] = {
    "horizon": 50,
    "bounds": (-MAX_FORCE, MAX_FORCE),
    # The end of the track, less room to stop in.
    "output_bounds": ((-1.8, -np.inf, -np.inf), (1.8, np.inf, np.inf)),
    "output_weight": (0.3, 1.0, 1.0),
    "terminal_weight": (10.0, 40.0, 40.0),
    "input_weight": 0.01,
    "change_weight": 0.01,
    # Its Kalman filter also holds a learned observer steady on runs longer than the records.
    "disturbance_rate": 0.005,
    "tolerance": 1e-4,
    "max_iterations": 10,
}
REFERENCE = (0.0, 0.0, 1.0)
# The controller only watches at first, so that its state has settled when it acts.
WATCHED_SAMPLES = 10
# How far position, angle, speed and spin may start from hanging at rest in the middle.
_START = np.array([0.5, 0.1, 0.1, 0.1])


class Trial(NamedTuple):
    """True position and angle, and the force, each (SAMPLES,); NaN once the cart is off track."""

    position: np.ndarray
    angle: np.ndarray
    force: np.ndarray

    @property
    def succeeded(self) -> bool:
        upright = np.abs(self.angle[-BALANCED_SAMPLES:]) <= UPRIGHT
        return bool(upright.all() and (np.abs(self.position) <= TRACK).all())


def run_trial(model: Model, seed: int) -> Trial:
    """Control the true plant from hanging. The controller gets noisy measurements alone."""
    rng = np.random.default_rng([1, seed])
    state = state_at(*(rng.uniform(-_START, _START) + np.array([0, np.pi, 0, 0])))
    trial, watched, force = Trial(*np.full((3, SAMPLES), np.nan)), [], 0.0
    try:
        controller = MPC(model, **CONTROLLER)
    except ShortHorizonError:  # With this model nothing is tried, and the pole hangs.
        controller = None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SolveWarning)  # The next sample goes on from this plan.
        for t in range(SAMPLES):
            y = measure(state, rng)
            if t < WATCHED_SAMPLES or controller is None:
                watched.append(y)
            else:
                if t == WATCHED_SAMPLES:
                    controller.reset(np.zeros(t), np.array(watched))
                (force,) = controller.step(y, REFERENCE)
            trial.position[t], trial.angle[t] = state[0], np.arctan2(state[1], state[2])
            trial.force[t] = force
            if abs(state[0]) > TRACK:
                break
            state = advance(state, force)
    return trial
