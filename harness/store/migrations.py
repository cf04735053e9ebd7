"""Brings the record of an earlier format up to date as it is read. No stored file changes."""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]


def _from_1(record: Content) -> Content:
    """Its yardstick was CVODE alone, and it does not say which rows are ordinary solvers."""
    raced = ("speedup", "step_speedup", "break_even", "solver_seconds", "solver_rtol")
    scores = dict(record.get("scores", {})).items()
    tolerances, settings = {"rtol", "floor"}, set(record.get("settings", {}))
    return record | {
        "scores": {f"{name}_cvode" if name in raced else name: value for name, value in scores},
        "is_baseline": tolerances <= settings <= tolerances | {"qss", "max_evaluations"}
        and not record.get("parameter_count"),
    }


#: Each leads to the next version.
MIGRATIONS: dict[int, Callable[[Content], Content]] = {1: _from_1}
