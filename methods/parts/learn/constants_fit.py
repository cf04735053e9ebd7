"""Fits the unknowns as constants, by their likelihood and priors, from many starts."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from methods.contract import DivergedError
from methods.parts.learn.constants.misfit import Misfit
from methods.parts.learn.constants.trust_region import Effort, descend
from methods.parts.learn.simulator import RTOL, tolerances
from problems.solvers.batches import generate_solver
from problems.tasks import LearnTask

#: To find the valleys, and then the bottom of the best one.
SURVEY = Effort(rtol=1e-5, nudge=1e-3, is_central=False, least_gain=1e-4, most_steps=80)
POLISH = Effort(rtol=RTOL, nudge=1e-4, is_central=True, least_gain=1e-8, most_steps=100)
#: It ends before it drifts along a flat valley.
ROUGH = replace(SURVEY, rtol=1e-6, least_gain=1e-2, most_steps=30)

#: A round has at most so many starts, and about so many trajectories in a step.
MOST_STARTS, TRAJECTORIES = 32, 4096
#: Each start is the best of this many draws.
DRAWS = 4
#: Without bounds, starts lie up to about this many powers of ten from the guesses.
DRAWN_DECADES = 3
#: Far from the truth the data do not respond to a constant, so each is also tried this far off.
SCANNED_DECADES, MOST_SCANS = 15, 4
#: Some starts fit these shares of each experiment in turn, which keeps an oscillation in phase.
HORIZONS = (0.1, 0.25, 0.5)
#: Fits whose costs differ by less than this share of half the sum of squares are the same.
SAME = 1e-3


class BudgetSpentError(Exception):
    pass


class ConstantsFit:
    """Works on x, as in `task.values_at`. A step of all starts takes one of `tries`."""

    def __init__(
        self,
        task: LearnTask,
        tries: Iterator[int],
        on_try: Callable[[np.ndarray, float], None] = lambda x, squares: None,
        seed: int = 0,
    ) -> None:
        self.task, self.tries = task, tries
        #: Told the best x so far and its sum of squared errors.
        self.on_try = on_try
        #: The best x, and its cost, as `Misfit` has it.
        self.best, self.least = np.zeros(len(task.unknowns)), math.inf
        self.is_polished = self.has_converged = False
        #: The cost at which each start has ended.
        self.ends: list[float] = []
        self._squares = math.inf
        self._random = np.random.default_rng(seed)
        self._misfits: dict[float, Misfit] = {}

    @staticmethod
    def prepare(task: LearnTask) -> None:
        for effort in (SURVEY, ROUGH, POLISH):
            generate_solver(task, *tolerances(task, effort.rtol))

    @property
    def times_found(self) -> int:
        """How many starts have reached the best fit."""
        return int(np.count_nonzero(np.array(self.ends) <= self.least + self._margin))

    def misfit(self, effort: Effort = POLISH) -> Misfit:
        if effort.rtol not in self._misfits:
            self._misfits[effort.rtol] = Misfit(self.task, effort.rtol)
        return self._misfits[effort.rtol]

    def search(self, is_thorough: bool = True, patience: int = MOST_STARTS) -> None:
        """It ends once `patience` starts in a row have found nothing better, or most agree."""
        with contextlib.suppress(BudgetSpentError):
            if is_thorough:
                self._search_widely(patience)
            else:
                self.descend(self.best, roughly=True)
                self._scan(ROUGH)
            self.has_converged = True
        if self.least == math.inf:
            raise DivergedError("the model cannot be solved near the guesses; guess closer")

    def descend(self, start: np.ndarray, roughly: bool = False) -> np.ndarray:
        """The nearest minimum."""
        return self._descend(start[None], ROUGH if roughly else POLISH)[0][0]

    def _search_widely(self, patience: int) -> None:
        self._try_starts(self.best[None])
        self._scan(SURVEY)
        in_vain = 0
        while in_vain < patience and not self.misfit().is_perfect(self._squares):  # `tries` end it
            before, is_first = self.least, len(self.ends) < self._round
            starts = self._drawn(min(self._round, patience), is_first)
            if is_first:
                starts = np.vstack([starts, self._kept_in_phase(starts)])
            self._try_starts(starts)
            self._scan(SURVEY)
            in_vain = 0 if self.least < before - self._margin else in_vain + len(starts)
            if is_first and self.times_found > max(0.75 * len(self.ends), 8):
                break

    def _try_starts(self, starts: np.ndarray) -> None:
        misfit = self.misfit(SURVEY)
        # Scales and offsets first, or the rates would bend to make up for them.
        if (misfit.is_passive & ~misfit.is_noise).any():
            starts = self._descend(starts, replace(SURVEY, most_steps=8), misfit.is_passive)[0]
        x, costs = self._descend(starts, SURVEY)
        self.ends += costs.tolist()
        if math.isfinite(costs.min()) and not (self.is_polished and costs.min() > self.least):
            self._descend(x[[costs.argmin()]], POLISH)

    def _drawn(self, count: int, is_first: bool) -> np.ndarray:
        """Within any bounds, or around the guesses. Later, half are the best fit with a few
        unknowns drawn anew, as one that has drifted to where nothing responds would stay there."""
        random, misfit = self._random, self.misfit(SURVEY)
        shape = (count, DRAWS, len(self.best))
        spread = random.uniform(0.1, 1, (count, 1, 1)) * DRAWN_DECADES * math.log(10)
        x = spread * random.standard_normal(shape) / 2
        x = np.where(self.task.is_linear, np.sinh(x), x).clip(misfit.low, misfit.high)
        if (is_bounded := np.isfinite(misfit.high - misfit.low)).any():
            low, high = misfit.low[is_bounded], misfit.high[is_bounded]
            x[::2, :, is_bounded] = random.uniform(low, high, x[::2, :, is_bounded].shape)
        if not is_first and math.isfinite(self.least):
            is_kept = random.random((count, 1, shape[2])) > random.uniform(0.1, 0.6, (count, 1, 1))
            x = np.where(is_kept & (np.arange(count) % 4 > 1)[:, None, None], self.best, x)
        costs = misfit.cost(x)
        self._take_a_try()
        return x[np.arange(count), costs.argmin(axis=1)]

    def _kept_in_phase(self, starts: np.ndarray) -> np.ndarray:
        """From the guesses and the starts nearest to them, fitted to a growing horizon."""
        nearest = np.argsort(np.linalg.norm(starts, axis=1))[: len(starts) // 8]
        x = np.vstack([np.zeros_like(self.best), starts[nearest]])
        for horizon in HORIZONS:
            early = tuple(
                e.part(slice(max(math.ceil(horizon * len(e.times)), 3)))
                for e in self.task.experiments
            )
            misfit = Misfit(replace(self.task, experiments=early), SURVEY.rtol)
            effort = replace(SURVEY, least_gain=ROUGH.least_gain, most_steps=10)
            x = descend(misfit, x, ~misfit.is_noise, effort, lambda *_: self._take_a_try())[0]
        return x

    def _scan(self, effort: Effort) -> None:
        """Tries each constant at other powers of ten, and goes on from any real gain."""
        misfit = self.misfit(effort)
        powers = np.delete(np.arange(-SCANNED_DECADES, SCANNED_DECADES + 1), SCANNED_DECADES)
        directions = np.eye(len(self.best))[~misfit.is_noise & ~self.task.is_linear]
        moves = (math.log(10) * powers[:, None, None] * directions).reshape(-1, len(self.best))
        moves = np.vstack([np.zeros_like(self.best), moves])
        for _ in range(MOST_SCANS if effort is SURVEY else 1):
            if misfit.is_perfect(self._squares):
                return
            x = np.unique((self.best + moves).clip(misfit.low, misfit.high), axis=0)
            costs = misfit.cost(x)
            self._take_a_try()
            if not costs.min() < self.least - self._margin:
                return
            # Of equal ones the nearest, or it would drift out over a plateau.
            good = x[costs <= costs.min() + self._margin]
            start = good[[np.linalg.norm(good - self.best, axis=1).argmin()]]
            if effort is SURVEY:
                self._try_starts(start)
            else:
                self._descend(start, effort)

    def _descend(
        self, starts: np.ndarray, effort: Effort, free: np.ndarray | bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        misfit, is_fine = self.misfit(effort), effort is POLISH

        def keep(x: np.ndarray, costs: np.ndarray) -> None:
            # Costs at two tolerances do not compare, and the finer one holds.
            if is_fine and not self.is_polished and math.isfinite(costs.min()):
                self.is_polished, self.least = True, math.inf
            if is_fine == self.is_polished and costs.min() < self.least:
                self.least = float(costs.min())
                self.best, self._squares = misfit.completed(x[costs.argmin()])
            self._take_a_try()

        return descend(misfit, starts, free & ~misfit.is_noise, effort, keep)

    def _take_a_try(self) -> None:
        if next(self.tries, None) is None:
            raise BudgetSpentError
        self.on_try(self.best, self._squares)

    @cached_property
    def _round(self) -> int:
        each = len(self.task.experiments) * (1 + np.count_nonzero(~self.misfit().is_passive))
        return int(np.clip(TRAJECTORIES // each, 4, MOST_STARTS))

    @property
    def _margin(self) -> float:
        """Where the cost is no sum of squares, that is taken to be the number of readings."""
        likelihood = self.task.likelihood
        is_estimated = likelihood.sigma_varies or likelihood.is_unstated.any()
        half = len(likelihood.row) / 2 if is_estimated or self.task.priors else self.least
        return SAME * half if math.isfinite(half) else 0.0
