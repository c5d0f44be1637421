"""Where compiled code is kept, on a machine whose home folder may be read-only."""

import atexit
import os
import shutil
import stat
import sys
import tempfile
from functools import cache
from pathlib import Path


def cache_folder() -> Path:
    """The folder that the user named, or else the usual one, or else one for temporary files."""
    if named := os.environ.get("THEANO_SYSID_CACHE"):
        return Path(named)
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    usual = Path(caches, "theano_sysid")
    return usual if is_writable(usual) else _private_folder(Path(tempfile.gettempdir()))


def give_matplotlib_a_folder() -> None:
    """Before it is imported. With a read-only home it would warn, and list all fonts every time."""
    if "MPLCONFIGDIR" not in os.environ and not is_writable(Path(os.path.expanduser("~"))):
        os.environ["MPLCONFIGDIR"] = str(cache_folder() / "matplotlib")


def is_writable(folder: Path) -> bool:
    """Whether it can be written to, or made. A home that is unknown stays a relative "~"."""
    nearest = next((each for each in (folder, *folder.parents) if os.path.exists(each)), folder)
    return folder.is_absolute() and nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


@cache
def _private_folder(shared: Path) -> Path:
    """Code is loaded from it, so no other user may have made it, or be able to write to it."""
    if sys.platform == "win32":  # Each user has their own temporary files.
        return shared / "theano_sysid"
    folder = shared / f"theano_sysid-{os.getuid()}"
    if not os.path.lexists(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
        return folder
    folder = Path(tempfile.mkdtemp(prefix="theano_sysid-", dir=shared))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
