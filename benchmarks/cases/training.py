"""One training update: cut the windows, run forward and back over 50 steps, apply RMSprop."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from theano_sysid.compiler.cpu.simd import machine
from theano_sysid.graphs.symbolic import LIBRARY

from .. import problems
from ..harness import PEER_CACHE, Task, ours, peer, race
from ..problems import Size
from ..rows import Cases, Figure, Rows, ratio
from . import jax_releases

# Rounding in float32 is carried from update to update.
_TOLERANCE = 1e-3
_STUDY = Size(32, 64)
# The targets with AVX-512, and with AVX2 alone.
TUNED = {Size(8, 32): (10, 8), _STUDY: (3, 2.3), Size(64, 64): (2, 1.8), Size(128, 64): (1.2, 1.3)}
_HAS_AVX512 = machine().vector_bytes == 64
_TARGETS = {size: wide if _HAS_AVX512 else narrow for size, (wide, narrow) in TUNED.items()}
_UNTUNED = dict.fromkeys([Size(13, 32), Size(24, 64, 3, 2), Size(5, 20, 2, 1), Size(45, 100)], 2)
_GATED = [Size(state, 64, cell=cell) for cell in ("gru", "lstm") for state in (16, 32)]
_HASWELL = "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe"
_OURS = ours("rnn:train")


def _compare(
    size: Size, target: float, peers: Sequence[Task], us: Task = _OURS, note: str = ""
) -> Rows:
    first, *others = race([us, *peers], problems.training(size), _TOLERANCE)
    for other in others:
        yield ratio(f"training update, {size}{note}", first, other, target, size.updates)


def _against_jax(size: Size, target: float) -> Rows:
    return _compare(size, target, jax_releases.both("JAX", "jax_tasks:train"))


def _against_jax_with_avx2(size: Size) -> Rows:
    """On a processor with AVX-512. Neither JAX can be held to AVX2 whole: the older only in its
    matrix products, the newer only outside them.
    """
    us = ours("rnn:train", NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=_HASWELL)
    task, library = ("JAX", "jax_tasks:train"), {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    newer = jax_releases.newer(*task, XLA_FLAGS="--xla_cpu_max_isa=AVX2", **library)
    yield from _compare(
        size, TUNED[size][1], [jax_releases.older(*task, **library), newer], us, ", AVX2 alone"
    )


def _against_torch(size: Size, target: float) -> Rows:
    return _compare(size, target, [peer("PyTorch", "torch_rnn:train")])


def _against_compiled_torch(size: Size, target: float) -> Rows:
    """It unrolls the window, and takes minutes to compile."""
    if not _can_link():
        yield Figure("training update against torch.compile", "skipped: it needs g++")
        return
    cache = str(PEER_CACHE / "torch")
    torch = peer("PyTorch, compiled", "torch_rnn:train_compiled", TORCHINDUCTOR_CACHE_DIR=cache)
    yield from _compare(size, target, [torch])


def _against_aesara() -> Rows:
    if LIBRARY != "aesara":
        yield Figure("training update against Aesara", "skipped: it is not installed")
        return
    if not _can_link("-lopenblas"):
        yield Figure("training update against Aesara", "skipped: it needs g++ and libopenblas-dev")
        return
    flags = (
        "cxx=g++,blas__ldflags=-lopenblas,floatX=float32,allow_gc=False,"
        f"base_compiledir={PEER_CACHE / 'aesara'}"
    )
    aesara = Task("Aesara", "peers.aesara_rnn:train", Path(sys.executable), {"AESARA_FLAGS": flags})
    yield from _compare(_STUDY, 15, [aesara])


def _can_link(*libraries: str) -> bool:
    if not shutil.which("g++"):
        return False
    command = ["g++", "-x", "c++", "-", "-o", "/dev/null", *libraries]
    return subprocess.run(command, input=b"int main() {}", capture_output=True).returncode == 0


CASES: Cases = {
    **{
        f"train-jax-{size.state}x{size.batch}": partial(_against_jax, size, target)
        for size, target in (_TARGETS | _UNTUNED).items()
    },
    "train-torch": partial(_against_torch, _STUDY, 20),
    "train-compiled-torch": partial(_against_compiled_torch, _STUDY, 20),
    **{
        f"train-{size.cell}-{size.state}-{name}": partial(against, size, target)
        for size in _GATED
        for name, against, target in [
            ("jax", _against_jax, 2),
            ("torch", _against_torch, 10),
            ("compiled-torch", _against_compiled_torch, 10),
        ]
    },
    "train-aesara": _against_aesara,
    **{
        f"train-avx2-{size.state}x{size.batch}": partial(_against_jax_with_avx2, size)
        for size in TUNED
        if _HAS_AVX512
    },
}
