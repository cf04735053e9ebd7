"""The `inspect` command."""

import json
from collections.abc import Mapping, Sequence
from textwrap import shorten
from typing import Any

from harness.runs.options import single_conditions
from harness.store.record import label
from harness.text import print_table
from problems.inspection import inspect_problem
from problems.problem import load_problem


def print_inspection(source: str, changes: Sequence[str], as_json: bool) -> None:
    facts = inspect_problem(load_problem(source, single_conditions(changes)))
    if as_json:
        print(json.dumps(facts, indent=2))
        return

    if "flow" in facts:
        _print_flow(facts)
        return
    if facts["guessed"]:
        print(f"With the unknowns at their guesses: {label(facts['guessed'])}\n")
    print_table(
        f"{facts['name']}: stiffness {facts['stiffness']:.1e} (the span times the fastest rate)",
        ["t", "fastest rate", "rate x time elapsed"],
        [[f"{value:.3g}" for value in row.values()] for row in facts["along_trajectory"]],
        caption="From about 1000 on, a problem counts as stiff.",
    )
    _print_species(facts, {"short-lived": facts["short_lived"], "QSS": facts["qss"]})
    if facts["events"]:
        print("Events:", *(f"  {_event(event)}" for event in facts["events"]), "", sep="\n")
        print("Automatic QSS choice: none; a reduced system cannot follow events.")
        return
    if facts["qss"]:
        print(_choice("Automatic QSS choice", facts["qss"], facts["qss_floor"]))
    elif facts["short_lived"]:
        print("Automatic QSS choice: none; the short-lived species give no accurate reduction.")
    else:
        print("Automatic QSS choice: none; no species is short-lived.")
    if facts["listed_qss"]:
        print(_choice("QSS species in the file", facts["listed_qss"], facts["listed_qss_floor"]))


def _print_flow(facts: Mapping[str, Any]) -> None:
    flow, stiffness = facts["flow"], f"{facts['stiffness']:.1e} (dt times the fastest rate)"
    print(f"{facts['name']}: a flow's chemistry step, of stiffness {stiffness}")
    print(f"  dt: {' to '.join(dict.fromkeys(f'{dt:g}' for dt in flow['dt']))}")
    print(f"  parameters that differ between cells: {', '.join(flow['varied']) or 'none'}")
    print(f"  steps of the test flow: {flow['steps'] or 'none, as it gives only cells'}\n")
    _print_species(facts, {})


def _print_species(facts: Mapping[str, Any], more_roles: Mapping[str, Sequence[str]]) -> None:
    roles = {"major": facts["major"], **more_roles}
    rows = [
        [
            name,
            f"{facts['peak'][name]:.2e}",
            _number(facts["lifetime"][name], "never consumed"),
            ", ".join(role for role, names in roles.items() if name in names),
        ]
        for name in facts["species"]
    ]
    print_table("Species", ["name", "peak", "median lifetime", "role"], rows)

    laws = [_law(law["coefficients"], law["total"]) for law in facts["conservation_laws"]]
    print("Conservation laws:", *(f"  {law}" for law in laws or ["none"]), "", sep="\n")


def _number(value: float | None, otherwise: str) -> str:
    return otherwise if value is None else f"{value:.1e}"


def _law(coefficients: Mapping[str, float], total: float) -> str:
    terms = [
        f"{'+' if c > 0 else '-'} {name if abs(c) == 1 else f'{abs(c):g} {name}'}"
        for name, c in coefficients.items()
    ]
    return f"{' '.join(terms).removeprefix('+ ')} = {total:.6g}"


def _event(event: Mapping[str, Any]) -> str:
    times = shorten(", ".join(map(_formula, event.get("at", []))), 60)
    moment = f"when {event['when']} turns positive" if "when" in event else f"at t = {times}"
    values = (f"{name} = {_formula(value)}" for name, value in event["set"].items())
    return f"{moment}: {', '.join(values)}"


def _formula(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _choice(title: str, species: Sequence[str], floor: float | None) -> str:
    cost = _number(floor, "infinite, as the reduced system has no solution")
    return f"{title}: {', '.join(species)}\n  error floor (nrmse_major): {cost}"
