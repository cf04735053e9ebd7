"""What a track is. Nothing else in the harness asks which track it is on.

No track imports torch, so that commands which only read results start fast.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from harness.race.stopwatch import Stopwatch
from harness.store.record import RaceRecord
from problems.answer import Answer
from problems.data.examples import Mapper
from problems.errors import InputError, located
from problems.problem import Problem
from problems.schema.definition import Definition, TrackName
from problems.schema.values import Conditions
from problems.tasks import Task

if TYPE_CHECKING:
    from methods.contract import Method, Surrogate

Scores = dict[str, float]
#: The content of predictions.npz.
Arrays = dict[str, Any]
#: The part of the data file that is JSON.
Facts = dict[str, Any]


@dataclass(frozen=True)
class CaseRequest:
    """What a case is made from."""

    problem: Problem
    is_smoke: bool = False
    with_auto_qss: bool = False

    def __post_init__(self) -> None:
        if self.is_smoke:
            object.__setattr__(self, "problem", self.problem.for_smoke)


@dataclass(frozen=True, kw_only=True)
class Case:
    """One problem on one track: the task for the method, and what the harness keeps back."""

    track: "Track"
    definition: Definition
    task: Task
    grid: np.ndarray
    answer: Answer
    #: What a surrogate is scored on while it trains. It is asked nothing of the test until then.
    interim: Answer | None = None
    #: Of the numbers that the task takes from a solution or from measurements.
    data_hash: str = ""
    #: None where there is no reference solution, only measurements.
    stiffness: float | None = None
    #: Whether the methods are given all that they are scored on.
    is_in_sample: bool = False
    #: Whether its test is cut down, to show only that things are wired.
    is_abridged: bool = False
    #: What the table says of every run on it, as `Monitor.note` would.
    notes: Mapping[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """Identifies the test in the cache."""
        return f"{self.definition.hash_on(self.track.name)} {hash_of(self.answer.states)}"


@dataclass(frozen=True)
class FinishedFit:
    """A finished fit, to be scored."""

    #: None for a surrogate that was made outside, at a cost that nobody here measured.
    method: "Method | None"
    surrogate: "Surrogate"
    #: A row for each row of the case's answer.
    predicted: np.ndarray
    train_seconds: float
    predict_seconds: float
    stopwatch: Stopwatch
    #: Those of `Track.curves`. A track may add what it finds while it scores.
    arrays: Arrays
    #: A race fills it in.
    race: RaceRecord = field(default_factory=RaceRecord)
    #: So does a flow.
    species_flow_error: Scores = field(default_factory=dict)


class NotFiniteError(ArithmeticError):
    """A prediction that cannot be scored. The run's status is `diverged`."""


class NotGivenError(LookupError):
    """The predictions from outside do not cover what was asked. That score is left out."""


TrackCase = TypeVar("TrackCase", bound=Case)


class Exchange(ABC, Generic[TrackCase]):
    """What a track hands to a model that is made elsewhere, and what it takes back."""

    #: What a run's folder calls the user's file.
    file: ClassVar[str]
    #: Whether the model runs here, and so is timed.
    is_timed: ClassVar[bool] = False

    @abstractmethod
    def arrays(self, case: TrackCase) -> Arrays:
        """The task's numbers, and the inputs of the test. Never anything of the answer's states."""

    @abstractmethod
    def facts(self, case: TrackCase) -> Facts: ...

    def read(self, path: Path) -> bytes:
        """All that is needed to score it again."""
        return path.read_bytes()

    @abstractmethod
    def surrogate(self, case: TrackCase, content: bytes) -> "Surrogate":
        """Raises `InputError` if the file does not fit the case."""

    def stored_surrogate(self, track: "Track", problem: Problem, content: bytes) -> "Surrogate":
        raise InputError(f"it was made outside, and has only the predictions in {self.file}.")


class Track(ABC, Generic[TrackCase]):
    name: ClassVar[TrackName]
    #: Its job, in a line.
    description: ClassVar[str]
    #: A table ranks by the first of these that its runs have.
    ranking: ClassVar[tuple[str, ...]] = ("nrmse_major",)
    #: Why a table that lacks the first gives no verdict, if it gives none.
    too_little_tested: ClassVar[str] = ""
    #: What the score of a case's `interim` is called in a run's history.
    interim_score: ClassVar[str] = "validation_nrmse"
    #: The figures that compare its rows, by their names in `harness.report.comparisons`.
    comparisons: ClassVar[tuple[str, ...]] = ("work-precision",)
    #: Those of what its rows predict, by their names in `harness.report.curves`.
    figures: ClassVar[tuple[str, ...]] = ("trajectories",)
    #: What a surrogate is timed by: one, and several.
    unit: ClassVar[tuple[str, str]] = ("trajectory", "trajectories")
    #: Whether an ordinary solver could do the methods' job, and so is raced against them.
    has_yardstick: ClassVar[bool] = True
    #: Whether a full-size case keeps all cores busy through its `mapper`.
    spreads_its_work: ClassVar[bool] = False

    @abstractmethod
    def exchange(self) -> Exchange[TrackCase]:
        """Import it only here, as its surrogates need torch."""

    @abstractmethod
    def case(self, wanted: CaseRequest, mapper: Mapper = starmap) -> TrackCase: ...

    @abstractmethod
    def stored_task(self, problem: Problem, qss: Sequence[str] = ()) -> Task:
        """Enough to build a surrogate and load its weights, which belong to those QSS species."""

    @abstractmethod
    def validation_case(self, wanted: CaseRequest, mapper: Mapper = starmap) -> Case:
        """For the trials of `tune`. It holds nothing that the runs of `case` are scored on."""

    def rehearsal(self, wanted: CaseRequest) -> TrackCase:
        """For `check`. Any examples are few, and as in a real run not those of `stored_task`."""
        return self.case(wanted)

    def validation_error(
        self, case: Case, surrogate: "Surrogate", keep_alive: Callable[[], None]
    ) -> float:
        """On a `validation_case`: the like of the score that ranks."""
        predicted = self.predictions(surrogate, case.answer)
        require_finite(predicted, case.answer, "the prediction")
        return case.answer.nrmse_major(predicted)

    def declines(self, method: "Method", task: Any) -> str | None:
        """The reason to skip the method on this task, if there is one."""
        if task.events and not method.honours_events:
            return "it cannot follow the jumps in the state that events make"
        return method.declines(task)

    def predictions(self, surrogate: "Surrogate", answer: Answer) -> np.ndarray:
        """A row for each row of the answer."""
        return answer.asked_of(partial(checked_prediction, surrogate, len(answer.model.species)))

    def probe(self, case: TrackCase, surrogate: "Surrogate") -> np.ndarray:
        """A prediction by which `check` tells two surrogates apart."""
        return surrogate.predict(case.grid.copy())

    def scores(self, case: TrackCase, fit: FinishedFit) -> Iterable[Scores]:
        """Those beyond `metrics.scores`. A run keeps each part, should a later one break."""
        return ()

    def unseen_scores(self, case: TrackCase, surrogate: "Surrogate") -> Iterable[Scores]:
        """Those that need nothing of the case's answer, which a file from outside may leave out."""
        return ()

    def curves(self, case: TrackCase, surrogate: "Surrogate", predicted: np.ndarray) -> Arrays:
        """What the figures draw. The first trajectory has the answer's first conditions."""
        return {"times": case.grid, "predicted": predicted, "reference": case.answer.states}

    def trajectories(
        self,
        surrogate: "Surrogate",
        times: np.ndarray,
        each: Mapping[str, Conditions],
        extrapolate: bool,
    ) -> Sequence[np.ndarray]:
        """For `predict`. `each` has the conditions by the place where the user gave them."""
        found = []
        for place, conditions in each.items():
            with located(place):
                surrogate.require_honoured(conditions)
                found.append(surrogate.predict(times, conditions or None))
        return found

    def withheld(
        self, problem: Problem, surrogate: "Surrogate", times: np.ndarray, states: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The surrogate's own values of the parameters that it was not given, or else NaN."""
        return {}


def if_scorable(make: Callable[..., Answer], *arguments: object) -> Answer | None:
    """Where nothing changes in the data, a run goes without its interim scores."""
    try:
        return make(*arguments)
    except InputError:
        return None


def checked_prediction(
    surrogate: "Surrogate", species: int, times: np.ndarray, conditions: Conditions | None
) -> np.ndarray:
    predicted = np.asarray(surrogate.predict(times.copy(), conditions), dtype=np.float64)
    if predicted.shape != (len(times), species):
        raise ValueError(f"predict gave shape {predicted.shape}, not {(len(times), species)}")
    return predicted


def require_finite(predicted: np.ndarray, answer: Answer, what: str) -> None:
    for row, column in np.argwhere(~np.isfinite(predicted))[:1]:
        name, time = answer.names[column], answer.times[row]
        raise NotFiniteError(f"{what} of {name} is not finite at t = {time:.6g}")


def hash_of(*arrays: np.ndarray) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]
