import sys

import pytest

from theano_sysid.compiler.cache import load_module

SOURCE = """
from numba import int64
from theano_sysid.compiler.machine_code import cached_cfunc, cached_njit

@cached_cfunc(int64(int64))
def double(x):
    return 2 * x

@cached_njit()
def triple(x):
    return 3 * x
"""


def cache_hits():
    module = load_module(SOURCE)
    assert (module.double.ctypes(7), module.triple(7)) == (14, 21)
    del sys.modules[module.__name__]
    return module.double.cache_hits + module.triple.stats.cache_hits.total()


@pytest.mark.parametrize(
    ("files", "damage"),
    [
        ("*.py", lambda content: content.replace(b"2 * x", b"4 * x")),
        ("*.nbi", lambda content: content[: len(content) // 2]),
        ("*.nbc", lambda content: content[:900] + bytes([content[900] ^ 4]) + content[901:]),
        ("*.*", lambda content: b""),
    ],
)
def test_a_damaged_kernel_is_compiled_and_kept_again(tmp_path, monkeypatch, files, damage):
    monkeypatch.setenv("THEANO_SYSID_CACHE", str(tmp_path))
    assert cache_hits() == 0
    for path in tmp_path.rglob(files):
        path.write_bytes(damage(path.read_bytes()))
    assert cache_hits() == 0 or files == "*.py"
    assert cache_hits() == 2
