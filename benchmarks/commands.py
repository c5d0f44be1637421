"""Runs commands as a user would, with start-up and imports, and times them."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .harness import BenchmarkError
from .worker import Arrays

COMMAND = str(Path(sys.executable).with_name("theano-sysid"))


class Seconds(NamedTuple):
    wall: float
    cpu: float


def timed(command: list[str], folder: str = ".", **environment: str) -> Seconds:
    start = _clocks()
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise BenchmarkError(f"{' '.join(command)} failed:\n{done.stderr}")
    return Seconds(*(_clocks() - start).tolist())


def _clocks() -> np.ndarray:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([time.perf_counter(), children.ru_utime + children.ru_stime])


def caches_in(folder: str) -> dict[str, str]:
    """An environment that keeps all compiled code in `folder`. If it is empty, a run is cold."""
    return {"THEANO_SYSID_CACHE": folder, "NUMBA_CACHE_DIR": folder}


def write_log(path: Path, record: Arrays) -> list[str]:
    """Write `u` and `y` as a CSV file, and return the options that name their columns."""
    u, y = ([f"{side}{i}" for i in range(record[side].shape[1])] for side in "uy")
    table = np.hstack([record["u"], record["y"]])
    np.savetxt(path, table, "%.6g", ",", header=",".join(u + y), comments="")
    return ["--inputs", *u, "--outputs", *y]
