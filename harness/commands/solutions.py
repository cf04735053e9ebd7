"""The `reference` and `predict` commands."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from problems.errors import InputError, located
from problems.kinetics.parameters import Parameters
from problems.problem import Problem, load_problem
from problems.readers.tables.measurements import read_conditions
from problems.schema.values import Conditions

if TYPE_CHECKING:  # imported when needed, so that `reference` starts without torch
    from methods.plugins import Plugin

MOST_NUMBERS = 50_000_000


class Sheet(NamedTuple):
    header: list[str]
    rows: list[list[float]]


def reference_sheet(source: str | Path, times: Sequence[float], changes: Conditions) -> Sheet:
    problem = load_problem(source, changes, default_end=max(times) or 1.0)
    if names := list(problem.definition.guessed):
        raise InputError(
            f"{source}: {names[0]} is unknown, so there is no reference solution. Give it a value "
            f"under [parameters], or with --param {names[0]}=VALUE."
        )
    return _sheet(problem, np.array(times), problem.reference(np.array(times)), {}, {})


def prediction_sheet(
    folder: Path,
    times: Sequence[float] | None,
    conditions: Conditions,
    listed: Path | Sequence[Conditions] | None,
    extrapolate: bool,
    plugins: "Sequence[Plugin]",
) -> Sheet:
    """`conditions` apply to every trajectory. `listed` has a row of more for each."""
    from harness.commands.loading import load_surrogate

    loaded = load_surrogate(folder, plugins)
    problem = loaded.problem
    wanted = problem.grid if times is None else np.array(times)
    _check_times(problem, wanted, extrapolate)
    rows: dict[str, Conditions] = {"--param": {}}
    if isinstance(listed, Path):
        with located(listed):
            rows = {
                f"{listed}: line {n}": r
                for n, r in read_conditions(listed, problem.definition).items()
            }
    elif listed is not None:
        rows = {f"conditions: row {n}": row for n, row in enumerate(listed, 1)}
    if len(rows) * len(wanted) * len(problem.model.species) > MOST_NUMBERS:
        raise InputError(f"that is over {MOST_NUMBERS:,} numbers; ask for fewer --times or rows.")

    ordered, position = np.unique(wanted, return_inverse=True)
    each = {place: {**conditions, **row} for place, row in rows.items()}
    for place, own in ({"--param": conditions} | each).items():
        with located(place):
            problem.definition.changed(own)
    sheets = []
    for own, y in zip(each.values(), loaded.trajectories(ordered, each, extrapolate), strict=True):
        withheld = loaded.track.withheld(problem, loaded.surrogate, wanted, y[position])
        sheets.append(_sheet(problem, wanted, y[position], own, withheld))
    if listed is None:
        return sheets[0]
    lines = [[number, *line] for number, sheet in enumerate(sheets, 1) for line in sheet.rows]
    return Sheet(["trajectory", *sheets[0].header], lines)


def _check_times(problem: Problem, times: np.ndarray, extrapolate: bool) -> None:
    start, end = problem.model.t_start, problem.model.t_end
    if times.min() < start:
        raise InputError(f"t = {times.min():g} is before the start, {start:g}.")
    if times.max() > end and not extrapolate:
        raise InputError(
            f"t = {times.max():g} is after the end of training, {end:g}; add --extrapolate to "
            "predict there anyway."
        )


def _sheet(
    problem: Problem,
    times: np.ndarray,
    states: np.ndarray,
    conditions: Conditions,
    withheld: Mapping[str, np.ndarray],
) -> Sheet:
    """The file's `columns`, whose formulas take the `withheld` parameters' values."""
    if names := problem.definition.columns:
        # Any number in a withheld parameter's place removes its true expression.
        definition = problem.definition.changed({**conditions, **dict.fromkeys(withheld, 1.0)})
        states = Parameters(definition).along(names, times, states, withheld)
    header = ["t", *(names or problem.model.species)]
    return Sheet(header, np.column_stack([times, states]).tolist())
