"""Exactly what each track gives a method.

A task holds no problem name, no reference solution and no withheld value.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from problems.box import Box
from problems.definition import Track
from problems.errors import InputError, require_known
from problems.examples import Examples, ExampleSets, typical_sizes
from problems.learn_table import Unknown
from problems.observations import Experiment
from problems.system import Conditions, Model

if TYPE_CHECKING:
    from problems.problem import Problem


@dataclass(frozen=True, kw_only=True)
class SolveTask(Model):
    """The equations and initial values, and the same few hints for every method."""

    #: The first scored time after the start.
    t_first: float
    #: Each species' largest value, and its largest distance from its initial value, both
    #: rounded to a power of ten.
    peak: np.ndarray
    change: np.ndarray
    #: The QSS species that the problem lists, and those that a classical solve chose. That search
    #: can take minutes, so it is made only for a method that `wants_auto_qss`.
    qss: tuple[str, ...]
    auto_qss: tuple[str, ...] = ()

    @property
    def typical_size(self) -> np.ndarray:
        return typical_sizes(self, self.peak)


@dataclass(frozen=True, kw_only=True)
class LearnTask(Model):
    """The equations with each unknown parameter at its guess, and observations."""

    unknowns: Mapping[str, Unknown]
    experiments: tuple[Experiment, ...]
    #: Whether the equations lack reactions.
    is_incomplete: bool
    #: Whether the observations are free of noise.
    is_exact: bool
    #: Each species' measurement error, if the problem states it.
    sigma: np.ndarray | None

    @property
    def readings(self) -> np.ndarray:
        """The observations of all experiments, one below the other."""
        return np.concatenate([experiment.observations for experiment in self.experiments])

    @property
    def is_observed(self) -> np.ndarray:
        return ~np.isnan(self.readings).all(axis=0)

    @property
    def peak(self) -> np.ndarray:
        """Each species' largest reading or initial value; without either, the largest of all."""
        starts = [self.under(experiment.conditions).initial for experiment in self.experiments]
        peak = np.fmax.reduce(np.abs([*starts, *self.readings]), axis=0)
        is_amount = ~np.isin(self.species, [*self.fixed, self.temperature or ""])
        return np.where(peak > 0, peak, peak[is_amount].max(initial=0) or 1.0)

    @property
    def negligible(self) -> np.ndarray:
        """Below this a solver's tolerance may be absolute. An unobserved species may be a trace."""
        return self.peak * np.where(self.is_observed, 1e-2, 1e-6)

    @property
    def weights(self) -> np.ndarray:
        """What each species' errors are multiplied by. Nothing can fit a fixed species."""
        return ~np.isin(self.species, self.fixed) / (1.0 if self.sigma is None else self.sigma)

    @property
    def log_bounds(self) -> np.ndarray:
        """The lowest and the highest log(value / guess), as two rows with a column per unknown."""
        ratios = [np.divide(unknown.bounds, unknown.guess) for unknown in self.unknowns.values()]
        with np.errstate(divide="ignore"):
            return np.log(ratios).reshape(-1, 2).T

    def filled_in(self, experiment: Experiment) -> np.ndarray:
        """Its observations, with the initial value where there is none."""
        initial = self.under(experiment.conditions).initial
        return np.where(np.isnan(experiment.observations), initial, experiment.observations)

    def require_settable(self, conditions: Conditions | None) -> None:
        for name in self.unknowns.keys() & (conditions or {}).keys():
            raise InputError(f"{name} is learned, so it cannot be set.")


@dataclass(frozen=True, kw_only=True)
class EmulateTask(Model):
    """The equations, a range of conditions, and example trajectories from inside it."""

    box: Box
    #: The start, and then the scored times, which may be spaced logarithmically.
    times: np.ndarray
    is_logarithmic: bool
    train: Examples
    validation: Examples

    @property
    def peak(self) -> np.ndarray:
        states = self.train.states
        return np.maximum(states.max(axis=(0, 1)), -states.min(axis=(0, 1)))

    @property
    def typical_size(self) -> np.ndarray:
        return typical_sizes(self, self.peak)

    def row_of(self, conditions: Conditions) -> np.ndarray:
        """The conditions as a row of the box. One that is left out has the problem's value."""
        require_known("varied condition", conditions, self.box.names)
        values = self._values() | dict(conditions)
        return np.array([values[name] for name in self.box.names], float)


Task = SolveTask | LearnTask | EmulateTask


def make_task(problem: "Problem", track: Track, with_auto_qss: bool = False) -> Task:
    """On `emulate` it has few examples: enough to build a surrogate, not to train it well."""
    if track == "emulate":
        return emulate_task(ExampleSets(problem, few=True))
    return solve_task(problem, with_auto_qss) if track == "solve" else learn_task(problem)


def solve_task(problem: "Problem", with_auto_qss: bool = False) -> SolveTask:
    model = problem.model
    states = problem.solution_at(np.union1d(problem.survey_times, problem.grid))
    return SolveTask(
        **vars(model),
        t_first=float(problem.grid[problem.grid > model.t_start][0]),
        peak=nearest_power_of_ten(np.abs(states).max(axis=0)),
        change=nearest_power_of_ten(np.abs(states - model.initial).max(axis=0)),
        qss=tuple(problem.definition.qss),
        auto_qss=problem.auto_qss if with_auto_qss else (),
    )


def emulate_task(sets: ExampleSets) -> EmulateTask:
    return EmulateTask(
        **vars(sets.problem.model),
        box=sets.box,
        times=sets.times,
        is_logarithmic=sets.problem.definition.t_first is not None,
        train=sets.generate("train"),
        validation=sets.generate("validation"),
    )


def learn_task(problem: "Problem") -> LearnTask:
    learn, species = problem.learn, problem.model.species
    return LearnTask(
        **vars(problem.withheld_model),
        unknowns=learn.unknown,
        experiments=problem.observations.experiments,
        is_incomplete=bool(learn.missing_reactions),
        is_exact=not learn.is_measured and not learn.noise,
        sigma=np.array([learn.sigma.get(name, np.inf) for name in species])
        if learn.sigma
        else None,
    )


def nearest_power_of_ten(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):  # zero stays zero
        return 10.0 ** np.round(np.log10(values))
