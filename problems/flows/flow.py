"""What a flow is: given any chemistry step it yields cells, and it names its own scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from problems.box import Box
from problems.errors import InputError
from problems.flows.cells import Cells, React
from problems.flows.conserved import Conserved
from problems.kinetics.system import Model
from problems.readers.cantera import mass_fractions_of
from problems.schema.step import Stream
from problems.schema.values import Table

#: Where conditions vary, so many reactors run side by side in a test.
TEST_REACTORS = 4
SMOKE_STEPS = 20

#: For each step: the cells of all reactors, and what the chemistry made of them.
Steps = Iterator[tuple[Cells, np.ndarray]]


class BlowUpError(ArithmeticError):
    """A flow has reached a state that is not finite."""


class Extent(NamedTuple):
    steps: int
    reactors: int
    #: The cells of each reactor.
    particles: int


@dataclass(frozen=True)
class Comparison:
    """A flow with the solver, and with another chemistry.

    States are those after some of its steps, with shape (steps, reactors, particles, species).
    """

    true: np.ndarray
    found: np.ndarray
    #: The states from which those steps started, and each reactor's length of them.
    true_before: np.ndarray
    found_before: np.ndarray
    dt: np.ndarray
    #: The number of each of those steps, from 1, and the places of those that are evenly spaced.
    steps: np.ndarray
    scored: np.ndarray
    #: For each species, whether it is a major one.
    major: np.ndarray
    #: Gives the generator that both began with.
    events: Callable[[], np.random.Generator]
    #: The same flow's states with yet another chemistry.
    rerun: Callable[[React], np.ndarray]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over the steps, with weights that fade at both ends, so that no ripple shows in it."""
        return np.average(values[self.scored], 0, np.hanning(len(self.scored) + 2)[1:-1])


@dataclass(frozen=True)
class Flow(ABC):
    """Its reactors run side by side, each under conditions of its own."""

    #: The keys of its kind.
    table: Table
    model: Model
    #: The shortest and the longest step. Each step's is drawn on a logarithmic scale.
    dt: tuple[float, float]
    #: The conditions that differ between reactors, if any do.
    box: Box | None
    #: The parameters that differ between cells: the columns of `Cells.values`.
    varied: tuple[str, ...]
    #: Whether it only has to show that things are wired.
    is_smoke: bool = False
    #: Those of its scores that count where it is a flow off design.
    judged_off_design: ClassVar[tuple[str, ...]] = ()

    @property
    @abstractmethod
    def steps(self) -> int:
        """The length of a flow that gets well past its start."""

    @property
    @abstractmethod
    def particles(self) -> int:
        """The cells of a reactor."""

    @property
    @abstractmethod
    def streams(self) -> dict[str, Stream]:
        """What flows in, by what messages call it."""

    @abstractmethod
    def run(
        self,
        react: React,
        random: np.random.Generator,
        steps: int | None = None,
        reactors: int = 1,
        particles: int | None = None,
        to_the_edges: bool = False,
    ) -> Steps:
        """With `react` as its chemistry. It may raise `BlowUpError`.

        The events come from `random` alone, so two flows from equal generators can be compared.
        With `to_the_edges`, reactors also stand at both ends of each varied condition.
        """

    @abstractmethod
    def extent(self, part: str, count: int) -> Extent:
        """Of the "test" or the "pilot", or for `count` cells of "train" or "validation"."""

    @abstractmethod
    def scores(self, comparison: Comparison) -> dict[str, Any]:
        """Those that only this kind of flow has."""

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """With its table, what a model made elsewhere needs to run such flows."""

    def raced(self, test: Extent, most_cells: int) -> Extent:
        """The part of a test in which solvers are matched to a method's error."""
        affordable = max(most_cells // (test.reactors * test.particles), SMOKE_STEPS)
        return test._replace(steps=min(test.steps, self.steps, affordable))

    def run_raced(self, react: React, random: np.random.Generator, test: Extent) -> Steps:
        """The `raced` reactors among those that `run` gives."""
        return self.run(react, random, *test)

    def check(self) -> None:  # noqa: B027
        """Raises `InputError` if it cannot run with this model."""

    def aligned(self, found: np.ndarray, true: np.ndarray) -> np.ndarray:
        """`found` as it compares with `true`. Both have the shape (..., particles, species)."""
        return found

    def profiles(self, comparison: Comparison, fell_back: np.ndarray) -> dict[str, np.ndarray]:
        """For a figure of its own kind. `fell_back` has a share for each particle."""
        return {}

    @property
    def notes(self) -> dict[str, str]:
        """What a reader of its scores should know."""
        return {}

    @property
    def conserved(self) -> Conserved:
        return Conserved(self.model.system)

    @property
    def ends(self) -> np.ndarray:
        """The lowest and the highest conditions as two rows, or one empty row."""
        return np.array([self.box.low, self.box.high]) if self.box else np.empty((1, 0))

    def states_of(self, stream: Stream, conditions: np.ndarray) -> np.ndarray:
        """For rows of the conditions that vary."""
        given = dict(zip(self._names, conditions.T, strict=True)) | stream.conditions
        values = np.empty((len(conditions), len(given)))
        for column, value in enumerate(given.values()):
            values[:, column] = value
        states, gas = self.model.starts(list(given), values)[0], self.conserved.gas
        if not gas and (stream.temperature or stream.mole_fractions):
            raise InputError("temperature and mole_fractions are a gas's; use conditions = {...}.")
        if stream.temperature:
            states[:, 0] = stream.temperature
        if gas and stream.mole_fractions:
            states[:, 1:] = mass_fractions_of(gas.gas, stream.mole_fractions)
        return states

    @property
    def _names(self) -> tuple[str, ...]:
        return self.box.names if self.box else ()

    def _parameters(self, conditions: np.ndarray) -> np.ndarray:
        """All of the system's, with a row per reactor."""
        return self.model.starts(self._names, conditions)[1]

    def _values(self, conditions: np.ndarray) -> np.ndarray:
        """As in `Cells`, with a row per reactor."""
        names = self.model.system.parameter_names
        return self._parameters(conditions)[:, list(map(names.index, self.varied))]

    def _conditions(
        self, random: np.random.Generator, reactors: int, to_the_edges: bool
    ) -> np.ndarray:
        """A Latin hypercube, with a row per reactor."""
        if self.box is None:
            return np.empty((reactors, 0))
        strata = np.column_stack([random.permutation(reactors) for _ in self.box.names])
        unit = (strata + random.random(strata.shape)) / reactors
        if to_the_edges and reactors > 1:
            unit[strata == 0], unit[strata == reactors - 1] = 0.0, 1.0
        return self.box.at(unit).clip(self.box.low, self.box.high)

    def _drawn_dt(self, random: np.random.Generator, reactors: int) -> np.ndarray:
        low, high = self.dt
        return np.minimum(low * (high / low) ** random.random(reactors), high)

    @property
    def _mean_dt(self) -> float:
        low, high = self.dt
        return float((high - low) / np.log(high / low)) if high > low else low


def finite(states: np.ndarray, step: int) -> np.ndarray:
    if not np.isfinite(states).all():
        raise BlowUpError(f"the flow blew up in step {step}: a state is not finite")
    return states


def rms(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.sqrt(np.square(values).mean(axis=axis))
