"""Write files without losing data, and open our own HDF5 files."""

from __future__ import annotations

import errno
import hashlib
import io
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

PathLike = str | os.PathLike[str]

# Our HDF5 files begin with a user block, which HDF5 ignores. It holds a checksum of all the rest,
# because HDF5 checks little of its own structure, and may crash where that is damaged.
_USER_BLOCK = 512
_CHECKSUM_LABEL = b"theano_sysid sha256 "
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the body succeeds, and is removed if not.

    The temporary file lies beside the target and has its suffix. A symbolic link is written
    through, and a file that is replaced keeps its permissions.
    """
    target, temporary = _reserve(path)
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = os.fspath(path)  # A full disk names no file.
        raise
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: PathLike) -> None:
    """Raise the OSError that `atomic_path` would, before the work that it is to keep."""
    _reserve(path)[1].unlink()


def _reserve(path: PathLike) -> tuple[Path, Path]:
    """The file that `path` stands for, and a new empty one beside it."""
    target = Path(os.path.realpath(path))
    if os.fspath(path).endswith(("/", os.sep)) or (Path(path).exists() and not target.is_file()):
        raise OSError(f"cannot write {path}: it is a folder or a device, not a file")
    temporary = target.with_name(f".{target.stem[:40]}-{os.urandom(6).hex()}{target.suffix}")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror
        raise type(error)(f"cannot write {path}: {cause}") from None
    return target, temporary


@contextmanager
def write_hdf5(path: PathLike, kind: str, version: int) -> Iterator[h5py.File]:
    """Write an HDF5 file atomically, with its `format`, `format_version` and checksum."""
    # Built in memory, since the HDF5 library crashes when a write to its file fails.
    image = io.BytesIO()
    with h5py.File(image, "w", userblock_size=_USER_BLOCK) as file:
        file.attrs["format"] = kind
        file.attrs["format_version"] = version
        yield file
    content = image.getbuffer()
    content[:_USER_BLOCK] = _user_block(hashlib.sha256(content[_USER_BLOCK:]).hexdigest())
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


@contextmanager
def open_hdf5(path: PathLike, kind: str, version: int, remedy: str = "") -> Iterator[h5py.File]:
    """Open a file that `write_hdf5` wrote, of this `kind` and at most this `version`.

    Raises
    ------
    OSError
        If the file is missing or may not be read.
    ValueError
        If it is foreign, newer or damaged, also when the damage shows only in the body.
        Each message is one line that ends in `remedy`.
    """
    ending = f"; {remedy}" if remedy else ""
    check_readable(path, ending)
    if fault := _checksum_fault(path, kind):
        raise ValueError(f"{path} {fault}{ending}")
    try:
        with h5py.File(path, "r") as file:
            if mismatch := _mismatch(file, kind, version):
                raise ValueError(f"{path} {mismatch}{ending}")
            yield file
    # h5py reports a broken structure with any of these.
    except (OSError, KeyError, RuntimeError, TypeError, IndexError, UnicodeError) as error:
        raise ValueError(f"{path} is damaged or cut off ({one_line(error)}){ending}") from error


def refuse_overwrite(output: PathLike, inputs: Iterable[PathLike] | PathLike) -> None:
    """Raise ValueError if `output` is one of the `inputs`, under any name or link."""
    for source in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        target = os.path.realpath(output)
        if os.path.exists(target) and os.path.exists(source) and os.path.samefile(target, source):
            raise ValueError(f"writing {output} would destroy the input {source}; name another")


def check_readable(path: PathLike, ending: str = "") -> None:
    """Raise a one-line OSError unless `path` is a file that can be read."""
    try:
        open(path, "rb").close()
    except OSError as error:
        raise type(error)(f"cannot read {path}: {error.strerror}{ending}") from None


@contextmanager
def parsing(path: PathLike, expected: str) -> Iterator[None]:
    """Turn whatever another library raises on a broken file into one line."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"cannot read {path} as {expected}: {one_line(error)}") from error


def one_line(error: BaseException) -> str:
    """A library's message, fit to quote inside one of ours."""
    return " ".join(str(error).split())


def _user_block(digest: str) -> bytes:
    return (_CHECKSUM_LABEL + digest.encode() + b"\n").ljust(_USER_BLOCK, b"\0")


def _checksum_fault(path: PathLike, kind: str) -> str | None:
    with open(path, "rb") as file:
        block = file.read(_USER_BLOCK)
        if block.startswith(_HDF5_SIGNATURE):
            return None  # Release 0.1.0 wrote no user block.
        if not block.startswith(_CHECKSUM_LABEL):
            return f"is not a {kind} file: it is not HDF5, or its start is damaged"
        whole = block == _user_block(hashlib.file_digest(file, "sha256").hexdigest())
    return None if whole else "is damaged, cut off or edited: its checksum does not match"


def _mismatch(file: h5py.File, kind: str, version: int) -> str | None:
    found, found_version = file.attrs.get("format"), file.attrs.get("format_version")
    if not isinstance(found, str) or not isinstance(found_version, np.integer):
        return f"is not a {kind} file"
    if found != kind:
        return f"is a {found} file, not a {kind} file"
    if found_version > version:
        return f"has format version {found_version}, newer than this release reads ({version})"
    return None
