"""The public sets, their splits, and their scores.

The published figures are the best black-box results that Champneys et al. collect in "Baseline
Results for Selected Nonlinear System Identification Benchmarks" (arXiv 2405.10779).
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import theano_sysid as ts

from ..harness import BenchmarkError
from . import records
from .exam import Exam
from .records import two_parts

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
        (folder / self.file).stat()  # Names the file if it is missing.
        data = ts.read(folder / self.file, self.inputs, self.outputs, time=False)
        if data.samples < (self.stop or self.start + 1):
            raise BenchmarkError(f"{folder / self.file} is too short for the official split")
        return data.u[0][self.start : self.stop], data.y[0][self.start : self.stop]


def official(train: list[Record], tests: list[Record]) -> records.Reader:
    return lambda folder: ([r.read(folder) for r in train], [r.read(folder) for r in tests])


class Measured(NamedTuple):
    """`published` names each test, and gives the record for it if one exists.

    A set without any has one score: the RMSE over the spread of the test output, averaged over the
    outputs, so that 1 is no better than a constant.
    """

    title: str
    read: records.Reader
    published: dict[str, float] | None = None
    n: int = 50  # the test outputs that set the state, and are not scored
    dt: float = 0
    unit: str = "of the spread"
    scale: float = 1  # from the file's unit to `unit`
    origin: str = _BENCHMARK_SITE
    horizon: int = 0  # for an unstable plant, in place of the free run

    @property
    def tests(self) -> list[str]:
        return list(self.published or ["all"])


_SILVERBOX = Record("silverbox/SNLS80mV.mat", "V1", "V2")
_WH = Record("wiener_hammerstein/WienerHammerBenchmark.csv", "uBenchMark", "yBenchMark")
_TANKS = "cascaded_tanks/dataBenchmark.csv"
_DRIVES = [Record("ced/DATAUNIF.csv", f"u{number}", f"z{number}") for number in (11, 12)]

SETS = {
    "silverbox": Measured(
        "Silverbox",
        official(
            [_SILVERBOX.cut(40650, 105712)],
            [_SILVERBOX.cut(*rows) for rows in [(105712, 127400), (100, 40575), (100, 32100)]],
        ),
        {"multisine": 0.301, "arrow": 0.26, "arrow without extrapolation": 0.259},
        n=50, dt=1 / 610.35, unit="mV", scale=1e3,
    ),
    "wiener-hammerstein": Measured(
        "Wiener–Hammerstein", official([_WH.cut(5200, 105200)], [_WH.cut(105200, 184000)]),
        {"test": 0.241}, n=50, dt=1 / 51200, unit="mV", scale=1e3,
    ),
    "tanks": Measured(
        "Cascaded tanks",
        official([Record(_TANKS, "uEst", "yEst")], [Record(_TANKS, "uVal", "yVal")]),
        {"test": 0.306}, n=50, dt=4, unit="V",
    ),
    "emps": Measured(
        "EMPS",
        official(*([Record(f"emps/DATA_EMPS{x}.mat", "vir", "qm")] for x in ("", "_PULSES"))),
        {"test": 2.64}, n=20, dt=1e-3, unit="mm", scale=1e3,
    ),
    "drives": Measured(
        "Coupled drives",
        official([r.cut(0, 400) for r in _DRIVES], [r.cut(400) for r in _DRIVES]),
        {"record 1": 0.096, "record 2": 0.074}, n=10, dt=0.02, unit="ticks/s",
    ),
    "dryer": Measured("Hair dryer", two_parts("daisy/dryer.dat", [0], [1]), origin=_DAISY),
    "winding": Measured("Winding", two_parts("daisy/winding.dat", range(5), [5, 6]), origin=_DAISY),
    "exchanger": Measured(
        "Heat exchanger", two_parts("daisy/exchanger.dat", [1], [2]), origin=_DAISY
    ),
    "evaporator": Measured(
        "Evaporator", two_parts("daisy/evaporator.dat", range(3), range(3, 6)), origin=_DAISY
    ),
    "ballbeam": Measured(
        "Ball and beam", two_parts("daisy/ballbeam.dat", [0], [1]), origin=_DAISY, horizon=10
    ),
    "tclab": Measured(
        "TCLab", two_parts("tclab/steps_1s.txt", [1, 2], [3, 4], header=True, cut=450), n=20,
        origin="github.com/APMonitor/arduino",
    ),
    "building": Measured(
        "Building",
        two_parts("armadillo/armadillo_data_H2.csv", [1, 2, 3], [4], header=True, end=-1), n=10,
        origin="github.com/locie/pySIP",
    ),
    "hammer": Measured("Hammer test", records.hammer, n=10, origin="github.com/ladisk/pyFRF"),
    "qube": Measured(
        "QUBE pendulum", records.qube, horizon=10,
        origin="github.com/decargroup/closed_loop_koopman",
    ),
    "bouc-wen": Measured("Bouc–Wen", records.bouc_wen, n=300, origin="github.com/forgi86/dynonet"),
    "engine": Measured(
        "Engine", records.engine, origin="github.com/boschresearch/Bosch-Engine-Datasets"
    ),
    "mirror": Measured(
        "Steering mirror", records.mirror, n=1000,
        origin="github.com/merijnfloren/fsm-benchmark-data",
    ),
}  # fmt: skip


def load(name: str, folder: Path) -> tuple[Exam, np.ndarray]:
    """A set's exam, and the test outputs that it is scored against."""
    measured = SETS[name]
    try:
        (u, y), (test_u, test_y) = (zip(*part, strict=True) for part in measured.read(folder))
    except FileNotFoundError as error:
        missing = error.filename or error
        raise BenchmarkError(f"{missing} is missing; get it from {measured.origin}") from None
    given = [record.astype(float) for record in test_y]
    for record in given * (not measured.horizon):
        record[measured.n :] = np.nan
    exam = Exam(
        name, measured.dt, measured.n, measured.horizon, np.vstack(u), np.vstack(y), _lengths(y),
        np.vstack(test_u), np.vstack(given), _lengths(given),
    )  # fmt: skip
    return exam, np.vstack(test_y)


def _lengths(signals: Sequence[np.ndarray]) -> np.ndarray:
    return np.array(list(map(len, signals)))


def _scored(exam: Exam, joined: np.ndarray) -> list[np.ndarray]:
    return [test[exam.n :] for test in exam.split(joined)]


@np.errstate(all="ignore")
def score(exam: Exam, truth: np.ndarray, predicted: np.ndarray) -> list[float]:
    """The errors after each test's first n samples; infinite if a run diverged."""
    measured, errors = SETS[exam.name], _scored(exam, truth - predicted)
    if measured.published:
        scores = [measured.scale * np.sqrt(np.mean(each**2)) for each in errors]
    else:
        spread = np.vstack(_scored(exam, truth)).std(axis=0)
        scores = [np.mean(np.sqrt(np.mean(np.vstack(errors) ** 2, axis=0)) / spread)]
    return np.where(np.isnan(scores), np.inf, scores).tolist()


def score_interval(exam: Exam, truth: np.ndarray, interval: np.ndarray) -> list[float]:
    """The share of the samples inside a 95% interval, and its score over the output's spread.

    That score (Gneiting and Raftery, 2007) is the width plus 40 times the distance outside.
    """
    y, low, high = (np.vstack(_scored(exam, a)) for a in (truth, *np.moveaxis(interval, -1, 0)))
    outside = np.abs(y - y.clip(low, high))
    return [np.mean(outside == 0), np.mean((high - low + 40 * outside) / y.std(axis=0))]
