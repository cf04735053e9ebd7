"""Races an emulator against the yardstick: on whole trajectories, and on single steps."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from harness.race.stopwatch import Stopwatch
from harness.race.yardstick import Kind, Race, Solve, speed_scores
from problems.answer import Answer
from problems.data.sampling import at_random

if TYPE_CHECKING:
    from methods.parts.emulator import Emulator, Stepper

#: In the states of one timed batch.
MOST_NUMBERS = 40_000_000
#: Errors are compared on this many of the test trajectories, and on this many steps of each.
SAMPLE, STEPS = 64, 5


class EmulatorRaces:
    def __init__(self, answer: Answer, values: np.ndarray, watch: Stopwatch) -> None:
        """`values` has the conditions of the answer's trajectories."""
        self.answer, self.values, self.watch = answer, values, watch
        self.true = answer.states.reshape(len(values), -1, len(answer.model.species))
        self.grid = answer.times[: self.true.shape[1]]
        self.sample = slice(4 if watch.is_hasty else SAMPLE)
        self.random = np.random.default_rng(0)

    def scores(self, emulator: "Emulator", investment: float | None) -> Iterator[dict[str, float]]:
        from methods.parts.emulator import Stepper

        yield self._trajectories(emulator, investment)
        if isinstance(emulator, Stepper):
            yield self._steps(emulator)

    def _trajectories(self, emulator: "Emulator", investment: float | None) -> dict[str, float]:
        model, box, watch = self.answer.model, emulator.task.box, self.watch
        predict, draw = (
            partial(emulator.predict_many, self.grid),
            partial(at_random, box, self.random),
        )
        predicted, largest = (
            predict(sample := self.values[self.sample]),
            MOST_NUMBERS // self.true[0].size,
        )

        def solver_for(kind: Kind, rtol: float, atol: np.ndarray) -> Solve:
            solve = kind(model, self.grid, rtol, atol, is_single=predicted.dtype == np.float32)
            return lambda values: solve(*model.starts(box.names, values))

        race = Race(self.answer, solver_for, sample, self.true[self.sample], draw, largest, watch)
        matches, latency = race.matches(predicted), watch.seconds(predict, draw)
        seconds = watch.seconds_each(predict, draw, largest, latency)
        own = {"seconds_per_trajectory": seconds, "latency": latency}
        return own | speed_scores(matches, seconds, investment)

    def _steps(self, stepper: "Stepper") -> dict[str, float]:
        """From true states, spread over the grid. A solver restarts for each."""
        model, species = self.answer.model, self.true.shape[-1]
        index = np.linspace(1, len(self.grid) - 1, STEPS).astype(int)
        gaps = self.grid[index] - self.grid[index - 1]
        parameters = model.starts(stepper.task.box.names, self.values)[1]
        #: By trajectory and step: the state, and then the parameters.
        inputs = np.dstack([self.true[:, index - 1], np.repeat(parameters[:, None], STEPS, axis=1)])

        def draw(count: int) -> np.ndarray:
            rows = inputs[self.random.integers(len(inputs), size=count)]
            rows[..., :species] *= 1 + 1e-9 * self.random.random((count, STEPS, 1))
            return rows

        def step(rows: np.ndarray) -> np.ndarray:
            y, own = np.hsplit(rows.reshape(-1, rows.shape[-1]), [species])
            return stepper.step_many(y, own, np.tile(gaps, len(rows))).reshape(-1, STEPS, species)

        def solver_for(kind: Kind, rtol: float, atol: np.ndarray) -> Solve:
            # A flow solver would first try the whole step at once.
            restarted = replace(model, t_start=0.0)
            each = [kind(restarted, gap[None], rtol, atol, first_step=1.0) for gap in gaps]
            return lambda rows: np.hstack(
                [solve(*np.hsplit(rows[:, i], [species])) for i, solve in enumerate(each)]
            )

        sample, largest = inputs[self.sample], min(2000, MOST_NUMBERS // inputs[0].size)
        race = Race(
            self.answer,
            solver_for,
            sample,
            self.true[self.sample, index],
            draw,
            largest,
            self.watch,
        )
        matches, seconds = race.matches(step(sample)), self.watch.seconds_each(step, draw, largest)
        ratios = {f"step_speedup{ending}": m.seconds / seconds for ending, m in matches.items()}
        return {"seconds_per_step": seconds / STEPS} | ratios
