"""Brings the record of an earlier format up to date as it is read. No stored file changes."""

from collections.abc import Callable
from typing import Any

Content = dict[str, Any]

RACED = ("speedup", "step_speedup", "break_even", "solver_seconds", "solver_rtol")
FORMAT_2 = "_format_2"
#: These tell the PINNs on one network, also those of plug-ins, from all other methods.
PINN_SETTINGS = {"formulation", "spacing", "loss_scale", "species_weights"}


def _with_races_renamed(record: Content, ending: str) -> Content:
    scores = dict(record.get("scores", {})).items()
    return record | {"scores": {name + ending * (name in RACED): value for name, value in scores}}


def _from_1(record: Content) -> Content:
    """Its yardstick was CVODE alone, and it does not say which rows are ordinary solvers."""
    tolerances, settings = {"rtol", "floor"}, set(record.get("settings", {}))
    return _with_races_renamed(record, "_cvode") | {
        "yardstick": 1,
        "is_baseline": tolerances <= settings <= tolerances | {"qss", "max_evaluations"}
        and not record.get("parameter_count"),
    }


def _from_2(record: Content) -> Content:
    """Its yardstick lacked the cheaper schemes, and so was slower."""
    return {"yardstick": 2} | _with_races_renamed(record, FORMAT_2)


def with_optimiser(record: Content) -> Content:
    """In any format, a PINN that does not name its optimiser was trained by Adam."""
    settings = record.get("settings", {})
    if "optimiser" in settings or not PINN_SETTINGS.issubset(settings):
        return record
    named = {"settings": settings | {"optimiser": "adam"}}
    return record | named | {"chosen": [*record["chosen"], "optimiser"]}


#: Each leads to the next version.
MIGRATIONS: dict[int, Callable[[Content], Content]] = {1: _from_1, 2: _from_2}
