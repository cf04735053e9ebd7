"""Facts about the machine and the libraries that a run's numbers depend on."""

import platform
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import cpuinfo
import psutil
import torch

from harness.processes import usable_cores
from problems.compiler.native import vector_width

LIBRARIES = (
    "stiffbench",
    "torch",
    "torchdiffeq",
    "numpy",
    "scipy",
    "sympy",
    "assimulo",
    "casadi",
    "llvmlite",
    "cantera",
)
BYTES_PER_JOB = 1_500_000_000
#: A container's limit, under cgroups of version 2 and 1. Without one, they hold "max" or 2^63.
MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def usable_memory() -> int:
    limits = [psutil.virtual_memory().total]
    for path in MEMORY_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def default_jobs(device: str) -> int:
    """One per core, as far as memory allows."""
    memory = usable_memory()
    if device == "cuda":
        memory = min(memory, torch.cuda.get_device_properties(0).total_memory)
    return max(1, min(usable_cores(), memory // BYTES_PER_JOB))


@cache
def _processor() -> str:
    """A virtual machine may hide the model, and wider vectors halve the generated solver's time."""
    brand = cpuinfo.get_cpu_info().get("brand_raw", platform.machine())
    return brand + " with AVX-512" * (vector_width() == 8)


def hardware(device: str) -> str:
    host = f"{_processor()}, {usable_cores()} cores, {platform.system()}"
    return (
        f"{torch.cuda.get_device_name(0)}; {host}"
        if device == "cuda" and torch.cuda.is_available()
        else host
    )


@cache
def versions() -> dict[str, str]:
    installed = {name: d.version for name in LIBRARIES for d in metadata.distributions(name=name)}
    return {"python": platform.python_version()} | installed


def peak_memory_mb() -> float:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
