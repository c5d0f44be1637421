"""What the command line says on standard error: single plain lines."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_FLAGS = {
    r"give time=False": "give --no-time",
    r"give time_unit=": "give --time-unit ",
    r"give encoding=": "give --encoding",
    r"call resample\((.*)\) on them": r"give --resample \1",
    r"give empty_rows='missing' or 'skip'": "give --empty-rows missing or --empty-rows skip",
    r"give decimal=": "give --decimal ",
    r"give sheet=": "give --sheet",
    r"give dt$": "give --dt",
    r"the dt given": "the --dt given",
    r"lower init$": "lower --init",
    r"^name the outputs": "give --outputs, the columns",
}


def as_flags(message: str) -> str:
    """A message of the library, with the options that it suggests spelled as flags."""
    for argument, flag in _FLAGS.items():
        message = re.sub(argument, flag, message)
    return message


def tell(message: str) -> None:
    print(*message.split(), file=sys.stderr)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each different warning once, without its place in the source."""
    seen = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            tell(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
