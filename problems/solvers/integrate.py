"""Runs a classical solver across a model's switches and events, with a cap on its work."""

import contextlib
import importlib.util
import io
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np
import scipy.integrate

from problems.kinetics.system import Model
from problems.solvers.compiled import compiled_solver
from problems.solvers.pieces import Piece, Stop, follow
from problems.solvers.triggers import PAST_OF_STEP, PAST_OF_TIME, turn_in_step
from problems.solvers.work import MAX_STEPS, SolverError

INSTALL_ASSIMULO = "micromamba install -c conda-forge assimulo"
#: Each lets SciPy take steps about 1e-14 times as short. A solution that needs more blows up.
MOST_RESTARTS_IN_PLACE = 2
#: As a share of the time.
LONGEST_HOP = 1e-8

Function = Callable[[float, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Equations:
    """As functions of the time since the start of a piece."""

    rhs: Function
    jacobian: Function
    rtol: float
    atol: np.ndarray


def integrate(
    model: Model,
    times: np.ndarray,
    solver: str,
    rtol: float,
    atol: float | np.ndarray,
    rhs: Function | None = None,
) -> np.ndarray:
    """States at increasing `times`, by one of `SOLVERS` or by the system's own solver.

    An `rhs` takes the place of the system's, and the caller then softens the model.
    """
    atol = np.full(len(model.initial), atol)
    system = model.system if rhs else model.system.softened(rtol, atol)
    rates = rhs or system.rhs
    if solver == system.own_solver and times[-1] > model.t_start:
        stops = np.union1d(model.t_start, times)
        compiled = compiled_solver(system, stops, rtol, atol, model.step_bound)
        return compiled(model.initial, system.parameter_values)[-len(times) :]

    def solve(piece: Piece, state: np.ndarray) -> np.ndarray | Stop:
        f, jacobian = (
            _on_clock(function, piece.time) if system.depends_on_time or piece.start else function
            for function in (rates, system.jacobian)
        )
        return SOLVERS[solver](Equations(f, jacobian, rtol, atol), piece, state)

    # Trial steps may overflow, and solvers warn as well as fail; their results decide.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if not np.isfinite(rates(model.t_start, model.initial)).all():
            raise SolverError("a rate is not finite at the initial values")
        return follow(model, times, solve, (rtol, atol))


def _on_clock(function: Function, clock: Callable[[float], float]) -> Function:
    return lambda t, y: function(clock(t), y)


def _scipy(name: str, equations: Equations, piece: Piece, state: np.ndarray) -> np.ndarray | Stop:
    def started(origin: float, state: np.ndarray) -> scipy.integrate.OdeSolver:
        rhs, jacobian = equations.rhs, equations.jacobian
        if origin:
            rhs, jacobian = (_on_clock(f, lambda t: origin + t) for f in (rhs, jacobian))
        keys = {"rtol": equations.rtol, "atol": equations.atol, "max_step": piece.max_step}
        if name == "LSODA":  # it starts with a method for rates that are not stiff
            fastest = np.abs(jacobian(0.0, state).diagonal()).max()
            if (piece.start or origin) and 1e3 < fastest * times[-1] < np.inf:
                keys["first_step"] = 0.1 / fastest
        return getattr(scipy.integrate, name)(rhs, 0, state, times[-1], jac=jacobian, **keys)

    origin, times, in_place, step = 0.0, piece.times, 0, 0.0
    stepper = started(origin, state)
    states, done = np.empty((len(times), len(state))), 0
    for _ in range(MAX_STEPS):
        before = stepper.t
        try:
            fault = stepper.step()
        except ValueError:  # SciPy's LU factorisation refuses a Jacobian with inf or NaN
            fault = "the Jacobian is not finite"
        if fault == stepper.TOO_SMALL_STEP:
            # A sharp turn, as where a species runs out. From here, time can be told more finely.
            in_place = in_place + 1 if before < 1e-9 * origin else 0
            if before > 0 and in_place < MOST_RESTARTS_IN_PLACE:
                origin, times = origin + before, times - before
                stepper = started(origin, stepper.y)
                continue
            fault = "its step vanished, as where a solution blows up"
        if fault or not np.isfinite(stepper.y).all():
            cause = (fault or "the solution is not finite").rstrip(".")
            raise SolverError(f"{name} stopped at t = {piece.time(origin + before):.6g} ({cause})")
        if piece.watch or stepper.t >= times[done]:
            curve = _curve(stepper.dense_output(), origin)
            turn = turn_in_step(piece, curve, origin + before, origin + stepper.t)
            last = stepper.t if turn is None else turn - origin
            if (reached := int(np.searchsorted(times, last, side="right"))) > done:
                states[done:reached], done = curve(piece.times[done:reached]), reached
            if turn is not None:
                return Stop(states[:done], turn, curve(np.array([turn]))[0])
            if done == len(states):
                return states
        is_slowing, step = stepper.t - before < step, stepper.t - before
        if is_slowing and (hop := _hop(equations, piece, origin + stepper.t, stepper.y, step)):
            turn, line = hop
            reached = int(np.searchsorted(piece.times, turn, side="right"))
            states[done:reached] = line(piece.times[done:reached])
            return Stop(states[:reached], turn, line(np.array([turn]))[0])
    now = piece.time(origin + stepper.t)
    raise SolverError(f"{name} stopped at t = {now:.6g} (over {MAX_STEPS:,} steps)")


def _hop(
    equations: Equations, piece: Piece, since: float, state: np.ndarray, step: float
) -> tuple[float, Callable] | None:
    """The time of a mark that is near enough to reach on a straight line, and that line.

    For a species that a jump in the rates brings up from zero, no step across it is short enough.
    """
    now = abs(piece.start + since)
    if piece.watch is None or step > LONGEST_HOP * now:
        return None
    rates = equations.rhs(since, state)
    straight = np.min((equations.rtol**0.5 * np.abs(state) + equations.atol) / np.abs(rates))
    length = np.clip(straight, PAST_OF_TIME * now, LONGEST_HOP * now)

    def line(times: np.ndarray) -> np.ndarray:
        return state + (times[:, None] - since) * rates

    turn = turn_in_step(piece, line, since, since + length) if length > step else None
    return None if turn is None else (turn, line)


def _curve(dense: Callable[[np.ndarray], np.ndarray], origin: float) -> Callable:
    return lambda since: dense(since - origin).T


def has_assimulo() -> bool:
    return importlib.util.find_spec("assimulo") is not None


@cache
def load_assimulo() -> ModuleType:
    for level in ("WARNING", "ERROR"):  # SUNDIALS would print them into the middle of a CSV
        os.environ.setdefault(f"SUNLOGGER_{level}_FILENAME", os.devnull)
    with contextlib.redirect_stderr(io.StringIO()):  # it lists every solver that its build lacks
        import assimulo.problem
        import assimulo.solvers
    return assimulo


def _assimulo(
    name: str, equations: Equations, piece: Piece, state: np.ndarray
) -> np.ndarray | Stop:
    assimulo = load_assimulo()
    problem = assimulo.problem.Explicit_Problem(equations.rhs, state, 0.0)
    problem.jac = equations.jacobian
    turns: list[tuple[float, np.ndarray]] = []
    if watch := piece.watch:

        def end_here(solver: Any, _: object) -> None:
            turns.append((solver.t, solver.y.copy()))
            raise assimulo.exception.TerminateSimulation

        # With events to watch, its solvers pass their switches to every function.
        problem.rhs = lambda t, y, *_, **__: equations.rhs(t, y)
        problem.jac = lambda t, y, *_, **__: equations.jacobian(t, y)
        problem.state_events = lambda t, y, _: watch(np.array([t]), y[None]) - 0.5
        problem.handle_event = end_here
    solver = getattr(assimulo.solvers, name)(problem)
    solver.verbosity = 50  # quiet
    solver.usejac = True
    if watch:  # or RADAU5 would report a trigger at the end of its step
        solver.report_continuously = True
    solver.rtol, solver.atol, solver.maxsteps = equations.rtol, equations.atol, MAX_STEPS
    solver.maxh = min(piece.max_step, piece.length)
    if name == "Radau5ODE":  # its default of 0.01 knows nothing of the unit of time
        solver.inith = 1e-6 * piece.times[0]
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            times, states = solver.simulate(piece.times[-1], ncp_list=piece.times.tolist())
    except Exception as error:  # its solvers share no base class of errors
        raise SolverError(f"{name} stopped ({str(error).strip(chr(39)).rstrip('.')})") from None
    if not (turns or len(times) > len(piece.times)) or not np.isfinite(states).all():
        raise SolverError(f"{name} stopped at t = {piece.time(times[-1]):.6g}")
    states = np.asarray(states)[np.searchsorted(times, piece.times).clip(max=len(times) - 1)]
    for turn, state in turns:
        past = min(turn + PAST_OF_STEP * turn + PAST_OF_TIME * abs(piece.start), piece.length)
        state = state + (past - turn) * equations.rhs(turn, state)
        return Stop(states[piece.times <= past], past, state)
    return states


SOLVERS: dict[str, Callable[[Equations, Piece, np.ndarray], np.ndarray | Stop]] = {
    **{name: partial(_scipy, name) for name in ("BDF", "LSODA", "Radau")},
    **{name: partial(_assimulo, name) for name in ("CVode", "Radau5ODE")},
}
