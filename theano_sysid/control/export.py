"""A fitted model as source files that need neither this package nor Aesara."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .. import __version__
from ..compiler.c_printer import print_c
from ..compiler.lowering import lower
from ..compiler.numpy_printer import print_numpy
from ..compiler.program import Program
from ..data.files import PathLike, atomic_path, refuse_overwrite
from ..graphs.loop import Weights
from ..graphs.symbolic import COMPILING
from ..model.model import Model
from .names import c_comment, identifier
from .templates import C_HEADER, C_SOURCE, MARK, NUMPY_MODULE


def export(
    model: Model,
    to: str,
    folder: PathLike,
    name: str | None = None,
    protect: Iterable[PathLike] = (),
) -> list[Path]:
    """Print a model's graph as source code, and return the files written.

    Parameters
    ----------
    to
        "c" for a C99 source and header, or "numpy" for one Python file.
    folder
        Made if it is missing. An earlier export in it is replaced, and no other file.
    name
        Of the files, and the prefix of the C functions; it is turned into an identifier.
    protect
        Files never to overwrite.
    """
    if to not in _PRINTERS:
        raise ValueError(f"cannot export to {to!r}; choose from {', '.join(_PRINTERS)}")
    with COMPILING:
        loop, weights = model.graph
        program = lower(loop)
    texts = _PRINTERS[to](model, program, weights, identifier(name or ""))
    files = {Path(folder, file): text for file, text in texts.items()}
    _write(files, Path(folder), list(protect))
    return list(files)


def _c_files(model: Model, program: Program, weights: Weights, name: str) -> dict[str, str]:
    inputs = [
        f"   u[{i}]: {c_comment(channel)}, trained from {low:.6g} to {high:.6g}"
        for i, (channel, low, high) in enumerate(
            zip(model.input_names, *model.input_range, strict=True)
        )
    ]
    outputs = [f"   y[{i}]: {c_comment(channel)}" for i, channel in enumerate(model.output_names)]
    fields = _common_fields(program) | {
        "name": name,
        "NAME": name.upper(),
        "method": c_comment(model.method),
        "dt": f"{model.dt:.9g} s" if model.dt else "not known",
        "channels": "\n".join(inputs + outputs),
        "inputs": len(inputs),
        "outputs": len(outputs),
        "step": print_c(program, weights),
    }
    return {f"{name}.c": C_SOURCE.substitute(fields), f"{name}.h": C_HEADER.substitute(fields)}


def _numpy_files(model: Model, program: Program, weights: Weights, name: str) -> dict[str, str]:
    text = NUMPY_MODULE.substitute(
        _common_fields(program),
        method=ascii(model.method),
        input_names=ascii(tuple(model.input_names)),
        output_names=ascii(tuple(model.output_names)),
        dt=model.dt and float(model.dt),
        step=print_numpy(program, weights),
    )
    return {f"{name}.py": text}


_PRINTERS = {"c": _c_files, "numpy": _numpy_files}


def _common_fields(program: Program) -> dict[str, Any]:
    states = sum(state.rows for state in program.states)
    return {"mark": MARK, "version": __version__, "states": states}


def _write(files: dict[Path, str], folder: Path, protect: list[PathLike]) -> None:
    for path in files:
        refuse_overwrite(path, protect)
        if path.is_file() and not _is_ours(path):
            raise ValueError(f"{path} exists and is no earlier export; name another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise type(error)(f"cannot make the folder {folder}: {error.strerror}") from None
    # No file is replaced until all are written, so a source never meets another model's header.
    with ExitStack() as stack:
        for path, text in files.items():
            stack.enter_context(atomic_path(path)).write_text(text, encoding="ascii")


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return MARK.encode() in file.readline(100)
