"""SUNDIALS' CVODE with no Python in its steps: through CasADi, or through Cantera's reactor."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from problems.kinetics.reactor import Reactor
from problems.kinetics.system import Model, System
from problems.solvers.cantera_reactor import through_cantera
from problems.solvers.pieces import Piece, follow
from problems.solvers.triggers import scanning
from problems.solvers.work import Compiled, SolverError, step_cap

#: CasADi's default, a sparse QR, is the faster up to this many species. Then a hub fills it.
MOST_FOR_QR = 30

#: From parameters, a piece and the state at its start to the states at its times.
Across = Callable[[np.ndarray, Piece, np.ndarray], np.ndarray]


def compiled_solver(
    system: System, times: np.ndarray, rtol: float, atol: np.ndarray, max_step: float
) -> Compiled:
    """`times` increase, and the first one is the start."""
    if isinstance(system, Reactor) and not system.events:
        return through_cantera(system, times - times[0], rtol, atol, max_step)
    through = _in_pieces if system.can_pulse or system.events else _in_one_go
    return through(system.softened(rtol, atol), times, rtol, atol, max_step)


def for_any_span(
    system: System, rtol: float, atol: np.ndarray
) -> Callable[[np.ndarray, np.ndarray, float], np.ndarray]:
    """From a state, parameters and a span to the last state. No rate may depend on time."""
    unit = np.array([0.0, 1.0])
    if isinstance(system, Reactor):
        stretched = through_cantera(system, unit, rtol, atol, math.inf)
        return lambda initial, parameters, span: stretched(initial, parameters, span)[-1]
    import casadi

    system, scale = system.softened(rtol, atol), atol / rtol
    x, p = casadi.SX.sym("x", len(atol)), casadi.SX.sym("p", len(system.parameter_names))
    span = casadi.SX.sym("span")
    rates = span * system.symbolic_rhs(casadi.SX(0), x * scale, p) / scale
    ode = {"x": x, "p": casadi.vertcat(p, span), "ode": rates}
    solve = _Cvode(system, ode, rtol, scale).through(unit, math.inf)
    return lambda initial, parameters, span: solve(initial, np.append(parameters, span))[-1]


def _in_one_go(
    system: System, times: np.ndarray, rtol: float, atol: np.ndarray, max_step: float
) -> Compiled:
    import casadi  # here, so that commands which need no compiled solver start fast

    x, p = casadi.SX.sym("x", len(atol)), casadi.SX.sym("p", len(system.parameter_names))
    scale = atol / rtol
    ode = {"x": x, "p": p, "ode": system.symbolic_rhs(casadi.SX(0), x * scale, p) / scale}
    return _Cvode(system, ode, rtol, scale).through(times - times[0], max_step)


def _in_pieces(
    system: System, times: np.ndarray, rtol: float, atol: np.ndarray, max_step: float
) -> Compiled:
    across = (_gas_across if isinstance(system, Reactor) else _across)(system, rtol, atol)
    keys = {"t_start": times[0], "t_end": times[-1], "max_step": max_step}

    def solve(initial: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        varied = system.with_parameters(dict(zip(system.parameter_names, parameters, strict=True)))
        model = Model(system=varied, initial=initial, **keys)
        return follow(model, times, scanning(partial(across, parameters)), (rtol, atol))

    return solve


def _gas_across(system: Any, rtol: float, atol: np.ndarray) -> Across:
    def across(parameters: np.ndarray, piece: Piece, state: np.ndarray) -> np.ndarray:
        times = np.append(0, piece.times)
        solve = through_cantera(system, times, rtol, atol, piece.max_step, piece.on_step)
        return solve(state, parameters)[1:]

    return across


def _across(system: Any, rtol: float, atol: np.ndarray) -> Across:
    """Each piece is mapped to [0, 1], so that pieces which are alike share an integrator."""
    import casadi

    shapes = {"s": 1, "x": len(atol), "p": len(system.parameter_names), "piece": 4}
    s, x, p, place = (casadi.SX.sym(*shape) for shape in shapes.items())
    start, length, first, last = (place[index] for index in range(4))
    t, scale = casadi.fmin(casadi.fmax(start + length * s, first), last), atol / rtol
    rates = length * system.symbolic_rhs(t, x * scale, p) / scale
    ode = {"t": s, "x": x, "p": casadi.vertcat(p, place), "ode": rates}
    plain = _Cvode(system, ode, rtol, scale)

    @lru_cache(maxsize=1024)
    def integrator(shares: tuple[float, ...], longest: float) -> Compiled:
        return plain.through(np.array([0, *shares]), longest)

    def across(parameters: np.ndarray, piece: Piece, state: np.ndarray) -> np.ndarray:
        length = piece.times[-1]
        # Two times may round to one share.
        shares, places = np.unique(piece.times / length, return_inverse=True)
        longest = piece.max_step / length
        if on_step := piece.on_step:
            # CVODE works out an integrand once in each step that it accepts.
            log = _calling(lambda share: on_step(share * length))
            logging = _Cvode(system, ode | {"quad": log(s)}, rtol, scale)
            solve = logging.through(np.append(0, shares), longest)
        else:
            solve = integrator(tuple(shares), longest)
        values = np.append(parameters, [piece.start, length, *piece.interior])
        return solve(state, values)[1 + places]

    return across


def _calling(function: Callable[[float], object]) -> Any:
    """A CasADi function that is always zero, and passes its argument on. Keep it while in use."""
    import casadi

    class Calling(casadi.Callback):
        def has_eval_buffer(self) -> bool:
            return True

        def eval_buffer(self, arguments: Any, results: Any) -> int:
            function(arguments[0].cast("d")[0])
            results[0].cast("d")[0] = 0.0
            return 0

    calling = Calling()
    calling.construct("calling", {})
    return calling


class _Cvode:
    """CasADi takes one absolute tolerance, so `ode` has each species in units of its `scale`."""

    def __init__(self, system: System, ode: dict[str, Any], rtol: float, scale: np.ndarray) -> None:
        import casadi

        options: dict[str, Any] = {"reltol": rtol, "abstol": rtol}
        options |= {"disable_internal_warnings": True, "show_eval_warnings": False}
        if system.has_ramps:  # or a stale, huge Jacobian would pass for convergence
            options["nonlin_conv_coeff"] = 1e-4
        # CasADi takes outputs within 1e-9 of each other for the same, so time gets a smaller unit.
        t, unit = ode.get("t", casadi.SX.sym("t")), casadi.SX.sym("unit")
        ode = ode | {"t": t, "p": casadi.vertcat(ode["p"], unit)}
        ode["ode"] = unit * casadi.substitute(ode["ode"], t, unit * t)
        if "quad" in ode:
            ode["quad"] = casadi.substitute(ode["quad"], t, unit * t)
        order: Any = slice(None)
        # The QR also breaks down where squares underflow, as on the far flank of a pulse.
        if len(scale) > MOST_FOR_QR or system.marks or system.switches.drifts:
            # Its LU takes the species in the order given.
            pattern = casadi.jacobian_sparsity(ode["ode"], ode["x"])
            order, options["linear_solver"] = (pattern + pattern.T).amd(), "csparse"
            ode |= {"x": ode["x"][order], "ode": ode["ode"][order]}
        self.ode, self.options, self.order, self.scale = ode, options, order, scale[order]

    def through(self, times: np.ndarray, max_step: float) -> Compiled:
        import casadi

        order, scale = self.order, self.scale
        back = order if isinstance(order, slice) else np.argsort(order)
        unit = 2.0 ** min(math.floor(math.log2(np.diff(times).min() * 1e6)), 0)
        limits: dict[str, float] = {
            "max_num_steps": step_cap(times, self.options["reltol"], max_step)
        }
        if math.isfinite(max_step):
            limits["max_step_size"] = max_step / unit
        integrator = casadi.integrator(
            "cvode", "cvodes", self.ode, times[0] / unit, times[1:] / unit, self.options | limits
        )
        # Deriving the Jacobian again, for other times, would take longer than solving does.
        self.options["cache"] = {n: integrator.get_function(n) for n in integrator.get_function()}

        # It reads and writes these arrays in place; converting CasADi's own would double the time.
        start, values = np.empty(len(scale)), np.full(self.ode["p"].numel(), unit)
        states = np.empty((len(times), len(scale)))
        buffer: Any  # CasADi's stubs give the C++ signatures
        buffer, evaluate = integrator.buffer()
        buffer.set_arg(integrator.index_in("x0"), start.data)
        buffer.set_arg(integrator.index_in("p"), values.data)
        buffer.set_res(integrator.index_out("xf"), states[1:].reshape(-1).data)

        def solve(initial: np.ndarray, parameters: np.ndarray) -> np.ndarray:
            states[0] = start[:] = initial[order] / scale
            values[:-1] = parameters
            try:
                evaluate()
            except RuntimeError:
                raise SolverError("CVODE gave up") from None
            if buffer.ret() or not np.isfinite(states[-1]).all():
                raise SolverError("CVODE gave up")
            return (states * scale)[:, back]

        return solve
