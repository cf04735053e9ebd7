"""The solve track from outside: the states on the grid."""

import numpy as np

from harness.tracks.outside.arrays import PREDICTED, SPECIES, Shape
from harness.tracks.outside.exchange import PredictionsExchange
from harness.tracks.track import Arrays, Case, Facts
from methods.contract import Surrogate
from problems.schema.values import Conditions
from problems.tasks import SolveTask


class GivenTrajectory(Surrogate):
    def __init__(self, grid: np.ndarray, states: np.ndarray) -> None:
        super().__init__()
        self.grid, self.states = grid, states

    def predict(self, times: np.ndarray, conditions: Conditions | None = None) -> np.ndarray:
        return self.states[np.searchsorted(self.grid, times)]


class SolveExchange(PredictionsExchange[Case]):
    def arrays(self, case: Case) -> Arrays:
        assert isinstance(case.task, SolveTask)
        hints = {"peak": case.task.peak, "change": case.task.change}
        return super().arrays(case) | hints | {"test_times": case.grid}

    def facts(self, case: Case) -> Facts:
        assert isinstance(case.task, SolveTask)
        return super().facts(case) | {"qss": case.task.qss, "has_hints": case.task.has_hints}

    def shapes(self, case: Case) -> dict[str, Shape]:
        return {PREDICTED: {"test_times": len(case.grid), SPECIES: len(case.task.species)}}

    def looking_up(self, case: Case, given: Arrays) -> Surrogate:
        return GivenTrajectory(case.grid, given[PREDICTED])
