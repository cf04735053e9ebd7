"""The Python API: what the command line does, with DataFrames. docs/python.md describes it."""

from stiffbench.clashes import require_our_packages

require_our_packages()

from harness.api import inspect, leaderboard, predict, reference, run, runs, tune  # noqa: E402
from problems.errors import InputError  # noqa: E402

__all__ = ["InputError", "inspect", "leaderboard", "predict", "reference", "run", "runs", "tune"]
