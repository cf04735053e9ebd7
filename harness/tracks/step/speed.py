"""A stepper's job in the race: the same error in the loop, or else in one step."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from harness.race.curve import Job
from harness.race.stopwatch import Call, Workload
from harness.race.yardstick import race
from harness.tracks.step.loop import Loop
from harness.tracks.step.single_steps import CellAnswer, as_fitted
from harness.tracks.track import FinishedFit, Scores
from problems.data.flows import SCORED_RTOL
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.tasks import StepTask
from problems.tasks.step import largest_amount

#: Cells in a timed call. CVODE takes them one by one, and is slow, so it is given fewer.
BATCH, CVODE_BATCH = 2000, 100
#: Of a stepper that learns nothing as it goes, so many cells stand for all.
ENOUGH_CELLS = 5 * BATCH
#: CVODE's error is compared on the beginning of the flow: so many cells, and steps at least.
CVODE_CELLS, CVODE_STEPS = 5000, 20
#: A smoke run's two batches, and the cells and steps on which its CVODE is compared.
SMOKE_BATCHES, SMOKE_OPENING = (100, 10), (400, 2)
#: For the generated solver: the share of a species' peak below which its tolerance is absolute,
#: and the first step as a share of dt.
VARIANTS = ((1.0, 1.0), (1.0, 0.3), (1.0, 0.1), (1e-2, 1.0), (1e-2, 0.1))
#: Cantera takes the least absolute tolerance for all species, so none is below this share of the
#: largest amount.
CVODE_FLOOR = 1e-4

#: A job's `error_of`, and its `target`.
Measure = tuple[Callable[[Call, float], float], float]


def speed_scores(
    key: str,
    task: StepTask,
    answer: CellAnswer,
    loop: Loop | None,
    fit: FinishedFit,
    investment: float | None,
) -> Scores:
    def in_loop(loop: Loop, steps: int, probes: int) -> Measure:
        """Many tolerances take the very same steps, which the `probes` show. One runs for all."""
        probe = _drawn(answer.cells, np.random.default_rng(0), probes)
        known: dict[int, tuple[float, float]] = {}

        def error_of(solve: Call, limit: float) -> float:
            error, followed_to = known.get(answers := hash(solve(probe).tobytes()), (0.0, -1.0))
            if followed_to < error <= limit:
                error = loop.truth.error_of(solve, steps, limit, fit.stopwatch.keep_alive)
                known[answers] = error, limit
            return error

        return error_of, loop.nrmse_until(steps)

    def in_one_step(rows: slice) -> Measure:
        def error_of(solve: Call, limit: float) -> float:
            return answer.nrmse_change(solve(answer.cells[rows]), rows)

        return error_of, answer.nrmse_change(fit.predicted[rows], rows)

    is_smoke = fit.stopwatch.is_smoke
    batch, cvode_batch = SMOKE_BATCHES if is_smoke else (BATCH, CVODE_BATCH)
    if loop:
        flow = loop.truth.flow
        whole = in_loop(loop, flow.raced, batch)
        cells, steps = SMOKE_OPENING if is_smoke else (CVODE_CELLS, CVODE_STEPS)
        opening = min(max(cells // flow.raced_size, steps), flow.raced)
        brief = in_loop(loop, opening, cvode_batch)
    else:
        whole = in_one_step(slice(None))
        brief = in_one_step(slice(None, None, -(-len(answer.cells) // CVODE_CELLS)))
    draw = partial(_drawn, answer.cells)
    job = Job(
        key=key,
        model=task,
        solver=partial(CellSolver, task, task.varied),
        load=Workload(draw, batch, smallest_batch=batch),
        error_of=whole[0],
        target=whole[1],
        sizes=task.typical_size,
        variants=VARIANTS,
        tightest=SCORED_RTOL / 2,
    )
    sizes = task.typical_size.clip(min=CVODE_FLOOR * largest_amount(task, task.peak))
    load = Workload(draw, cvode_batch, smallest_batch=cvode_batch)
    by_cvode = replace(
        job, load=load, error_of=brief[0], target=brief[1], sizes=sizes, variants=VARIANTS[:1]
    )
    lap = Passes(task, fit, loop.met if loop else answer.cells)
    result = race(fit.stopwatch, lap, job, by_cvode, with_curve=True)
    return {"seconds_per_cell": result.seconds} | result.scores(fit.race, investment)


class Passes:
    """A `Lap`: the stepper takes the cells that it met again, in their order, in large batches.

    Each pass starts from the finished fit and counts in full, so a table pays for every miss.
    """

    def __init__(self, task: StepTask, fit: FinishedFit, met: Cells) -> None:
        self.task, self.surrogate, self.stopwatch, self.cells = (
            task,
            fit.surrogate,
            fit.stopwatch,
            met,
        )

    def __call__(self) -> float:
        cells, stopwatch = self.cells, self.stopwatch
        batches = (self._nudged(cells[i : i + BATCH]) for i in range(0, len(cells), BATCH))
        with as_fitted(self.surrogate) as caller:
            caller(self.task.train.cells[-CVODE_BATCH:])  # it may compile on its first call
            before = [tensor.clone() for tensor in self.surrogate.state_dict().values()]
            seconds = sum(stopwatch.once(caller.stepper.step, batch) for batch in batches)
            after = self.surrogate.state_dict().values()
            if all(then.equal(now) for then, now in zip(before, after, strict=True)):
                self.cells = cells[np.sort(stopwatch.random.permutation(len(cells))[:ENOUGH_CELLS])]
        return seconds / len(cells)

    def _nudged(self, cells: Cells) -> Cells:
        """No state comes twice, which would reward a cache outside the buffers."""
        nudges = 1 + 1e-12 * self.stopwatch.random.random((len(cells), 1))
        return replace(cells.copy(), states=cells.states * nudges)


def _drawn(cells: Cells, random: np.random.Generator, count: int) -> Cells:
    return cells[random.integers(len(cells), size=count)]
