"""What the exchanges of the tracks share."""

import hashlib
import json
from abc import abstractmethod

import numpy as np
from scipy.optimize import linear_sum_assignment

from harness.tracks.outside.arrays import CASE, SPECIES, PredictionsFile, Shape
from harness.tracks.outside.formulas import FormulaWriter
from harness.tracks.track import Arrays, Exchange, Facts, TrackCase
from methods.contract import Surrogate
from problems.answer import Answer
from problems.box import Box
from problems.errors import InputError
from problems.kinetics.reactor import Reactor
from problems.kinetics.system import Model

#: The name of the facts in the data file.
ABOUT = "about"

#: Columns are taken for mixed up if the error is above this, and so many times less in another
#: order. That is sought on about so many rows, and among at most so many species.
SUSPECT_ERROR, SUSPECT_GAIN, SUSPECT_ROWS, SUSPECT_SPECIES = 0.3, 10, 500, 300


def model_arrays(model: Model) -> Arrays:
    return {
        "initial": model.initial,
        "parameters": model.system.parameter_values,
        "conservation_laws": model.system.conservation_laws,
    }


def model_facts(model: Model) -> Facts:
    system = model.system
    return {
        "species": model.species,
        "parameters": system.parameter_names,
        "t_start": model.t_start,
        "t_end": model.t_end,
        "max_step": model.max_step,
        "switch_times": model.switches_until(model.t_end).tolist(),
        "fixed": model.fixed,
        "signed": model.signed,
        "temperature": model.temperature,
        "rates": FormulaWriter(system).rates(),
        "events": _events(model),
        "gas": system.gas.model_dump() if isinstance(system, Reactor) else None,
    }


class PredictionsExchange(Exchange[TrackCase]):
    """It takes back arrays, which a surrogate then looks up."""

    file = "submitted.npz"

    @abstractmethod
    def shapes(self, case: TrackCase) -> dict[str, Shape]:
        """Of the arrays that a file may hold. Where there are species, they come last."""

    @abstractmethod
    def looking_up(self, case: TrackCase, given: Arrays) -> Surrogate:
        """It raises `NotGivenError` for what the arrays do not hold."""

    def ranked_answer(self, case: TrackCase) -> Answer:
        return case.answer

    def facts(self, case: TrackCase) -> Facts:
        return model_facts(case.task)

    def arrays(self, case: TrackCase) -> Arrays:
        return {CASE: np.int64(self._checksum(case))} | model_arrays(case.task)

    def surrogate(self, case: TrackCase, content: bytes) -> Surrogate:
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
            given |= {n: array[..., columns] for n, array in given.items() if SPECIES in shapes[n]}
        surrogate = self.looking_up(case, given)
        if SPECIES not in file:
            answer = self.ranked_answer(case)
            _require_our_order(answer, case.track.predictions(surrogate, answer))
        return surrogate

    def _checksum(self, case: TrackCase) -> int:
        """Of 24 bits, which survive in single precision."""
        parts = [case.track.name, case.definition.hash_on(case.track.name), self.shapes(case)]
        return int(hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:6], 16)


def described(box: Box) -> list[Facts]:
    ranges = zip(box.names, box.low, box.high, box.is_log.tolist(), strict=True)
    return [dict(zip(("name", "low", "high", "is_log"), fields, strict=True)) for fields in ranges]


def _events(model: Model) -> list[Facts]:
    writer, found = FormulaWriter(model.system), []
    for event in model.events:
        formulas = {f"at{index}": time for index, time in enumerate(event.times)}
        formulas |= {} if event.trigger is None else {"when": event.trigger}
        formulas |= {f"new_{writer.name_of(n)}": value for n, value in event.values.items()}
        options = ("also_at_start", "values_when_triggered", "persistent")
        found.append(
            {"formulas": writer.written(formulas)} | {n: getattr(event, n) for n in options}
        )
    return found


def _require_our_order(answer: Answer, predicted: np.ndarray) -> None:
    species = answer.model.species
    count, error = len(species), answer.nrmse_major(predicted)
    if count > SUSPECT_SPECIES or not SUSPECT_ERROR < error < np.inf:
        return
    rows = np.random.default_rng(0).permutation(len(predicted))[:SUSPECT_ROWS]
    given, true = predicted[rows, :count], answer.states[rows, :count]
    distances = np.array([np.nansum(np.abs(given - column[:, None]), axis=0) for column in true.T])
    columns = linear_sum_assignment(distances.clip(max=1e300))[1]
    reordered = np.hstack([predicted[:, columns], predicted[:, count:]])
    if SUSPECT_GAIN * answer.nrmse_major(reordered) < error:
        raise InputError(
            f"its species seem to be in another order than {', '.join(species):.200}. Reorder "
            f"them, or name its columns in an array '{SPECIES}'."
        )
