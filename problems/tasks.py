"""Exactly what each track gives a method.

A task holds no problem name, no reference solution and no withheld value.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from problems.definition import Unknown
from problems.system import Conditions, Model

if TYPE_CHECKING:
    from problems.problem import Problem

Track = Literal["solve", "learn"]
TRACKS: tuple[Track, ...] = get_args(Track)


@dataclass(frozen=True, kw_only=True)
class SolveTask(Model):
    """The equations and initial values, and the same few hints for every method."""

    #: The first scored time after the start.
    t_first: float
    #: Each species' largest value, and its largest distance from its initial value, both
    #: rounded to a power of ten.
    peak: np.ndarray
    change: np.ndarray
    #: The QSS species that the problem lists, and those that a classical solve chose.
    qss: tuple[str, ...]
    auto_qss: tuple[str, ...]

    @property
    def typical_size(self) -> np.ndarray:
        """What an absolute tolerance must respect: the peak, or a smaller seed. Never zero."""
        peak = np.where(self.peak > 0, self.peak, self.peak.max())
        return np.where(self.initial > 0, np.minimum(peak, self.initial), peak)


@dataclass(frozen=True)
class Experiment:
    conditions: Conditions
    times: np.ndarray
    #: One row per time, one column per species.
    observations: np.ndarray


@dataclass(frozen=True, kw_only=True)
class LearnTask(Model):
    """The equations with each unknown parameter at its guess, and observations."""

    unknowns: Mapping[str, Unknown]
    experiments: tuple[Experiment, ...]


Task = SolveTask | LearnTask


def make_task(problem: "Problem", track: Track) -> Task:
    return solve_task(problem) if track == "solve" else learn_task(problem)


def solve_task(problem: "Problem") -> SolveTask:
    model = problem.model
    states = problem.solution_at(np.union1d(problem.survey_times, problem.grid))
    return SolveTask(
        **vars(model),
        t_first=float(problem.grid[problem.grid > model.t_start][0]),
        peak=nearest_power_of_ten(np.abs(states).max(axis=0)),
        change=nearest_power_of_ten(np.abs(states - model.initial).max(axis=0)),
        qss=tuple(problem.definition.qss),
        auto_qss=problem.auto_qss,
    )


def learn_task(problem: "Problem") -> LearnTask:
    times = problem.observation_times
    return LearnTask(
        **vars(problem.withheld_model),
        unknowns=problem.learn.unknown,
        experiments=(Experiment({}, times, problem.solution_at(times)),),
    )


def nearest_power_of_ten(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):  # zero stays zero
        return 10.0 ** np.round(np.log10(values))
