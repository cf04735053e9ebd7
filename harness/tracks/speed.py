"""Times an emulator against compiled CVODE at the same accuracy, in one process and thread."""

import math
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from harness.tracks.track import Case
from problems.solvers.compiled import compiled_solver
from problems.solvers.work import SolverError
from problems.tasks import typical_sizes

if TYPE_CHECKING:
    from methods.parts.emulator import Emulator, Stepper

LARGEST_BATCH = 10_000
#: A batch grows no further once it takes this long, or would hold this many numbers.
LONG_ENOUGH, MOST_NUMBERS = 0.3, 40_000_000
#: The solver is matched and timed on this many of the test trajectories.
SAMPLE = 64
RTOLS = 10 ** -np.arange(1, 10.1, 0.25)
#: Shares of a species' typical size below which the solver's tolerance is absolute.
FLOORS = (1.0, 1e-2, 1e-4)
STEPS_TIMED = 5

#: From rtol and atol to a function that solves the whole sample.
MakeSolver = Callable[[float, np.ndarray], Callable[[], np.ndarray]]


@dataclass(frozen=True)
class Match:
    seconds: float
    rtol: float


class Race:
    def __init__(
        self, case: Case, values: np.ndarray, is_smoke: bool, keep_alive: Callable[[], None]
    ) -> None:
        self.case, self.task, self.is_smoke, self.keep_alive = (
            case,
            case.answer.model,
            is_smoke,
            keep_alive,
        )
        self.all_values = values
        self.values = self.all_values[: 4 if is_smoke else SAMPLE]
        self.initial, self.parameters = self.task.starts(
            list(case.answer.conditions[0]), self.values
        )
        self.true = case.answer.states.reshape(len(self.all_values), len(case.grid), -1)[
            : len(self.values)
        ]

    def scores(self, surrogate: "Emulator", investment: float) -> dict[str, float]:
        """`investment` is the seconds that its data and training took."""
        from methods.parts.emulator import Stepper

        predict = partial(surrogate.predict_many, self.case.grid)
        most = MOST_NUMBERS // self.true[0].size
        ours = self._seconds_each(
            lambda rows: partial(predict, self.all_values[rows % len(self.all_values)]), most
        )
        solver = self._match(self._trajectories, predict(self.values), self.true)
        theirs = solver.seconds / len(self.values)
        found = {
            "seconds_per_trajectory": ours,
            "solver_seconds": theirs,
            "solver_rtol": solver.rtol,
            "speedup": theirs / ours,
            "latency": self._median_seconds(partial(predict, self.values[:1])),
            "break_even": math.ceil(investment / (theirs - ours)) if theirs > ours else math.inf,
        }
        return found | (self._step_scores(surrogate) if isinstance(surrogate, Stepper) else {})

    def _trajectories(self, rtol: float, atol: np.ndarray) -> Callable[[], np.ndarray]:
        task, grid = self.task, self.case.grid
        solve = compiled_solver(
            task.system, np.union1d(task.t_start, grid), rtol, atol, task.step_bound
        )
        return lambda: np.array(list(map(solve, self.initial, self.parameters)))[:, -len(grid) :]

    def _step_scores(self, surrogate: "Stepper") -> dict[str, float]:
        """Single steps from true states, spread over the grid. The solver restarts for each."""
        grid = self.case.grid
        index = np.linspace(1, len(grid) - 1, STEPS_TIMED).astype(int)
        gaps = grid[index] - grid[index - 1]
        before, after = (self.true[:, own].swapaxes(0, 1) for own in (index - 1, index))

        def restarted(rtol: float, atol: np.ndarray) -> Callable[[], np.ndarray]:
            system = self.task.system
            solvers = [
                compiled_solver(system, np.array([0, gap]), rtol, atol, math.inf) for gap in gaps
            ]
            return lambda: np.array(
                [
                    [y[-1] for y in map(solve, states, self.parameters)]
                    for solve, states in zip(solvers, before, strict=True)
                ]
            )

        inputs = (
            np.concatenate(before),
            np.tile(self.parameters, (len(gaps), 1)),
            gaps.repeat(len(self.values)),
        )
        count = len(inputs[0])
        ours = self._seconds_each(
            lambda rows: partial(surrogate.step_many, *(a[rows % count] for a in inputs)),
            LARGEST_BATCH,
        )
        solver = self._match(restarted, surrogate.step_many(*inputs).reshape(after.shape), after)
        return {"seconds_per_step": ours, "step_speedup": solver.seconds / count / ours}

    def _match(self, make: MakeSolver, ours: np.ndarray, true: np.ndarray) -> Match:
        """The fastest of the loosest tolerances that are as accurate, or else the tightest."""
        answer = self.case.answer

        def error(states: np.ndarray) -> float:
            errors = (states - true)[..., answer.major] / answer.peak[answer.major]
            with np.errstate(over="ignore"):
                return float(np.square(errors).mean(axis=(0, 1)).max())

        target, sizes, found = error(ours), typical_sizes(self.task, answer.peak), []
        for floor in FLOORS[-1:] if self.is_smoke else FLOORS:
            best, next_rtol = None, math.inf
            for rtol in RTOLS[:: 4 if self.is_smoke else 1]:
                if rtol > next_rtol:
                    continue
                self.keep_alive()
                solve = make(rtol, rtol * floor * sizes)
                try:
                    with _silenced():
                        reached = error(solve())
                except SolverError:  # as at some loose tolerances
                    continue
                best = solve, rtol, not reached <= target
                if reached <= target:
                    break
                if reached > 100**2 * target:  # so far off that the next few cannot do either
                    next_rtol = rtol / 9
            if best:
                found.append((best[2], self._median_seconds(best[0]), float(best[1])))
        if not found:
            raise SolverError("the yardstick fails at every tolerance")
        return Match(*min(found)[1:])

    def _seconds_each(
        self, prepare: Callable[[np.ndarray], Callable[[], object]], most: int
    ) -> float:
        """In the largest batch that is worth timing."""
        for size in (10, 100, 1000, LARGEST_BATCH):
            call = prepare(np.arange(size := max(min(size, most), 1)))
            if self.is_smoke or self._timed(call) > LONG_ENOUGH / 3:
                break
        return self._median_seconds(call) / size

    def _median_seconds(self, call: Callable[[], object]) -> float:
        times = [self._timed(call)]
        while not self.is_smoke and (
            len(times) < 3 or (sum(times) < LONG_ENOUGH and len(times) < 25)
        ):
            times.append(self._timed(call))
        return statistics.median(times)

    def _timed(self, call: Callable[[], object]) -> float:
        """Results arrive as NumPy arrays, so a GPU has finished by then."""
        self.keep_alive()
        start = time.perf_counter()
        call()
        return time.perf_counter() - start


@contextmanager
def _silenced() -> Iterator[None]:
    """At a tolerance that is too loose, SUNDIALS prints pages of warnings, past Python."""
    saved, nowhere = {stream: os.dup(stream) for stream in (1, 2)}, os.open(os.devnull, os.O_WRONLY)
    try:
        for stream in saved:
            os.dup2(nowhere, stream)
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)
        os.close(nowhere)
