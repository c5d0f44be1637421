"""A model run one sample at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.cpu.runner import CpuRunner
from ..data.dataset import as_signal


class Stepper:
    """Made by `Model.stepper`. It gives the rows of `Model.predict`, one call each.

    Attributes
    ----------
    state : ndarray
        The model's state vectors end to end, whitened. It may be read, saved and written back.
    """

    def __init__(
        self,
        runner: CpuRunner,
        names: tuple[tuple[str, ...], tuple[str, ...]],
        trusted_inputs: np.ndarray,
        check_inputs: Callable[[np.ndarray], None],
    ) -> None:
        self._runner, self._names, self._check_inputs = runner, names, check_inputs
        self._state = np.zeros(runner.state_size)
        self._u = np.zeros(len(names[0]))
        self._y, self._y_hat = np.zeros((2, len(names[1])))
        self._low, self._high = trusted_inputs.tolist()
        self._scratch = runner.scratch()
        self._step = runner.bind_step(self._scratch, self._state, self._u, self._y, self._y_hat)

    @property
    def state(self) -> np.ndarray:
        return self._state

    @state.setter
    def state(self, values: np.ndarray) -> None:
        self._state[:] = values

    def __deepcopy__(self, memo: Any) -> "Stepper":
        # The compiled step holds the addresses of this stepper's own arrays.
        trusted = np.array([self._low, self._high])
        twin = Stepper(self._runner, self._names, trusted, self._check_inputs)
        twin.state = self.state
        return twin

    def reset(self) -> None:
        """Forget all samples."""
        self._state[:] = 0

    def step(self, u: Any = (), y: Any = None) -> np.ndarray:
        """Predict this sample's outputs, then advance to the next sample.

        With `y`, the state is corrected by it after the prediction is made. Without, or where it
        is NaN, the model runs free. A refused sample leaves the state as it was.
        """
        self._take(self._u, u, "u", 0)
        for low, value, high in zip(self._low, self._u.tolist(), self._high, strict=False):
            if not low <= value <= high:
                self._check_inputs(as_signal(self._u[None], "u", self._names[0]))
                break
        if y is None:
            self._y.fill(np.nan)
        else:
            self._take(self._y, y, "y", 1)
            if np.inf in map(abs, self._y.tolist()):
                as_signal(self._y[None], "y", self._names[1], missing=True)
        self._step()
        return self._y_hat.copy()

    def _take(self, buffer: np.ndarray, values: Any, what: str, side: int) -> None:
        if type(values) not in (float, int, np.float64, np.ndarray, list, tuple) and len(buffer):
            values = as_signal(as_row(values), what, self._names[side], missing=True)[0]
        size = len(values) if isinstance(values, list | tuple) else getattr(values, "size", 1)
        if size != len(buffer) and not (values is None and not len(buffer)):
            raise ValueError(
                f"{what} has {size} values; expected {len(buffer)}: {', '.join(self._names[side])}"
            )
        buffer[:] = values


def as_row(values: Any) -> Any:
    """One sample as a record; a pandas row keeps its names."""
    return values.to_frame().T if hasattr(values, "to_frame") else np.reshape(values, (1, -1))
