"""The user's equations, from a Python file that they name."""

import runpy
import sys
import traceback
from pathlib import Path

from ..data.files import check_readable, one_line
from ..equations.definition import Equations


def read_equations(path: str, name: str | None) -> Equations:
    """Runs the file, as Python would. Without a `name`, it must define just one."""
    check_readable(path)
    sys.path.insert(0, str(Path(path).resolve().parent))
    try:
        names = runpy.run_path(path)
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise ValueError(f"{place}: {type(error).__name__}: {one_line(error)}") from error
    found = {key: value for key, value in names.items() if isinstance(value, Equations)}
    if not found:
        raise ValueError(f"{path} defines no Equations; write name = ts.Equations(...) in it")
    if not name and len(found) > 1:
        raise ValueError(f"{path} defines {', '.join(found)}; choose one, as {path}:NAME")
    if name and name not in found:
        raise ValueError(f"{path} has no Equations named {name!r}; it has {', '.join(found)}")
    return found[name or next(iter(found))]
