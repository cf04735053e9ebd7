"""The job of the tracks whose surrogates give trajectories, or steps along them."""

import math
from collections.abc import Callable

import numpy as np

from harness.race.curve import Job
from harness.race.stopwatch import Call, Workload
from problems.answer import Answer
from problems.solvers.settings import SolverSettings
from problems.tasks import typical_sizes

#: Shares of a species' typical size below which a solver's tolerance is absolute.
FLOORS = (1e-2, 1.0, 1e-4, 1e-6)
#: Trajectories in a solver's batch, where each may have switches of its own.
MOST_SEARCHED = 300
#: A solver's error is added up over the sample, with a look at the sum after so many rows.
LOOKS = (4, 12, 28)


class Judge:
    """Gives `nrmse_major` on a sample, whose rows are inputs. States have the species last."""

    def __init__(self, answer: Answer, sample: np.ndarray, true: np.ndarray) -> None:
        self.answer, self.sample = answer, sample
        self.true = true.reshape(len(sample), -1, true.shape[-1])
        #: The rows that were the hardest for the last solver come first.
        self.order = np.arange(len(sample))

    def job(
        self,
        key: str,
        predicted: np.ndarray,
        solver: Callable[[SolverSettings], Call],
        load: Workload,
        first_step: float | None = None,
    ) -> Job:
        """For a surrogate that `predicted` the sample."""
        model = self.answer.model
        if model.system.switches.needed or model.events.search.needed or model.switching_species:
            # A user knows when the doses are, so our search for them must not slow the solver.
            # It keeps what it found for its last batch, and no result.
            load = Workload(load.draw, min(load.largest_batch, MOST_SEARCHED), is_rehearsed=True)
        return Job(
            key=f"{key} {len(self.sample)} {predicted.dtype}",
            model=model,
            solver=solver,
            load=load,
            error_of=self.error_of,
            target=self._error(self._norms(predicted, np.arange(len(self.sample)))),
            sizes=typical_sizes(model, self.answer.peak),
            variants=[(floor, first_step) for floor in FLOORS],
        )

    def error_of(self, solve: Call, limit: float) -> float:
        """Or a lower bound, where the first rows are enough to put it above the limit."""
        norms = np.zeros_like(self.true[:, 0, self.answer.major])
        for rows in filter(len, np.split(self.order, LOOKS)):
            norms[rows] = self._norms(solve(self.sample[rows]), rows)
            if (error := self._error(norms)) > limit:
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
