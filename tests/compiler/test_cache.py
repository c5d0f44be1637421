import sys
from functools import cache

import numpy as np
import pytest

from theano_sysid.compiler.cache import load_module
from theano_sysid.compiler.cpu import linking
from theano_sysid.compiler.cpu.printer import Kernel

SOURCE = """
from theano_sysid.compiler.machine_code import cached_njit

@cached_njit()
def triple(x):
    return 3 * x
"""


def cache_hits():
    module = load_module(SOURCE)
    assert module.triple(7) == 21
    del sys.modules[module.__name__]
    return module.triple.stats.cache_hits.total()


@pytest.mark.parametrize(
    ("files", "damage"),
    [
        ("*.py", lambda content: content.replace(b"3 * x", b"4 * x")),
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
    assert cache_hits() == 1


@pytest.mark.parametrize("damage", [lambda code: code[:-40], lambda code: b"!" + code[1:]])
def test_damaged_machine_code_is_made_again(tmp_path, monkeypatch, damage):
    def load():
        """As a new process would."""
        monkeypatch.setattr(linking, "_addresses", {})
        monkeypatch.setattr(linking, "_engine", cache(linking._engine.__wrapped__))
        kernel, x = Kernel("float64"), np.array([7.0])
        with kernel.function("x"):
            kernel.line("x[0] += x[0]")
        kernel.compile()(x)
        assert x == 14
        (path,) = tmp_path.glob("*.o")
        return path, path.stat().st_ino

    monkeypatch.setenv("THEANO_SYSID_CACHE", str(tmp_path))
    path, _ = first = load()
    assert load() == first
    code = path.read_bytes()
    path.write_bytes(damage(code))
    load()
    assert path.read_bytes() == code
