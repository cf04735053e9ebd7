"""Checks the arrays of a call, and those that it returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from problems.errors import InputError, located, require_known
from problems.kinetics.reactor import Reactor
from problems.kinetics.system import Model
from problems.readers.flow_cells.gas_cells import COLDEST, HOTTEST, SUM_SLACK
from problems.readers.flow_cells.reading import NEGATIVE_SLACK
from problems.schema.definition import Definition

#: By name, with a number for each row.
Columns = dict[str, np.ndarray]


class UnsolvedError(InputError):
    """Some cells or trajectories have no result. The others are in `states`."""

    #: The positions of those that failed.
    rows: np.ndarray
    #: What the call would have returned, with NaN in those rows.
    states: np.ndarray


def require_solved(states: np.ndarray, unit: str) -> None:
    if len(rows := np.flatnonzero(~np.isfinite(states).all(axis=tuple(range(1, states.ndim))))):
        error = UnsolvedError(
            f"{len(rows):,} of {len(states):,} {unit} cannot be solved, the first in row "
            f"{rows[0]}. Check its values, and that its solution stays finite."
        )
        states[rows] = np.nan
        error.rows, error.states = rows, states
        raise error


def numbers(name: str, given: Any) -> np.ndarray:
    """Finite ones, in float64. It may be the user's own array, so nothing may write to it."""
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is no array of numbers: {error!s:.200}") from None
    if array.dtype.kind not in "iuf" or np.ma.is_masked(given):
        raise InputError(f"{name} must be real numbers, not {given!r:.60}.")
    if not (is_finite := np.isfinite(array)).all():
        place = np.argwhere(~is_finite)[0].tolist()
        raise InputError(f"{name}{place or ''} is {array[tuple(place)]}; give a finite number.")
    return array.astype(float, copy=False)


def number(name: str, given: Any, low: float = -np.inf, high: float = np.inf) -> float:
    if (array := numbers(name, given)).ndim or not low <= array <= high:
        limits = f" from {low:g} " + ("up" if high == np.inf else f"to {high:g}")
        raise InputError(f"{name} must be a number{limits * (low > -np.inf)}, not {given!r:.60}.")
    return float(array)


def per_row(name: str, given: Any, count: int) -> np.ndarray:
    if (array := numbers(name, given)).shape not in ((), (count,)):
        raise InputError(
            f"{name} has the shape {array.shape}; give a number, or one for each of {count} rows."
        )
    return np.broadcast_to(array, count)


def table(columns: Columns, count: int) -> np.ndarray:
    return np.reshape([*columns.values()], (len(columns), count)).T


def refuse(is_wrong: np.ndarray, fault: str) -> None:
    if is_wrong.any():
        raise InputError(f"row {is_wrong.argmax()}: {fault}")


def cell_states(model: Model, given: Any) -> np.ndarray:
    """With a row per cell. They are held to the limits of a file of cells."""
    count = len(model.species)
    if hasattr(given, "columns"):  # a DataFrame's names count, and not their order
        require_known("species", map(str, given.columns), model.species)
        given = given[[name for name in model.species if name in given.columns]]
    states = numbers("states", given)
    if states.shape != (0,) and (states.ndim not in (1, 2) or states.shape[-1] != count):
        raise InputError(
            f"states has the shape {states.shape}; give a row per cell, and {count} columns: "
            f"{', '.join(model.species):.200}."
        )
    require_possible(model, states := np.ascontiguousarray(states).reshape(-1, count))
    if isinstance(model.system, Reactor):
        is_off = np.abs(states[:, 1:].sum(axis=1) - 1) > SUM_SLACK
        refuse(is_off, "the mass fractions, which follow T, do not add up to 1.")
    return states


def require_possible(model: Model, states: np.ndarray, slack: float = NEGATIVE_SLACK) -> None:
    """An amount may be below zero by this share of the largest, as a flow solver leaves it."""
    if isinstance(model.system, Reactor):
        usual = model.initial[0]
        low, high = min(COLDEST, usual / 2), max(HOTTEST, 2 * usual)
        is_far = (states[:, 0] < low) | (states[:, 0] > high)
        refuse(is_far, f"T is outside {low:g} to {high:g} K; give it in kelvin.")
    if len(rows := np.flatnonzero(((states < 0) & ~model.is_signed).any(axis=1))):
        changes = ~np.isin(model.species, [*model.fixed, model.temperature or ""])
        largest = np.maximum(states[rows], model.initial).max(axis=1, where=changes, initial=0)
        is_negative = (states[rows] < -slack * largest[:, None]) & ~model.is_signed
        for row, column in np.argwhere(is_negative):
            raise InputError(
                f"row {rows[row]}: {model.species[column]} is {states[rows[row], column]:g}; give "
                "0 or more, or if it is no amount, add it to signed in the problem file."
            )


def cell_parameters(model: Model, given: Mapping[str, Any], count: int) -> Columns:
    columns = {name: per_row(name, given[name], count) for name in sorted(given)}
    if isinstance(model.system, Reactor):
        for name, values in columns.items():
            refuse(values < 0, f"{name} is negative; give its absolute value.")
        if (held := model.system.held) in columns:
            refuse(columns[held] == 0, f"{held} is 0; give its absolute value.")
    return columns


def cell_steps(given: Any, count: int) -> np.ndarray:
    refuse((dt := per_row("dt", given, count)) < 0, "dt is negative; give 0 or more.")
    return dt


def output_times(given: Any, start: float) -> tuple[np.ndarray, np.ndarray]:
    """In increasing order, and the position among those of each that was given."""
    if (times := numbers("times", given)).ndim > 1 or not times.size:
        raise InputError(f"times has the shape {times.shape}; give a list of at least one.")
    if times.min() < start:
        raise InputError(f"t = {times.min():g} is before the start, {start:g}.")
    return np.unique(times.ravel(), return_inverse=True)


def condition_columns(
    definition: Definition, model: Model, given: Mapping[str, Any]
) -> tuple[Columns, int]:
    """And how many trajectories they make. A number holds for all."""
    known = {*model.species, *model.system.parameter_names}
    require_known("species or parameter", given, filter(known.__contains__, definition.changeable))
    arrays = {name: numbers(name, values) for name, values in given.items()}
    count = max((len(array) for array in arrays.values() if array.ndim), default=1)
    return cell_parameters(model, arrays, count), count


def starts(model: Model, columns: Columns, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The initial values and the parameters, with a row per trajectory."""
    initial, parameters = model.starts([*columns], table(columns, count))
    with located("at the start"):
        is_finite = np.isfinite(initial).all(axis=1) & np.isfinite(parameters).all(axis=1)
        refuse(~is_finite, "a value that follows from the conditions is not finite; check those.")
        require_possible(model, initial, slack=0)
    return initial, parameters
