"""What a track hands to a model that is made elsewhere, and what it takes back."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Generic

import numpy as np
from scipy.optimize import linear_sum_assignment

from harness.tracks.outside.arrays import CASE, SPECIES, PredictionsFile, Shape
from harness.tracks.outside.formulas import Symbols
from harness.tracks.track import Arrays, OwnCase, Scores
from methods.contract import Surrogate
from problems.answer import Answer
from problems.box import Box
from problems.errors import InputError
from problems.kinetics.reactor import Reactor
from problems.kinetics.system import Model
from problems.problem import Problem

#: The part of the data file that is JSON, and its name there.
Facts = dict[str, Any]
ABOUT = "about"

#: Columns are taken for mixed up if the error is above this, and so many times less in another
#: order. That is sought on about so many rows, and among at most so many species.
SUSPECT_ERROR, SUSPECT_GAIN, SUSPECT_ROWS, SUSPECT_SPECIES = 0.3, 10, 500, 300


class Exchange(ABC, Generic[OwnCase]):
    #: What a run's folder calls the user's file.
    file: ClassVar[str]
    #: Whether the model runs here, and so is timed.
    is_timed: ClassVar[bool] = False

    def arrays(self, case: OwnCase) -> Arrays:
        """The task's numbers, and the inputs of the test. Never anything of the answer's states."""
        task = case.task
        return {
            "initial": task.initial,
            "parameters": task.system.parameter_values,
            "conservation_laws": task.system.conservation_laws,
        }

    def facts(self, case: OwnCase) -> Facts:
        task, system = case.task, case.task.system
        return {
            "species": task.species,
            "parameters": system.parameter_names,
            "t_start": task.t_start,
            "t_end": task.t_end,
            "max_step": task.max_step,
            "switch_times": task.switches_until(task.t_end).tolist(),
            "fixed": task.fixed,
            "signed": task.signed,
            "temperature": task.temperature,
            "rates": Symbols(system).rates(),
            "events": _events(task),
            "gas": system.gas.model_dump() if isinstance(system, Reactor) else None,
        }

    def read(self, path: Path) -> bytes:
        """All that is needed to score it again."""
        return path.read_bytes()

    @abstractmethod
    def surrogate(self, case: OwnCase, content: bytes) -> Surrogate:
        """Raises `InputError` if the file does not fit the case."""

    def stored_surrogate(self, problem: Problem, content: bytes) -> Surrogate:
        raise InputError(f"it was made outside, and has only the predictions in {self.file}.")

    def ranking_scores(self, case: OwnCase, surrogate: Surrogate) -> Iterable[Scores]:
        """Where the file need not cover the case's answer, and does not."""
        raise NotImplementedError


class PredictionsExchange(Exchange[OwnCase]):
    """It takes back arrays, which a surrogate then looks up."""

    file = "submitted.npz"

    @abstractmethod
    def shapes(self, case: OwnCase) -> dict[str, Shape]:
        """Of the arrays that a file may hold. Where there are species, they come last."""

    @abstractmethod
    def looking_up(self, case: OwnCase, given: Arrays) -> Surrogate:
        """It raises `NotGivenError` for what the arrays do not hold."""

    def ranked_answer(self, case: OwnCase) -> Answer:
        return case.answer

    def arrays(self, case: OwnCase) -> Arrays:
        return {CASE: np.int64(self._checksum(case))} | super().arrays(case)

    def surrogate(self, case: OwnCase, content: bytes) -> Surrogate:
        file, shapes = PredictionsFile(content), self.shapes(case)
        is_other = CASE in file and file.numbers(CASE, {}) != self._checksum(case)
        if is_other:
            raise InputError(
                f"its '{CASE}' is that of other data. Give `score` the same problem, --track, "
                "--param, --t-end and --profile as `data`."
            )
        file.require_names([CASE, SPECIES, *shapes], ignored=[ABOUT, *self.arrays(case)])
        given = {name: file.numbers(name, shape) for name, shape in shapes.items() if name in file}
        if SPECIES in file:
            columns = file.columns(case.task.species)
            given |= {n: own[..., columns] for n, own in given.items() if SPECIES in shapes[n]}
        surrogate = self.looking_up(case, given)
        if SPECIES not in file:
            answer = self.ranked_answer(case)
            _require_our_order(answer, case.track.predictions(surrogate, answer))
        return surrogate

    def _checksum(self, case: OwnCase) -> int:
        """Of 24 bits, which survive in single precision."""
        parts = [case.track.name, case.definition.hash_on(case.track.name), self.shapes(case)]  # type: ignore[arg-type]
        return int(hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:6], 16)


def described(box: Box) -> list[Facts]:
    ranges = zip(box.names, box.low, box.high, box.is_log.tolist(), strict=True)
    return [dict(zip(("name", "low", "high", "is_log"), own, strict=True)) for own in ranges]


def _events(model: Model) -> list[Facts]:
    symbols, found = Symbols(model.system), []
    for event in model.events:
        formulas = {f"at{index}": time for index, time in enumerate(event.times)}
        formulas |= {} if event.trigger is None else {"when": event.trigger}
        formulas |= {f"new_{symbols.name_of(n)}": value for n, value in event.values.items()}
        options = ("also_at_start", "values_when_triggered", "persistent")
        found.append(
            {"formulas": symbols.written(formulas)} | {n: getattr(event, n) for n in options}
        )
    return found


def _require_our_order(answer: Answer, predicted: np.ndarray) -> None:
    species = answer.model.species
    count, error = len(species), answer.nrmse_major(predicted)
    if count > SUSPECT_SPECIES or not SUSPECT_ERROR < error < np.inf:
        return
    rows = np.random.default_rng(0).permutation(len(predicted))[:SUSPECT_ROWS]
    own, true = predicted[rows, :count], answer.states[rows, :count]
    distances = np.array([np.nansum(np.abs(own - column[:, None]), axis=0) for column in true.T])
    columns = linear_sum_assignment(distances.clip(max=1e300))[1]
    reordered = np.hstack([predicted[:, columns], predicted[:, count:]])
    if SUSPECT_GAIN * answer.nrmse_major(reordered) < error:
        raise InputError(
            f"its species seem to be in another order than {', '.join(species):.200}. Reorder "
            f"them, or name its columns in an array '{SPECIES}'."
        )
