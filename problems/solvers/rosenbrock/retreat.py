"""Passes the marks of the species with no walk around the solver, as exported code must.

A step that passes a mark is undone and shortened, until the solver cannot tell its two ends apart.
"""

from functools import partial
from typing import Any

import casadi
import numpy as np

from problems.compiler.program import Call, Program
from problems.kinetics.symbolic import Linearised
from problems.solvers.levels import NOISE
from problems.solvers.rosenbrock.step import FAILED, FINISHED, RUNNING, TRIGGERED, StepLayout
from problems.solvers.rosenbrock.watch import LOOKS, TurnWatch


def with_retreat(
    program: Program, system: Linearised, repeats: np.ndarray, step: StepLayout
) -> dict[str, list[Call]]:
    """Each scheme's calls, after which no job is `TRIGGERED`."""
    y, p, piece, progress = step.y, step.p, step.piece, step.progress
    program.assign([step.bounds], partial(_bounds, system, repeats), y, p, piece, progress)
    before = program.taken()
    inputs = y, p, piece, progress, step.bounds, step.dense, step.rtol_and_atol
    new = program.results(partial(_retreat, system), *inputs)
    program.assign([y, progress], lambda *values: values, *new)
    after = program.taken()
    return {name: before + calls + after for name, calls in step.calls.items()}


def _bounds(
    system: Linearised, repeats: np.ndarray, y: Any, p: Any, piece: Any, progress: Any
) -> Any:
    """Of the level that each mark is on, as in `Levels`."""
    start, _, first, last, _ = piece.nonzeros()
    marks = system.marks(casadi.fmin(casadi.fmax(start + progress[0], first), last), y, p)
    lows, highs = [], []
    for x, is_repeated in zip(casadi.densify(marks).nonzeros(), repeats, strict=True):
        lows.append(casadi.ceil(x) - 1 if is_repeated else casadi.if_else(x > 0, 0, -casadi.inf))
        highs.append(casadi.ceil(x) if is_repeated else casadi.if_else(x <= 0, 0, casadi.inf))
    return casadi.vcat(lows + highs)


def _retreat(
    system: Linearised,
    y: Any,
    p: Any,
    piece: Any,
    progress: Any,
    bounds: Any,
    dense: Any,
    tolerances: Any,
) -> tuple[Any, Any]:
    since, h, most_growth, steps_left, status = progress.nonzeros()
    watch, rtol, length = TurnWatch(system, p, piece, bounds, dense), tolerances[0], piece[1]
    old, allowed = watch.cubic[0], NOISE * (tolerances[1:] + rtol * casadi.fabs(y))
    standing = casadi.vertcat(dense[:2], old, casadi.SX.zeros(3 * system.species))
    by_time = TurnWatch(system, p, piece, bounds, standing).sees_a_turn()
    is_long = casadi.sum1(casadi.fabs(y - old) > allowed) + by_time * (watch.h > rtol * length) > 0
    shorter = LOOKS[0] * watch.h
    is_undone = (status == TRIGGERED) * is_long * (watch.began + shorter > watch.began)
    since = casadi.if_else(is_undone, watch.began, since)
    going = casadi.if_else(
        since >= length, FINISHED, casadi.if_else(steps_left > 0, RUNNING, FAILED)
    )
    new_progress = [
        since,
        casadi.if_else(is_undone, shorter, h),
        casadi.if_else(is_undone, 1, most_growth),
        steps_left,
        casadi.if_else(status == TRIGGERED, going, status),
    ]
    return casadi.if_else(is_undone, old, y), casadi.vcat(new_progress)
