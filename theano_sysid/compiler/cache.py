"""Printed modules, kept on disk so that Numba can keep their machine code beside them."""

import hashlib
import sys
from pathlib import Path
from types import ModuleType

from ..data.files import atomic_path
from ..data.folders import cache_folder
from ..graphs.symbolic import COMPILING


def load_module(source: str) -> ModuleType:
    """Import printed source, which compiles its kernels or loads them from the cache."""
    name = "kernel_" + hashlib.sha256(source.encode()).hexdigest()[:24]
    with COMPILING:
        if name in sys.modules:
            return sys.modules[name]
        path = cache_folder() / f"{name}.py"
        if not path.exists() or path.read_bytes() != source.encode():
            keep(path, source.encode())
        # Numba's warm load looks the module up by name while it is still running.
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        return module


def keep(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            temporary.write_bytes(content)
    except OSError as error:
        raise OSError(
            f"cannot keep compiled kernels in {path.parent} ({error}); "
            "set THEANO_SYSID_CACHE to a folder that you can write to"
        ) from error
