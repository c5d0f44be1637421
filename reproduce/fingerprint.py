"""A digest of the code and libraries that the study's numbers depend on."""

import hashlib
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import theano_sysid

# The layers under N4SID–EM and the paper's RNN. The plants count through their records.
STUDY_LAYERS = ("data", "graphs", "compiler", "linear", "optimise", "families", "select")
_LIBRARY = Path(theano_sysid.__file__).parent
_SCORING = Path(__file__).with_name("methods.py")


def _sources(layer: str) -> list[Path]:
    """A layer is a package or one module."""
    return sorted([*(_LIBRARY / layer).rglob("*.py"), *_LIBRARY.glob(f"{layer}.py")])


def versions(backend: str) -> dict[str, str]:
    """The versions of the libraries that compute on this back end."""
    # Imported here, so that redrawing needs neither Aesara nor Numba.
    from theano_sysid.graphs.symbolic import LIBRARY

    names = [LIBRARY, "numba", "llvmlite", "numpy", "scipy"]
    try:
        return {name: version(name) for name in names + ["numba-cuda"] * (backend == "cuda")}
    except PackageNotFoundError as error:
        raise ValueError(f"{error.name} is not installed; run `pip install '.[gpu]'`") from None


# Cached, because a process keeps the code that it imported when the files change under it.
@cache
def fingerprint(layers: tuple[str, ...], backend: str) -> str:
    """Digest the source of these packages of the library, the scoring code and the versions."""
    digest = hashlib.sha256(repr(versions(backend)).encode())
    for source in [
        _SCORING,
        *(p for name in layers for p in _sources(name)),
    ]:
        digest.update(source.read_bytes())
    return digest.hexdigest()
