"""What the step track gives a method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from problems.flows.cells import Cells
from problems.flows.conserved import Conserved
from problems.flows.flow import Flow
from problems.flows.forcing import Forcing
from problems.flows.solver import CellSolver
from problems.kinetics.system import Model
from problems.major import error_weights, major_species
from problems.schema.values import Conditions
from problems.solvers.settings import SolverSettings


@dataclass(frozen=True)
class Labelled:
    """Cells, and their states `dt` later. Those of a flow are in the order of its steps."""

    cells: Cells
    after: np.ndarray
    #: The CPU time that solving them took.
    seconds: float = 0.0

    @cached_property
    def peak(self) -> np.ndarray:
        """Before the step or after it, which may leave nothing of a fuel."""
        return np.maximum(*(np.abs(y).max(axis=0) for y in (self.cells.states, self.after)))

    def major(self, model: Model, listed: Sequence[str]) -> np.ndarray:
        """The species that these steps change most, or those that the problem lists."""
        change = np.abs(self.after - self.cells.states).max(axis=0)
        return major_species(model, change, listed) & (self.peak > 0)


@dataclass(frozen=True, kw_only=True)
class StepTask(Model):
    """The equations, and cells from a flow with their next states.

    The task of a stored run has only a few cells, so a surrogate stores what it takes from them.
    """

    #: The shortest and the longest step, which may be equal.
    dt: tuple[float, float]
    #: The parameters that differ between cells: the columns of `Cells.values`.
    varied: tuple[str, ...]
    #: Gives those that follow the time. The rates themselves never depend on it.
    forcing: Forcing
    #: All that the rates depend on. The others only decide initial values.
    rate_parameters: tuple[str, ...]
    listed_major: tuple[str, ...]
    #: It has `cells`, and their states `after` the step.
    train: Labelled
    #: The same, for choosing settings.
    validation: Labelled
    #: The flow, of any kind; None if there are only the user's cells. Its `run(react, generator,
    #: steps)` yields the cells and next states of each step of a new flow, whose chemistry is
    #: `react(cells)`.
    reactor: Flow | None

    @property
    def conserved(self) -> Conserved:
        """Its `laws` are the rows that a step conserves.

        For a gas, its `gas` has `energy(states)` and `temperature(energy, states)`.
        """
        return Conserved(self.system)

    @property
    def peak(self) -> np.ndarray:
        return self.train.peak

    @property
    def typical_size(self) -> np.ndarray:
        return cell_sizes(self, self.peak)

    @property
    def error_weights(self) -> np.ndarray:
        """For each species, what turns an error into a share of its peak, less for minor ones."""
        before, after = self.train.cells.states, self.train.after
        low, high = np.minimum(before, after), np.maximum(before, after)
        return error_weights(self, before, low, high, self.listed_major)

    def major_in(self, found: Labelled) -> np.ndarray:
        return found.major(self, self.listed_major)

    def solver(self, rtol: float, atol: np.ndarray, first_step: float = 1.0) -> CellSolver:
        """Solves further cells, on the method's clock.

        A good `atol` is rtol times a hundredth of `typical_size`.
        """
        return CellSolver(self, self.varied, SolverSettings(rtol, atol, first_step=first_step))

    def values_at(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        """As in `Cells`, with a row for each time. A condition holds at all times."""
        system = self.under(conditions).system
        values = dict(zip(system.parameter_names, system.parameter_values, strict=True))
        values |= self.forcing.at(times, values) | dict(conditions or {})
        rows = np.empty((len(times), len(self.varied)))
        for column, name in enumerate(self.varied):
            rows[:, column] = values[name]
        return rows

    def parameters_of(self, cells: Cells) -> np.ndarray:
        """All of the system's, with a row per cell."""
        return cells.parameters(self, self.varied)


def cell_sizes(model: Model, peak: np.ndarray) -> np.ndarray:
    """What absolute tolerances refer to: the peak, unless that is a solver's noise or zero."""
    return np.where(
        peak > 0, np.maximum(peak, model.system.resolution), largest_amount(model, peak)
    )


def largest_amount(model: Model, peak: np.ndarray) -> float:
    """A temperature is none. It is 1 if all are zero."""
    return float(peak[np.array(model.species) != model.temperature].max(initial=0) or 1.0)
