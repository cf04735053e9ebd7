"""How far networks are from the readings: many at once, on the generated solver."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import optimize

from methods.parts.learn.constants.trust_region import Slopes
from methods.parts.learn.constants_fit import BudgetSpentError
from methods.parts.learn.crnn.network import Network
from methods.parts.learn.readings import reading_peaks
from methods.parts.learn.simulator import Simulator
from problems.tasks import LearnTask

#: For noisy readings, and for exact ones.
RTOL, EXACT_RTOL = 1e-5, 1e-6
#: Errors below this share of a column's peak are the solver's own.
PERFECT = 2e-5
NUDGE = 1e-3
NUMBERS_PER_BATCH = 4_000_000
#: Noise in proportion to a reading stops shrinking at this share of the column's peak.
FINEST = 1e-3


def rtol_for(task: LearnTask) -> float:
    return EXACT_RTOL if task.is_exact else RTOL


class NetworkMisfit:
    """Of rows x: the task's unknowns, then the network's weights. A batch takes one of `tries`."""

    def __init__(self, task: LearnTask, network: Network, tries: Iterator[int]) -> None:
        self.task, self.network, self.tries = task, network, tries
        self._extended = network.added_to(task, rtol_for(task))
        self._simulate = Simulator(self._extended, rtol_for(task))
        self.low, self.high = np.hstack(
            [task.log_bounds, np.tile(network.bounds, network.shape[0])]
        )
        self._likelihood = likelihood = task.likelihood
        self.count = len(likelihood.measured)
        width = len(task.species) + len(self._extended.system.parameter_names)
        self.rows_per_batch = max(NUMBERS_PER_BATCH // (len(task.times) * width), 1)

        self._column = np.unique(likelihood.column, return_inverse=True)[1]
        self._is_log = np.isin(likelihood.names, list(task.noise_scales))[likelihood.column]
        self._peaks = reading_peaks(task)
        self._weights = 1 / self._peaks

    @property
    def size(self) -> float:
        """The norm of residuals that are as large as the readings' peaks."""
        return float(np.linalg.norm(self._peaks * self._weights))

    def steps(self, x: np.ndarray) -> np.ndarray:
        """A view of the network's part, with a row per step."""
        return x[..., len(self.task.unknowns) :].reshape(*x.shape[:-1], *self.network.shape)

    def cost(self, x: np.ndarray) -> np.ndarray:
        """The negative log-likelihood but for a constant, with the size of the noise fitted."""
        with np.errstate(over="ignore"):
            parts = self._batches(x.reshape(-1, x.shape[-1]))
            variances = np.concatenate(list(map(self._variances, parts))).reshape(x.shape[:-1])
        return self.count / 2 * np.log(np.where(np.isnan(variances), np.inf, variances))

    def slopes(self, x: np.ndarray, is_free: np.ndarray, nudge: float, is_central: bool) -> Slopes:
        residuals, matrix = self.linearised(x, is_free, nudge)
        sigmas, ones = np.sqrt(self._variances(residuals))[:, None], np.ones((len(x), 1))
        norms = np.full(len(x), math.sqrt(self.count)), self.size / sigmas[:, 0]
        return Slopes(matrix / sigmas[:, None], residuals / sigmas, ones, ones, *norms)

    def linearised(
        self, x: np.ndarray, is_free: np.ndarray, nudge: float = NUDGE
    ) -> tuple[np.ndarray, np.ndarray]:
        """The residuals at each row, and their slopes by the entries that are free in any."""
        rows, entries = is_free.nonzero()
        nudges = np.where(x + nudge <= self.high, nudge, -nudge)[is_free, None]
        nudged = x[rows] + nudges * (entries[:, None] == np.arange(x.shape[1]))
        here, there = np.split(self.residuals(np.vstack([x, nudged])), [len(x)])
        free, columns = np.unique(entries, return_inverse=True)
        matrix = np.zeros((len(x), self.count, len(free)))
        matrix[rows, :, columns] = np.nan_to_num((there - here[rows]) / nudges, False, 0, 0, 0)
        return here, matrix

    def variance(self, misfit: float) -> float:
        return math.exp(2 * misfit / self.count)

    def is_perfect(self, misfit: float) -> bool:
        return self.variance(misfit) * self.count < 2 * (PERFECT * self.size) ** 2

    def residuals(self, rows: np.ndarray) -> np.ndarray:
        """NaN where there is no solution."""
        return np.concatenate(list(self._batches(rows)))

    def weigh_by_noise(self, x: np.ndarray) -> np.ndarray:
        """Weighs each reading by its noise about this network, and gives x with the unknowns of
        that noise fitted. Steps would otherwise be added to follow the noisiest readings."""
        if self._likelihood.sigma_varies:
            x = self._with_likeliest_noise(x)
        errors, sigmas = self._likelihood.errors_and_sigmas(*self._run(x))
        if self._likelihood.is_unstated.any():
            sigmas = self._estimated_sigmas(errors)
        if (sigmas > 0).all():
            # Far out, a Laplace cost grows only as the error, and not as its square.
            excess = np.maximum(np.abs(errors) / sigmas * self._likelihood.is_laplace, 1)
            self._weights = 1 / (sigmas * np.sqrt(excess))
        return x

    def _variances(self, residuals: np.ndarray) -> np.ndarray:
        return (np.square(residuals).sum(axis=1) + (PERFECT * self.size) ** 2) / self.count

    def _estimated_sigmas(self, errors: np.ndarray) -> np.ndarray:
        """Noise has a part of its own in each column, and one in proportion to the readings."""
        levels = (errors + self._likelihood.measured) / self._peaks * ~self._is_log
        squares = np.square(errors / self._peaks)

        def variances(logs: np.ndarray) -> np.ndarray:
            return np.exp(logs[self._column]) + np.exp(logs[-1]) * (levels**2 + FINEST**2)

        def negative_log(logs: np.ndarray) -> float:
            return np.sum(np.log(variances(logs)) + squares / variances(logs))

        start = np.full(self._column.max() + 2, np.log(squares.mean() + PERFECT**2))
        bounds = optimize.Bounds(2 * math.log(PERFECT), start + 10)
        logs = optimize.minimize(negative_log, start, bounds=bounds).x
        return np.sqrt(variances(logs)) * self._peaks

    def _with_likeliest_noise(self, x: np.ndarray) -> np.ndarray:
        passive = np.flatnonzero([name in self.task.passive for name in self.task.unknowns])
        x = x.copy()

        def negative_log(values: np.ndarray) -> float:
            x[passive] = values
            return float(np.nan_to_num(self._likelihood.negative_log(*self._run(x)), nan=np.inf))

        if len(passive):
            bounds = optimize.Bounds(self.low[passive], self.high[passive])
            with np.errstate(all="ignore"):
                x[passive] = optimize.minimize(negative_log, x[passive], bounds=bounds).x
        return x

    def _batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        for first in range(0, len(rows), self.rows_per_batch):
            if next(self.tries, None) is None:
                raise BudgetSpentError
            with np.errstate(all="ignore"):
                runs = self._run(rows[first : first + self.rows_per_batch])
                residuals = self._likelihood.errors_and_sigmas(*runs)[0] * self._weights
            yield residuals

    def _run(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._simulate(self._extended.values_at(x))
