"""From a program to machine code for this processor, and the memory that it works on."""

from collections.abc import Callable

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

#: By NumPy's codes.
OUTPUTS = {"d": ir.DoubleType(), "f": ir.FloatType()}
CACHE_LINE = 64


def vector_width() -> int:
    """In doubles."""
    return 8 if llvm.get_host_cpu_features().get("avx512f") else 4


def aligned(count: int, make: Callable[[int], np.ndarray] = np.zeros) -> np.ndarray:
    """Doubles that start at a cache line, or half of the vectors would straddle two."""
    spare = make(count + CACHE_LINE // 8)
    return spare[-spare.ctypes.data % CACHE_LINE // 8 :][:count]


def object_file(written: ir.Module) -> bytes:
    machine, module = _machine(), llvm.parse_assembly(str(written))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return machine.emit_object(module)


def linked(code: bytes) -> llvm.ExecutionEngine:
    """An object file's functions can be called for as long as this is kept."""
    # This memory manager keeps the code within reach of its constants, as the small model needs.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(), use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def _machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    # The default model spends an instruction of ten bytes on the address of each constant.
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        *processor, opt=1, reloc="pic", codemodel="small", jit=True
    )
