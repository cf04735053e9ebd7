"""Compiles what `export --c` wrote, and calls it."""

import ctypes
import shutil
import subprocess
from itertools import count, takewhile

import numpy as np
import pytest

STRICT = ("-Wall", "-Wextra", "-Werror")
FAST = ("-O2", "-march=native")


def run(*command, **options):
    """Its output. The test is skipped without the program."""
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[:2000]
    return done.stdout


def compiled(folder, compiler="gcc", flags=FAST):
    path = folder / f"{compiler}{''.join(flags)}.so"
    run(compiler, *flags, *STRICT, "-fPIC", "-shared", folder / "chemistry.c", "-o", path, "-lm")
    return Chemistry(path)


class Chemistry:
    def __init__(self, path):
        self.library = library = ctypes.CDLL(str(path))
        pointer, whole, real = ctypes.c_void_p, ctypes.c_long, ctypes.c_double
        library.chemistry_step.argtypes = [whole, *[pointer] * 3, real]
        library.chemistry_step_why.argtypes = [whole, *[pointer] * 3, real, real, pointer]
        library.chemistry_rates.argtypes = [whole, *[pointer] * 3]
        for name in ("step", "step_why", "rates"):
            getattr(library, f"chemistry_{name}").restype = whole
        self.species, self.parameters = map(self._names, ("species", "parameters"))
        self.initial = self.numbers("initial_state", len(self.species))

    def numbers(self, name, size):
        return np.array((ctypes.c_double * size).in_dll(self.library, f"chemistry_{name}"))

    def judged(self, states, dt, parameters=None, rtol=1e-3, strictness=1.0):
        """The next states, and each cell's code."""
        states, parameters = np.array(states, float, order="C"), self._rows(states, parameters)
        dt, reasons = np.full(len(states), dt, float), np.full(len(states), 99, np.intc)
        arrays = (a if a is None else a.ctypes.data for a in (states, parameters, dt))
        failed = self.library.chemistry_step_why(
            len(states), *arrays, rtol, strictness, reasons.ctypes.data
        )
        assert failed == (reasons == -1).sum()
        return states, reasons

    def step(self, *arguments, **options):
        states, reasons = self.judged(*arguments, **options)
        assert (reasons >= 0).all()
        return states

    def rates(self, states, parameters):
        given = np.array(states, order="C"), self._rows(states, parameters)
        arrays = *given, (rates := np.empty(states.shape))
        return rates, self.library.chemistry_rates(len(states), *(a.ctypes.data for a in arrays))

    def _rows(self, states, parameters):
        shape = len(states), len(self.parameters)
        return None if parameters is None else np.full(shape, parameters, float)

    def _names(self, kind):
        first = ctypes.c_char_p.in_dll(self.library, f"chemistry_{kind}")
        names = ctypes.cast(ctypes.addressof(first), ctypes.POINTER(ctypes.c_char_p))
        return [name.decode() for name in takewhile(bool, (names[i] for i in count()))]
