"""Reference solutions: solved by Radau, confirmed by an independent solver, and cached."""

import numpy as np

from problems.cache import cached
from problems.errors import InputError
from problems.kinetics.system import Model
from problems.solvers.integrate import has_assimulo, integrate
from problems.solvers.work import SolverError

RADAU_RTOL = 1e-10  # its error estimate is of order 3 and its solution of order 5
CHECK_RTOL = 1e-12
#: The two solutions must agree to this share of each species' peak.
AGREEMENT = 1e-6

#: Absolute tolerances, as shares of each species' peak. The first keeps relative accuracy far
#: down a decay. Where rounding noise in a rate rules that out, the second serves.
DEEP, SHALLOW = 1e-25, 1e-13
#: For Radau in a gas, where dozens of traces would each set the step. The check is no coarser.
COARSE = 1e-10


class NoReferenceError(InputError):
    """No solution that can be trusted, so nothing may be scored."""


def reference_solution(model: Model, times: np.ndarray, key: str) -> np.ndarray:
    """States at `times`, in the order given. `key` identifies the model in the cache."""
    if times.min() < model.t_start:
        raise InputError(f"t = {times.min():g} is before the start, {model.t_start:g}.")
    ordered, position = np.unique(times.astype(float), return_inverse=True)
    key = f"{key} reference checked by {second_solver()}"
    return cached(key, ordered, lambda: checked_solution(model, ordered))[position]


def second_solver() -> str:
    return "CVode" if has_assimulo() else "LSODA"


def checked_solution(model: Model, times: np.ndarray) -> np.ndarray:
    if len(model.initial) == 0:
        return np.empty((len(times), 0))
    attempts = [(second_solver(), DEEP), ("BDF", SHALLOW)]
    if own := model.system.own_solver:
        attempts = [(own, COARSE), (own, SHALLOW)]
    for checker, depth in attempts:
        try:
            return _solve_twice(model, times, checker, depth)
        except SolverError as error:
            fault = error
    raise NoReferenceError(
        f"no reference solution: {fault}. Check the rates and initial values, or end earlier: "
        "the solution may blow up or be chaotic. If a rate has short pulses, set max_step."
    )


def _solve_twice(model: Model, times: np.ndarray, checker: str, depth: float) -> np.ndarray:
    rhs = model.system.precise_rhs
    size = np.abs(model.initial).max() or 1.0
    # A rough first pass finds each species' size, for its absolute tolerance.
    survey = model.t_start + (times[-1] - model.t_start) * np.geomspace(1e-12, 1, 200)
    rough = integrate(
        model,
        np.union1d(survey, times),
        checker,
        1e-6,
        size * depth * (model.system.resolution or 1),
        rhs,
    )
    peak = np.maximum(np.abs(rough).max(axis=0), np.abs(model.initial))
    peak = np.where(peak > 0, np.maximum(peak, model.system.resolution or size * 1e-100), size)

    check = integrate(model, times, checker, CHECK_RTOL, peak * min(depth, SHALLOW), rhs)
    states = integrate(model, times, "Radau", RADAU_RTOL, peak * depth, rhs)
    gap = np.abs(states - check) / peak
    if not gap.max() <= AGREEMENT:
        when, which = np.unravel_index(gap.argmax(), gap.shape)
        raise SolverError(
            f"Radau and {checker} disagree on {model.species[which]} at "
            f"t = {times[when]:.6g}, by {gap.max():.1e} of its peak"
        )
    return states
