"""Finds the species that the equations really take below zero."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from problems.cache import cached
from problems.formulas.near_zero import RAMP_ATOLS
from problems.kinetics.system import Model
from problems.schema.values import Conditions
from problems.solvers.integrate import integrate
from problems.solvers.work import SolverError, capped

RTOL = 1e-8
#: Below this share of its peak, a negative value is more than a solver's error.
CLEARLY_NEGATIVE = 1e-5
#: Absolute tolerances, as a share of the smallest initial value.
FLOOR = 1e-14
MOST_EVALUATIONS, PER_SWITCH = 100_000, 300
#: Letting one species below zero can take the next one there.
MOST_ROUNDS = 5
#: With more, the generated solver has finished before SciPy would.
MOST_SWITCHES = 300


def with_true_signs(model: Model, end: float, key: str, cases: Sequence[Conditions]) -> Model:
    """`model`, with each species signed that goes below zero by `end` in one of the cases."""
    for _ in range(MOST_ROUNDS):
        is_negative = np.zeros(len(model.species), bool)
        for conditions in cases:
            if not (changed := model.under(conditions)).system.keeps_signs:
                is_negative |= _goes_negative(changed, end, f"{key} {conditions} {model.signed}")
        if not (found := np.array(model.species)[is_negative & ~model.is_signed].tolist()):
            break
        model = model.with_signed(found)
    return model


def survey_times(model: Model, end: float) -> np.ndarray:
    """Enough to see how large and how small each species gets."""
    shares = np.union1d(np.geomspace(1e-12, 1, 200), np.linspace(0, 1, 501))
    switches = model.switches_until(end)
    times = np.minimum(model.t_start + (end - model.t_start) * shares, end)
    return np.union1d(times, switches[switches < end])


def _by_generated_solver(model: Model, times: np.ndarray, atol: float) -> np.ndarray:
    from problems.solvers.batches import solve_one  # here, as CasADi is slow to import

    return solve_one(model, times, RTOL, np.full(len(model.initial), atol))


def _goes_negative(model: Model, end: float, key: str) -> np.ndarray:
    atol = FLOOR * np.abs(model.initial[model.initial != 0]).min(initial=1.0)
    model = model.softened(RTOL, atol)

    def search() -> np.ndarray:
        switches, times = len(model.switches_until(end)), survey_times(model, end)
        for solver in ("LSODA", "BDF") if switches <= MOST_SWITCHES else (None,):
            with suppress(SolverError):
                if solver:
                    rhs = capped(model.system.rhs, MOST_EVALUATIONS + PER_SWITCH * switches)
                    states = integrate(model, times, solver, RTOL, atol, rhs)
                else:
                    states = _by_generated_solver(model, times, atol)
                noise = np.maximum(
                    CLEARLY_NEGATIVE * np.abs(states).max(axis=0), 10 * RAMP_ATOLS * atol
                )
                return states.min(axis=0) < -noise
        return np.zeros(len(model.species), bool)  # the reference will say what is wrong

    return cached(f"{key} signs", np.array([end]), search)
