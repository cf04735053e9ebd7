"""What the emulate track gives a method."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from problems.box import Box
from problems.errors import require_known
from problems.kinetics.system import Model
from problems.schema.values import Conditions
from problems.tasks.sizes import typical_sizes


@dataclass(frozen=True)
class Examples:
    #: A row of conditions per trajectory.
    values: np.ndarray
    #: At the task's `times` and `times_between`, each with shape (trajectories, times, species).
    states: np.ndarray
    states_between: np.ndarray
    #: The CPU time that generating them took.
    seconds: float
    #: Where no shared times can follow every front: a row of further times for each trajectory,
    #: around its own, and the states there.
    close_up: tuple[np.ndarray, np.ndarray] | None = None


@dataclass(frozen=True, kw_only=True)
class EmulateTask(Model):
    """The equations, a range of conditions, and example trajectories from inside it."""

    #: The range of conditions: `names`, `low`, `high` and `is_log`.
    box: Box
    #: The start, and then the scored times, which may be spaced logarithmically.
    times: np.ndarray
    #: Further times, where `times` alone would miss a transient, a front or a kink. The examples
    #: decide them, so a surrogate that uses them stores them.
    times_between: np.ndarray
    #: Whether events come at other times than the examples'. Otherwise those hold both sides of
    #: each jump.
    misses_jumps: bool = False
    #: On a logarithmic grid, the time from the start to the first scored one.
    tau: float | None
    listed_major: tuple[str, ...]
    #: The solver's relative tolerance for the examples.
    rtol: float
    #: Its `values` have a row of conditions per trajectory, and its `states` are at `times`, with
    #: shape (trajectories, times, species).
    train: Examples
    #: The same, for choosing settings.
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

    def initial_values(self, examples: Examples) -> np.ndarray:
        """A row for each, from before any event at the start."""
        return self.starts(self.box.names, examples.values)[0]

    def trajectories(self, examples: Examples) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each one's times and states: at `resolved_times`, and in its close-up."""
        parts = [examples.states, examples.states_between]
        shared = np.append(self.times, self.times_between)
        for row in range(len(examples.values)):
            times, states = shared, [part[row] for part in parts]
            if examples.close_up:
                times = np.append(shared, examples.close_up[0][row])
                states.append(examples.close_up[1][row])
            times, order = np.unique(times, return_index=True)
            yield times, np.concatenate(states)[order]

    @cached_property
    def extremes(self) -> np.ndarray:
        """The lowest and the highest values, with shape (2, training trajectories, species)."""
        states = self.resolved_states(self.train)
        return np.array([states.min(axis=1), states.max(axis=1)])

    @property
    def peak(self) -> np.ndarray:
        """Each species' largest value in the training."""
        return np.abs(self.extremes).max(axis=(0, 1))

    @property
    def typical_size(self) -> np.ndarray:
        return typical_sizes(self, self.peak)

    def row_of(self, conditions: Conditions) -> np.ndarray:
        """The conditions as a row of the box. One that is left out has the problem's value."""
        require_known("varied condition", conditions, self.box.names)
        values = self._values() | dict(conditions)
        return np.array([values[name] for name in self.box.names], float)
