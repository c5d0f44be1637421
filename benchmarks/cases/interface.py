"""What a user waits for. Commands are timed by the wall clock, start-up and imports included."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from .. import problems
from ..commands import COMMAND, caches_in, timed, write_log
from ..harness import best_times, call, ours, race, started, two_cores
from ..rows import Cases, Figure, Rows, ratio

_SIMULATE = "import numpy, theano_sysid as ts; ts.load('rig.h5').simulate(numpy.load('u.npy'))"


def _record(samples: int) -> dict[str, np.ndarray]:
    problem = problems.linear(samples)
    return {"u": problem["u"], "y": problem["y"]}


def _help() -> Rows:
    seconds = min(timed([COMMAND, "--help"]).wall for _ in range(5))
    yield Figure("theano-sysid --help", seconds, "s", 0.3)


def _first_fit() -> Rows:
    with TemporaryDirectory() as folder, TemporaryDirectory() as cache, two_cores():
        columns = write_log(Path(folder, "rig.csv"), _record(1000))
        command = [COMMAND, "fit", "rig.csv", *columns, "-o", "rig.h5"]
        cold, warm = (timed(command, folder, **caches_in(cache)).wall for _ in range(2))
    case = "theano-sysid fit, linear plant, 1,000 samples, two cores"
    yield Figure(f"{case}: cold", cold, "s", 15)
    yield Figure(f"{case}: warm", warm, "s")


def _using(method: str) -> Rows:
    record = _record(5000)
    with TemporaryDirectory() as folder:
        path = str(Path(folder, "rig.h5"))
        call(ours("interface:fit_and_save"), {**record, "method": method, "path": path})
        np.save(Path(folder, "u.npy"), _record(1_000_000)["u"])
        seconds = min(timed([sys.executable, "-c", _SIMULATE], folder).wall for _ in range(3))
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
    "interface-fit": _first_fit,
    **{f"interface-use-{method}": partial(_using, method) for method in ("n4sid-em", "rnn")},
    "interface-memory": _fit_memory,
}
