"""Runs a classical solver across a model's switches, with a cap on its work."""

import warnings
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.integrate import OdeSolver

from problems.system import Model

MAX_STEPS = 200_000

Function = Callable[[float, np.ndarray], np.ndarray]


class SolverError(ArithmeticError):
    """A solver gave up. The message says where and why."""


def smooth_pieces(model: Model, end: float) -> list[tuple[float, float]]:
    """A solver restarts at each switch: it can neither miss one nor stall on it."""
    switches = model.system.switch_times(model.t_start, end)
    return list(pairwise([model.t_start, *switches.tolist(), end]))


def inside(function: Function, start: float, end: float) -> Function:
    """At either end of a piece, give the value from within the piece."""
    first, last = start + 4 * np.spacing(abs(start)), end - 4 * np.spacing(abs(end))
    return lambda t, y: function(min(max(t, first), last), y)


def integrate(
    model: Model,
    times: np.ndarray,
    solver: type[OdeSolver],
    rtol: float,
    atol: float | np.ndarray,
    rhs: Function | None = None,
) -> np.ndarray:
    """States at increasing `times`, by one of SciPy's implicit solvers."""
    rhs, jacobian = rhs or model.system.rhs, model.system.jacobian
    states = np.tile(model.initial, (len(times), 1))
    done = int(np.searchsorted(times, model.t_start, side="right"))
    if done == len(times):
        return states
    state, steps = model.initial, 0
    # Trial steps may overflow, and LSODA warns as well as fails; the checks below decide.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if not np.isfinite(rhs(model.t_start, state)).all():
            raise SolverError("a rate is not finite at the initial values")
        for start, end in smooth_pieces(model, times[-1]):
            timed = model.system.depends_on_time
            stepper = solver(
                inside(rhs, start, end) if timed else rhs,
                start,
                state,
                end,
                jac=inside(jacobian, start, end) if timed else jacobian,
                rtol=rtol,
                atol=atol,
                max_step=model.step_bound,
            )
            while stepper.status == "running":
                _step(stepper, steps := steps + 1)
                if done < len(times) and stepper.t >= times[done]:
                    reached = int(np.searchsorted(times, stepper.t, side="right"))
                    states[done:reached] = stepper.dense_output()(times[done:reached]).T
                    done = reached
            state = stepper.y
    return states


def _step(stepper: OdeSolver, count: int) -> None:
    before = stepper.t
    try:
        fault = stepper.step()
    except ValueError:  # SciPy's LU factorisation refuses a Jacobian with inf or NaN
        fault = "the Jacobian is not finite"
    if not np.isfinite(stepper.y).all():
        fault = "the solution is not finite"
    elif count > MAX_STEPS:
        fault = f"it needs over {MAX_STEPS:,} steps"
    if fault:
        name = type(stepper).__name__
        raise SolverError(f"{name} stopped at t = {before:.6g} ({fault.rstrip('.')})")
