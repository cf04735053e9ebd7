"""Runs the test flow with any chemistry, and compares its particles with the solver's."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.tracks.step.state_plane import StatePlane
from harness.tracks.track import Arrays, Scores
from problems.data.flows import UnseenFlow
from problems.flows.cells import Cells, React
from problems.flows.flow import BlowUpError, Comparison, rms
from problems.tasks import Labelled, StepTask

#: A flow has blown up when a major species passes its true peak by this factor.
WILD = 100
#: A solver's flow gets this many steps before it is given up, so that a poor one shows how poor.
FEWEST_STEPS = 8


@dataclass(frozen=True)
class TrueFlow:
    task: StepTask
    flow: UnseenFlow
    #: After each kept step, with shape (steps, particles, species).
    states: np.ndarray
    #: Those before them, in a row.
    cells: Cells
    #: Before or after a step.
    peak: np.ndarray
    major: np.ndarray
    #: Of the states before each scored step.
    plane: StatePlane
    time_unit: str

    @classmethod
    def of(cls, task: StepTask, flow: UnseenFlow, true: Labelled, time_unit: str) -> "TrueFlow":
        shape, major = (len(flow.kept), flow.size, -1), task.major_in(true)
        before = np.concatenate(true.cells.states.reshape(shape)[flow.scored])
        plane = StatePlane.of(task, major, before)
        states = true.after.reshape(shape)
        return cls(task, flow, states, true.cells, true.peak, major, plane, time_unit)

    @property
    def time_axis(self) -> tuple[str, np.ndarray]:
        """Of the scored steps. Where dt varies, each reactor has its own time, so steps count."""
        (low, high), steps = self.task.dt, self.flow.kept[self.flow.scored] + 1
        label = f"time ({self.time_unit})" if self.time_unit else "time"
        return (label, steps * low) if low == high else ("steps", steps)

    def mean_squares(self, errors: np.ndarray) -> np.ndarray:
        """Over the particles, of each major species' error as a share of its peak."""
        return rms(errors[..., self.major] / self.peak[self.major], axis=-2) ** 2

    def error_of(
        self, react: React, steps: int, target: float, keep_alive: Callable[[], None]
    ) -> float:
        """As `Loop.nrmse_until`, or a lower bound, once that is above the target."""
        flow, squares, error = self.flow, np.zeros(self.major.sum()), 0.0
        weights = flow.weights(steps)
        places = {step: place for place, step in enumerate(flow.kept[: len(weights)].tolist())}
        try:
            for step, (_, after) in enumerate(flow.run_raced(react, max(places) + 1)):
                keep_alive()
                if step in places:
                    true = self.states[places[step], : len(after)]
                    errors = flow.aligned(after, true) - true
                    squares += weights[places[step]] * self.mean_squares(errors)
                    error = float(np.sqrt(squares.max()))
                if error > target and step >= FEWEST_STEPS:
                    break
        except BlowUpError:
            return np.inf
        return error


class Loop:
    """The flow with `react` in it. One that blows up ends there."""

    def __init__(
        self, truth: TrueFlow, react: React, keep_alive: Callable[[], None], remembered: int = 0
    ) -> None:
        """`remembered` bounds the numbers in `met`."""
        self.truth, self.task, self.keep_alive, self.fault = truth, truth.task, keep_alive, ""
        places = {step: place for place, step in enumerate(truth.flow.kept.tolist())}
        #: After and before the kept steps. Where the flow did not get to, they are NaN.
        self.states, self._before = np.full((2, *truth.states.shape), np.nan)
        self._met: list[Cells] = []
        try:
            for step, (cells, after) in enumerate(truth.flow.run(react)):
                keep_alive()
                if step in places:
                    self.states[places[step]], self._before[places[step]] = after, cells.states
                if step * after.size < remembered:
                    self._met.append(cells)
                self._require_tame(after, step + 1)
        except BlowUpError as error:
            self.fault = str(error)

    @property
    def met(self) -> Cells:
        """The cells that `react` was given, in their order."""
        self._met = [Cells.joined(self._met)]  # so that they are held only once
        return self._met[0]

    @cached_property
    def errors(self) -> np.ndarray:
        return self.truth.flow.aligned(self.states, self.truth.states) - self.truth.states

    def nrmse(self, places: np.ndarray | slice) -> float:
        """Over these of the kept steps."""
        worst = np.sqrt(self.truth.mean_squares(self.errors[places]).mean(axis=0).max())
        return float(np.nan_to_num(worst, nan=np.inf))

    def nrmse_until(self, steps: int) -> float:
        """Of the cells that are raced."""
        flow = self.truth.flow
        weights = flow.weights(steps)
        squares = weights @ self.truth.mean_squares(self.errors[: len(weights), : flow.raced_size])
        return float(np.nan_to_num(np.sqrt(squares.max()), nan=np.inf))

    def scores(self) -> Scores:
        truth, scored = self.truth, self.truth.flow.scored
        _, early, _, late = map(self.nrmse, np.array_split(scored, 4))
        found = {"nrmse_flow": self.nrmse(scored), "error_growth": late / early if early else 1.0}
        if self.task.temperature:
            column = self.task.species.index(self.task.temperature)
            found["temperature_rmse"] = float(rms(self.errors[scored, :, column]))
        of_its_kind = truth.flow.reactor.scores(self._comparison)
        return found | {name: float(value) for name, value in of_its_kind.items()}

    def species_errors(self) -> Scores:
        """The RMSE of each species that is there and may change, over its root mean square."""
        scored = self.truth.flow.scored
        errors, sizes = (rms(y[scored], axis=(0, 1)) for y in (self.errors, self.truth.states))
        return {
            name: float(error / size)
            for name, error, size in zip(self.task.species, errors, sizes, strict=True)
            if size and name not in self.task.fixed
        }

    def curves(self) -> Arrays:
        truth, scored, (clock, times) = self.truth, self.truth.flow.scored, self.truth.time_axis
        true, errors, shown = truth.states[scored], self.errors[scored], truth.plane.columns[0]
        means = (states[..., shown].mean(axis=1) for states in (true, true + errors))
        rmse = rms(errors[..., shown], axis=1)
        errors = (np.abs(errors)[..., truth.major] / truth.peak[truth.major]).max(axis=2)
        return truth.plane.error_map(errors.ravel(), "in the loop") | {
            "flow_labels": np.array([truth.plane.labels[0], clock]),
            "flow_history": np.column_stack([times, *means, rmse]),
        }

    def scores_off_design(self) -> Scores:
        found, names = (
            {} if self.fault else self.scores(),
            self.truth.flow.reactor.judged_off_design,
        )
        return {f"{name}_off_design": found.get(name, np.inf) for name in names}

    def profiles(self, prefix: str, fell_back: Iterable[np.ndarray]) -> Arrays:
        """`fell_back` has the flags of its last steps."""
        if self.fault:
            return {}
        flow, shares = self.truth.flow, np.mean(list(fell_back), axis=0)
        found = flow.reactor.profiles(self._comparison, shares.reshape(flow.reactors, -1))
        return {f"{prefix}_{name}": array for name, array in found.items()}

    @property
    def _comparison(self) -> Comparison:
        truth, flow = self.truth, self.truth.flow
        true_before = truth.cells.states.reshape(truth.states.shape)
        true, found, true_before, found_before = map(
            flow.by_reactor, (truth.states, self.states, true_before, self._before)
        )
        return Comparison(
            true,
            found,
            true_before,
            found_before,
            truth.cells.dt[:: flow.particles].reshape(-1, flow.reactors),
            flow.kept + 1,
            flow.scored,
            truth.major,
            flow.events,
            lambda react: flow.by_reactor(Loop(truth, react, self.keep_alive).states),
        )

    def _require_tame(self, states: np.ndarray, step: int) -> None:
        is_wild = self.truth.major & (np.abs(states).max(axis=0) > WILD * self.truth.peak)
        for column in np.flatnonzero(is_wild):
            raise BlowUpError(
                f"the flow blew up in step {step}: {self.task.species[column]} is over {WILD} "
                "times its true peak"
            )
