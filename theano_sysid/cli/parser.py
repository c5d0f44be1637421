"""The commands and their arguments."""

import argparse
import math
import re
from collections.abc import Callable
from os.path import expanduser
from typing import Any, NoReturn

from .. import __version__
from .messages import tell

_EXAMPLES = """examples:
  theano-sysid fit rig.csv --inputs volt --outputs speed -o rig.h5
  theano-sysid evaluate rig.h5 test.csv --report rig.html
  theano-sysid simulate rig.h5 inputs.csv -o predicted.csv"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "required: FILE" in message:
            message += " (put it before --inputs and --outputs)"
        tell(f"error: {message}; see {self.prog} --help")
        raise SystemExit(2)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="theano-sysid",
        description="Identify a dynamical system from logs of its inputs and outputs.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, declare, purpose in (
        ("fit", _fit, "fit a model to logs, and save it"),
        ("evaluate", _evaluate, "score a model on logs, and write a report"),
        ("simulate", _simulate, "run a model on inputs, and write its outputs as CSV"),
        ("inspect", _model, "describe a model and how it was fitted"),
        ("export", _export, "write a model as C or NumPy source"),
    ):
        description = f"{purpose[0].upper()}{purpose[1:]}."
        declare(commands.add_parser(name, help=purpose, description=description))
    return parser


def _fit(parser: argparse.ArgumentParser) -> None:
    _files(parser, inputs="none", outputs="those of an .h5 dataset")
    add = parser.add_argument
    add("-o", "--out", type=expanduser, required=True, metavar="MODEL", help="the file to write")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--method",
        choices=["auto", "n4sid-em", "process", "rnn", "gru", "lstm", "residual"],
        default="auto",
        help="linear; gains, lags and dead times; the paper's network, or gated ones; or linear "
        "plus a network (default: auto, the best of them on held-out data)",
    )
    kind.add_argument(
        "--equations",
        type=_file_and_name,
        metavar="FILE.py:NAME",
        help="fit the ts.Equations that this Python file defines; the file is run",
    )
    add("--residual", action="store_true", help="add a network for what the equations miss")
    add("--order", type=_whole(1), metavar="N", help="number of states (default: chosen)")
    add("--horizon", type=_whole(1), metavar="N", help="train on N-step forecasts, not free runs")
    add(
        "--validation",
        type=expanduser,
        nargs="+",
        metavar="FILE",
        help="logs that choose and score the model, and never train it (default: cross-validation)",
    )
    add(
        "--delay",
        type=_whole(0),
        nargs="+",
        metavar="N",
        help="dead time in samples, for all inputs or for each (default: found)",
    )
    for fact, meaning in (
        ("at-rest", "each log begins in the equilibrium of its first input"),
        ("feedthrough", "an input acts on an output within the same sample"),
        ("stable", "the plant is stable"),
    ):
        add(f"--{fact}", action=argparse.BooleanOptionalAction, help=f"{meaning} (default: found)")
    add("--seed", type=_whole(0), default=0, metavar="N", help="random seed (default: 0)")
    add(
        "--time-limit",
        type=_seconds,
        metavar="SECONDS",
        help="then wind up and save the best model so far, as Ctrl-C does",
    )
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where the RNN is trained")
    _quiet(parser)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    _model_on_files(parser)
    parser.add_argument(
        "--horizon",
        type=_horizon,
        metavar="N",
        help="score the prediction N samples ahead, or 'free' for a free run (default: what "
        "the fit was judged by)",
    )
    parser.add_argument(
        "--report", type=expanduser, metavar="FILE.html", help="write a report with plots"
    )


def _simulate(parser: argparse.ArgumentParser) -> None:
    _model_on_files(parser)
    add = parser.add_argument
    add("-o", "--out", type=expanduser, metavar="FILE.csv", help="default: standard output")
    add(
        "--interval",
        type=float,
        nargs="?",
        const=0.95,
        metavar="LEVEL",
        help="add the bounds that hold a measurement with this probability (0.95 if left off)",
    )
    _quiet(parser)


def _export(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    add = parser.add_argument
    add("--to", choices=["c", "numpy"], required=True, help="the language")
    add("-o", "--out", type=expanduser, required=True, metavar="DIR", help="the folder to write to")
    add("--name", help="of the files and functions (default: from the model file's name)")


def _model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=expanduser, metavar="MODEL", help="a file that fit wrote")


def _model_on_files(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    _files(parser, inputs="the model's", outputs="the model's")
    parser.add_argument(
        "--init",
        type=_whole(0),
        metavar="N",
        help="the first N measurements of each experiment set the state (default: 50, or a "
        "quarter of a file of under 100 rows)",
    )


def _quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="say only warnings and errors")


def _files(parser: argparse.ArgumentParser, **defaults: str) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=expanduser,
        metavar="FILE",
        help="text tables (also .gz), .xlsx, .xls, .parquet, .mat, .npy, .npz or .h5",
    )
    group = parser.add_argument_group("reading files")
    add = group.add_argument
    for side, default in defaults.items():
        text = f"names or 0-based numbers, as 'a b' or 'a,b' (default: {default})"
        add(f"--{side}", nargs="+", action="extend", metavar="COLUMN", help=text)
    time = group.add_mutually_exclusive_group().add_argument
    time("--time", metavar="COLUMN", help="the time column (default: one named like time)")
    time("--no-time", dest="time", action="store_const", const=False, help="ignore the time column")
    add("--time-unit", metavar="UNIT", help="of bare stamps: ns, us, ms, s, min, h or d")
    add("--dt", type=_seconds, metavar="SECONDS", help="sample time (default: from the times)")
    add("--split-gaps", action="store_true", help="begin a new experiment at short gaps too")
    add("--samples", type=_slice, metavar="START:STOP", help="take this slice of each experiment")
    add(
        "--resample",
        type=_seconds,
        metavar="SECONDS",
        help="then filter, and take this sample time",
    )
    add("--empty-rows", choices=["skip", "missing"], help="what an empty row means")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, '.' or ','")
    add("--encoding", metavar="NAME", help="of text that is not Unicode or Windows-1252")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--group", metavar="NAME", help="train, validation or test, in one of the study's files")


def _number(kind: type, valid: Callable[[Any], bool], expected: str) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            if valid(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")

    return convert


def _file_and_name(text: str) -> tuple[str, str | None]:
    path, _, name = text.rpartition(":")
    return (expanduser(path), name) if path and name.isidentifier() else (expanduser(text), None)


def _whole(least: int) -> Callable[[str], int]:
    return _number(int, lambda value: value >= least, f"a whole number of at least {least}")


_seconds = _number(float, lambda value: 0 < value < math.inf, "a positive number of seconds")
_steps = _number(int, lambda value: value >= 1, "'free' or a whole number of at least 1")


def _slice(text: str) -> slice:
    if not re.fullmatch(r"(-?\d+)?:(-?\d+)?", text):
        raise argparse.ArgumentTypeError(f"expected a slice such as 100:2000 or 100:, not {text!r}")
    return slice(*(int(end) if end else None for end in text.split(":")))


def _horizon(text: str) -> int | str:
    return text if text == "free" else _steps(text)
