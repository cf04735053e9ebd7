"""Compiles a system's solver for this processor, and keeps the machine code in the cache."""

import ctypes
from functools import lru_cache
from weakref import WeakKeyDictionary

import llvmlite.binding as llvm
import numpy as np

from problems.cache import cached
from problems.compiler.native import OUTPUTS, aligned_zeros, linked, object_file, vector_width
from problems.compiler.program import Program
from problems.kinetics.symbolic import Linearised
from problems.kinetics.system import System
from problems.solvers.rosenbrock.driver import Driver
from problems.solvers.rosenbrock.rodas import write_step
from problems.solvers.rosenbrock.sparse_lu import SparseLu

#: A step of fewer operations mostly waits for its own results, so it gets two vectors of lanes.
SHORT_STEP = 400
#: Of the rates, and of the LU factors. Generating more would take over a few minutes.
MOST_OPERATIONS, MOST_IN_THE_LU = 300_000, 2_000_000

_POINTER, _WHOLE = ctypes.c_void_p, ctypes.c_int64
_DRIVER = ctypes.CFUNCTYPE(None, *[_POINTER] * 3, _WHOLE, _POINTER, _WHOLE, _POINTER)
#: Tracing a system takes longer than solving it.
_KNOWN: "WeakKeyDictionary[object, MachineCode | None]" = WeakKeyDictionary()


class MachineCode:
    def __init__(self, system: Linearised) -> None:
        self.system = system
        features = llvm.get_host_cpu_features()
        self.lanes = vector_width() * (2 if system.operations < SHORT_STEP else 1)
        processor = f"{llvm.get_host_cpu_name()} {features.flatten()} {llvm.llvm_version_info}"
        key = f"machine code of {system.identity} for {processor}"
        stored = cached(key, np.array([self.lanes]), lambda: _compile(system, self.lanes))
        self.rows, self.first_tolerance = stored[:16].view(np.int64).tolist()
        self._engine = linked(stored[16:].tobytes())
        self._drivers = {name: _DRIVER(self._engine.get_function_address(name)) for name in OUTPUTS}

    def memory(self, rtol: float, atol: np.ndarray) -> np.ndarray:
        """For `run`."""
        memory = aligned_zeros(self.rows * self.lanes)
        memory.reshape(-1, self.lanes)[self.first_tolerance :][: 1 + len(atol)].T[:] = [rtol, *atol]
        return memory

    def run(
        self,
        memory: np.ndarray,
        times: np.ndarray,
        jobs: np.ndarray,
        cursors: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """See `Driver`."""
        assert jobs.flags.c_contiguous and out.flags.c_contiguous
        self._drivers[out.dtype.char](
            *(array.ctypes.data for array in (memory, jobs, cursors)),
            len(jobs),
            times.ctypes.data,
            out.shape[1],
            out.ctypes.data,
        )


def machine_code(system: System) -> MachineCode | None:
    """None for a system that is too large."""
    if (formulas := system.formulas) not in _KNOWN:
        _KNOWN[formulas] = _machine_code(Linearised(system))
    return _KNOWN[formulas]


@lru_cache(maxsize=64)
def _machine_code(system: Linearised) -> MachineCode | None:
    is_too_large = system.operations > MOST_OPERATIONS or (
        system.size > 100 and _ordered(system).operations > MOST_IN_THE_LU
    )
    return None if is_too_large else MachineCode(system)


@lru_cache(maxsize=1)
def _ordered(system: Linearised) -> SparseLu:
    return SparseLu(system.size, system.pattern)


def _compile(system: Linearised, lanes: int) -> np.ndarray:
    """As bytes: two numbers that describe its memory, and then an object file."""
    program = Program(lanes)
    step = write_step(program, system, _ordered(system))
    for name, output in OUTPUTS.items():
        Driver(program, step, name, output)
    layout = np.array([program.rows, step.rtol_and_atol.start], np.int64)
    return np.frombuffer(layout.tobytes() + object_file(program), np.uint8)
