"""Physical parameters of public records and of the study's arm, from guesses that are well off."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from theano_sysid.reproduce.systems import arm, catalogue

import theano_sysid as ts

from .accuracy.sets import SETS

math = ts.math


def bouc_wen(x, u, p):
    position, speed, force = x
    hysteresis = p.alpha * speed - p.a * abs(speed) * force - p.b * speed * abs(force)
    return speed, (u[0] - p.c * speed - p.k * position - force) / p.m, hysteresis


def emps(x, u, p):
    return x[1], (35.15 * u[0] - p.Fv * x[1] - p.Fc * math.sign(x[1]) - p.offset) / p.M


def tanks(x, u, p):
    """Torricelli's law plus terms in the levels themselves. Both tanks overflow at 10 V."""
    upper, lower = x
    filling = p.k4 * u[0] - p.k1 * math.sqrt(upper) + p.l1 * upper
    spill = math.where((upper >= 10) & (filling > 0), filling, 0)
    inflow = p.k2 * math.sqrt(upper) + p.l2 * upper + p.k5 * spill
    return filling, inflow - p.k3 * math.sqrt(math.maximum(lower - p.offset, 0)) + p.l3 * lower


def _off_by_three(known: dict[str, float]) -> dict[str, float]:
    return {name: value * 3.0 ** (-1) ** i for i, (name, value) in enumerate(known.items())}


def _fit(u, y, dt, rates, measured, states, guesses, known) -> ts.Model:
    equations = ts.Equations(rates, lambda x, u, p: [x[measured]], states, guesses)
    model = ts.fit(ts.Dataset(list(u), list(y), dt), equations, progress=False)
    for name, found in model.parameters.items():
        line = f"  {name} = {found}"
        if name in known:
            miss = found.value - known[name]
            line += (
                f"; {miss / known[name]:+.1%} or {miss / found.error:+.1f} errors from the known"
            )
        print(line)
    return model


def _print_test(model: ts.Model, tests, n: int) -> None:
    errors = [(model.simulate(u, y[:n]) - y)[n:] for u, y in tests]
    print("  test RMSE:", *(f"{np.sqrt(np.mean(each**2)):.3g}" for each in errors), flush=True)


def _public(name: str, folder: Path) -> None:
    hysteretic = {"m": 2, "c": 10, "k": 5e4, "alpha": 5e4, "a": 800, "b": -1100}
    drive = {"M": 95.11, "Fv": 203.5, "Fc": 20.39, "offset": -3.165}
    flows = dict.fromkeys(["k1", "k2", "k3", "k4"], 0.05) | {"k5": 0.5}
    flows |= dict.fromkeys(["offset", "l1", "l2", "l3"], 0.0)
    levels = {"upper": ts.Parameter(5, low=0, high=10), "lower": ts.Parameter(5, high=10)}
    problem = {
        "bouc-wen": (1 / 750, bouc_wen, 0, ["y", "v", "z"], _off_by_three(hysteretic), hysteretic),
        "emps": (1e-3, emps, 0, ["q", "v"], _off_by_three(drive), drive),
        "tanks": (4, tanks, 1, levels, flows, {}),
    }[name]
    train, tests = SETS[name].read(folder)
    _print_test(_fit(*zip(*train, strict=True), *problem), tests, SETS[name].n)


def _arm() -> None:
    records, known = catalogue.generate("mdof_msd"), arm.Parameters()._asdict()
    guesses = {name: ts.Parameter(value, low=0) for name, value in _off_by_three(known).items()}
    # Shares of the inertia, which must leave some for the arm itself.
    guesses |= dict.fromkeys(["am", "ag"], ts.Parameter(0.4, low=0.01, high=0.9))
    states = ["gear twist", "arm twist", "motor", "gear", "arm"]
    u, y, _ = records.train
    model = _fit(u, y, records.dt, arm.derivative.py_func, 2, states, guesses, known)
    u, y, clean = records.test
    _print_test(model, zip(u, y, strict=True), 50)
    print("  noise:    ", *(f"{each:.3g}" for each in (y - clean)[:, 50:].std(axis=(1, 2))))


def main() -> None:
    names = ["bouc-wen", "emps", "tanks", "arm"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.physical", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that `make accuracy` reads")
    parser.add_argument("--only", choices=names, nargs="+", default=names)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ts.ExtrapolationWarning)
    for name in options.only:
        print(name)
        _arm() if name == "arm" else _public(name, options.data)


if __name__ == "__main__":
    main()
