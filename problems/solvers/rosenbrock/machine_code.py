"""Compiles a system's solver for this processor, and keeps the machine code in the cache."""

import ctypes
from functools import lru_cache
from itertools import product
from weakref import WeakKeyDictionary

import llvmlite.binding as llvm
import numpy as np

from problems.cache import cached
from problems.compiler.llvm_code import LlvmCode
from problems.compiler.native import OUTPUTS, aligned, linked, object_file, vector_width
from problems.compiler.program import Program
from problems.kinetics.symbolic import Linearised
from problems.kinetics.system import System
from problems.solvers.rosenbrock.driver import Driver
from problems.solvers.rosenbrock.sparse_lu import SparseLu
from problems.solvers.rosenbrock.step import write_steps
from problems.solvers.schemes import SCHEMES
from problems.solvers.settings import SolverSettings

#: A step of fewer operations mostly waits for its own results, so it gets two vectors of lanes.
SHORT_STEP = 400
#: A step of more mostly waits for its code, so it works on two tables, if jobs fill them so often.
LONG_STEP, FEWEST_ROUNDS = 2000, 4
#: Of the rates, and of the LU factors. Generating more would take over a few minutes.
MOST_OPERATIONS, MOST_IN_THE_LU = 300_000, 2_000_000
TOO_LARGE = "the mechanism is too large to generate a solver for it"

_POINTER, _WHOLE = ctypes.c_void_p, ctypes.c_int64
_DRIVER = ctypes.CFUNCTYPE(
    None, _POINTER, *[_POINTER, _WHOLE] * 3, _POINTER, _POINTER, _WHOLE, _POINTER
)
NO_OUTPUTS = np.array([np.inf])
#: Tracing a system takes longer than solving it.
_KNOWN: "WeakKeyDictionary[object, MachineCode | None]" = WeakKeyDictionary()


class MachineCode:
    def __init__(self, system: Linearised) -> None:
        self.system = system
        features = llvm.get_host_cpu_features()
        self.lanes = vector_width() * (2 if system.operations < SHORT_STEP else 1)
        self.tables = 2 if system.operations > LONG_STEP else 1
        shape = self.lanes, self.tables
        processor = f"{llvm.get_host_cpu_name()} {features.flatten()} {llvm.llvm_version_info}"
        key = f"machine code of {system.identity} for {processor}"
        stored = cached(key, np.array(shape), lambda: _compile(system, *shape))
        layout, code = np.split(stored, [3 * 8])
        self.rows, self.first_tolerance, self.job_width = layout.view(np.int64).tolist()
        self._engine = linked(code.tobytes())
        self.steps = {
            (name, tables): self._engine.get_function_address(f"{name}{tables}")
            for name, tables in product(SCHEMES, range(1, self.tables + 1))
        }
        self.drivers = {name: _DRIVER(self._engine.get_function_address(name)) for name in OUTPUTS}


class Runner:
    """Takes tables of jobs through the machine code, with a memory of its own."""

    def __init__(self, code: MachineCode, settings: SolverSettings, parameters: np.ndarray) -> None:
        """These `parameters` hold where the jobs have no column for them."""
        self.code, self._scheme = code, settings.scheme
        self._memory, species = (
            aligned(code.tables * code.rows * code.lanes),
            len(settings.atol),
        )
        lanes = self._memory.reshape(code.tables, -1, code.lanes).swapaxes(1, 2)
        lanes[..., species : species + len(parameters)] = parameters
        lanes[..., code.first_tolerance :][..., : 1 + species] = [settings.rtol, *settings.atol]

    def run(
        self,
        jobs: np.ndarray,
        places: np.ndarray,
        outputs: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None,
    ) -> None:
        """See `Driver`. `outputs` are the cursors, the times, and the states to fill."""
        code, count = self.code, len(jobs)
        cursors, times, states = outputs or (np.zeros(count, np.int64), NO_OUTPUTS, jobs[:, :0])
        assert jobs.flags.c_contiguous and states.flags.c_contiguous
        tables = code.tables if count >= FEWEST_ROUNDS * code.tables * code.lanes else 1
        code.drivers[states.dtype.char](
            *(code.steps[self._scheme, tables], self._memory.ctypes.data, tables * code.lanes),
            *(jobs.ctypes.data, count, places.ctypes.data, jobs.shape[1]),
            *(cursors.ctypes.data, times.ctypes.data, states.shape[1], states.ctypes.data),
        )


def machine_code(system: System) -> MachineCode | None:
    """None for a system that is too large."""
    if (formulas := system.formulas) not in _KNOWN:
        _KNOWN[formulas] = _machine_code(Linearised(system))
    return _KNOWN[formulas]


def is_too_large(system: System) -> bool:
    """For generated code. It only traces the formulas."""
    return _is_too_large(Linearised(system))


@lru_cache(maxsize=64)
def _machine_code(system: Linearised) -> MachineCode | None:
    return None if _is_too_large(system) else MachineCode(system)


def _is_too_large(system: Linearised) -> bool:
    return system.operations > MOST_OPERATIONS or (
        system.size > 100 and _ordered(system).operations > MOST_IN_THE_LU
    )


@lru_cache(maxsize=1)
def _ordered(system: Linearised) -> SparseLu:
    return SparseLu(system.size, system.pattern)


def _compile(system: Linearised, lanes: int, tables: int) -> np.ndarray:
    """As bytes: numbers that describe its memory, and then an object file."""
    code = LlvmCode(program := Program(), lanes)
    step = write_steps(program, system, _ordered(system))
    for name, count in product(SCHEMES, range(1, tables + 1)):
        code.function_of(step.calls[name], f"{name}{count}", count)
    for name, output in OUTPUTS.items():
        Driver(code, step, name, output)
    layout = [program.rows, step.rtol_and_atol.start, len(step.job)]
    return np.frombuffer(np.array(layout, np.int64).tobytes() + object_file(code.module), np.uint8)
