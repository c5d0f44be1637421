"""jax-sysid's residual network: a linear fit, then Adam, then L-BFGS, with starts on every core."""

from contextlib import suppress
from functools import partial
from typing import Any
from unittest.mock import patch

import jax
import numpy as np
from jax_sysid.models import Model
from jax_sysid.utils import standard_scale, unscale
from joblib import Parallel, cpu_count, delayed

from ..accuracy.exam import Exam
from ..worker import Arrays
from .checkpoints import Checkpoint, Checkpoints, best_over_time
from .settings import Residual, settings_for

_LINEAR_STEPS = 300
_ADAM_RATE = 1e-3
_LBFGS_MEMORY = 50


class _TimeIsUp(Exception):
    pass


def sit(seed: int, seconds: float, **arrays: Any) -> Arrays:
    exam = Exam(**arrays)
    held_out, _, settings = settings_for(exam)
    (u, u_mean, u_gain), (y, y_mean, y_gain) = map(scaled, exam.records)
    # One start cannot use a second core, so they run side by side, as in `parallel_fit`.
    cores = cpu_count()
    kept = Parallel(cores)(
        delayed(train)(u, y, held_out, settings, [seed, core], seconds) for core in range(cores)
    )
    model = _model(u, y, settings)

    def simulate(weights: list[np.ndarray], u: np.ndarray, first_y: np.ndarray) -> np.ndarray:
        model.init(weights)
        u, first_y = (u - u_mean) * u_gain, (first_y - y_mean) * y_gain
        state = model.learn_x0(
            u[: len(first_y)], first_y, verbosity=False,
            LBFGS_refinement=True, LBFGS_rho_x0=settings.penalty,
        )  # fmt: skip
        return unscale(np.array(model.predict(state, u)[0]), y_mean, y_gain)

    return exam.answer(simulate, best_over_time([one for core in kept for one in core]))


def scaled(records: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    _, mean, gain = standard_scale(np.concatenate(records))
    return [(record - mean) * gain for record in records], mean, gain


def train(
    u: list[np.ndarray],
    y: list[np.ndarray],
    held_out: slice,
    settings: Residual,
    seed: list[int],
    seconds: float,
) -> list[Checkpoint]:
    """Make one start after another until the time is up."""
    random = np.random.default_rng(seed)
    # A stretch at the end is cut off; one inside is run through, but not scored.
    end, skipped = (None, held_out) if held_out.stop else (held_out.start, slice(0))
    held_out_loss = jax.jit(partial(_held_out_loss, u, y, held_out, settings))

    def judge(unknowns: list[Any]) -> tuple[float, Any]:
        weights, states = unknowns[: -len(u)], unknowns[-len(u) :]
        return float(held_out_loss(weights, states)), list(map(np.array, weights))

    def watch(unknowns: list[Any]) -> None:
        if checkpoints.share_spent >= 1:
            checkpoints.check(unknowns)
            raise _TimeIsUp
        checkpoints.check_if_due(unknowns)

    def fit(weights: list[Any], states: Any, adam_steps: int, lbfgs_steps: int) -> Model:
        model = _model(u, y, settings)
        model.output_loss = lambda y_hat, y: (
            (y_hat - y)[np.delete(np.arange(len(y)), skipped)] ** 2
        ).mean()
        model.init(weights, states)
        model.optimization(_ADAM_RATE, adam_steps, lbfgs_steps, iprint=-1, memory=_LBFGS_MEMORY)
        model.fit([record[:end] for record in y], [record[:end] for record in u])
        return model

    checkpoints = Checkpoints(seconds, judge)
    # `fit` has no time limit and no callback, so ours takes the place of its progress bar.
    with patch("jax_sysid._model.lbfgs_callback", lambda *_: (watch, None)), suppress(_TimeIsUp):
        while checkpoints.share_spent < 1 or not checkpoints.kept:
            matrices, networks = _start(random, settings, u[0].shape[1], y[0].shape[1])
            linear = fit(matrices, None, 0, _LINEAR_STEPS)
            model = fit(
                [*linear.params, *networks], linear.x0, settings.adam_steps, settings.lbfgs_steps
            )
            checkpoints.check([*model.params, *np.reshape(model.x0, (len(u), -1))])
    return checkpoints.kept


def _start(random: np.random.Generator, settings: Residual, nu: int, ny: int) -> tuple[list, list]:
    """The linear part, and networks that hardly disturb it at first."""
    nx, units, normal = settings.states, settings.units, partial(random.normal, 0)

    def network(inputs: int, outputs: int) -> list[Any]:
        hidden = [normal(0.5 / inputs**0.5, (units, inputs)), normal(0.3, units)]
        return [*hidden, normal(1e-3, (outputs, units)), np.zeros(outputs)]

    matrices = [0.5 * np.eye(nx), normal(0.1, (nx, nu)), normal(0.1, (ny, nx)), np.zeros((ny, nu))]
    return matrices, [*network(nx + nu, nx), *network(nx, ny)]


def _network(z: Any, weights: list[Any]) -> Any:
    if not weights:
        return 0
    W, b, V, c = weights
    return V @ jax.numpy.tanh(W @ z + b) + c


def _next_state(x: Any, u: Any, params: list[Any], step: float) -> Any:
    A, B = params[:2]
    return (1 - step) * x + step * (A @ x + B @ u + _network(jax.numpy.hstack([x, u]), params[4:8]))


def _output(x: Any, u: Any, params: list[Any]) -> Any:
    C, D = params[2:4]
    return C @ x + D @ u + _network(x, params[8:])


def _model(u: list[np.ndarray], y: list[np.ndarray], settings: Residual) -> Model:
    next_state = partial(_next_state, step=settings.step)
    model = Model(settings.states, y[0].shape[1], u[0].shape[1], next_state, _output)
    model.loss(rho_x0=settings.penalty, rho_th=settings.penalty)
    return model


def _held_out_loss(
    u: list[np.ndarray],
    y: list[np.ndarray],
    held_out: slice,
    settings: Residual,
    weights: list[Any],
    states: list[Any],
) -> Any:
    """The free run goes on from the fitted samples into those held out, so it needs no state."""
    model = _model(u, y, settings)
    model.params = weights
    records = zip(states, u, y, strict=True)
    return sum(((model.predict(x, a)[0] - b)[held_out] ** 2).mean() for x, a, b in records)
