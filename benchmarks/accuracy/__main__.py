"""Scores us and our peers on measured data, into results/accuracy.csv and accuracy.png.

Each finished run is kept in scratch/accuracy/. The table, CSV file and figure show all that are
there, so sets can be run one at a time.
"""

import argparse
import sys
from pathlib import Path

from theano_sysid.reproduce.figures.style import save_figure

from ..harness import PEERS, ROOT, BenchmarkError
from ..rows import write_csv
from . import runs, sets, tables
from .figure import error_against_time


def main() -> None:
    options = _options()
    exams = [sets.load(name, options.data.expanduser()) for name in options.only]
    with_peers = set(options.beside) & set(runs.PEER_TASKS)
    if with_peers and not (PEERS / "bin" / "python").exists():
        raise BenchmarkError(f"{PEERS} is missing; `make accuracy` sets it up, or use --no-peers")
    folder, out = ROOT / "scratch" / "accuracy", ROOT / "results"
    if options.time_limit:
        folder = out = folder.with_name(f"accuracy-{options.time_limit:g}s")

    afresh = ["ours", "peers"] if with_peers else ["ours"]
    for name in options.only:
        for side in options.redo if options.resume else afresh:
            runs.forget(folder, name, side)
    for exam, truth in exams:
        runs.run_set(exam, truth, folder, options.seeds, options.beside, options.time_limit)

    finished = runs.saved_runs(folder)
    write_csv(out / "accuracy.csv", list(tables.rows(finished)))
    save_figure(error_against_time, out / "accuracy", finished)
    print(tables.medians(finished))
    print(f"Wrote accuracy.csv and the figure to {out}", file=sys.stderr)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    add, names = parser.add_argument, list(sets.SETS)
    add("data", type=Path, help="the folder of measured data")
    add("--only", nargs="+", choices=names, default=names, metavar="SET", help=", ".join(names))
    add("--seeds", type=int, default=5, help="of our default fit (5)")
    add(
        "--beside",
        nargs="*",
        choices=runs.OTHERS,
        default=runs.OTHERS,
        help="what else to run (all)",
    )
    add(
        "--no-peers",
        action="store_const",
        const=runs.SIDES["ours"][1:],
        dest="beside",
        help="run our side alone",
    )
    add("--resume", action="store_true", help="keep the finished runs, and make the rest")
    add("--redo", nargs="+", choices=runs.SIDES, default=[], help="with --resume: not this side's")
    add("--time-limit", type=float, metavar="SECONDS", help="a trial, kept apart in scratch/")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    if options.time_limit is not None and not options.time_limit > 0:
        parser.error("--time-limit must be positive")
    if options.redo and not options.resume:
        parser.error("--redo needs --resume")
    return options


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError, ValueError) as error:
        sys.exit(f"accuracy: {error}")
    except KeyboardInterrupt:
        sys.exit("accuracy: interrupted; --resume continues")
