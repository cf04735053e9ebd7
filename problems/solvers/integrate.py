"""Runs a classical solver across a model's switches, with a cap on its work."""

import contextlib
import importlib.util
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from types import ModuleType

import numpy as np
import scipy.integrate

from problems.kinetics.system import Model
from problems.solvers.compiled import compiled_solver
from problems.solvers.pieces import interior, smooth_pieces
from problems.solvers.work import MAX_STEPS, SolverError

INSTALL_ASSIMULO = "micromamba install -c conda-forge assimulo"

Function = Callable[[float, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Piece:
    """A stretch of time over which the right-hand side is smooth."""

    rhs: Function
    jacobian: Function
    start: float
    state: np.ndarray
    #: Increasing output times after the start. The last one ends the piece.
    times: np.ndarray
    rtol: float
    atol: np.ndarray
    max_step: float


def integrate(
    model: Model,
    times: np.ndarray,
    solver: str,
    rtol: float,
    atol: float | np.ndarray,
    rhs: Function | None = None,
) -> np.ndarray:
    """States at increasing `times`, by one of `SOLVERS` or by the system's own solver."""
    functions = [rhs or model.system.rhs, model.system.jacobian]
    atol = np.full(len(model.initial), atol)
    states, state = np.tile(model.initial, (len(times), 1)), model.initial
    if times[-1] <= model.t_start:
        return states
    if solver == model.system.own_solver:
        stops = np.union1d(model.t_start, times)
        solve = compiled_solver(model.system, stops, rtol, atol, model.step_bound)
        return solve(model.initial, model.system.parameter_values)[-len(times) :]
    # Trial steps may overflow, and solvers warn as well as fail; their results decide.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if not np.isfinite(functions[0](model.t_start, state)).all():
            raise SolverError("a rate is not finite at the initial values")
        for start, end in smooth_pieces(model, times[-1]):
            timed = model.system.depends_on_time
            rates, jacobian = (_inside(f, start, end) if timed else f for f in functions)
            wanted = (start < times) & (times <= end)
            stops = np.union1d(times[wanted], end)
            piece = Piece(rates, jacobian, start, state, stops, rtol, atol, model.step_bound)
            solved = SOLVERS[solver](piece)
            states[wanted], state = solved[np.searchsorted(stops, times[wanted])], solved[-1]
    return states


def _inside(function: Function, start: float, end: float) -> Function:
    first, last = interior(start, end)
    return lambda t, y: function(min(max(t, first), last), y)


def _scipy(name: str, piece: Piece) -> np.ndarray:
    stepper = getattr(scipy.integrate, name)(
        piece.rhs,
        piece.start,
        piece.state,
        piece.times[-1],
        jac=piece.jacobian,
        rtol=piece.rtol,
        atol=piece.atol,
        max_step=piece.max_step,
    )
    states, done = np.empty((len(piece.times), len(piece.state))), 0
    for _ in range(MAX_STEPS):
        before = stepper.t
        try:
            fault = stepper.step()
        except ValueError:  # SciPy's LU factorisation refuses a Jacobian with inf or NaN
            fault = "the Jacobian is not finite"
        if fault or not np.isfinite(stepper.y).all():
            cause = (fault or "the solution is not finite").rstrip(".")
            raise SolverError(f"{name} stopped at t = {before:.6g} ({cause})")
        if stepper.t >= piece.times[done]:
            reached = int(np.searchsorted(piece.times, stepper.t, side="right"))
            states[done:reached] = stepper.dense_output()(piece.times[done:reached]).T
            if (done := reached) == len(states):
                return states
    raise SolverError(f"{name} stopped at t = {stepper.t:.6g} (over {MAX_STEPS:,} steps)")


def has_assimulo() -> bool:
    return importlib.util.find_spec("assimulo") is not None


@cache
def load_assimulo() -> ModuleType:
    with contextlib.redirect_stderr(io.StringIO()):  # it lists every solver that its build lacks
        import assimulo.problem
        import assimulo.solvers
    return assimulo


def _assimulo(name: str, piece: Piece) -> np.ndarray:
    assimulo = load_assimulo()
    problem = assimulo.problem.Explicit_Problem(piece.rhs, piece.state, piece.start)
    problem.jac = piece.jacobian
    solver = getattr(assimulo.solvers, name)(problem)
    solver.verbosity = 50  # quiet
    solver.usejac = True
    solver.rtol, solver.atol, solver.maxsteps = piece.rtol, piece.atol, MAX_STEPS
    solver.maxh = min(piece.max_step, piece.times[-1] - piece.start)
    if name == "Radau5ODE":  # its default of 0.01 knows nothing of the unit of time
        solver.inith = 1e-6 * (piece.times[0] - piece.start)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            times, states = solver.simulate(piece.times[-1], ncp_list=piece.times.tolist())
    except Exception as error:  # its solvers share no base class of errors
        raise SolverError(f"{name} stopped ({str(error).strip(chr(39)).rstrip('.')})") from None
    if len(times) <= len(piece.times) or not np.isfinite(states).all():
        raise SolverError(f"{name} stopped at t = {times[-1]:.6g}")
    return np.asarray(states)[np.searchsorted(times, piece.times).clip(max=len(times) - 1)]


SOLVERS: dict[str, Callable[[Piece], np.ndarray]] = {
    **{name: partial(_scipy, name) for name in ("BDF", "LSODA", "Radau")},
    **{name: partial(_assimulo, name) for name in ("CVode", "Radau5ODE")},
}
