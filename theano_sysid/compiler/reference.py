"""The same graphs through plain `aesara.function`: slow, and the yardstick of every kernel."""

from functools import cache
from typing import Any

import numpy as np

from ..graphs.loop import Loop
from ..graphs.symbolic import aesara, at, building, function
from ..graphs.updates import Rule
from .runner import Runner
from .trainer import Trainer


def _function(loop: Loop, more_inputs: list[Any], outputs: list[Any]) -> Any:
    inputs = [
        *loop.weights.values(), *loop.sequences.values(), *loop.initial_states,
        *loop.scalars.values(), *more_inputs,
    ]  # fmt: skip
    return function(inputs, outputs)


@cache
def forward_function(loop: Loop) -> Any:
    """(weights, sequences, initial states, scalars) -> (output, states after each step)."""
    return _function(loop, [], [loop.output, *loop.states])


@cache
@building()
def update_function(loop: Loop, rule: Rule) -> Any:
    """(weights, sequences, initial states, scalars, rate, slots)
    -> (loss, final states, flat weights, slots).
    """
    loss, weights = loop.output.mean(), list(loop.weights.values())
    grads = aesara.grad(loss, weights, disconnected_inputs="ignore")
    gradient = at.concatenate(
        [
            (at.zeros_like(grad) if name in loop.fixed else grad).ravel()
            for name, grad in zip(loop.weights, grads, strict=True)
        ]
    )
    rate = at.scalar("rate", dtype=loop.dtype)
    slots = [at.vector(slot, dtype=loop.dtype) for slot in rule.slots]
    updated = rule.step(rate, at.concatenate([w.ravel() for w in weights]), gradient, *slots)
    return _function(loop, [rate, *slots], [loss, *(s[-1] for s in loop.states), *updated])


def _split(values: np.ndarray, sizes: Any, axis: int) -> list[np.ndarray]:
    return np.split(values, np.cumsum(list(sizes))[:-1], axis) if sizes else []


class AesaraRunner(Runner):
    def _run(
        self, states: np.ndarray, sequences: list[np.ndarray], out: np.ndarray,
        path: np.ndarray | None,
    ) -> None:  # fmt: skip
        loop = self.loop
        output, *trajectories = forward_function(loop)(
            *(np.asarray(self.weights[name], loop.dtype) for name in loop.weights),
            *(values.transpose(1, 2, 0) for values in sequences),
            *_split(states.T, loop.state_sizes, 0),
        )
        out[:] = output.transpose(2, 0, 1)
        if trajectories:
            after = np.concatenate(trajectories, 1).transpose(2, 0, 1)
            if path is not None:
                path[:, 0], path[:, 1:] = states, after[:, :-1]
            states[:] = after[:, -1]


class AesaraTrainer(Trainer):
    def _prepare(self, start: np.ndarray) -> None:
        self._values = start
        self._states = [
            [np.zeros((rows, self.batch), self.loop.dtype) for rows in self.loop.state_sizes]
            for _ in start
        ]

    def _advance(self, starts: np.ndarray, carry: np.ndarray, schedule: np.ndarray) -> np.ndarray:
        update = update_function(self.loop, self.rule)
        losses = np.empty(starts.shape[:2], self.loop.dtype)
        for m, i in np.ndindex(losses.shape):
            (flat, *slots), (rate, *scalars) = self._values[m], schedule[i]
            states = [np.where(carry[m, i], state, 0) for state in self._states[m]]
            losses[m, i], *results = update(
                *self.flat.unpack(flat).values(), *self._windows(starts[m, i]), *states,
                *scalars, rate, *slots,
            )  # fmt: skip
            self._states[m], self._values[m] = results[: len(states)], results[len(states) :]
        return losses

    def _windows(self, starts: np.ndarray) -> list[np.ndarray]:
        steps, sequences = np.arange(self.steps)[:, None], []
        for table, rows, stream in zip(self.tables, starts, self.loop.streams, strict=True):
            sequences += _split(table[rows + steps].transpose(0, 2, 1), stream.values(), 1)
        return sequences

    def _flat_weights(self) -> np.ndarray:
        return self._values[:, 0]
