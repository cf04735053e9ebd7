"""Races a stepper against the yardstick: at the same error in the loop, or else in one step."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from harness.race.stopwatch import Stopwatch
from harness.race.yardstick import SOLVERS, Kind, Match, best_matches, loosest, speed_scores
from harness.tracks.step.loop import Loop
from harness.tracks.step.single_steps import CellAnswer, as_fitted
from harness.tracks.track import Scores
from problems.data.flows import SCORED_RTOL
from problems.flows.cells import Cells
from problems.flows.solver import CellSolver
from problems.solvers.settings import CVODE, SolverSettings
from problems.tasks import StepTask
from problems.tasks.step import largest_amount

if TYPE_CHECKING:
    from methods.contract import Surrogate

#: Cells in a timed call. CVODE takes them one by one, and is slow, so it is given fewer.
BATCH, CVODE_BATCH = 2000, 200
#: CVODE's error is compared on the beginning of the flow: so many cells, and steps at least.
CVODE_CELLS, CVODE_STEPS = 5000, 20
#: For the generated solver: the share of a species' peak below which its tolerance is absolute,
#: and the first step as a share of dt. The best at small errors lead, which ends the other searches
#: before their costly tolerances. Its steps are counted on so many cells.
RODAS_SETTINGS = ((1.0, 0.1), (1.0, 0.3), (1e-2, 1.0), (1.0, 1.0))
COUNTED_CELLS = 1000
#: Cantera takes the least absolute tolerance for all species, so none is below this share of the
#: largest amount.
CVODE_FLOOR = 1e-4
#: Below the tolerance of the truth, errors cannot be compared.
TIGHTEST = SCORED_RTOL / 2
#: A pass over all cells is repeated until it has taken this long in all.
LONG_ENOUGH, MOST_PASSES = 0.5, 7

#: Of a solver, by the same measure as the stepper's.
ErrorOf = Callable[[CellSolver], float]
#: A solver, and whether it is less accurate than the stepper.
Rival = tuple[CellSolver, bool]


@dataclass(frozen=True)
class StepRace:
    task: StepTask
    answer: CellAnswer
    watch: Stopwatch

    def matches_in_loop(self, loop: Loop) -> dict[str, Match]:
        flow = loop.truth.flow

        def job(steps: int) -> tuple[ErrorOf, float]:
            target, keep_alive = loop.nrmse_until(steps), self.watch.keep_alive
            return lambda solver: loop.truth.error_of(solver, steps, target, keep_alive), target

        few = min(max(CVODE_CELLS // flow.size, CVODE_STEPS), flow.raced)
        return self._matches(job(flow.raced), job(few))

    def matches_in_one_step(self, predicted: np.ndarray) -> dict[str, Match]:
        answer = self.answer

        def error_of(rows: slice, solver: CellSolver) -> float:
            return answer.nrmse_change(solver(answer.cells[rows]), rows)

        parts = slice(None), slice(None, None, -(-len(predicted) // CVODE_CELLS))
        jobs = ((partial(error_of, r), answer.nrmse_change(predicted[r], r)) for r in parts)
        return self._matches(*jobs)

    def scores(
        self,
        surrogate: "Surrogate",
        met: Cells,
        matches: dict[str, Match],
        investment: float | None,
    ) -> Scores:
        """The stepper takes the cells that it `met` again, in their order, but in large batches.

        Each pass starts from the finished fit and counts in full, so a table pays for every miss.
        """
        random, passes = np.random.default_rng(0), []
        for _ in range(1 if self.watch.is_hasty else MOST_PASSES):
            # No state comes twice, which would reward a cache outside the buffers.
            nudged = replace(met, states=met.states * (1 + 1e-12 * random.random((len(met), 1))))
            batches = [nudged[i : i + BATCH].copy() for i in range(0, len(met), BATCH)]
            with as_fitted(surrogate) as caller:
                caller(self.task.train.cells[-CVODE_BATCH:])  # it may compile on its first call
                passes.append(sum(self.watch.once(caller.stepper.step, b) for b in batches))
            if sum(passes) >= LONG_ENOUGH:
                break
        seconds = statistics.median(passes) / len(met)
        return {"seconds_per_cell": seconds} | speed_scores(matches, seconds, investment)

    def _matches(
        self, by_rodas: tuple[ErrorOf, float], by_cvode: tuple[ErrorOf, float]
    ) -> dict[str, Match]:
        """Each pair has a measure, and the stepper's own error by it."""

        def matches_of(kind: Kind) -> list[Match]:
            is_cvode = kind is SOLVERS["_cvode"]
            tuned = self._tuned_cvode(*by_cvode) if is_cvode else self._tuned_rodas(*by_rodas)
            return self._timed(*tuned) if tuned else []

        return best_matches(matches_of)

    def _tuned_rodas(self, error_of: ErrorOf, target: float) -> Rival | None:
        """The one with the fewest steps. Unlike a time, that count is the same in every run."""
        cells, fewest = self.answer.cells[:: -(-len(self.answer.cells) // COUNTED_CELLS)], np.inf
        best: Rival | None = None

        def is_hopeless(solver: CellSolver) -> bool:
            return not solver.code or (fewest < np.inf and _work(solver, cells) >= fewest)

        for floor, first_step in RODAS_SETTINGS[-1 if self.watch.is_hasty else 0 :]:
            solver_at = partial(self._solver, floor * self.task.typical_size, first_step, False)
            found = self._loosest(solver_at, error_of, target, is_hopeless)
            if found and not found[1]:
                best, fewest = found, _work(found[0], cells)
            best = best or found
        return best

    def _tuned_cvode(self, error_of: ErrorOf, target: float) -> Rival | None:
        task = self.task
        sizes = task.typical_size.clip(min=CVODE_FLOOR * largest_amount(task, task.peak))
        return self._loosest(partial(self._solver, sizes, 1.0, True), error_of, target)

    def _loosest(
        self,
        solver_at: Callable[[float], CellSolver],
        error_of: ErrorOf,
        target: float,
        is_hopeless: Callable[[CellSolver], bool] = lambda solver: False,
    ) -> Rival | None:
        found = loosest(
            lambda rtol: error_of(solver_at(rtol)),
            target,
            self.watch,
            lambda rtol: rtol < TIGHTEST or is_hopeless(solver_at(rtol)),
        )
        return found and (solver_at(found.rtol), found.is_less_accurate)

    def _solver(
        self, sizes: np.ndarray, first_step: float, only_cvode: bool, rtol: float
    ) -> CellSolver:
        settings = SolverSettings(
            rtol, rtol * sizes, CVODE if only_cvode else SolverSettings.scheme, 1, first_step
        )
        return CellSolver(self.task, self.task.varied, settings)

    def _timed(self, solver: CellSolver, is_less_accurate: bool) -> list[Match]:
        """On the solver's own states. It may take a tighter tolerance, where that rejects less."""
        cells, found = self.answer.cells, []
        size = min(CVODE_BATCH if solver.settings.scheme == CVODE else BATCH, len(cells))
        for share in (1.0,) if self.watch.is_hasty else (1.0, 0.1):
            own = replace(solver, settings=solver.settings.tightened(share))
            own(cells[:1])
            draw = partial(_drawn, cells, np.random.default_rng(0))
            seconds = self.watch.seconds(own, draw, size) / size
            found.append(Match(is_less_accurate, seconds, own.settings.rtol))
        return found


def _work(solver: CellSolver, cells: Cells) -> float:
    (fresh := replace(solver))(cells)
    return fresh.work


def _drawn(cells: Cells, random: np.random.Generator, count: int) -> Cells:
    return cells[random.choice(len(cells), count, replace=False)]
