"""Times us and our peers on one core, for results/speed.csv and speed_alone.csv."""

import argparse
import re
import sys
from pathlib import Path

from .cases import (
    control,
    equations,
    features,
    fitting,
    free_run,
    interface,
    kernels,
    linear,
    training,
)
from .harness import ROOT, BenchmarkError, use_one_core
from .rows import Figure, Ratio, save_rows

CASES = {
    **training.CASES,
    **free_run.CASES,
    **linear.CASES,
    **fitting.CASES,
    **equations.CASES,
    **kernels.CASES,
    **interface.CASES,
    **features.CASES,
    **control.CASES,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed", description=__doc__, epilog="Cases: " + " ".join(CASES)
    )
    parser.add_argument("--only", metavar="PATTERN", help="run the cases whose names match this")
    parser.add_argument(
        "--save", action="store_true", help="save each row as it comes, also with --only"
    )
    options = parser.parse_args()
    only = options.only
    chosen = [case for name, case in CASES.items() if re.search(only or "", name)]
    if not chosen:
        parser.error(f"no case matches {only!r}; choose from {', '.join(CASES)}")

    use_one_core()
    rows: list[Ratio | Figure] = []
    print(processor := _processor())
    for case in chosen:
        for row in case():
            print(row, flush=True)
            rows.append(row)
            if options.save:
                _save(processor, [row], whole=False)
    if only is None:
        _save(processor, rows, whole=True)


def _save(processor: str, rows: list[Ratio | Figure], whole: bool) -> None:
    for name, kind in ("speed.csv", Ratio), ("speed_alone.csv", Figure):
        found = [row for row in rows if isinstance(row, kind)]
        save_rows(ROOT / "results" / name, processor, found, whole)


def _processor() -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    # A virtual machine may give no more than a brand as the name.
    parts = [f"{key} {fields[key]}" for key in ("cpu family", "model") if key in fields]
    return " ".join([fields.get("model name", "unnamed"), *parts])


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"benchmark failed: {error}")
