"""A gas solved by Cantera's own reactor, which shares no formula with ours."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from problems.errors import import_extra
from problems.kinetics.gas.phases import open_gas, plain_message
from problems.kinetics.reactor import Reactor
from problems.solvers.work import SolverError, step_cap


def through_cantera(
    system: Reactor,
    times: np.ndarray,
    rtol: float,
    atol: np.ndarray,
    max_step: float,
    on_step: Callable[[float], object] | None = None,
) -> Callable[..., np.ndarray]:
    """With `on_step`, each output is from the end of the step that passes its time."""
    cantera, gas = import_extra("cantera", "cantera"), open_gas(system.gas)
    is_rigid = system.gas.is_constant_volume
    kind = cantera.IdealGasReactor if is_rigid else cantera.IdealGasConstPressureReactor
    reactor = kind(gas, clone=False)
    before = reactor.component_index("temperature")  # the mass, and any volume
    network = cantera.ReactorNet([reactor])
    network.rtol, network.max_steps = rtol, step_cap(times, rtol, max_step)
    network.atol = max(atol[1:].min(), 1e-26)  # it takes one for all species
    network.max_time_step = max_step if math.isfinite(max_step) else 0
    applied = _multipliers_in(gas)
    later, advance, state = times[1:].tolist(), network.advance, network.get_state
    if on_step:
        advance = partial(_step_past, network, on_step)

    def solve(initial: np.ndarray, parameters: np.ndarray, stretch: float = 1.0) -> np.ndarray:
        """`stretch` multiplies the times, for a cell with a step of its own."""
        for index in np.flatnonzero(parameters[system.multiplier_indices] != applied):
            applied[index] = parameters[system.multiplier_indices[index]]
            gas.set_multiplier(applied[index], int(index))
        states = np.empty((len(times), before + len(initial)))
        states[0, before:] = initial
        try:
            system.put_into(gas, initial, parameters)
            reactor.syncState()
            network.initial_time = 0
            for row, time in enumerate(later, 1):
                advance(time * stretch)
                states[row] = state()
        except cantera.CanteraError as error:
            raise SolverError(f"Cantera stopped ({plain_message(error):.150})") from None
        return states[:, before:]

    return solve


def _step_past(network: Any, on_step: Callable[[float], object], time: float) -> None:
    for _ in range(network.max_steps):
        on_step(now := network.step())
        if now >= time:
            return
    raise SolverError(f"Cantera stopped (over {network.max_steps:,} steps)")


@cache
def _multipliers_in(solution: Any) -> np.ndarray:
    """Kept up to date by all the reactors that share it, as asking Cantera is slow."""
    return np.ones(solution.n_reactions)
