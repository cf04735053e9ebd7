"""A mechanism as a CasADi function, which SUNDIALS' CVODE integrates with no Python in its loop."""

import math
from typing import Any

import numpy as np

from problems.products import SumsOfProducts
from problems.solvers import SolverError, step_cap
from problems.system import Compiled


def compile_cvode(
    rhs: SumsOfProducts, times: np.ndarray, rtol: float, atol: np.ndarray, max_step: float
) -> Compiled:
    import casadi  # here, so that commands which need no compiled solver start fast

    species, parameters = int(rhs.bounds[0]), int(rhs.bounds[1] - rhs.bounds[0])
    t, x, p = (casadi.SX.sym(*shape) for shape in (("t",), ("x", species), ("p", parameters)))
    # CasADi takes one absolute tolerance, so each species is scaled to make that its own.
    scale = atol / rtol
    system = {"t": t, "x": x, "p": p, "ode": rhs.of_symbols(t, x * scale, p) / scale}
    options: dict[str, Any] = {"reltol": rtol, "abstol": rtol}
    options["max_num_steps"] = step_cap(times, rtol, max_step)
    options |= {"disable_internal_warnings": True, "show_eval_warnings": False}
    if math.isfinite(max_step):
        options["max_step_size"] = max_step
    integrator = casadi.integrator("cvode", "cvodes", system, times[0], times[1:], options)

    # It reads and writes these arrays in place; converting CasADi's own would double the time.
    start, values = np.empty(species), np.empty(parameters)
    states = np.empty((len(times), species))
    buffer: Any  # CasADi's stubs give the C++ signatures
    buffer, evaluate = integrator.buffer()
    buffer.set_arg(integrator.index_in("x0"), start.data)
    buffer.set_arg(integrator.index_in("p"), values.data)
    buffer.set_res(integrator.index_out("xf"), states[1:].reshape(-1).data)

    def solve(initial: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        states[0] = start[:] = initial / scale
        values[:] = parameters
        try:
            evaluate()
        except RuntimeError:
            raise SolverError("CVODE gave up") from None
        if buffer.ret() or not np.isfinite(states[-1]).all():
            raise SolverError("CVODE gave up")
        return states * scale

    return solve
