"""What can be proved of the CUDA path without a card."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numba
import numpy as np
import pytest

from theano_sysid.compiler import backends
from theano_sysid.families.rnn.settings import RnnSettings
from theano_sysid.graphs import pretraining
from theano_sysid.graphs.losses import prediction_loop, window_loop
from theano_sysid.graphs.rnn import Rnn
from theano_sysid.graphs.updates import RMSPROP

if find_spec("numba_cuda") is None:
    pytest.skip("numba-cuda is not installed", allow_module_level=True)

from theano_sysid.compiler.cuda import cards, intrinsics
from theano_sysid.compiler.cuda.bptt import training_kernel
from theano_sysid.compiler.cuda.kernel import FLOATS, Kernel
from theano_sysid.compiler.cuda.predictor import prediction_kernel

STUDY = RnnSettings()
RNN = Rnn(1, 1, STUDY.state)
LITERAL, CAUSAL = (pretraining.Autoencoder(RNN, STUDY.pretrain_horizon, c) for c in (False, True))
TRAINED = {
    "windows": lambda: window_loop(RNN, "float32"),
    "literal autoencoder": lambda: pretraining.representation_loop(LITERAL),
    "causal autoencoder": lambda: pretraining.representation_loop(CAUSAL),
    "dynamics": lambda: pretraining.dynamics_loop(RNN),
    "observation": lambda: pretraining.observation_loop(RNN),
}
RUN = {
    "validation": lambda: prediction_loop(RNN, "float32"),
    "literal encoder": lambda: pretraining.encoding_loop(LITERAL),
    "causal encoder": lambda: pretraining.encoding_loop(CAUSAL),
}


def python(*arguments, **environment):
    command, env = [sys.executable, *arguments], os.environ | environment
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_kernels_agree_with_aesara_in_the_simulator():
    checks = Path(__file__).with_name("cuda_in_simulator.py")
    result = python(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", checks, NUMBA_ENABLE_CUDASIM="1"
    )
    assert result.returncode == 0, result.stdout + result.stderr


def double_precision(ptx):
    return re.findall(r"\S*\.f64\S*", ptx)


@pytest.mark.parametrize("name", [*TRAINED, *RUN])
def test_the_studys_kernels_compile_for_hopper_in_single_precision(name):
    if name in TRAINED:
        printed = training_kernel(TRAINED[name](), RMSPROP)
    else:
        printed = prediction_kernel(RUN[name]())
    ptx = printed.kernel.ptx((9, 0))
    assert ".target sm_90" in ptx and "fma.rn.f32" in ptx and "ld.shared.v4.f32" in ptx
    assert not double_precision(ptx)
    # Atomic sums of floats would vary, and a non-coherent load would miss another thread's store.
    assert not re.search(r"\b(atom|red)\.\S*f32|ld\.global\.nc|ld\.local", ptx)
    assert int(re.search(r"\.shared \.align 16 \.b8 \S+\[(\d+)\]", ptx)[1]) <= 48 * 1024


def test_every_operation_compiles(tangle):
    ptx = prediction_kernel(prediction_loop(tangle(0), "float32")).kernel.ptx((9, 0))
    assert "ex2.approx" in ptx


def test_a_bare_constant_would_be_caught():
    kernel = Kernel(32, {"x": FLOATS})
    kernel.put("x, thread", f"float32(0.9 * {kernel.get('x, thread')})")
    assert "mul.f64" in double_precision(kernel.ptx())


@pytest.mark.parametrize("strides", [(8, 1), (1, 8), (16, 3)])
@pytest.mark.parametrize("shape", [(4, 4), (4, 2), (3, 1), (1, 3)])
def test_the_intrinsics_machine_code(shape, strides):
    """The simulator does not run their LLVM instructions, so the CPU does."""
    access = intrinsics.Access(*shape, *strides)
    square = intrinsics.Access(shape[1], shape[1], 4, 1)
    load, load_square, store, add, add_product = (
        numba.extending.intrinsic(function._defn)
        for function in (
            intrinsics.loader(access), intrinsics.loader(square), intrinsics.storer(access),
            intrinsics.add, intrinsics.add_product,
        )
    )  # fmt: skip

    @numba.njit
    def compute(x, out):
        store(out, 4, add(load(x, 0), add_product(load(x, 4), load(x, 8), load_square(x, 12))))

    def cells(tile, start):
        rows, columns = np.indices(tile[:2])
        return start + rows * tile.down + columns * tile.across

    x = np.random.default_rng(0).integers(9, size=80).astype("f")
    found, expected = np.zeros((2, 80), "f")
    compute(x, found)
    a, b, c = (x[cells(access, start)] for start in (0, 4, 8))
    expected[cells(access, 4)] = a + b + c @ x[cells(square, 12)]
    np.testing.assert_array_equal(found, expected)


def test_no_card_is_an_error():
    code = "from theano_sysid.compiler.backends import trainer_class; trainer_class('cuda')"
    result = python("-c", code, CUDA_VISIBLE_DEVICES="", NUMBA_ENABLE_CUDASIM="0")
    assert re.match("ValueError: .*needs an NVIDIA card", result.stderr.splitlines()[-1])


def test_no_extra_is_an_error(monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"pip install .\.\[gpu\]"):
        backends.require("cuda")


def test_an_old_driver_or_card_is_refused_by_name():
    cards.check_driver((13, 0), (13, 5))
    cards.check_card("T4", (7, 5), (7, 5), (13, 0))
    with pytest.raises(ValueError, match=r"driver is for CUDA 12\.4.*gpu-cuda12"):
        cards.check_driver((12, 4), (13, 0))
    with pytest.raises(ValueError, match=r"CUDA 11\.8.*update it$"):
        cards.check_driver((11, 8), (12, 9))
    with pytest.raises(ValueError, match=r"V100 has compute capability 7\.0.*gpu-cuda12"):
        cards.check_card("V100", (7, 0), (7, 5), (13, 0))
