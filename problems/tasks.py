"""Exactly what each track gives a method.

A task holds no problem name, no reference solution and no withheld value.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from problems.box import Box
from problems.errors import InputError, require_known
from problems.kinetics.system import Model
from problems.schema.learn import Unknown
from problems.schema.values import Conditions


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


@dataclass(frozen=True)
class Experiment:
    conditions: Conditions
    #: In order. A time that was measured more than once is repeated.
    times: np.ndarray
    #: One row per time and one column per species, with NaN where nothing was observed.
    observations: np.ndarray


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


@dataclass(frozen=True)
class Examples:
    #: A row of conditions per trajectory.
    values: np.ndarray
    #: At the task's `times` and `times_between`, each with shape (trajectories, times, species).
    states: np.ndarray
    states_between: np.ndarray
    #: The CPU time that generating them took.
    seconds: float


@dataclass(frozen=True, kw_only=True)
class EmulateTask(Model):
    """The equations, a range of conditions, and example trajectories from inside it."""

    box: Box
    #: The start, and then the scored times, which may be spaced logarithmically.
    times: np.ndarray
    #: Further times, where `times` alone would miss a transient, a front or a kink. The examples
    #: decide them, so a surrogate that uses them stores them.
    times_between: np.ndarray
    #: On a logarithmic grid, the time from the start to the first scored one.
    tau: float | None
    listed_major: tuple[str, ...]
    train: Examples
    validation: Examples

    @property
    def is_logarithmic(self) -> bool:
        return self.tau is not None

    @property
    def resolved_times(self) -> np.ndarray:
        """Cubics through these, by `problems.cubics`, follow the examples at any time."""
        return np.union1d(self.times, self.times_between)

    def resolved_states(self, examples: Examples) -> np.ndarray:
        """A new array, of the states at `resolved_times`."""
        places = np.searchsorted(self.times, self.times_between)
        return np.insert(examples.states, places, examples.states_between, axis=1)

    @cached_property
    def extremes(self) -> np.ndarray:
        """The lowest and the highest values, with shape (2, training trajectories, species)."""
        states = self.resolved_states(self.train)
        return np.array([states.min(axis=1), states.max(axis=1)])

    @property
    def peak(self) -> np.ndarray:
        return np.abs(self.extremes).max(axis=(0, 1))

    @property
    def typical_size(self) -> np.ndarray:
        return typical_sizes(self, self.peak)

    def row_of(self, conditions: Conditions) -> np.ndarray:
        """The conditions as a row of the box. One that is left out has the problem's value."""
        require_known("varied condition", conditions, self.box.names)
        values = self._values() | dict(conditions)
        return np.array([values[name] for name in self.box.names], float)


Task = SolveTask | LearnTask | EmulateTask


def typical_sizes(model: Model, peak: np.ndarray) -> np.ndarray:
    """What absolute tolerances refer to: the peak, or a smaller seed. Never zero."""
    peak = np.where(peak > 0, np.maximum(peak, model.system.resolution), peak.max() or 1.0)
    return np.where(model.initial > 0, np.minimum(peak, model.initial), peak)
