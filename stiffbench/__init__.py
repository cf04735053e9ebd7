"""The Python API: what the command line does, with DataFrames. docs/python.md describes it."""

from stiffbench.clashes import require_our_packages

require_our_packages()

from harness.api import (  # noqa: E402
    data,
    inspect,
    leaderboard,
    predict,
    reference,
    run,
    runs,
    score,
    tune,
)
from problems.errors import InputError  # noqa: E402

__all__ = [
    "InputError",
    "data",
    "inspect",
    "leaderboard",
    "predict",
    "reference",
    "run",
    "runs",
    "score",
    "tune",
]
