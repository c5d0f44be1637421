"""The measured sets, their official splits, and the official score.

The published figures are the best black-box results that Champneys et al. collect in "Baseline
Results for Selected Nonlinear System Identification Benchmarks" (arXiv 2405.10779).
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import theano_sysid as ts

from ..harness import BenchmarkError
from .exam import Exam

_BENCHMARK_SITE = "nonlinearbenchmark.org"
_DAISY = "DaISy (homes.esat.kuleuven.be/~smc/daisy)"


class Record(NamedTuple):
    file: str
    inputs: str | list[int]
    outputs: str | list[int]
    start: int = 0
    stop: int | None = None

    def cut(self, start: int, stop: int | None = None) -> "Record":
        return self._replace(start=start, stop=stop)

    def read(self, folder: Path) -> tuple[np.ndarray, np.ndarray]:
        data = ts.read(folder / self.file, self.inputs, self.outputs, time=False)
        if data.samples < (self.stop or self.start + 1):
            raise BenchmarkError(f"{folder / self.file} is too short for the official split")
        return data.u[0][self.start : self.stop], data.y[0][self.start : self.stop]


class Measured(NamedTuple):
    """`published` names each score, a test's output, and gives the record for it if one exists."""

    title: str
    train: list[Record]
    tests: list[Record]
    published: dict[str, float | None]
    n: int  # the test outputs that set the state, and are not scored
    dt: float
    unit: str
    scale: float = 1  # from the file's unit to `unit`
    origin: str = _BENCHMARK_SITE


_SILVERBOX = Record("silverbox/SNLS80mV.mat", "V1", "V2")
_WH = Record("wiener_hammerstein/WienerHammerBenchmark.csv", "uBenchMark", "yBenchMark")
_TANKS = "cascaded_tanks/dataBenchmark.csv"
_DRIVES = [Record("ced/DATAUNIF.csv", f"u{number}", f"z{number}") for number in (11, 12)]
_DRYER = Record("daisy/dryer.dat", [0], [1])
_WINDING = Record("daisy/winding.dat", [0, 1, 2, 3, 4], [5, 6])

SETS = {
    "silverbox": Measured(
        "Silverbox",
        [_SILVERBOX.cut(40650, 105712)],
        [_SILVERBOX.cut(105712, 127400), _SILVERBOX.cut(100, 40575), _SILVERBOX.cut(100, 32100)],
        {"multisine": 0.301, "arrow": 0.26, "arrow without extrapolation": 0.259},
        n=50, dt=1 / 610.35, unit="mV", scale=1e3,
    ),
    "wiener-hammerstein": Measured(
        "Wiener–Hammerstein", [_WH.cut(5200, 105200)], [_WH.cut(105200, 184000)], {"test": 0.241},
        n=50, dt=1 / 51200, unit="mV", scale=1e3,
    ),
    "tanks": Measured(
        "Cascaded tanks", [Record(_TANKS, "uEst", "yEst")], [Record(_TANKS, "uVal", "yVal")],
        {"test": 0.306}, n=50, dt=4, unit="V",
    ),
    "emps": Measured(
        "EMPS",
        [Record("emps/DATA_EMPS.mat", "vir", "qm")],
        [Record("emps/DATA_EMPS_PULSES.mat", "vir", "qm")],
        {"test": 2.64}, n=20, dt=1e-3, unit="mm", scale=1e3,
    ),
    "drives": Measured(
        "Coupled drives", [r.cut(0, 400) for r in _DRIVES], [r.cut(400) for r in _DRIVES],
        {"record 1": 0.096, "record 2": 0.074}, n=10, dt=0.02, unit="ticks/s",
    ),
    # DaISy gives no splits: these are halves.
    "dryer": Measured(
        "Hair dryer", [_DRYER.cut(0, 500)], [_DRYER.cut(500)], {"test": None},
        n=50, dt=0, unit="as stored", origin=_DAISY,
    ),
    "winding": Measured(
        "Winding", [_WINDING.cut(0, 1250)], [_WINDING.cut(1250)],
        {"output 1": None, "output 2": None}, n=50, dt=0.1, unit="as stored", origin=_DAISY,
    ),
}  # fmt: skip


def load(name: str, folder: Path) -> tuple[Exam, list[np.ndarray]]:
    """A set's exam, and the test outputs that the methods never get."""
    measured = SETS[name]
    for record in *measured.train, *measured.tests:
        if not (path := folder / record.file).is_file():
            raise BenchmarkError(f"{path} is missing; get it from {measured.origin}")
    u, y = zip(*(record.read(folder) for record in measured.train), strict=True)
    test_u, test_y = zip(*(record.read(folder) for record in measured.tests), strict=True)
    exam = Exam(
        name, measured.dt, np.array(u), np.array(y), np.concatenate(test_u),
        np.array(list(map(len, test_u))), np.array([y[: measured.n] for y in test_y]),
    )  # fmt: skip
    return exam, list(test_y)


def score(exam: Exam, truth: list[np.ndarray], predicted: np.ndarray) -> list[float]:
    """The RMSE of each output of each test after its first n samples; infinite if it diverged."""
    measured = SETS[exam.name]
    with np.errstate(over="ignore"):
        errors = [
            (y - run)[measured.n :] for y, run in zip(truth, exam.split(predicted), strict=True)
        ]
        rmse = measured.scale * np.sqrt(np.concatenate([np.mean(e**2, axis=0) for e in errors]))
    return np.where(np.isnan(rmse), np.inf, rmse).tolist()
