"""Makes each run in a fresh process, and keeps it once it has finished."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from theano_sysid.reproduce.tables import write_text

from ..cases.jax_releases import older
from ..harness import BenchmarkError, Task, call, peer
from .exam import Exam
from .sets import score, score_interval

AUTO, LINEAR = "auto", "n4sid-em"
# The share of a full fit's time that each is given.
CUT_SHORT = {"auto in a fifth of the time": 1 / 5}
# Each is given the time of our fit; the first three take what they need.
PEER_TASKS = {
    "ARX": peer("ARX", "arx:sit"),
    "SIPPY": peer("SIPPY", "sippy_fit:sit"),
    "GRU": older("GRU", "jax_gru:sit"),
    "deepSI": peer("deepSI", "deepsi_subnet:sit"),
    "jax-sysid": older("jax-sysid", "jax_sysid_residual:sit"),
}
SIDES = {"ours": [AUTO, LINEAR, *CUT_SHORT], "peers": list(PEER_TASKS)}
OTHERS = [LINEAR, *CUT_SHORT, *PEER_TASKS]
_OUR_TASK = Task("ours", "accuracy.our_fit:sit", Path(sys.executable), {})
_VERSION = 2


class Run(NamedTuple):
    """The scores of a method's models over time, the final one last. A failed run has none."""

    set: str
    method: str
    seed: int
    seconds: list[float]
    rmse: list[list[float]]
    failure: str = ""
    diverged: bool = False  # in training: an earlier checkpoint is scored
    interval: Sequence[float] = ()  # its coverage and score
    gigabytes: float | None = None


def saved_runs(folder: Path) -> list[Run]:
    return [_read(path) for path in sorted(folder.glob("*/*.json"))]


def forget(folder: Path, name: str, side: str) -> None:
    """Remove the saved runs of one side on one set."""
    for run in saved_runs(folder):
        if run.set == name and run.method in SIDES[side]:
            _path(folder, name, run.method, run.seed).unlink()


def median_seconds(runs: list[Run]) -> float:
    """Over the runs that gave a model; NaN if none did."""
    times = [run.seconds[-1] for run in runs if not run.failure]
    return float(np.median(times)) if times else np.nan


def run_set(
    exam: Exam,
    truth: np.ndarray,
    folder: Path,
    seeds: int,
    others: Sequence[str],
    time_limit: float | None,
) -> None:
    """Make the runs on one set that `folder` lacks: our default fit's, and one of each other."""

    def run(method: str, seed: int, seconds: float | None) -> Run:
        path = _path(folder, exam.name, method, seed)
        if not path.exists():
            made = _make(exam, truth, method, seed, seconds)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_text(path, json.dumps({"version": _VERSION, **made._asdict()}))
            print(_progress(made), file=sys.stderr)
        return _read(path)

    full = median_seconds([run(AUTO, seed, time_limit) for seed in range(seeds)])
    for method in others:
        # Ours and ARX alone can forecast from every sample.
        if not np.isnan(full) and (method in (*SIDES["ours"], "ARX") or not exam.horizon):
            run(method, 0, time_limit if method == LINEAR else full * CUT_SHORT.get(method, 1))


def _make(exam: Exam, truth: np.ndarray, method: str, seed: int, seconds: float | None) -> Run:
    arguments: dict[str, Any] = {**exam._asdict(), "seed": seed}
    if seconds is not None:
        arguments["seconds"] = seconds
    if method not in PEER_TASKS:
        arguments["method"] = LINEAR if method == LINEAR else AUTO
    try:
        answer = call(PEER_TASKS.get(method, _OUR_TASK), arguments)
    except BenchmarkError as error:
        return Run(exam.name, method, seed, [], [], str(error))
    rmse = [score(exam, truth, predicted) for predicted in answer["predicted"]]
    times, diverged = answer["seconds"].tolist(), answer.get("diverged", False)
    interval = score_interval(exam, truth, answer["interval"]) if "interval" in answer else []
    return Run(
        exam.name, method, seed, times, rmse, "", diverged, interval, answer.get("gigabytes")
    )


def _progress(run: Run) -> str:
    label = f"{run.set}, {run.method}, seed {run.seed}"
    if run.failure:
        return f"{label} failed: {run.failure.splitlines()[-1]}"
    return f"{label}: {' / '.join(f'{e:.4g}' for e in run.rmse[-1])} in {run.seconds[-1]:.1f} s"


def _path(folder: Path, name: str, method: str, seed: int) -> Path:
    return folder / name / f"{method.replace(' ', '-')}-{seed}.json"


def _read(path: Path) -> Run:
    fields = json.loads(path.read_text(encoding="utf-8"))
    if fields.pop("version") != _VERSION:
        raise BenchmarkError(f"{path} has another format version; remove it")
    return Run(**fields)
