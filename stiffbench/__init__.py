"""The Python API, which docs/python.md describes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stiffbench.clashes import require_our_packages

require_our_packages()

if TYPE_CHECKING:
    from harness.api import data, inspect, leaderboard, predict, reference, run, runs, score, tune
    from harness.calls.arrays import UnsolvedError
    from harness.calls.solver import solver
    from harness.calls.stored import load
    from problems.errors import InputError

__all__ = [
    "InputError",
    "UnsolvedError",
    "data",
    "inspect",
    "leaderboard",
    "load",
    "predict",
    "reference",
    "run",
    "runs",
    "score",
    "solver",
    "tune",
]
_MODULES = dict.fromkeys(__all__, "harness.api") | {
    "InputError": "problems.errors",
    "UnsolvedError": "harness.calls.arrays",
    "load": "harness.calls.stored",
    "solver": "harness.calls.solver",
}


def __getattr__(name: str) -> Any:
    """Each is imported when it is first used, so that the solver does without torch."""
    if name not in _MODULES:
        raise AttributeError(f"module 'stiffbench' has no attribute '{name}'")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
