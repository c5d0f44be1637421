"""The `theano-sysid` command. Nothing slow is imported until its arguments are parsed."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from .messages import as_flags, plain_warnings, tell
from .parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    if argv is None:
        # Searching the libraries' objects for garbage, at import and at exit, takes half a second.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(argv)
    except BrokenPipeError:
        # Python flushes standard output again as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        if argv is None:
            # The process is ours: another Ctrl-C ends it, though a fit's threads still run.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        tell("interrupted")
        return 130
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        tell(f"error: {_explain(error)}")
        return 1
    return 0


def _run(argv: Sequence[str] | None) -> None:
    options = build_parser().parse_args(argv)
    command = import_module(f".{options.command}", __name__)
    with plain_warnings():
        command.run(options)
    sys.stdout.flush()


def _explain(error: Exception) -> str:
    if isinstance(error, ValueError | OSError):
        return as_flags(str(error))
    if isinstance(error, MemoryError):
        return "out of memory; use fewer samples or channels, or a lower order"
    return f"unexpected {type(error).__name__}: {error} (PYTHONDEVMODE=1 shows where)"
