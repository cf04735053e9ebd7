"""The yardstick: the fastest solver at a surrogate's own error, in the same process and thread."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from harness.race.stopwatch import Draw, Stopwatch
from problems.answer import Answer
from problems.kinetics.system import Model
from problems.solvers.batches import TrajectorySolver
from problems.solvers.settings import CVODE, SolverSettings
from problems.solvers.work import SolverError
from problems.tasks import typical_sizes

Kind = Callable[..., TrajectorySolver]


def _solver(
    scheme: str, model: Model, times: np.ndarray, rtol: float, atol: np.ndarray, **options: Any
) -> TrajectorySolver:
    return TrajectorySolver(model, times, SolverSettings(rtol, atol, scheme, **options))


#: By the ending of their scores' names. The plain names are for the fastest of all.
SOLVERS: dict[str, Kind] = {
    "_rodas": partial(_solver, SolverSettings.scheme),
    "_cvode": partial(_solver, CVODE),
}
#: Scores are also kept against this one alone, which is what papers compare with.
QUOTED = "_cvode"
#: Relative tolerances, in quarters of a decade.
RTOLS = 10 ** -np.arange(1, 12.1, 0.25)
#: Shares of a species' typical size below which a solver's tolerance is absolute.
FLOORS = (1.0, 1e-2, 1e-4, 1e-6)
#: Trajectories in a solver's batch, where each may have switches of its own.
MOST_SEARCHED = 300
#: A solver's error is added up over the sample, with a look at the sum after so many rows.
LOOKS = (4, 12, 28)

#: From a batch of inputs to states, with the species last.
Solve = Callable[[np.ndarray], np.ndarray]


class Match(NamedTuple):
    """A solver at a tolerance. The least one is the best."""

    is_less_accurate: bool
    seconds: float
    rtol: float


class Judge:
    """Compares solvers with a surrogate by `nrmse_major` on a sample, whose rows are inputs."""

    def __init__(
        self, answer: Answer, sample: np.ndarray, true: np.ndarray, predicted: np.ndarray
    ) -> None:
        self.answer, self.sample = answer, sample
        self.true = true.reshape(len(sample), -1, true.shape[-1])
        #: The rows that were the hardest for the last solver come first.
        self.order = np.arange(len(sample))
        self.target = self._error(self._norms(predicted, self.order))

    def error_of(self, solve: Solve) -> float:
        """Or a lower bound, where the first rows are enough to put it above the target."""
        norms = np.zeros_like(self.true[:, 0, self.answer.major])
        for rows in filter(len, np.split(self.order, LOOKS)):
            norms[rows] = self._norms(solve(self.sample[rows]), rows)
            if (error := self._error(norms)) > self.target:
                break
        self.order = self.order[np.argsort(-norms[self.order].max(axis=1), kind="stable")]
        return error

    def _norms(self, states: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of the errors, by row and major species. The square of a wild one could overflow."""
        true, major = self.true[rows], self.answer.major
        errors = (states.reshape(true.shape) - true)[..., major] / self.answer.peak[major]
        return np.hypot.reduce(errors, axis=1, initial=0)

    def _error(self, norms: np.ndarray) -> float:
        worst = np.hypot.reduce(norms, axis=0).max() / self.true[..., 0].size ** 0.5
        return float(np.nan_to_num(worst, nan=math.inf, posinf=math.inf))


@dataclass(frozen=True)
class Race:
    """A job that a surrogate has done, and that the solvers do too."""

    #: For the major species and their peaks.
    answer: Answer
    #: The job for a solver at a relative and an absolute tolerance.
    solver_for: Callable[[Kind, float, np.ndarray], Solve]
    #: The inputs on which errors are compared, and the true states for them.
    sample: np.ndarray
    true: np.ndarray
    #: The inputs on which they are timed, and the most that a batch may have.
    draw: Draw
    largest_batch: int
    watch: Stopwatch

    def matches(self, predicted: np.ndarray) -> dict[str, Match]:
        judge = Judge(self.answer, self.sample, self.true, predicted)

        def matches_of(kind: Kind) -> list[Match]:
            found: list[Match] = []
            for floor in FLOORS[2:3] if self.watch.is_hasty else FLOORS:
                with suppress(SolverError):
                    found += self._match(kind, floor, judge, min(found, default=None))
            return found

        return best_matches(matches_of)

    def _match(self, kind: Kind, floor: float, judge: Judge, best: Match | None) -> list[Match]:
        """`best` is of the looser floors."""
        sizes = typical_sizes(self.answer.model, self.answer.peak)
        solver_at = cache(lambda rtol: self.solver_for(kind, rtol, rtol * floor * sizes))
        seconds_at = cache(lambda rtol: self._seconds(solver_at(rtol)))

        def is_hopeless(rtol: float) -> bool:
            """Tighter in both tolerances, and no faster. A timing costs less than the errors."""
            if best is None or best.is_less_accurate or rtol > best.rtol:
                return False
            return seconds_at(rtol) >= best.seconds

        found = loosest(
            lambda rtol: judge.error_of(solver_at(rtol)), judge.target, self.watch, is_hopeless
        )
        return [Match(found.is_less_accurate, seconds_at(found.rtol), found.rtol)] if found else []

    def _seconds(self, solve: Solve) -> float:
        draw, largest, model = self.draw, self.largest_batch, self.answer.model
        if model.system.switches.needed or model.events.search.needed or model.switching_species:
            # A user knows when the doses are, so our search for them must not slow the solver.
            # It keeps what it found for its last batch, and no result.
            draw, largest = cache(draw), min(largest, MOST_SEARCHED)
        return self.watch.seconds_each(solve, draw, largest)


def best_matches(
    matches_of: Callable[[Kind], list[Match]],
) -> dict[str, Match]:
    """By the ending of the scores' names. A solver that fails throughout has none."""
    with silenced():
        each = {ending: matches_of(kind) for ending, kind in SOLVERS.items()}
    found = {"": [match for own in each.values() for match in own], QUOTED: each.get(QUOTED, [])}
    return {ending: min(own) for ending, own in found.items() if own}


class Tuned(NamedTuple):
    rtol: float
    is_less_accurate: bool


def loosest(
    error_at: Callable[[float], float],
    target: float,
    watch: Stopwatch,
    is_hopeless: Callable[[float], bool],
) -> Tuned | None:
    """The loosest tolerance that is as accurate as the target, or else the tightest.

    The search ends before one that `is_hopeless`.
    """
    tightest, next_rtol = None, 1.0
    for rtol in RTOLS[:: 4 if watch.is_hasty else 1].tolist():
        if rtol > next_rtol:
            continue
        watch.keep_alive()
        with suppress(SolverError):  # as at some loose tolerances
            if is_hopeless(rtol):
                break
            if (error := error_at(rtol)) <= target:
                return Tuned(rtol, is_less_accurate=False)
            tightest = Tuned(rtol, is_less_accurate=True)
            # An error falls more slowly than the tolerance's square, so none between will do.
            next_rtol = rtol * max(math.sqrt(target / error), 0.01)
    return tightest


def speed_scores(
    matches: dict[str, Match], seconds: float, investment: float | None = None
) -> dict[str, float]:
    """For a surrogate that takes `seconds` each time, after its data and training."""
    scores: dict[str, float] = {}
    for ending, match in matches.items():
        own = {"solver_seconds": match.seconds, "solver_rtol": match.rtol}
        own["speedup"] = match.seconds / seconds
        if investment is not None:
            saving = match.seconds - seconds
            own["break_even"] = math.ceil(investment / saving) if saving > 0 else math.inf
        scores |= {name + ending: value for name, value in own.items()}
    return scores


@contextmanager
def silenced() -> Iterator[None]:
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
