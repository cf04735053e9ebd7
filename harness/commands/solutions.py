"""The `reference` and `predict` commands."""

from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harness.text import message
from harness.tracks.emulate.ignition import IGNITION_RISE, delay_and_rise
from problems.data.own_cells import cells_in
from problems.errors import InputError, located
from problems.kinetics.parameters import Parameters
from problems.problem import Problem, load_problem
from problems.readers.tables.measurements import read_conditions
from problems.schema.values import Conditions
from problems.solvers.integrate import integrate
from problems.solvers.work import SolverError

if TYPE_CHECKING:  # imported when needed, so that `reference` starts without torch
    from methods.plugins import Plugin

MOST_NUMBERS = 50_000_000
#: The traces that start an ignition are tiny, so the absolute tolerance is too.
DELAY_RTOL, DELAY_ATOL = 1e-9, 1e-20

#: A table of conditions, or its rows.
Listed = Path | Sequence[Conditions] | None


class Sheet(NamedTuple):
    header: list[str]
    rows: Sequence[Sequence[float | str | None]]


def reference_sheet(
    source: str | Path,
    times: Sequence[float] | None,
    changes: Conditions,
    listed: Listed = None,
    as_delays: bool = False,
) -> Sheet:
    """`changes` apply to every trajectory. `listed` has a row of more for each."""
    _refuse_times_with_delays(times, as_delays)
    problem = load_problem(source, changes, default_end=(max(times) or 1.0) if times else None)
    each = _each(problem, {}, listed)
    if names := [n for n in problem.definition.guessed if n not in next(iter(each.values()))]:
        raise InputError(
            f"{source}: {names[0]} is unknown, so there is no reference solution. Give it a value "
            f"under [parameters], or with --param {names[0]}=VALUE."
        )
    wanted = problem.grid if times is None else np.array(times)
    if not as_delays:
        _check_size(problem, wanted, each)

    def sheet(place: str, conditions: Conditions) -> Sheet:
        with nullcontext() if listed is None else located(place):
            changed = problem.changed(conditions)
            if as_delays:
                return _delay_sheet(changed, partial(_true_states, changed), conditions)
            return _sheet(changed, wanted, changed.reference(wanted), {}, {})

    return _joined([sheet(*entry) for entry in each.items()], listed, as_delays)


def prediction_sheet(
    folder: Path,
    times: Sequence[float] | None,
    conditions: Conditions,
    listed: Listed,
    extrapolate: bool,
    plugins: "Sequence[Plugin]",
    as_delays: bool = False,
) -> Sheet:
    """`conditions` apply to every trajectory. `listed` has a row of more for each."""
    from harness.commands.loading import load_surrogate

    _refuse_times_with_delays(times, as_delays)
    loaded = load_surrogate(folder, plugins)
    problem = loaded.problem
    each = _each(problem, conditions, listed)
    if as_delays:

        def states(place: str, times: np.ndarray) -> np.ndarray:
            return loaded.trajectories(times, {place: each[place]}, extrapolate)[0]

        sheets = [_delay_sheet(problem, partial(states, place), each[place]) for place in each]
        return _joined(sheets, listed, as_delays)

    wanted = problem.grid if times is None else np.array(times)
    check_times(problem, wanted, extrapolate)
    _check_size(problem, wanted, each)
    sheets, (ordered, position) = [], np.unique(wanted, return_inverse=True)
    for row, y in zip(each.values(), loaded.trajectories(ordered, each, extrapolate), strict=True):
        withheld = loaded.track.withheld(problem, loaded.surrogate, wanted, y[position])
        sheets.append(_sheet(problem, wanted, y[position], row, withheld))
    return _joined(sheets, listed, as_delays)


def next_states_sheet(
    folder: Path, cells: Path, plugins: "Sequence[Plugin]", strictness: float, why: bool
) -> Sheet:
    """`predict --cells`: one chemistry step of each."""
    from harness.commands.loading import load_surrogate
    from methods.parts.flow.guarded_stepper import Reason

    loaded, rows = load_surrogate(folder, plugins), []
    if why or strictness > 1:
        loaded.require_guard("--why and --strictness")
    header = [*loaded.stepper.task.species, "fell_back", *["reason"] * why]
    with located(cells):
        for block in cells_in(cells, loaded.problem, random=None):
            states, reasons = loaded.stepped(block, strictness)
            for y, reason in zip(states.tolist(), reasons.tolist(), strict=True):
                rows.append([*y, int(reason > 0), *[Reason(reason).name.lower()] * why])
            if len(rows) * len(header) > MOST_NUMBERS:
                raise InputError(f"it holds over {MOST_NUMBERS:,} numbers; split it.")
    return Sheet(header, rows)


def _each(problem: Problem, conditions: Conditions, listed: Listed) -> dict[str, Conditions]:
    """Each trajectory's conditions, checked, by the place where the user gave them."""
    rows: dict[str, Conditions] = {"--param": {}}
    if isinstance(listed, Path):
        with located(listed):
            rows = {
                f"{listed}: line {n}": r
                for n, r in read_conditions(listed, problem.definition).items()
            }
    elif listed is not None:
        rows = {f"conditions: row {n}": row for n, row in enumerate(listed, 1)}
    each: dict[str, Conditions] = {place: {**conditions, **row} for place, row in rows.items()}
    for place, row in ({"--param": conditions} | each).items():
        with located(place):
            problem.definition.changed(row)
    return each


def _joined(sheets: Sequence[Sheet], listed: Listed, as_delays: bool) -> Sheet:
    if as_delays and (count := sum(sheet.rows[0][-2] is None for sheet in sheets)):
        message(
            f"Note: in {count} of {len(sheets)}, the temperature rises by less than "
            f"{IGNITION_RISE:g} K before the span ends, so the ignition delay is left empty."
        )
    if listed is None:
        return sheets[0]
    lines = [[number, *line] for number, sheet in enumerate(sheets, 1) for line in sheet.rows]
    return Sheet(["trajectory", *sheets[0].header], lines)


def _delay_sheet(
    problem: Problem, states: Callable[[np.ndarray], np.ndarray], conditions: Conditions
) -> Sheet:
    if not (name := problem.model.temperature):
        raise InputError(f"{problem.name} has no temperature, so it has no ignition delay.")
    column = problem.model.species.index(name)
    found = delay_and_rise(lambda times: states(times)[:, column], problem.survey_times)
    header = [*conditions, "ignition_delay", "temperature_rise"]
    return Sheet(header, [[*conditions.values(), *found]])


def _true_states(problem: Problem, times: np.ndarray) -> np.ndarray:
    """A gas is left to Cantera's reactor alone, which is far quicker than the checked reference."""
    model = problem.model
    if not model.system.own_solver:
        return problem.reference(times)
    try:
        return integrate(model, times, model.system.own_solver, DELAY_RTOL, DELAY_ATOL)
    except SolverError as error:
        raise InputError(f"no ignition delay: {error}.") from None


def _refuse_times_with_delays(times: Sequence[float] | None, as_delays: bool) -> None:
    if as_delays and times is not None:
        raise InputError("the ignition delay is sought over the whole span; leave out --times.")


def _check_size(problem: Problem, times: np.ndarray, each: Sized) -> None:
    if len(each) * len(times) * len(problem.model.species) > MOST_NUMBERS:
        raise InputError(f"that is over {MOST_NUMBERS:,} numbers; ask for fewer --times or rows.")


def check_times(problem: Problem, times: np.ndarray, extrapolate: bool) -> None:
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
        # A number in a withheld parameter's place removes its true expression, and start rules
        # follow from it.
        first = {name: float(np.nan_to_num(curve[0], nan=1.0)) for name, curve in withheld.items()}
        definition = problem.definition.changed({**conditions, **first})
        states = Parameters(definition).along(names, times, states, withheld)
    header = ["t", *(names or problem.model.species)]
    return Sheet(header, np.column_stack([times, states]).tolist())
