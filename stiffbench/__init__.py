"""The Python API: what the command line does, with DataFrames. docs/python.md describes it."""

from harness.api import inspect, leaderboard, predict, reference, run, runs
from problems.errors import InputError

__all__ = ["InputError", "inspect", "leaderboard", "predict", "reference", "run", "runs"]
