"""A printed kernel's machine code: made by LLVM, kept on disk, and loaded into this process."""

import ctypes
import hashlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding

from ...data.folders import cache_folder
from ...graphs.symbolic import COMPILING
from ..cache import keep
from ..machine_code import checked_content, with_checksum
from .assembler import Operations, assemble
from .simd import machine

_CODE_GENERATORS = "arithmetic.py", "assembler.py", "linking.py", "simd.py"
_addresses: dict[str, int] = {}


class Compiled:
    """A kernel's machine code. Calls take contiguous arrays and integers, and release the GIL."""

    def __init__(self, address: int, arguments: int) -> None:
        self.address = address
        self._function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)

    def bind(self, *arguments: np.ndarray | int) -> Callable[[], None]:
        """A call with its addresses looked up once. The caller keeps the arrays alive."""
        words = (a.ctypes.data if isinstance(a, np.ndarray) else int(a) for a in arguments)
        return partial(self._function, *map(ctypes.c_void_p, words))

    def __call__(self, *arguments: np.ndarray | int) -> None:
        self.bind(*arguments)()


def load_kernel(source: str, operations: Operations) -> int:
    """The address of a kernel, whose `source` must tell its `operations` from any others."""
    name = "kernel_" + hashlib.sha256(source.encode() + _toolchain()).hexdigest()[:24]
    with COMPILING:
        if name not in _addresses:
            path = cache_folder() / f"{name}.o"
            if (code := checked_content(path)) is None:
                code = _object_code(str(assemble(source, operations, name)))
                keep(path, with_checksum(code))
            _engine().add_object_file(binding.ObjectFileRef.from_data(code))
            _engine().finalize_object()
            _addresses[name] = _engine().get_function_address(name)
        return _addresses[name]


@cache
def _toolchain() -> bytes:
    """All that the machine code depends on, but for the source."""
    host = binding.get_process_triple(), machine(), llvmlite.__version__
    files = (Path(__file__).with_name(name).read_bytes() for name in _CODE_GENERATORS)
    return hashlib.sha256(repr(host).encode() + b"".join(files)).digest()


def _target() -> Any:
    """A new one each time, since an engine takes its own. The settings are Numba's."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    target = binding.Target.from_triple(binding.get_process_triple())
    reloc = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(machine().name, machine().features, reloc=reloc, jit=True)


@cache
def _engine() -> Any:
    return binding.create_mcjit_compiler(binding.parse_assembly(""), _target())


def _object_code(instructions: str) -> bytes:
    module, target = binding.parse_assembly(instructions), _target()
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    # The printer has already chosen the vectors.
    options = binding.PipelineTuningOptions(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    passes = binding.create_pass_builder(target, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(target.emit_object(module))
