"""Confirms solved cells by an independent solver, on those that are most likely to be wrong."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from problems.errors import InputError
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.kinetics.system import Model
from problems.solvers.integrate import integrate
from problems.solvers.reference import DEEP, SHALLOW
from problems.solvers.traces import LEAST, OF_A_TRACE
from problems.solvers.work import SolverError, capped
from problems.tasks import Labelled

#: A label may be off by so many times its tolerance, as a share of a species' peak.
SLACK = 10
#: Of each kind of suspect, and the same in a smoke run.
SUSPECTS, SMOKE_SUSPECTS = 8, 2
#: Eigenvalues are taken of Jacobians with so many entries in all.
MOST_ENTRIES = 400_000
CHECK_RTOL = 1e-8
#: Of the rates, by LSODA in one cell.
MOST_EVALUATIONS = 100_000


def wrong_cell(
    found: Labelled,
    other: CellSolver,
    most_screened: int,
    suspects: int,
    rtol: float,
    sizes: np.ndarray,
) -> np.ndarray | None:
    """The state of one whose label is not confirmed.

    `other` has other tolerances than the labels had, and so shows which cells are sensitive.
    """
    model, sizes = other.model, np.maximum(sizes, found.peak)
    allowed = SLACK * rtol * sizes
    for row in _suspects(found, other, most_screened, suspects, sizes):
        true = _independently(model, found.cells[[row]], other.varied, sizes)
        if not (np.abs(found.after[row] - true) <= allowed).all():
            return found.cells.states[row]
    # Each step would start from zero in place of such a value.
    is_negative = (found.after.min(axis=0) < -SLACK * allowed) & ~model.is_signed
    for name in np.array(model.species)[is_negative & (not model.system.keeps_signs)]:
        raise InputError(f"{name} falls below zero; if it may, add it to signed.")
    return None


def _suspects(
    found: Labelled, other: CellSolver, most: int, count: int, sizes: np.ndarray
) -> list[int]:
    """Where two tolerances differ most, where a mode still grows, and some at random."""
    rows = np.random.default_rng(0).permutation(len(found.cells))
    if len(rows) > most:  # half of those screened then change most, as in an ignition
        changes = (np.abs(found.after - found.cells.states) / sizes).max(axis=1)
        half = most // 2 + 1
        rows = rows[np.isin(rows, [*rows[:half], *changes.argsort()[-half:]])]
    cells, after = found.cells[rows], found.after[rows]
    gaps = (np.abs(other(cells) - after) / sizes).max(axis=1)
    # A step that hid a growing mode left it as it was. The pivots miss two, or a complex pair.
    first = slice(max(MOST_ENTRIES // len(sizes) ** 2, count))
    parameters = cells[first].parameters(other.model, other.varied)
    with np.errstate(all="ignore"):
        jacobians = other.model.system.jacobian(0.0, after[first], parameters)
    growth = np.linalg.eigvals(np.nan_to_num(jacobians, posinf=0, neginf=0)).real.max(axis=1)
    worst = [score.argsort()[::-1][:count] for score in (gaps, growth * cells.dt[first])]
    return list(dict.fromkeys([*rows[np.concatenate(worst)], *rows[:count]]))


def _independently(
    model: Model, cell: Cells, varied: Sequence[str], sizes: np.ndarray
) -> np.ndarray:
    """By the system's own solver, as Cantera is a gas's, or else by LSODA. NaN if that fails."""
    state, (parameters,) = cell.lifted(model).states[0], cell.parameters(model, varied)
    system = model.system.with_parameters(
        dict(zip(model.system.parameter_names, parameters, strict=True))
    )
    # What grows from a trace keeps its relative error, so the tolerance must resolve that.
    trace = np.abs(state / sizes).min(where=state != 0, initial=1).clip(min=LEAST)
    deep = CHECK_RTOL * system.resolution or min(DEEP, OF_A_TRACE * trace) * sizes
    for atol in (deep, SHALLOW * sizes):
        alone = replace(model, system=system, initial=state).softened(CHECK_RTOL, atol)
        rhs, solver = capped(alone.system.rhs, MOST_EVALUATIONS), system.own_solver or "LSODA"
        with suppress(SolverError):
            return integrate(alone, model.t_start + cell.dt, solver, CHECK_RTOL, atol, rhs)[0]
    return np.full(len(state), np.nan)
