"""Each feature through Python and the command line, cold and warm, small and large, in CPU time."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from .. import problems
from ..commands import COMMAND, caches_in, timed, write_log
from ..harness import call, ours
from ..rows import Cases, Figure, Rows

_SMALL, _LARGE, _LARGE_FIT = 1000, 200_000, 50_000
_METHODS = "auto", "n4sid-em", "process", "residual", "rnn", "gru", "lstm"
# By their names in `ours.features`.
_COMMANDS = {
    "read": "",
    "simulate": "simulate model.h5 {log} -o out.csv",
    "interval": "simulate model.h5 {log} --interval -o out.csv",
    "forecast": "",
    "score": "evaluate model.h5 {log}",
    "report": "evaluate model.h5 {log} --report out.html",
    "export": "export model.h5 --to c -o out",
    "control": "",
}
_SIZELESS = "export", "control"


def _fit(method: str) -> Rows:
    with TemporaryDirectory() as folder, TemporaryDirectory() as cache:
        columns = write_log(Path(folder, "log.csv"), problems.saturating(_SMALL))
        command = [COMMAND, "fit", "log.csv", *columns, "--method", method, "-o", "model.h5"]
        seconds = timed(command, folder, **caches_in(cache)).cpu
        yield Figure(f"fit {method}, {_SMALL:,} samples: command, cold", seconds, "s")
        yield from _fit_in_python(method, _SMALL, **caches_in(cache))


def _fit_in_python(method: str, samples: int, **environment: str) -> Rows:
    problem = {"method": method, **problems.saturating(samples)}
    seconds = call(ours("features:fit", **environment), problem)["seconds"]
    yield Figure(f"fit {method}, {samples:,} samples: Python", seconds, "s")


def _uses() -> Rows:
    with TemporaryDirectory() as folder:
        for samples in _SMALL, _LARGE:
            write_log(Path(folder, f"{samples}.csv"), problems.saturating(samples, channels=2))
        call(ours("features:save_model"), {"folder": folder, "samples": _SMALL})
        for feature in _COMMANDS:
            yield from _use(feature, folder)


def _use(feature: str, folder: str) -> Rows:
    sizes = [_SMALL] if feature in _SIZELESS else [_SMALL, _LARGE]
    labels = [f"{_SMALL:,} samples, cold", *(f"{samples:,} samples, warm" for samples in sizes)]
    logs = [f"{samples}.csv" for samples in (_SMALL, *sizes)]
    with TemporaryDirectory() as cache:
        task = ours("features:use", **caches_in(cache))
        times = call(task, {"feature": feature, "folder": folder, "logs": logs})["seconds"]
    for label, seconds in zip(labels, times, strict=True):
        yield Figure(f"{feature}, {label}: Python", float(seconds), "s")
    if not _COMMANDS[feature]:
        return
    with TemporaryDirectory() as cache:
        for label, log in zip(labels, logs, strict=True):
            command = [COMMAND, *_COMMANDS[feature].format(log=log).split()]
            yield Figure(
                f"{feature}, {label}: command", timed(command, folder, **caches_in(cache)).cpu, "s"
            )


CASES: Cases = {
    **{f"features-fit-{method}": partial(_fit, method) for method in _METHODS},
    **{f"features-long-{m}": partial(_fit_in_python, m, _LARGE_FIT) for m in _METHODS},
    "features-use": _uses,
}
