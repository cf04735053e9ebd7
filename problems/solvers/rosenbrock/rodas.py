"""One step of RODAS (Hairer and Wanner): order 4, L-stable, stiffly accurate, with dense output."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import casadi

from problems.compiler.program import Program
from problems.kinetics.symbolic import Linearised
from problems.solvers.rosenbrock.growth import growth_rate
from problems.solvers.rosenbrock.sparse_lu import SparseLu, updated
from problems.solvers.rosenbrock.update_table import UpdateTable
from problems.solvers.rosenbrock.watch import TurnWatch

# Stage i solves (I / (GAMMA h) - J) k_i = f(t + NODES_i h, y + A_i k) + C_i k / h + DRIFTS_i h f_t.
GAMMA = 0.25
NODES = (0.0, 0.386, 0.21, 0.63, 1.0, 1.0)
DRIFTS = (0.25, -0.1043, 0.1035, -0.0362, 0.0, 0.0)
# fmt: off
_LAST = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895)
A = (
    (),
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _LAST,
    (*_LAST, 1.0),
)
C = (
    (),
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616),
    (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
     -6.058818238834054),
)
#: Within a step, y = y0 + x (y1 - y0 + (1 - x) (P k + x Q k)).
P = (10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823,
     1.025137723295662)
Q = (-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386,
     -6.594389125716872)
# fmt: on
#: A larger factorisation runs from a table, about a tenth slower, and takes no time to make.
MOST_UNROLLED = 15_000
SAFETY, MOST_SHRINKING, MOST_GROWTH = 0.9, 0.2, 6.0
#: Of a growing mode in one step, as powers of e: the most that is allowed, and what is aimed at.
#: A longer step damps the mode, and no error estimate sees that while the mode is a trace.
MOST_FOLDINGS, WANTED_FOLDINGS = 1.5, 1.0

#: A job is one trajectory's way across one piece of time. Its row holds the state, the parameters,
#: and then these. The piece: where it starts, its length, and the times just inside its ends.
PIECE = ("start", "length", "first", "last", "max_step")
#: What a step changes. `most_growth` is 1 after a step that was rejected.
PROGRESS = ("since", "h", "most_growth", "steps_left", "status")
RUNNING, FINISHED, FAILED, TRIGGERED = 0.0, 1.0, 2.0, 3.0
#: With marks to watch, their bounds follow in the row, and then the last step's dense output.


@dataclass(frozen=True)
class Step:
    """The rows of memory that the driver needs."""

    job: range
    rtol_and_atol: range
    since: int
    status: int
    start: int
    #: Of the last step: where it began, one over its length, and its cubic, by power of x. After
    #: a rejected step, `since` has not moved, so that no output is due.
    began: int
    inverse_h: int
    cubic: range


def write_step(program: Program, system: Linearised, lu: SparseLu) -> Step:
    n, new = system.species, program.variable
    y, p, piece, progress = map(new, (n, system.parameters, len(PIECE), len(PROGRESS)))
    bounds, dense = new(2 * system.watched), new(2 + 4 * n)
    tolerances, t, argument, f, drift, side = map(new, (1 + n, 1, n, n, n, n))
    # A stage is solved for in place, with room for the shared quantities behind it.
    solved = [new(system.size) for _ in NODES]
    k, is_unrolled = [own[:n] for own in solved], lu.operations <= MOST_UNROLLED
    factors, new_y, new_progress = map(new, (len(lu.entries), n, len(PROGRESS)))

    def factor(t: Any, y: Any, p: Any, progress: Any) -> tuple[Any, ...]:
        rates, by_time, jacobian = system.with_jacobian(t, y, p)
        shift = 1 / (GAMMA * progress[PROGRESS.index("h")])
        matrix = {entry: -value for entry, value in jacobian.items()}
        for i in range(system.size):
            matrix[i, i] = matrix.get((i, i), 0.0) + (shift if i < n else 1.0)
        entries = [matrix.get(entry, 0.0) for entry in lu.entries]
        entries = updated(lu.factorisation(), entries) if is_unrolled else entries
        return casadi.SX(casadi.vcat(entries)), rates, by_time

    def solve(factors: Any, side: Any) -> Any:
        padded = [*side.nonzeros(), *[0.0] * (system.size - n)]
        if is_unrolled:
            padded = updated(lu.substitution(), padded, factors.nonzeros())
        return casadi.vcat(padded)

    def growth(factors: Any, progress: Any, y: Any, first_stage: Any) -> Any:
        shift = 1 / (GAMMA * progress[PROGRESS.index("h")])
        return growth_rate(factors[lu.pivots], shift, y, first_stage) / (GAMMA * shift)

    substitution = None if is_unrolled else UpdateTable(program, lu.substitution(), False)

    for i in range(len(NODES)):
        program.assign([t, argument], partial(_argument, i), y, piece, progress, *k[:i])
        if i == 0:
            program.assign([factors, f, drift], factor, t, y, p, progress)
            if not is_unrolled:
                UpdateTable(program, lu.factorisation(), True).apply(factors, factors)
        else:
            program.assign([f], system.rates, t, argument, p)
        program.assign(
            [side], partial(_side, i, system.depends_on_time), f, drift, progress, *k[:i]
        )
        program.assign([solved[i]], solve, factors, side)
        if substitution:
            substitution.apply(solved[i], factors)
    program.assign([foldings := new(1)], growth, factors, progress, y, k[0])
    inputs = y, argument, piece, progress, tolerances, foldings, *k
    program.assign([new_y, new_progress, dense], _judge, *inputs)
    program.assign([y, progress], lambda *values: values, new_y, new_progress)
    if system.watched:
        program.assign([progress], partial(_watch, system), p, piece, new_progress, bounds, dense)
    since, status = (progress[PROGRESS.index(name)] for name in ("since", "status"))
    job = range(y.start, (dense if system.watched else progress).stop)
    return Step(job, tolerances, since, status, piece[0], dense[0], dense[1], dense[2:])


def _mix(weights: tuple[float, ...], k: tuple[Any, ...]) -> Any:
    return sum(weight * stage for weight, stage in zip(weights, k, strict=False))


def _argument(i: int, y: Any, piece: Any, progress: Any, *k: Any) -> tuple[Any, Any]:
    (start, _, first, last, _), (since, h, *_) = piece.nonzeros(), progress.nonzeros()
    t = start + (since + NODES[i] * h)
    return casadi.fmin(casadi.fmax(t, first), last), y + _mix(A[i], k)


def _side(i: int, depends_on_time: bool, f: Any, drift: Any, progress: Any, *k: Any) -> Any:
    h = progress[PROGRESS.index("h")]
    return f + _mix(C[i], k) * (1 / h) + (DRIFTS[i] * h * drift if depends_on_time else 0)


def _judge(
    y: Any, argument: Any, piece: Any, progress: Any, tolerances: Any, foldings: Any, *k: Any
) -> tuple[Any, ...]:
    """Takes or rejects the step, and picks the next one."""
    _, length, _, _, max_step = piece.nonzeros()
    since, h, most_growth, steps_left, _ = progress.nonzeros()
    new = argument + k[-1]
    allowed = tolerances[1:] + tolerances[0] * casadi.fmax(casadi.fabs(y), casadi.fabs(new))
    square = casadi.sumsqr(k[-1] / allowed) / y.numel()
    is_taken = (square <= 1) * (foldings <= MOST_FOLDINGS)  # and not NaN, which fmax ignores too
    change = SAFETY / casadi.sqrt(casadi.sqrt(casadi.sqrt(square)))
    change = casadi.if_else(change * foldings > WANTED_FOLDINGS, WANTED_FOLDINGS / foldings, change)
    wanted = casadi.fmin(
        h * casadi.fmin(casadi.fmax(change, MOST_SHRINKING), most_growth), max_step
    )

    reached = casadi.if_else(
        is_taken, casadi.if_else(h >= length - since, length, since + h), since
    )
    left = length - reached
    # Two even steps, rather than a long one and a sliver.
    next_h = casadi.if_else(left <= 1.02 * wanted, left, casadi.fmin(wanted, left / 2))
    is_stuck = casadi.if_else(steps_left <= 1, 1, reached + next_h <= reached)
    status = casadi.if_else(left <= 0, FINISHED, is_stuck * FAILED)
    growth = casadi.if_else(is_taken, MOST_GROWTH, 1)

    p, q = _mix(P, k), _mix(Q, k)
    return (
        casadi.if_else(is_taken, new, y),
        casadi.vcat([reached, next_h, growth, steps_left - 1, status]),
        casadi.vcat([since, 1 / h, y, new - y + p, q - p, -q]),
    )


def _watch(system: Linearised, p: Any, piece: Any, progress: Any, bounds: Any, dense: Any) -> Any:
    """Ends the job after a step in which a mark was passed."""
    since, *others, status = progress.nonzeros()
    has_turned = TurnWatch(system, p, piece, bounds, dense).sees_a_turn() * (since > dense[0])
    return casadi.vcat([since, *others, casadi.if_else(has_turned, TRIGGERED, status)])
