"""An emulator's two jobs in the race: whole trajectories, and single steps."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from harness.race.stopwatch import Call, Workload
from harness.race.trajectories import Judge
from harness.race.yardstick import race
from harness.tracks.track import Case, FinishedFit, Scores
from problems.data.sampling import at_random
from problems.solvers.batches import TrajectorySolver
from problems.solvers.settings import SolverSettings

if TYPE_CHECKING:
    from methods.parts.emulator import Emulator, Stepper

#: In the states of one timed batch.
MOST_NUMBERS = 40_000_000
#: Errors are compared on this many of the test trajectories, and on this many steps of each.
SAMPLE, STEPS = 64, 5


class EmulatorRaces:
    def __init__(self, case: Case, values: np.ndarray, fit: FinishedFit) -> None:
        """`values` has the conditions of the answer's trajectories."""
        self.answer, self.key, self.values, self.fit = case.answer, case.key, values, fit
        self.true = case.answer.states.reshape(len(values), -1, len(case.answer.model.species))
        self.grid = case.answer.times[: self.true.shape[1]]
        self.sample = slice(4 if fit.stopwatch.is_smoke else SAMPLE)

    def scores(self, emulator: "Emulator", investment: float | None) -> Iterator[Scores]:
        from methods.parts.emulator import Stepper

        yield self._trajectories(emulator, investment)
        if isinstance(emulator, Stepper):
            yield self._steps(emulator)

    def _trajectories(self, emulator: "Emulator", investment: float | None) -> Scores:
        model, box, stopwatch = self.answer.model, emulator.task.box, self.fit.stopwatch
        predict, sample = partial(emulator.predict_many, self.grid), self.values[self.sample]
        predicted = predict(sample)
        load = Workload(partial(at_random, box), MOST_NUMBERS // self.true[0].size)

        def solver(settings: SolverSettings) -> Call:
            settings = replace(settings, is_single=predicted.dtype == np.float32)
            solve = TrajectorySolver(model, self.grid, settings)
            return lambda values: solve(*model.starts(box.names, values))

        judge = Judge(self.answer, sample, self.true[self.sample])
        latency = stopwatch.lap_of(predict, load._replace(largest_batch=1))()
        result = race(
            stopwatch, stopwatch.lap_of(predict, load), judge.job(self.key, predicted, solver, load)
        )
        times = {"seconds_per_trajectory": result.seconds, "latency": latency}
        return times | result.scores(self.fit.race, investment)

    def _steps(self, stepper: "Stepper") -> Scores:
        """From true states, spread over the grid. A solver restarts for each."""
        model, species, stopwatch = self.answer.model, self.true.shape[-1], self.fit.stopwatch
        index = np.linspace(1, len(self.grid) - 1, STEPS).astype(int)
        gaps = self.grid[index] - self.grid[index - 1]
        parameters = model.starts(stepper.task.box.names, self.values)[1]
        #: By trajectory and step: the state, and then the parameters.
        inputs = np.dstack([self.true[:, index - 1], np.repeat(parameters[:, None], STEPS, axis=1)])

        def draw(random: np.random.Generator, count: int) -> np.ndarray:
            rows = inputs[random.integers(len(inputs), size=count)]
            rows[..., :species] *= 1 + 1e-9 * random.random((count, STEPS, 1))
            return rows

        def step(rows: np.ndarray) -> np.ndarray:
            starts = np.hsplit(rows.reshape(-1, rows.shape[-1]), [species])
            after = stepper.step_many(starts[0], starts[1], np.tile(gaps, len(rows)))
            return after.reshape(-1, STEPS, species)

        def solver(settings: SolverSettings) -> Call:
            restarted = replace(model, t_start=0.0)
            each = [TrajectorySolver(restarted, gap[None], settings) for gap in gaps]
            return lambda rows: np.hstack(
                [solve(*np.hsplit(rows[:, i], [species])) for i, solve in enumerate(each)]
            )

        sample = inputs[self.sample]
        load = Workload(draw, min(2000, MOST_NUMBERS // inputs[0].size))
        judge = Judge(self.answer, sample, self.true[self.sample, index])
        # A flow solver would first try the whole step at once.
        job = judge.job(f"{self.key} steps", step(sample), solver, load, first_step=1.0)
        result = race(stopwatch, stopwatch.lap_of(step, load), job)
        speedups = result.speedups(self.fit.race, "step_speedup")
        return {"seconds_per_step": result.seconds / STEPS} | speedups
