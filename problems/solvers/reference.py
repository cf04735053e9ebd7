"""Reference solutions: solved once, confirmed by an independent solver, and cached.

SciPy's Radau solves, with the exact Jacobian and rates that are summed without rounding, which
keeps the conservation laws at long times. LSODA, Assimulo's CVODE or a gas's own reactor checks it,
and if that fails both try again less deeply. Compiled solvers take over where SciPy would be too
slow: for many species, switches or turns, and in a smoke run.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from problems.cache import cached
from problems.errors import InputError
from problems.formulas.near_zero import RAMP_ATOLS
from problems.kinetics.system import Model
from problems.solvers.event_walk import TooManyTurnsError
from problems.solvers.integrate import has_assimulo, integrate
from problems.solvers.settings import CVODE, SolverSettings
from problems.solvers.signs import CLEARLY_NEGATIVE, survey_times
from problems.solvers.traces import LEAST, OF_A_TRACE, largest_start, seeds, surveyed
from problems.solvers.work import Budget, SolverError, TrajectoryError, WorkCapError, capped

if TYPE_CHECKING:
    from problems.solvers.batches import TrajectorySolver

RADAU_RTOL = 1e-10  # its error estimate is of order 3 and its solution of order 5
CHECK_RTOL = 1e-12
#: For a large mechanism, unless its check then fails.
LARGE_RTOL = 1e-10
#: Relative and absolute, to check CVODE on a large problem. An ignition needs the last pair.
QUICK_CHECKS = (1e-8, 1e-10), (1e-12, 1e-15)
#: The same for a smoke reference, and its evaluations before the usual way takes over.
SMOKE_CHECK, MOST_IN_SMOKE = (1e-11, 1e-13), 30_000
#: For a solution with many turns.
FINEST_RTOL = 1e-13
#: The two solutions must agree to this share of each species' peak.
AGREEMENT = 1e-6

#: Absolute tolerances, as shares of each species' peak. The first keeps relative accuracy far
#: down a decay. Where rounding noise in a rate rules that out, the second serves.
DEEP, SHALLOW = 1e-25, 1e-13
#: The first, for compiled CVODE, which does not sum the rates exactly.
DEEP_COMPILED = 1e-16
#: For Radau in a gas, where dozens of traces would each set the step. The check is no coarser.
COARSE = 1e-10
ROUGH_RTOL = 1e-6

#: Evaluations of the rates in all attempts together: about half a minute on a small problem.
MOST_EVALUATIONS, MOST_IN_A_GAS = 400_000, 120_000
#: A rough solution that takes more may have very many turns.
FEW_EVALUATIONS = 5_000
#: Above this many species, the budget grows in proportion.
SMALL = 12
#: Each restart at a switch costs some more.
PER_SWITCH = 3000
#: Beyond these, SciPy would take longer than generating a solver does. A gas has longer rates.
MOST_SPECIES, MOST_IN_A_SMALL_GAS, MOST_SWITCHES, MOST_TURNS = 30, 100, 4, 30
#: Beyond so many, CVODE spends its time on starting again at each.
MOST_RESTARTS = 1000
#: Up to so many switches, species and evaluations, LSODA checks a large mechanism.
MOST_FOR_LSODA, MOST_DENSE, MOST_IN_A_CHECK = 100, 1000, 100_000
GENERATED = "the generated solver"

#: By the name of the solver.
Solutions = dict[str, np.ndarray]
#: From a relative tolerance and absolute ones to the states.
Solve = Callable[[float, np.ndarray], np.ndarray]
#: Relative tolerances, and absolute ones as shares of each species' peak.
Levels = Sequence[tuple[float, float]]


class NoReferenceError(InputError):
    """No solution that can be trusted, so nothing may be scored."""


def reference_solution(
    model: Model, times: np.ndarray, key: str, is_smoke: bool = False
) -> np.ndarray:
    """States at `times`, in the order given. `key` identifies the model in the cache."""
    if times.min() < model.t_start:
        raise InputError(f"t = {times.min():g} is before the start, {model.t_start:g}.")
    ordered, position = np.unique(times.astype(float), return_inverse=True)
    key = f"{key} reference checked by {second_solver()}" + " for smoke" * is_smoke
    solution = _smoke_solution if is_smoke else checked_solution
    return cached(key, ordered, lambda: solution(model, ordered))[position]


def _smoke_solution(model: Model, times: np.ndarray) -> np.ndarray:
    """Confirmed as any other, but some digits short of Radau, in a tenth of its time."""
    if 0 < len(model.species) <= MOST_IN_A_SMALL_GAS:
        with suppress(SolverError):
            return _Compiled(model, times).for_smoke()
    return checked_solution(model, times)


def second_solver() -> str:
    return "CVode" if has_assimulo() else "LSODA"


def checked_solution(model: Model, times: np.ndarray) -> np.ndarray:
    if len(model.initial) == 0:
        return np.empty((len(times), 0))
    switches, own_solver = len(model.switches_until(times[-1])), model.system.own_solver
    turns = _turns(model, times[-1])
    if switches > MOST_RESTARTS and not model.system.is_sharp:
        with suppress(SolverError):
            return _Compiled(model, times, has_many_stops=True).for_many_switches()
    if len(model.species) > (MOST_IN_A_SMALL_GAS if own_solver else MOST_SPECIES) or (
        switches > MOST_SWITCHES and not model.system.is_sharp
    ):
        with suppress(SolverError):
            return _Compiled(model, times).quickly()
    if turns > MOST_TURNS and not model.system.is_sharp:
        with suppress(SolverError):
            return _Compiled(model, times, has_many_stops=True).for_many_stops()
    # Assimulo's CVODE keeps a Jacobian for too long to follow sharp rates, and stalls at jumps.
    first = "LSODA" if model.system.is_sharp or model.system.marks else second_solver()
    depth = min(DEEP, OF_A_TRACE * seeds(model).min() / largest_start(model))
    attempts = [(first, depth), ("BDF", SHALLOW)]
    most = MOST_EVALUATIONS + PER_SWITCH * (switches + turns)
    if own_solver:
        attempts, most = [(own_solver, COARSE), (own_solver, SHALLOW)], MOST_IN_A_GAS
    budget = Budget(most * max(len(model.species), SMALL) // SMALL)
    for checker, depth in attempts:
        try:
            return _solve_twice(model, times, checker, depth, budget)
        except SolverError as error:
            fault = error
        if isinstance(fault, TrajectoryError):  # the events are at fault, whatever the solver
            break
        if budget.left <= 0:
            try:
                return _Compiled(model, times).for_many_turns()
            except SolverError as error:
                # Assimulo reports the cap as an error of its own, which does not name it.
                cap = f"the solution blows up or has too many turns for {budget.cap:,} evaluations"
                fault = SolverError(f"{fault}, as {cap}; then {error}")
            break
    suspects = "events" if isinstance(fault, TrajectoryError) else "rates and initial values"
    raise NoReferenceError(f"no reference solution: {fault}. Check the {suspects}, or end earlier.")


def _turns(model: Model, end: float) -> int:
    """At marks, if they are many. SciPy would take minutes to reach the limit on them."""
    if not model.system.watched or model.system.own_solver:
        return 0
    times, atol = (
        np.array([end]),
        np.full(len(model.initial), seeds(model).min(initial=largest_start(model)) * ROUGH_RTOL**2),
    )
    with suppress(SolverError):
        _counted(model, budget := Budget(FEW_EVALUATIONS), "LSODA", times, ROUGH_RTOL, atol)
    if budget.left > 0:
        return 0
    try:
        return _solver(model, times, ROUGH_RTOL, atol).turns()
    except TooManyTurnsError as error:
        raise NoReferenceError(f"no reference solution: {error}. End earlier.") from None
    except SolverError:  # the solvers that follow will say what is wrong
        return 0


def _solver(model: Model, times: np.ndarray, *settings: Any) -> "TrajectorySolver":
    from problems.solvers.batches import TrajectorySolver  # here, as CasADi is slow to import

    return TrajectorySolver(model, times, SolverSettings(*settings))


def _require_signs_kept(model: Model, shares: np.ndarray) -> None:
    """Below zero, the rates of an unsigned species are not those that were written."""
    for index in np.flatnonzero((shares.min(axis=0) < -2 * CLEARLY_NEGATIVE) & ~model.is_signed):
        raise SolverError(f"{model.species[index]} falls below zero; if it may, add it to signed")


def _counted(
    model: Model,
    budget: Budget,
    solver: str,
    times: np.ndarray,
    rtol: float,
    atol: float | np.ndarray,
) -> np.ndarray:
    soft = model.softened(rtol, atol)
    try:
        return integrate(soft, times, solver, rtol, atol, budget.counting(soft.system.precise_rhs))
    except WorkCapError as error:
        raise SolverError(f"{solver} {error}") from None


def _solve_twice(
    model: Model, times: np.ndarray, checker: str, depth: float, budget: Budget
) -> np.ndarray:
    solved = partial(_counted, model, budget)
    # A rough first pass finds each species' size, for its absolute tolerance.
    survey = np.union1d(survey_times(model, times[-1]), times)
    rough_atol = largest_start(model) * depth * (model.system.resolution or 1)
    rough, troughs = surveyed(
        model, survey, partial(solved, checker, survey, ROUGH_RTOL), rough_atol
    )
    peak = _peak(model, rough)
    depth = min(depth, OF_A_TRACE * (troughs / peak).min())

    check = solved(checker, times, CHECK_RTOL, peak * min(depth, SHALLOW))
    states = solved("Radau", times, RADAU_RTOL, peak * depth)
    return _confirmed(model, times, {"Radau": states, checker: check}, peak, depth, rough_atol)


class _Compiled:
    """For more work than Python has time for. These solvers count their own steps."""

    def __init__(self, model: Model, times: np.ndarray, has_many_stops: bool = False) -> None:
        self.model, self.times = model, times
        self.start = model.initial[None], model.system.parameter_values[None]
        self.survey = np.union1d(survey_times(model, times[-1]), times)
        # The smallest start, as fixed species such as air may be far larger than all that reacts.
        least = (first := seeds(model)).min(initial=largest_start(model))
        self.rough_atol = least * SHALLOW * (model.system.resolution or 1)
        rough, troughs = surveyed(
            model,
            self.survey,
            partial(self._generated if has_many_stops else self._cvode, ROUGH_RTOL),
            self.rough_atol,
        )
        self.peak, self.rough_peak = _peak(model, rough), np.abs(rough).max(axis=0)
        share = (np.minimum(first, troughs) / self.peak).min()
        self.most_depth = (
            OF_A_TRACE * share if share < SHALLOW or np.isfinite(troughs).any() else np.inf
        )

    def for_many_turns(self) -> np.ndarray:
        """A one-step method keeps the phase of an oscillation better."""
        tolerances = FINEST_RTOL, self._atol(SHALLOW)
        pair = {GENERATED: self._generated(*tolerances), "CVODE": self._cvode(*tolerances)}
        return self._confirmed(pair)

    def for_many_stops(self) -> np.ndarray:
        """CVODE would solve several times for each stop at a mark."""
        tolerances = CHECK_RTOL, self._atol(SHALLOW)
        states = self._generated(*tolerances)
        check = integrate(self.model, self.survey, "LSODA", *tolerances)
        return self._confirmed({GENERATED: states, "LSODA": check})

    def for_many_switches(self) -> np.ndarray:
        """A one-step method loses nothing by starting again."""
        states = self._generated(self._rtols[0], self._atol(SHALLOW))
        return self._checked({GENERATED: states}, "CVODE", self._cvode, QUICK_CHECKS)

    def for_smoke(self) -> np.ndarray:
        """No solver is generated."""
        states = self._cvode(self._rtols[0], self._atol(DEEP_COMPILED))
        lsoda = partial(_counted, self.model, Budget(MOST_IN_SMOKE), "LSODA", self.survey)
        levels = QUICK_CHECKS[1:] if self.model.system.own_solver else [SMOKE_CHECK]
        return self._checked({"CVODE": states}, "LSODA", lsoda, levels)

    def quickly(self) -> np.ndarray:
        for rtol in self._rtols:
            states = self._cvode(rtol, self._atol(DEEP_COMPILED))
            for checker in self._checkers(is_last=rtol == self._rtols[-1]):
                try:
                    return self._checked({"CVODE": states}, *checker)
                except SolverError as error:
                    fault = error
        raise fault

    @property
    def _rtols(self) -> tuple[float, ...]:
        """Fast equilibria, which large mechanisms tend to have, blur the last digits of a rate."""
        is_large = len(self.model.species) > MOST_SPECIES and not self.model.system.own_solver
        return (LARGE_RTOL, CHECK_RTOL) if is_large else (CHECK_RTOL,)

    def _checkers(self, is_last: bool) -> Iterator[tuple[str, Solve, Levels]]:
        """Long rates take longer to generate a solver for than LSODA's dense LU does to run."""
        model, levels = self.model, QUICK_CHECKS if is_last else QUICK_CHECKS[:1]
        lsoda = partial(integrate, model, self.survey, "LSODA")
        if model.system.own_solver:
            yield "LSODA", lsoda, QUICK_CHECKS[1:]
            return
        is_smooth = not (model.system.watched or model.system.is_sharp)
        has_few_stops = is_smooth and len(model.switches_until(self.times[-1])) <= MOST_FOR_LSODA
        if not is_last and has_few_stops and len(model.species) <= MOST_DENSE:
            # It follows no trace. Should one matter, it disagrees, and the next takes over.
            rhs, atol = capped(model.system.rhs, MOST_IN_A_CHECK), self.peak * levels[0][1]
            yield "LSODA", lambda rtol, _: lsoda(rtol, atol, rhs), levels
        if _solver(model, self.survey, QUICK_CHECKS[0][0], self._atol(QUICK_CHECKS[0][1])).code:
            yield GENERATED, self._generated, levels
        else:
            yield "LSODA", lsoda, levels

    def _checked(self, solution: Solutions, name: str, check: Solve, levels: Levels) -> np.ndarray:
        """At one level of tolerances after the other, until they agree."""
        for rtol, depth in levels:
            try:
                return self._confirmed(solution | {name: check(rtol, self._atol(depth))})
            except SolverError as error:
                fault = error
        raise fault

    def _atol(self, depth: float) -> np.ndarray:
        return self.peak * min(depth, self.most_depth)

    def _cvode(self, rtol: float, atol: np.ndarray) -> np.ndarray:
        return _solver(self.model, self.survey, rtol, atol, CVODE)(*self.start)[0]

    def _generated(self, rtol: float, atol: np.ndarray) -> np.ndarray:
        # Left to itself it would hand over to CVODE, which would then confirm its own solution.
        states, failed = _solver(self.model, self.survey, rtol, atol).first_try(*self.start)
        if failed:
            raise SolverError(f"{GENERATED} gave up too")
        return states[0]

    def _confirmed(self, pair: Solutions) -> np.ndarray:
        # Two solvers would agree if both missed a growth from below their tolerances.
        reached = np.abs(next(iter(pair.values()))).max(axis=0)
        is_clear = self.rough_peak > self.rough_atol / SHALLOW
        for index in np.flatnonzero(is_clear & (reached < 1e-3 * self.rough_peak)):
            raise SolverError(f"{self.model.species[index]} grows from too small a trace")
        places = np.searchsorted(self.survey, self.times)
        wanted = {name: states[places] for name, states in pair.items()}
        return _confirmed(self.model, self.times, wanted, self.peak, SHALLOW, self.rough_atol)


def _peak(model: Model, rough: np.ndarray) -> np.ndarray:
    peak, size = np.maximum(np.abs(rough).max(axis=0), np.abs(model.initial)), largest_start(model)
    return np.where(peak > 0, np.maximum(peak, model.system.resolution or size * LEAST), size)


def _confirmed(
    model: Model,
    times: np.ndarray,
    pair: Solutions,
    peak: np.ndarray,
    depth: float,
    rough_atol: float,
) -> np.ndarray:
    """The first of two solutions, by their solvers' names, if they agree."""
    states, check = pair.values()
    gap = np.abs(states - check) / peak
    if not gap.max() <= AGREEMENT:
        when, which = np.unravel_index(gap.argmax(), gap.shape)
        raise SolverError(
            f"{' and '.join(pair)} disagree on {model.species[which]} at t = {times[when]:.6g}, "
            f"by {gap.max():.1e} of its peak; the solution may be chaotic"
        )
    if model.system.is_sharp:
        # A species that a switch holds at zero throughout is only ever as large as its ramp.
        ramp = RAMP_ATOLS * peak * depth
        is_held = (peak <= RAMP_ATOLS * rough_atol) & (np.abs(states).max(axis=0) <= ramp)
        states[is_held | ((-ramp <= states) & (states < 0))] = 0
        _require_signs_kept(model, states / peak)
    return states
