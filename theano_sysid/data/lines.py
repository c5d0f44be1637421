"""Open a text file, and split its lines into cells."""

from __future__ import annotations

import bz2
import csv
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TextIO

from .cells import is_value
from .files import one_line

SPACE = " "
LINE_CHARACTERS = 1 << 17
# The time at which a serial monitor received a line: 09:30:00.123 -> or [09:30:00.123]
_STAMP = r"((?:[-/.\d]+ )?\d\d?:\d\d:\d\d(?:[:.,]\d+)?)"
RECEIVED = re.compile(rf"^(?:\[{_STAMP}\]|{_STAMP}(?: -?>|:(?= ))) ?", re.MULTILINE)
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# A header is too little text to tell one code page from another.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]


@contextmanager
def open_file(path: str, mode: str, **options: Any) -> Iterator[Any]:
    opener = _OPENERS.get(os.path.splitext(path)[1].lower(), open)
    try:
        with opener(path, mode, **options) as file:
            yield file
    except (EOFError, OSError, lzma.LZMAError, zlib.error, UnicodeError) as error:
        raise ValueError(f"{path} is damaged or cut off: {one_line(error)}") from None


def find_encoding(path: str) -> str:
    import chardet

    with open_file(path, "rb") as file:
        start = file.read(LINE_CHARACTERS // 4)
    encoding = chardet.detect(start, include_encodings=_ENCODINGS)["encoding"]
    return "utf-8" if encoding in (None, "ascii") else encoding


def open_text(path: str, encoding: str) -> AbstractContextManager[TextIO]:
    # Numbers are ASCII, so a stray byte can spoil a label but never a value.
    return open_file(path, "rt", encoding=encoding, errors="replace")


def split_rows(lines: Sequence[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The rows' cells, and the line on which each starts: a quoted cell may hold line breaks."""
    if delimiter == SPACE:
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, starts = [], [0]
    for row in reader:
        rows.append(row)
        starts.append(reader.line_num)
    return rows, starts


def with_stamp_column(text: str, delimiter: str) -> str:
    """Lines with a monitor's stamp, which may be absent, as their first cell."""
    return re.sub(rf"(?m){RECEIVED.pattern}|^(?=.)", rf'"\1\2"{delimiter}', text)


def without_stamp_if_text(row: list[str]) -> list[str]:
    """A monitor stamps the header too; there the stamp gives way to its column's name."""
    is_text = len(row) > 1 and not any(map(is_value, row[1:]))
    return ["received", *row[1:]] if is_text else row
