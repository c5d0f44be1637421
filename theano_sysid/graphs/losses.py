"""A model's step, scanned to predict records or to score windows of them."""

from functools import cache
from typing import Any

from .architecture import Architecture
from .loop import Loop, States, scan
from .symbolic import Tensor, at


def _observed(y: Tensor) -> tuple[Tensor, Tensor]:
    """`y` with zero in place of NaN, and the mask of what was measured."""
    missing = at.isnan(y)
    return at.switch(missing, 0, y), 1 - at.cast(missing, y.dtype)


def _scan_model(model: Architecture, body: Any, dtype: str, *streams: Any, **rest: Any) -> Loop:
    return scan(
        body,
        dtype=dtype,
        shapes=model.shapes,
        fixed=model.fixed,
        state_sizes=model.state_sizes,
        streams=[{"u": model.inputs, "y": model.outputs}, *streams],
        **rest,
    )


@cache
def prediction_loop(model: Architecture, dtype: str) -> Loop:
    """Predictions along a record: filtering where `y` is a number, a free run where it is NaN."""

    def body(p: Any, states: States, u: Tensor, y: Tensor) -> tuple[States, Tensor]:
        return model.step(p, states, u, *_observed(y))

    return _scan_model(model, body, dtype)


@cache
def window_loop(model: Architecture, dtype: str) -> Loop:
    """Squared prediction errors along a window under scheduled sampling.

    A step is fed its measurement where ``coin < epsilon`` and its own prediction elsewhere.
    Its error is multiplied by `scored`, and is zero where nothing was measured.
    """

    def body(
        p: Any, states: States, u: Tensor, y: Tensor, coin: Tensor, scored: Tensor
    ) -> tuple[States, Tensor]:
        y, observed = _observed(y)
        states, y_hat = model.step(p, states, u, y, observed * at.lt(coin, p.epsilon))
        return states, at.square(scored * observed * (y_hat - y))

    return _scan_model(model, body, dtype, {"coin": 1, "scored": 1}, scalars=["epsilon"])
