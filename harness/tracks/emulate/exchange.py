"""The emulate track from outside: trajectories under the test's conditions."""

from collections.abc import Sequence

import numpy as np

from harness.tracks.emulate.case import EmulateCase, Query
from harness.tracks.outside.arrays import PREDICTED, SPECIES, Shape
from harness.tracks.outside.exchange import PredictionsExchange, described
from harness.tracks.track import Arrays, Facts, NotGivenError
from methods.parts.emulator import Emulator
from problems.tasks import EmulateTask


class GivenTrajectories(Emulator):
    def __init__(self, task: EmulateTask, given: Sequence[tuple[Query, np.ndarray]]) -> None:
        super().__init__(task)
        self.given = given

    def predict_many(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        for query, states in self.given:
            if np.array_equal(query.times, times) and np.array_equal(query.values, values):
                return states
        raise NotGivenError


class EmulateExchange(PredictionsExchange[EmulateCase]):
    def arrays(self, case: EmulateCase) -> Arrays:
        task, (test, between, outside, _) = case.task, _queries(case).values()
        arrays = super().arrays(case) | {"times": task.times, "times_between": task.times_between}
        arrays |= {"test_times": test.times, "test_times_between": between.times}
        arrays |= _conditions(task, "test", test.values)
        arrays |= _conditions(task, "outside", outside.values)
        for part, examples in (("train", task.train), ("validation", task.validation)):
            named = {"states": examples.states, "states_between": examples.states_between}
            if examples.close_up:
                named["close_up_times"], named["close_up_states"] = examples.close_up
            arrays |= _conditions(task, part, examples.values)
            arrays |= {f"{part}_{name}": array for name, array in named.items()}
        return arrays

    def facts(self, case: EmulateCase) -> Facts:
        task = case.task
        return super().facts(case) | {"varied": described(task.box), "major": task.listed_major}

    def shapes(self, case: EmulateCase) -> dict[str, Shape]:
        count = len(case.task.species)
        return {
            name: {"trajectories": len(query.values), "times": len(query.times), SPECIES: count}
            for name, query in _queries(case).items()
        }

    def looking_up(self, case: EmulateCase, given: Arrays) -> Emulator:
        queries = _queries(case)
        return GivenTrajectories(case.task, [(queries[name], y) for name, y in given.items()])


def _queries(case: EmulateCase) -> dict[str, Query]:
    return {
        PREDICTED: Query.of(case.answer),
        f"{PREDICTED}_between": Query.of(case.between),
        f"{PREDICTED}_outside": Query.of(case.outside),
        f"{PREDICTED}_validation": Query.of(case.validation),
    }


def _conditions(task: EmulateTask, part: str, values: np.ndarray) -> Arrays:
    initial, parameters = task.starts(task.box.names, values)
    return {f"{part}_values": values, f"{part}_initial": initial, f"{part}_parameters": parameters}
