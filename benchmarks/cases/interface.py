"""What a user waits for. Commands are timed by the wall clock, start-up and imports included."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from .. import problems
from ..harness import BenchmarkError, best_times, call, ours, race, started
from ..rows import Cases, Figure, Rows, ratio

_COMMAND = str(Path(sys.executable).with_name("theano-sysid"))
_FIT = ["fit", "rig.csv", "--inputs", "u", "--outputs", "y", "--method", "n4sid-em", "-o", "rig.h5"]
_SIMULATE = "import numpy, theano_sysid as ts; ts.load('rig.h5').simulate(numpy.load('u.npy'))"


def _record(samples: int) -> dict[str, np.ndarray]:
    problem = problems.linear(samples)
    return {"u": problem["u"], "y": problem["y"]}


def _wall_time(command: list[str], folder: str = ".", **environment: str) -> float:
    start = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise BenchmarkError(f"{' '.join(command)} failed:\n{done.stderr}")
    return time.perf_counter() - start


def _help() -> Rows:
    seconds = min(_wall_time([_COMMAND, "--help"]) for _ in range(5))
    yield Figure("theano-sysid --help", seconds, "s", 0.3)


def _fit_command() -> Rows:
    table = np.hstack(list(_record(1000).values()))
    with TemporaryDirectory() as folder, TemporaryDirectory() as cache:
        np.savetxt(Path(folder, "rig.csv"), table, delimiter=",", header="u,y", comments="")
        caches = {"THEANO_SYSID_CACHE": cache, "NUMBA_CACHE_DIR": cache}
        cold, *warm = (_wall_time([_COMMAND, *_FIT], folder, **caches) for _ in range(3))
    yield Figure("theano-sysid fit, n4sid-em, 1,000 samples: cold", cold, "s")
    yield Figure("theano-sysid fit, n4sid-em, 1,000 samples: warm", min(warm), "s", 3)


def _using(method: str) -> Rows:
    record = _record(5000)
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "rig.h5"))
        call(ours("interface:fit_and_save"), {**record, "method": method, "path": path})
        np.save(Path(folder, "u.npy"), _record(1_000_000)["u"])
        seconds = min(_wall_time([sys.executable, "-c", _SIMULATE], folder) for _ in range(3))
        yield Figure(f"start, load and simulate 1,000,000 samples, {method}", seconds, "s", 3)
        for name, signals in ("step(u)", {"u": record["u"]}), ("step(u, y)", record):
            with started(ours("interface:steps"), {"path": path, **signals}) as worker:
                (timing,) = best_times([worker])
            yield Figure(f"{name}, {method}", 1e6 * timing.seconds / len(record["u"]), "µs", 10)


def _fit_memory() -> Rows:
    peak = call(ours("interface:fit_memory"), _record(10_000_000))["bytes"]
    yield Figure("fit, n4sid-em, 10,000,000 samples: peak memory", peak / 1e9, "GB", 4)


def _reading(digits: int) -> Rows:
    samples = 1_000_000
    table = np.column_stack([np.arange(samples) / 100, *_record(samples).values()])
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "rig.csv"))
        np.savetxt(path, table, ["%.2f", *[f"%.{digits}g"] * 2], ",", header="t,u,y", comments="")
        pandas = ours("interface:read_with_pandas")._replace(name="pandas.read_csv")
        timings = race([ours("interface:read"), pandas], {"path": path}, 1e-12)
    yield ratio(f"read a CSV of 1,000,000 rows, {digits} digits", timings[0], timings[1], 0.67)


CASES: Cases = {
    **{f"interface-read-{digits}": partial(_reading, digits) for digits in (5, 17)},
    "interface-help": _help,
    "interface-fit": _fit_command,
    **{f"interface-use-{method}": partial(_using, method) for method in ("n4sid-em", "rnn")},
    "interface-memory": _fit_memory,
}
