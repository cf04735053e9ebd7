"""Solves a task's experiments for many values of its unknowns at once, on the generated solver."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from methods.parts.learn.steady_state import HORIZONS, Rest, prolonged
from problems.formulas.functions import TIME, Exp
from problems.formulas.switch_search import TooManySwitchesError
from problems.kinetics.system import Model, System
from problems.schema.values import Conditions
from problems.solvers.batches import TrajectorySolver
from problems.solvers.settings import SolverSettings
from problems.solvers.work import SolverError
from problems.tasks import Experiment, LearnTask

RTOL = 1e-9

#: From a row of initial values and of parameters each, to (trajectories, times, species).
Solve = Callable[[np.ndarray, np.ndarray], np.ndarray]


def tolerances(task: LearnTask, rtol: float = RTOL) -> tuple[float, np.ndarray]:
    return rtol, rtol * task.negligible / 100


def simulate(task: LearnTask, times: np.ndarray, conditions: Conditions) -> np.ndarray:
    """One trajectory, with CVODE to fall back on. It raises `SolverError`."""
    model = task.under(conditions)
    solve = AtAnyTimes(task, times, *tolerances(task), insists=True)
    states = solve(model.initial[None], model.system.parameter_values[None])[0]
    if np.isnan(states[np.isinf(times)]).any():
        raise SolverError("it reaches no steady state")
    return states


class AtAnyTimes:
    """Solves for repeated and infinite times too. Unless it `insists`, a failure gives NaN."""

    def __init__(
        self, model: Model, times: np.ndarray, rtol: float, atol: np.ndarray, insists: bool = False
    ) -> None:
        self.insists, settings = insists, SolverSettings(rtol, atol)
        distinct, self.position = np.unique(times, return_inverse=True)
        self.count, finite = len(distinct), distinct[np.isfinite(distinct)]
        self.timed = TrajectorySolver(model, finite, settings) if len(finite) else None
        self.lasting = []
        if len(finite) < len(distinct):
            self.rest = Rest(model, rtol, atol)
            self.lasting = [TrajectorySolver(*prolonged(model, n), settings) for n in HORIZONS]

    def __call__(self, initial: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        states = np.full((len(initial), self.count, initial.shape[1]), np.nan)
        usable = np.isfinite(initial).all(axis=1) & np.isfinite(parameters).all(axis=1)
        if usable.any():
            starts = initial[usable], parameters[usable]
            if self.timed:
                solve = self.timed if self.insists else partial(_tried, self.timed)
                states[usable, : len(self.timed.times)] = solve(*starts)
            if self.lasting:
                states[usable, -1] = self._steady(*starts)
        return states[:, self.position]

    def _steady(self, initial: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        found, rows = np.full(initial.shape, np.nan), np.arange(len(initial))
        for solver in self.lasting:
            starts = initial[rows], parameters[rows]
            states = _tried(solver, *starts)
            found[rows] = self.rest.among(solver.times, states, *starts)
            if not len(rows := rows[np.isnan(found[rows, 0]) & np.isfinite(states[:, -1, 0])]):
                break
        return found


def _tried(solver: TrajectorySolver, initial: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """NaN from where a trajectory fails."""
    try:
        return (
            solver.first_try(initial, parameters)[0] if solver.code else solver(initial, parameters)
        )
    except (SolverError, TooManySwitchesError):
        if len(initial) == 1:
            return np.full((1, len(solver.times), initial.shape[1]), np.nan)
        halves = np.array_split(initial, 2), np.array_split(parameters, 2)
        return np.concatenate(list(map(partial(_tried, solver), *halves)))


class Simulator:
    """Gives what `task.likelihood` takes. A trajectory that fails is NaN."""

    def __init__(self, task: LearnTask, rtol: float = RTOL) -> None:
        self.task = task
        model, limits = _without_needless_search(task), tolerances(task, rtol)
        self._solvers = [AtAnyTimes(model, e.times, *limits) for e in task.experiments]
        self._to_steady_state = AtAnyTimes(model, np.array([np.inf]), *limits)
        #: Equal for experiments that start from the same steady state.
        self._keys = [
            str((b := e.before) and (b.conditions, b.rules and b.rules.formulas))
            for e in task.experiments
        ]
        self._is_driving = ~np.isin(task.system.parameter_names, list(task.passive))

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From (..., unknowns) to states (..., rows, species) and (..., rows, parameters)."""
        states, parameters, steady = [], [], dict[str, np.ndarray]()
        for experiment, solve, key in zip(
            self.task.experiments, self._solvers, self._keys, strict=True
        ):
            if (before := experiment.before) and key not in steady:
                steady[key] = self._run(before, self._to_steady_state, values)[0][..., 0, :]
            solved, used = self._run(experiment, solve, values, steady.get(key))
            states.append(solved)
            parameters.append(used)
        by_row = np.stack(parameters, axis=-2)[..., self.task.experiment_of_row, :]
        return np.concatenate(states, axis=-2), by_row

    def stay_near_the_latest(self) -> None:
        """One wild trial may fire a trigger thousands of times, and hold up its whole batch."""
        for solver in self._solvers:
            if solver.timed:
                solver.timed.allow_turns_like_the_latest()

    def _run(
        self,
        experiment: Experiment,
        solve: Solve,
        values: np.ndarray,
        steady_state: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Along the last batch axis, whatever starts like the first shares its solution. A finite
        difference by a scale, or by another experiment's unknown, so costs no solve."""
        initial, parameters = self.task.setup(experiment, values, steady_state)
        starts = np.atleast_2d(
            np.concatenate([initial, parameters[..., self._is_driving]], axis=-1)
        )
        is_new = (starts != starts[..., :1, :]).any(axis=-1)
        is_new[..., 0] = True
        place = is_new.cumsum().reshape(is_new.shape) - 1
        place = np.where(is_new, place, place[..., :1]).reshape(values.shape[:-1])
        is_new = is_new.reshape(values.shape[:-1])
        return solve(initial[is_new], parameters[is_new])[place], parameters


def _without_needless_search(model: Model) -> Model:
    """One input such as exp(-k t) hides no pulse from the error control, though two may. Searching
    it for one, for each k, would take ten times as long as the solve."""
    exponents = [p.args[0] if isinstance(p, Exp) else None for p in model.system.switches.parts]
    if len(exponents) != 1 or not all(
        e is not None and e.is_polynomial(TIME) and not e.diff(TIME).has(TIME) for e in exponents
    ):
        return model
    system = copy.copy(model.system)
    system.switches = System.switches
    return replace(model, system=system)
