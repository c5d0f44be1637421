"""The paper's training loop in PyTorch. The feedback of predictions rules out `nn.RNN`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..answers import GRU, LSTM, gates_of, trained
from ..worker import Arrays, Work, fastest

torch.set_num_threads(1)
torch.set_flush_denormal(True)


def _window(
    p: dict[str, Tensor], s: Tensor, u: Tensor, y: Tensor, fed: Tensor
) -> tuple[Tensor, Tensor]:
    """The final state and all predictions. Signals are (steps, windows, rows)."""
    W_s, W_y, W_h, C = p["W_s"].T, p["W_y"].T, p["W_h"].T, p["C"].T
    drives = torch.nn.functional.linear(u, p["W_u"], p["b_s"])
    predictions = []
    for drive, y_t, fed_t in zip(drives.unbind(), y.unbind(), fed.unbind()):  # noqa: B905
        y_hat = torch.addmm(p["d"], torch.addmm(p["b_h"], s, W_h).tanh_(), C)
        s = torch.addmm(drive, s, W_s).addmm_(torch.where(fed_t, y_t, y_hat), W_y).tanh_()
        predictions.append(y_hat)
    return s, torch.stack(predictions)


def _gru_window(
    p: dict[str, Tensor], s: Tensor, u: Tensor, y: Tensor, fed: Tensor
) -> tuple[Tensor, Tensor]:
    size = s.shape[1]
    W_s, W_n = p["W_s"].T.split([2 * size, size], 1)
    W_y, W_h, C = p["W_y"].T, p["W_h"].T, p["C"].T
    drives = torch.nn.functional.linear(u, p["W_u"], p["b_s"])
    predictions = []
    for drive, y_t, fed_t in zip(drives.unbind(), y.unbind(), fed.unbind()):  # noqa: B905
        y_hat = torch.addmm(p["d"], torch.addmm(p["b_h"], s, W_h).tanh_(), C)
        driven = torch.addmm(drive, torch.where(fed_t, y_t, y_hat), W_y)
        for_gates, for_new = driven.split([2 * size, size], 1)
        reset, update = torch.addmm(for_gates, s, W_s).sigmoid_().chunk(2, 1)
        s = torch.lerp(torch.addmm(for_new, reset * s, W_n).tanh_(), s, update)
        predictions.append(y_hat)
    return s, torch.stack(predictions)


def _lstm_window(
    p: dict[str, Tensor], states: Tensor, u: Tensor, y: Tensor, fed: Tensor
) -> tuple[Tensor, Tensor]:
    s, cell = states.chunk(2, 1)
    size = s.shape[1]
    W_s, W_y, W_h, C = p["W_s"].T, p["W_y"].T, p["W_h"].T, p["C"].T
    remember = (torch.arange(4 * size) // size == 1).float()
    drives = torch.nn.functional.linear(u, p["W_u"], p["b_s"] + remember)
    predictions = []
    for drive, y_t, fed_t in zip(drives.unbind(), y.unbind(), fed.unbind()):  # noqa: B905
        y_hat = torch.addmm(p["d"], torch.addmm(p["b_h"], s, W_h).tanh_(), C)
        driven = torch.addmm(drive, s, W_s).addmm_(torch.where(fed_t, y_t, y_hat), W_y)
        gates, new = driven.split([3 * size, size], 1)
        admit, forget, emit = gates.sigmoid().chunk(3, 1)
        cell = torch.addcmul(forget * cell, admit, new.tanh())
        s = emit * cell.tanh()
        predictions.append(y_hat)
    return torch.cat([s, cell], 1), torch.stack(predictions)


def _stacked(p: dict[str, Tensor]) -> dict[str, Tensor]:
    """With the gates' weights in one."""
    names = ("W_s", "W_u", "W_y", "b_s") if (gates := gates_of(p)) else ()
    return p | {name: torch.cat([p[f"{name}_{gate}"] for gate in gates]) for name in names}


_WINDOWS = {"": _window, GRU: _gru_window, LSTM: _lstm_window}
_FORMS: dict[str, Callable[[Any], Any]] = {
    "eager": lambda function: function,
    "TorchScript": torch.jit.script,
    "torch.compile": torch.compile,
}


def train(**problem: Any) -> Work:
    """The faster of the forms that need no C++ compiler."""

    def build(form: str) -> Work:
        return _training(form, **problem)

    return build(fastest(["eager", "TorchScript"], build))


def train_compiled(**problem: Any) -> Work:
    return _training("torch.compile", **problem)


def _training(
    form: str, rows: np.ndarray, plan: np.ndarray, starts: np.ndarray, carry: np.ndarray,
    rate: np.ndarray, epsilon: np.ndarray, steps: int, **weights: np.ndarray,
) -> Work:  # fmt: skip
    window = _FORMS[form](_WINDOWS[gates_of(weights)])
    p = {name: torch.tensor(value, requires_grad=True) for name, value in weights.items()}
    squares = [torch.zeros_like(value) for value in p.values()]
    states = torch.zeros(
        carry.shape[1], len(weights["W_h"]) * (2 if gates_of(weights) == LSTM else 1)
    )
    tables = torch.from_numpy(rows), torch.from_numpy(plan)
    firsts, carried, offsets = (
        torch.from_numpy(starts),
        torch.from_numpy(carry),
        torch.arange(steps),
    )

    def update(i: int) -> float:
        data, draws = (table[firsts[i, k] + offsets[:, None]] for k, table in enumerate(tables))
        (u, y), (coin, scored) = data.tensor_split([-len(p["d"])], 2), draws.split(1, 2)
        observed, y = ~y.isnan(), y.nan_to_num()
        fed = observed & (coin < float(epsilon[i]))
        s, y_hat = window(_stacked(p), states * carried[i, :, None], u, y, fed)
        loss = (scored * observed * (y_hat - y)).square().mean()
        _rmsprop(list(p.values()), loss, squares, float(rate[i]))
        states.copy_(s.detach())
        return loss.item()

    def run() -> Arrays:
        losses = [update(i) for i in range(len(rate))]
        return trained(losses, weights, {name: value.detach() for name, value in p.items()})

    return Work(run, form)


def _rmsprop(weights: list[Tensor], loss: Tensor, squares: list[Tensor], rate: float) -> None:
    """As `torch.optim.RMSprop(foreach=True)`, but with the small constant under the root."""
    gradients = torch.autograd.grad(loss, weights)
    with torch.no_grad():
        torch._foreach_mul_(squares, 0.9)
        torch._foreach_addcmul_(squares, gradients, gradients, 0.1)
        roots = torch._foreach_sqrt(torch._foreach_add(squares, 1e-6))
        torch._foreach_addcdiv_(weights, gradients, roots, -rate)
