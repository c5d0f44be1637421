"""The fitting engine: its step beside JAX, and how a whole fit grows with the data."""

import numpy as np
from scipy.signal import lfilter

from theano_sysid.graphs.residual import Residual

from ..harness import call, ours, race, two_cores
from ..rows import Cases, Figure, Rows, ratio
from . import jax_releases

_FREE = "A", "B", "V_x", "b", "C", "D", "V_y", "d", "W_x", "W_u", "c"


def _step() -> Rows:
    rng = np.random.default_rng(0)
    for channels, order, units in (1, 3, 5), (1, 6, 16), (3, 10, 12):
        shapes = Residual(channels, channels, order, units, 0).shapes
        weights = {name: rng.normal(0, 0.1, shapes[name]) for name in _FREE}
        u, y = rng.normal(size=(2, 10_000, channels))
        tasks = [
            ours("fitting:normal_equations"),
            *jax_releases.both("JAX", "jax_marquardt:normal_equations"),
        ]
        first, *others = race(tasks, {"u": u, "y": y, **weights}, tolerance=1e-9)
        case = f"Normal equations, {channels}×{channels}, {order} states, {units} units"
        for other in others:
            yield ratio(case, first, other, 3)


def _growth() -> Rows:
    rng = np.random.default_rng(0)
    for samples, channels in (1000, 1), (10_000, 1), (100_000, 1), (10_000, 4), (10_000, 40):
        u, mixing = rng.normal(size=(samples, channels)), rng.normal(size=(2, channels, 2))
        bottoms = [1, -1.5, 0.7], [1, -0.9]
        modes = [lfilter([0, 0.3], a, x) for a, x in zip(bottoms, (u @ mixing[0]).T, strict=True)]
        y = np.transpose(modes) @ mixing[1].T
        with two_cores():
            found = call(
                ours("fitting:default_fit"),
                {"u": u, "y": y + 0.05 * y.std() * rng.normal(size=y.shape)},
            )
        size = f"{samples:,} samples, {channels}×{channels}"
        case = f"fit, linear plant, {size}, two cores: {found['method']}"
        yield Figure(case, found["seconds"], "s", 5 if samples <= 10_000 else None)


CASES: Cases = {"fitting-step": _step, "fitting-growth": _growth}
