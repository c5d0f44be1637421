"""From arguments to the columns of files, and checks on where results go."""

import os
import re
from argparse import Namespace
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from ..data.files import check_writable, refuse_overwrite
from ..data.table import MissingColumn

T = TypeVar("T")

TEXT_TABLES = (".csv", ".tsv", ".txt", ".dat")
BINARY_TABLES = (".xlsx", ".xlsm", ".mat", ".npz")
HDF5 = (".h5", ".hdf5")
_READER_OPTIONS = ("time", "dt", "split_gaps", "empty_rows", "decimal", "sheet", "group")
# A comma inside brackets belongs to a unit.
_COMMA = re.compile(r",(?![^\[(]*[\])])")


def read_files(
    reader: Callable[..., T],
    options: Namespace,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    **extra: Any,
) -> T:
    """Read the columns that the options name, or else a model's `inputs` and `outputs`."""
    settings = {name: getattr(options, name) for name in _READER_OPTIONS} | extra

    def attempt(spell: Callable[[list[str]], list[str]]) -> T:
        u = spell(options.inputs) if options.inputs else inputs
        y = spell(options.outputs) if options.outputs else outputs
        return reader(options.files, u, y, **settings)

    try:
        return attempt(_split)
    except MissingColumn as error:
        missing = error
    if any("," in word for word in [*(options.inputs or ()), *(options.outputs or ())]):
        try:
            return attempt(list)  # The comma may be part of a name.
        except MissingColumn:
            pass
    for side, names in ("inputs", inputs), ("outputs", outputs):
        if missing.column in names and not getattr(options, side):
            hint = f"give --{side} with the columns that stand for the model's {', '.join(names)}"
            raise ValueError(f"{missing}; {hint}")
    raise missing


def _split(words: list[str]) -> list[str]:
    return [name.strip() for word in words for name in _COMMA.split(word) if name.strip()]


def as_model_names(given: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[str, ...]:
    """A name like column0 tells a place in one file, so another file's columns go in order."""
    places = all(re.fullmatch(r"column\d+", name) for name in wanted)
    return wanted if places and len(given) == len(wanted) else given


def check_output(path: str, sources: Sequence[str], kind: str, unfit: Collection[str]) -> None:
    """Refuse, before any work, a path that cannot or must not be written.

    A name with an `unfit` suffix is most likely a slip, and that of a file with the user's data.
    """
    refuse_overwrite(path, sources)
    if (suffix := os.path.splitext(path)[1].lower()) in unfit:
        raise ValueError(f"cannot write {path}: the result is {kind}, not a {suffix} file")
    check_writable(path)
