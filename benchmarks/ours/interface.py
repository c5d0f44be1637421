"""The public interface, as a user calls it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

import theano_sysid as ts
from theano_sysid.data.whitening import Whitening
from theano_sysid.optimise.networks import blank

from ..worker import Arrays, Work


def fit_and_save(u: np.ndarray, y: np.ndarray, method: str, path: str) -> Arrays:
    """Any fitted weights run as fast as the best, so the fit is cut short."""
    ts.fit(ts.Dataset(u, y), method=method, time_limit=3, progress=False).save(path)
    return {}


def steps(path: str, **signals: np.ndarray) -> Work:
    """One step for each row of `u`, corrected by `y` if that is given."""
    stepper = ts.load(path).stepper()
    samples = list(zip(*signals.values(), strict=True))

    def run() -> Arrays:
        for sample in samples:
            stepper.step(*sample)
        return {}

    return Work(run)


def simulate(u: np.ndarray, **weights: np.ndarray) -> Work:
    """The whole public call, with its checks, for a residual model of these weights."""
    network = blank(u.shape[2], len(weights["d"]), len(weights["b"]), len(weights["c"]))
    network.weights.update(weights)
    whitening = Whitening(*np.array([[0.0], [1.0], [0.0], [1.0]]))
    limits = np.array([[u.min()], [u.max()]])
    model = ts.Model(network, whitening, ("u",), ("y",), None, limits, None, None)
    return Work(lambda: {"y": model.simulate(u)})


def read(path: str) -> Work:
    def run() -> Arrays:
        data = ts.read(path, "u", "y")
        return {"u": data.u[0][:, 0], "y": data.y[0][:, 0]}

    return Work(run)


def read_with_pandas(path: str) -> Work:
    """The same file, with no check of its cells or its time."""

    def run() -> Arrays:
        frame = pd.read_csv(path)
        return {"u": frame["u"].to_numpy(), "y": frame["y"].to_numpy()}

    return Work(run, "defaults")


def fit_memory(u: np.ndarray, y: np.ndarray) -> Arrays:
    """The most memory that this process ever holds, the data included."""
    ts.fit(ts.Dataset(u, y), method="n4sid-em", progress=False)
    # getrusage would count the parent's memory too.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return {"bytes": 1024 * int(kibibytes)}
