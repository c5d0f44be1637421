"""The command line of ``python -m theano_sysid.reproduce``."""

import argparse
import os
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path

from theano_sysid.data.files import one_line

from .claims import CLAIMS
from .inspection import describe
from .publish import check_folder, evidence, publish
from .settings import BEYOND_THE_PAPER, FEWER_SEEDS, QUICK, StudySettings

COMMANDS = {
    "study": "run the paper's study and write its report (the default)",
    "figures": "redraw tables, figures and report from the HDF5 results",
    "data": "only simulate the records",
    "sweep": "repeat the paper's methods at every combination given with --over",
    "repeat": "run more repetitions on the arm, for the verdicts",
    "variants": "run more repetitions of causal pretraining, the GRU and the LSTM",
    "regimes": "find where each claim holds: by training budget, rate, data and drive",
    "recipe": "go from the paper's training towards the noise floor, a change at a time",
    "auto": "add the library's automatic choice of model to the tables",
    "extras": "repeat, variants, regimes, recipe, a sweep over the state size, and auto",
    "control": "learn the cart-pole, and swing it up with MPC",
    "inspect": "print what the HDF5 file FILE holds, or the values of its dataset NAME",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    options = _parser().parse_intermixed_args(argv)
    try:
        _check(options)
        if options.command == "inspect":
            print(describe(options.file, options.name), flush=True)
        else:
            _write(options)
    except BrokenPipeError:
        # The reader has seen enough, as `head` has. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError) as error:
        print(f"error: {one_line(error)}", file=sys.stderr)
        return 1
    except BrokenExecutor:
        print(
            "error: a worker was killed; run again to resume, with fewer --workers", file=sys.stderr
        )
        return 1
    except KeyboardInterrupt:
        print("interrupted; the same command resumes from the finished jobs", file=sys.stderr)
        return 130
    return 0


def _write(options: argparse.Namespace) -> None:
    check_folder(options.out)
    seeds = FEWER_SEEDS if options.command in (*BEYOND_THE_PAPER, "control") else ()
    settings = StudySettings().changed([*seeds, *(QUICK if options.quick else ()), *options.set])
    settings.grid(options.over)  # Refuses a bad sweep before any work is done.
    if options.command == "figures":
        publish(options.out)
    else:
        # Imported here, so that redrawing needs neither Aesara nor Numba.
        from .commands import compute

        compute(options, settings)
    if options.command in ("study", "figures"):
        sheet = evidence(options.out).sheet
        for number, claim in enumerate(CLAIMS, 1):
            print(f"{number}. {claim.text}: {claim.verdict(sheet)}")
        print(f"The report is {options.out / 'README.md'}")


def _check(options: argparse.Namespace) -> None:
    inspecting = options.command == "inspect"
    if inspecting != (options.file is not None):
        raise ValueError("inspect takes one FILE, and no other command takes any")
    if not inspecting and options.out is None:
        raise ValueError("name the folder of the results with --out DIR")
    if (options.command == "sweep") != bool(options.over):
        raise ValueError("sweep and --over go together, as in: sweep --over state=8,16")
    if options.workers is not None and options.workers < 1:
        raise ValueError(f"--workers must be 1 or more, not {options.workers}")
    if options.workers and options.scheduler:
        raise ValueError("a cluster has its own workers; leave out --workers or --scheduler")
    if options.backend == "aesara" and options.device == "cuda":
        raise ValueError("Aesara's own back end has no GPU; leave out --backend or --device")
    if options.data and options.out and options.data.resolve() == options.out.resolve():
        raise ValueError("records and results have the same file names; give --data another folder")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m theano_sysid.reproduce",
        description="Reproduce the paper's tables and figures, and test its claims.",
        epilog="commands:\n" + "\n".join(f"  {name:9}{text}" for name, text in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "command", nargs="?", default="study", choices=COMMANDS, metavar="COMMAND", help="see below"
    )
    add("file", nargs="?", type=Path, metavar="FILE", help="for inspect")
    add("name", nargs="?", metavar="NAME", help="for inspect, such as rnn/total_loss")
    add("--out", type=Path, metavar="DIR", help="folder of the results")
    add("--data", type=Path, metavar="DIR", help="folder of the records (default: OUT/data)")
    add("--jobs", type=Path, metavar="DIR", help="folder of finished jobs (default: OUT/jobs)")
    add("--quick", action="store_true", help=f"a small run: {', '.join(QUICK)}")
    defaults = ", ".join(f"{name}={value}" for name, value in StudySettings().flat().items())
    add(
        "--set", action="append", default=[], metavar="NAME=VALUE", help=f"change one of {defaults}"
    )
    add("--over", action="append", default=[], metavar="NAME=A,B", help="one axis of a sweep")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where the RNNs are trained")
    add(
        "--backend",
        choices=["kernel", "aesara"],
        default="kernel",
        help="fused kernels (the default), or plain aesara.function, which is far slower",
    )
    add("--workers", type=int, metavar="N", help="local processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run the jobs on this Dask cluster")
    return parser
