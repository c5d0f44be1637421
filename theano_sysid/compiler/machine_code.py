"""Numba's cache of machine code, with checksums: what is damaged is compiled again."""

import hashlib
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import caching

from ..data.folders import cache_folder

_DIGEST_BYTES = hashlib.sha256().digest_size


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, with a cache that is checked before it is loaded."""
    return lambda function: _with_checked_cache(njit(**options)(function))


def _with_checked_cache(function: Any) -> Any:
    # Numba has no public way to choose where and how one function's cache is stored.
    function._cache = _Cache(function.__wrapped__)
    function._cache._cache_file.__class__ = _CheckedFiles
    return function


class _InCacheFolder(caching.InTreeCacheLocator):
    """For an installation that is read-only."""

    def get_cache_path(self) -> str:
        return str(cache_folder() / self.get_suitable_cache_subpath(self._py_file))


class _Cache(caching.FunctionCache):
    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes = (
            caching.UserProvidedCacheLocator, caching.InTreeCacheLocator, _InCacheFolder,
        )  # fmt: skip


class _CheckedFiles(caching.IndexDataCacheFile):
    """Numba's cache files, each followed by its checksum. One that fails counts as absent."""

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with super()._open_for_write(filepath) as file:
            file.write(with_checksum(content.getvalue()))

    def _load_index(self) -> Any:
        return super()._load_index() if checked_content(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if checked_content(self._data_path(name)) else None


def with_checksum(content: bytes) -> bytes:
    return content + hashlib.sha256(content).digest()


def checked_content(path: str | Path) -> bytes | None:
    """What was written `with_checksum`; None if the file is absent or damaged."""
    stored = Path(path).read_bytes() if os.path.exists(path) else b""
    content = stored[:-_DIGEST_BYTES]
    return content if with_checksum(content) == stored else None
