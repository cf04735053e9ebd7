"""Facts about the machine and the code that a run's numbers depend on."""

import hashlib
import inspect
import platform
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

import cpuinfo
import psutil
import torch

import methods
import problems
from harness.processes import usable_cores
from methods.contract import Method

LIBRARIES = (
    "stiffbench",
    "torch",
    "torchdiffeq",
    "numpy",
    "scipy",
    "sympy",
    "assimulo",
    "casadi",
    "cantera",
)
BYTES_PER_JOB = 1_500_000_000


def default_jobs(device: str) -> int:
    """One per core, as far as memory allows."""
    memory = psutil.virtual_memory().total
    if device == "cuda":
        memory = min(memory, torch.cuda.get_device_properties(0).total_memory)
    return max(1, min(usable_cores(), memory // BYTES_PER_JOB))


@cache
def _processor() -> str:
    return cpuinfo.get_cpu_info().get("brand_raw", platform.machine())


def hardware(device: str) -> str:
    host = f"{_processor()}, {usable_cores()} cores, {platform.system()}"
    return f"{torch.cuda.get_device_name(0)}; {host}" if device == "cuda" else host


@cache
def versions() -> dict[str, str]:
    installed = {name: d.version for name in LIBRARIES for d in metadata.distributions(name=name)}
    return {"python": platform.python_version()} | installed


@cache
def code_hash(kind: type[Method]) -> str:
    """Of the files that define the method, the parts that methods share, and the scoring."""
    shared = [Path(methods.__file__).parent / "parts", Path(problems.__file__).parent]
    paths = [Path(inspect.getfile(base)) for base in kind.__mro__ if issubclass(base, Method)]
    paths += [path for folder in shared for path in sorted(folder.rglob("*.py"))]
    paths.append(Path(__file__).with_name("metrics.py"))
    sources = "".join(path.read_text(encoding="utf-8") for path in paths)
    return hashlib.sha256(sources.encode()).hexdigest()[:16]


def peak_memory_mb() -> float:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
