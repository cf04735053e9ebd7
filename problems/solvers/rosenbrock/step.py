"""One step of each Rosenbrock scheme. They share the code of the rates and of the LU."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

import casadi

from problems.compiler.program import Call, Program, Stage
from problems.kinetics.symbolic import Linearised
from problems.solvers.rosenbrock.growth import growth_rate
from problems.solvers.rosenbrock.sparse_lu import SparseLu, updated
from problems.solvers.rosenbrock.update_table import UpdateTable
from problems.solvers.rosenbrock.watch import TurnWatch
from problems.solvers.schemes import SCHEMES
from problems.solvers.schemes.scheme import Scheme, Weights

#: A larger factorisation runs from a table, about a tenth slower, and takes no time to make.
MOST_UNROLLED = 15_000
SAFETY, MOST_SHRINKING, MOST_GROWTH = 0.9, 0.2, 6.0
#: A step aims at this share of the most that its scheme lets a mode grow.
WANTED_FOLDINGS = 2 / 3

#: A job is one trajectory's way across one piece of time. Its row holds the state, the parameters,
#: and then these. The piece: where it starts, its length, and the times just inside its ends.
PIECE = ("start", "length", "first", "last", "max_step")
#: What a step changes. `most_growth` is 1 after a step that was rejected. Without error control,
#: each step is that much longer than the last.
PROGRESS = ("since", "h", "most_growth", "steps_left", "status")
RUNNING, FINISHED, FAILED, TRIGGERED = 0.0, 1.0, 2.0, 3.0
#: With marks to watch, their bounds follow in the row, and then the last step's dense output.


@dataclass(frozen=True)
class StepLayout:
    """The rows of memory that a driver needs. A job's come first."""

    job: range
    y: range
    p: range
    piece: range
    progress: range
    bounds: range
    #: Of the last step: where it began, one over its length, and its cubic, by power of x. After
    #: a rejected step, `since` has not moved, so that no output is due.
    dense: range
    rtol_and_atol: range
    #: What each scheme's step consists of.
    calls: dict[str, list[Call]]
    #: The rates alone, at the start of the piece, by the same code.
    rates: Stage

    @property
    def rows(self) -> dict[str, int]:
        return dict(zip(PIECE + PROGRESS, [*self.piece, *self.progress], strict=True))


def write_steps(
    program: Program,
    system: Linearised,
    lu: SparseLu,
    schemes: Mapping[str, Scheme] = SCHEMES,
    fixed: Mapping[int, float] | None = None,
) -> StepLayout:
    """`fixed` has the parameters, by position, whose values become part of the code."""
    n, new = system.species, program.variable
    y, p = new(n), new(system.parameters, fixed)
    piece, progress = new(len(PIECE)), new(len(PROGRESS))
    bounds, dense = new(2 * system.watched), new(2 + 4 * n)
    tolerances, t, shift, argument, f, drift, side = map(new, (1 + n, 1, 1, n, n, n, n))
    # A stage is solved for in place, with room for the shared quantities behind it.
    solved = [new(system.size) for _ in range(max(len(s.nodes) for s in schemes.values()))]
    k, is_unrolled = [stage[:n] for stage in solved], lu.operations <= MOST_UNROLLED
    factors, new_y, new_progress = map(new, (len(lu.entries), n, len(PROGRESS)))
    factorisation = None if is_unrolled else UpdateTable(lu.factorisation(), True)
    substitution = None if is_unrolled else UpdateTable(lu.substitution(), False)
    constants_of, rates_from_constants = _apart(system, fixed or {})
    constants = new(constants_of.numel_out(0))

    def factor(t: Any, y: Any, p: Any, shift: Any) -> tuple[Any, ...]:
        rates, by_time, jacobian = system.with_jacobian(t, y, p)
        matrix = {entry: -value for entry, value in jacobian.items()}
        for i in range(system.size):
            matrix[i, i] = matrix.get((i, i), 0.0) + (shift if i < n else 1.0)
        entries = [matrix.get(entry, 0.0) for entry in lu.entries]
        entries = updated(lu.factorisation(), entries) if is_unrolled else entries
        return casadi.SX(casadi.vcat(entries)), rates, by_time, constants_of(p)

    def solve(factors: Any, side: Any) -> Any:
        padded = [*side.nonzeros(), *[0.0] * (system.size - n)]
        if is_unrolled:
            padded = updated(lu.substitution(), padded, factors.nonzeros())
        return casadi.vcat(padded)

    def write_stage(scheme: Scheme, i: int) -> None:
        if i == 0:
            program.assign([t, shift], partial(_outset, scheme), piece, progress)
            program.assign([factors, f, drift, constants], factor, t, y, p, shift)
            if factorisation:
                program.call(factorisation, factors)
        elif scheme.a[i] != scheme.a[i - 1]:
            program.assign([t, argument], partial(_argument, scheme, i), y, piece, progress, *k[:i])
            program.assign([f], rates_from_constants, t, argument, p, constants)
        if is_mixed := i > 0 or system.depends_on_time:
            formula = partial(_side, scheme, i, system.depends_on_time)
            program.assign([side], formula, f, drift, progress, *k[:i])
        program.assign([solved[i]], solve, factors, side if is_mixed else f)
        if substitution:
            program.call(substitution, solved[i], factors)

    watch, calls = partial(_watch, system), dict[str, list[Call]]()
    for name, scheme in schemes.items():
        for i in range(stages := len(scheme.nodes)):
            write_stage(scheme, i)
        inputs = y, argument if stages > 1 else y, piece, progress, tolerances, factors, shift
        judge = partial(_judge, scheme, lu.pivots)
        program.assign([new_y, new_progress, dense], judge, *inputs, *k[:stages])
        program.assign([y, progress], _copies, new_y, new_progress)
        if system.watched:
            program.assign([progress], watch, p, piece, new_progress, bounds, dense)
        calls[name] = program.taken()
    job = range(y.start, (dense if system.watched else progress).stop)
    program.assign([constants], constants_of.__call__, p)
    program.assign([f], rates_from_constants, piece[:1], y, p, constants)
    rates = Stage(program.taken(), [y, p, piece[:1]], [f])
    return StepLayout(job, y, p, piece, progress, bounds, dense, tolerances, calls, rates)


def _apart(system: Linearised, fixed: Mapping[int, float]) -> tuple[Any, Any]:
    """What the rates take from the parameters alone, which all stages share, and then the rates."""
    t, y, p = (casadi.SX.sym("x", size) for size in (1, system.species, system.parameters))
    known = casadi.SX(casadi.vcat([fixed.get(i, p[i]) for i in range(p.numel())]))
    rates, *parts = casadi.extract_parametric(system.rates(t, y, known), p)
    symbols, constants = (casadi.vertcat(casadi.SX(0, 1), *part) for part in parts)
    return (
        casadi.Function("constants", [p], [constants]),
        casadi.Function("rates", [t, y, p, symbols], [rates]).__call__,
    )


def _copies(*values: Any) -> tuple[Any, ...]:
    return values


def _mix(weights: Weights, k: tuple[Any, ...]) -> Any:
    return sum(weight * stage for weight, stage in zip(weights, k, strict=False))


def _time(node: float, piece: Any, progress: Any) -> Any:
    (start, _, first, last, _), (since, h, *_) = piece.nonzeros(), progress.nonzeros()
    return casadi.fmin(casadi.fmax(start + (since + node * h), first), last)


def _outset(scheme: Scheme, piece: Any, progress: Any) -> tuple[Any, Any]:
    """The time, and what is added to the diagonal."""
    return _time(0.0, piece, progress), 1 / (scheme.gamma * progress[PROGRESS.index("h")])


def _argument(scheme: Scheme, i: int, y: Any, piece: Any, progress: Any, *k: Any) -> Any:
    return _time(scheme.nodes[i], piece, progress), y + _mix(scheme.a[i], k)


def _side(scheme: Scheme, i: int, drifts: bool, f: Any, drift: Any, progress: Any, *k: Any) -> Any:
    h = progress[PROGRESS.index("h")]
    return f + _mix(scheme.c[i], k) * (1 / h) + (scheme.drifts[i] * h * drift if drifts else 0)


def _judge(
    scheme: Scheme,
    pivots: list[int],
    y: Any,
    last: Any,
    piece: Any,
    progress: Any,
    tolerances: Any,
    factors: Any,
    shift: Any,
    *k: Any,
) -> tuple[Any, ...]:
    """Takes or rejects the step, and picks the next one. `last` is the last stage's argument."""
    _, length, _, _, max_step = piece.nonzeros()
    since, h, most_growth, steps_left, _ = progress.nonzeros()
    new = last + _mix(tuple(m - a for m, a in zip_longest(scheme.m, scheme.a[-1], fillvalue=0)), k)
    foldings = growth_rate(factors[pivots], shift, y, k[0], new) * h / scheme.most_foldings
    if scheme.has_error_control:
        allowed = tolerances[1:] + tolerances[0] * casadi.fmax(casadi.fabs(y), casadi.fabs(new))
        square = casadi.sumsqr(_mix(scheme.e, k) / allowed) / y.numel()
        is_taken = (square <= 1) * (foldings <= 1)  # and not NaN, which fmax ignores too
        change = SAFETY / _root(square, 2 * scheme.order)
        is_long = change * foldings > WANTED_FOLDINGS
        change = casadi.fmax(
            casadi.if_else(is_long, WANTED_FOLDINGS / foldings, change), MOST_SHRINKING
        )
        wanted = casadi.fmin(h * casadi.fmin(change, most_growth), max_step)
        most_growth = casadi.if_else(is_taken, MOST_GROWTH, 1)
    else:
        is_taken = (casadi.fabs(casadi.sum1(new)) < casadi.inf) * (foldings <= 1)
        wanted = casadi.if_else(is_taken, casadi.fmin(h * most_growth, max_step), 0)

    reached = casadi.if_else(
        is_taken, casadi.if_else(h >= length - since, length, since + h), since
    )
    left = length - reached
    # Two even steps, rather than a long one and a sliver.
    shorter = casadi.fmin(wanted, left / 2) if scheme.has_error_control else wanted
    next_h = casadi.if_else(left <= 1.02 * wanted, left, shorter)
    is_stuck = casadi.if_else(steps_left <= 1, 1, reached + next_h <= reached)
    status = casadi.if_else(left <= 0, FINISHED, is_stuck * FAILED)

    p, q = (_mix(weights, k) + casadi.SX.zeros(y.shape) for weights in (scheme.p, scheme.q))
    return (
        casadi.if_else(is_taken, new, y),
        casadi.vcat([reached, next_h, most_growth, steps_left - 1, status]),
        casadi.vcat([since, 1 / h, y, new - y + p, q - p, -q]),
    )


def _root(x: Any, degree: int) -> Any:
    """A power would call the C library once for each lane."""
    if degree % 2 == 0:
        return _root(casadi.sqrt(x), degree // 2)
    return x if degree == 1 else casadi.exp(casadi.log(x) / degree)


def _watch(system: Linearised, p: Any, piece: Any, progress: Any, bounds: Any, dense: Any) -> Any:
    """Ends the job after a step in which a mark was passed."""
    since, *others, status = progress.nonzeros()
    has_turned = TurnWatch(system, p, piece, bounds, dense).sees_a_turn() * (since > dense[0])
    return casadi.vcat([since, *others, casadi.if_else(has_turned, TRIGGERED, status)])
