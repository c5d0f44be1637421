"""deepSI's SUBNET, trained by its own `fit` until the time is up."""

import copy
import math
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import deepSI as dsi
import numpy as np
import torch
from deepSI.fitting import compute_NMSE

from ..accuracy.exam import Exam
from ..worker import Arrays
from .checkpoints import Checkpoint, Checkpoints, best_over_time
from .settings import Subnet, settings_for

# Held-out stretches are simulated side by side, which leaves more time for training.
_LONGEST_STRETCH = 1000


def sit(seed: int, seconds: float, **arrays: Any) -> Arrays:
    exam = Exam(**arrays)
    kept, diverged = train(exam, seed, seconds)
    return {**exam.answer(_simulate, best_over_time(kept)), "diverged": diverged}


def train(exam: Exam, seed: int, seconds: float) -> tuple[list[Checkpoint], bool]:
    """The checkpoints, and whether training ended because its loss became NaN."""
    held_out, settings, _ = settings_for(exam)
    fitted, held = _split(exam, held_out, settings.look_back)
    torch.manual_seed(seed)
    model = _model(fitted, settings)
    optimizer = torch.optim.Adam(model.parameters())
    arrays, starts = model.create_arrays(held, T="sim")
    held_arrays = [array[starts] for array in arrays]

    @torch.no_grad()
    def judge(model: Any) -> tuple[float, Any]:
        return compute_NMSE(model, *held_arrays).item(), copy.deepcopy(model)

    def timed_loss(model: Any, *batch: torch.Tensor) -> torch.Tensor:
        checkpoints.check_if_due(model)
        if (spent := checkpoints.share_spent) >= 1:
            raise KeyboardInterrupt  # deepSI's way to stop early
        optimizer.param_groups[0]["lr"] = (
            settings.learning_rate * math.cos(spent * math.pi / 2) ** 2
        )
        return compute_NMSE(model, *batch)

    checkpoints = Checkpoints(seconds, judge)
    # deepSI would leave its pickles in the user's home folder.
    with TemporaryDirectory() as folder, patch("deepSI.fitting.get_checkpoint_dir", lambda: folder):
        try:
            result = dsi.fit(
                model, fitted, held, n_its=10**9, T=settings.window, batch_size=settings.batch,
                val_freq=10**9, optimizer=optimizer, loss_fun=timed_loss,
            )  # fmt: skip
            checkpoints.check(result["last_model"])
        except ValueError as error:
            if "NaN" not in str(error):
                raise
            return checkpoints.kept, True
    return checkpoints.kept, False


def _record(u: np.ndarray, y: np.ndarray) -> Any:
    return dsi.Input_output_data(u=u.copy("C"), y=y.copy("C"), sampling_time=1.0)


def _split(exam: Exam, held_out: slice, look_back: int) -> tuple[list[Any], list[Any]]:
    fitted, held = [], []
    for u, y in zip(*exam.records, strict=True):
        start, stop, _ = held_out.indices(len(u))
        length = min(stop - start, _LONGEST_STRETCH)
        fitted += [_record(u[a:b], y[a:b]) for a, b in [(0, start), (stop, len(u))] if a < b]
        for t in range(start, stop - length + 1, length):
            held.append(_record(u[t - look_back : t + length], y[t - look_back : t + length]))
    return fitted, held


def _model(fitted: list[Any], settings: Subnet) -> Any:
    nu, ny, norm = dsi.get_nu_ny_and_auto_norm(fitted)
    nx, past = settings.states, settings.look_back

    def network(inputs: Any, outputs: int) -> Any:
        return dsi.MLP_res_net(inputs, outputs, n_hidden_nodes=settings.units)

    f = network([nx, nu], nx)
    encoder = norm.encoder(network([(past, nu), (past, ny)], nx))
    if settings.tau is None:
        h = norm.h(network([nx, nu], ny))
        return dsi.SUBNET(nu, ny, norm, nx, past, past, norm.f(f), h, encoder, feedthrough=True)
    h = norm.h(network(nx, ny))
    # Euler's rule evaluates the network once a sample, and the default Runge–Kutta four times.
    f, euler = norm.f_CT(f, settings.tau), dsi.networks.euler_integrator
    return dsi.SUBNET_CT(nu, ny, norm, nx, past, past, f, h, encoder, euler)


@torch.inference_mode()
def _simulate(model: Any, u: np.ndarray, first_y: np.ndarray) -> np.ndarray:
    """The encoder reads the last of the outputs that the rule allows."""
    y = np.full((len(u), first_y.shape[1]), np.nan)
    y[: len(first_y)] = first_y
    start = len(first_y) - model.na
    y[start:] = model.simulate(_record(u[start:], y[start:])).y
    return y
