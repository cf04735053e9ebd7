"""One method's search on one problem: its trials, which are next, and its files."""

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from harness.outputs import Kind, replace_file, starts_with
from harness.runs.plan import Entry, Tuned
from harness.runs.tuning.space import RANDOM_TRIALS, Settings, Space
from harness.store import run_folders
from harness.store.record import Status, label
from harness.text import csv_text
from problems.errors import InputError

#: Trial n, counted from 0, has this seed plus n. Final runs have lower ones.
FIRST_SEED = 100
MOST_TRIALS = 10_000
#: A round has at least so many trials, and later this share of those before it.
SMALLEST_ROUND, ROUND_SHARE = 4, 0.25


@dataclass(frozen=True)
class SearchBudget:
    """Of each search. One of the two is given."""

    trials: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if (self.trials is None) == (self.seconds is None):
            raise InputError("give each method's budget: either --trials N or --seconds S.")
        if self.trials is not None and self.trials not in range(1, MOST_TRIALS + 1):
            raise InputError(f"--trials must be a whole number from 1 to {MOST_TRIALS:,}.")
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise InputError("--seconds must be a finite number above 0.")


class Trial(BaseModel):
    """One that has finished."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    settings: Settings
    status: Status
    reason: str = ""
    validation_error: float = math.inf
    #: Wall-clock, from the start of its process to the end.
    seconds: float = 0.0


@dataclass(frozen=True)
class Proposal:
    """A trial that is wanted."""

    number: int
    settings: Settings
    max_seconds: float | None


TRIALS = TypeAdapter(dict[int, Trial])
STATE = Kind("the state of a search", starts_with(rb'{\s*"\d+":'))


class Search:
    """It goes in rounds. A round's settings follow from the rounds before it, and its size from
    their sizes, so neither --jobs nor an interruption nor the budget changes what is tried."""

    def __init__(self, defaults: Entry, budget: SearchBudget, results: Path) -> None:
        self.defaults, self.budget = defaults, budget
        self.space = Space(defaults.method, defaults.chosen)
        key = hashlib.sha256(f"{defaults.setup_key} {self.space.ranges}".encode()).hexdigest()[:12]
        name = "_".join(
            [*map(run_folders.slug, (defaults.problem.name, defaults.method.name)), key]
        )
        self.sheet = results / "tuning" / f"{name}.csv"
        self._file = self.sheet.with_suffix(".json")
        #: By number. It may have gaps, and go beyond the budget.
        self.finished = self._stored()
        self._rounds: dict[range, list[Settings]] = {}

    @property
    def counted(self) -> list[Trial]:
        """From the first on, as far as the budget goes."""
        trials, left = list[Trial](), self.budget.seconds or math.inf
        for number in range(self.budget.trials or MOST_TRIALS):
            if number not in self.finished or left <= 0:
                break
            trials.append(self.finished[number])
            left -= trials[-1].seconds
        return trials

    def next_trials(self, jobs: int) -> list[Proposal]:
        """Those that can run side by side; none once the budget is spent."""
        counted, cap = self.counted, self.defaults.max_seconds
        numbers = _round_of(len(counted))
        last = min(numbers.stop, self.budget.trials or MOST_TRIALS)
        wanted = [number for number in range(len(counted), last) if number not in self.finished]
        if self.budget.seconds:
            if (left := self.budget.seconds - sum(trial.seconds for trial in counted)) <= 0:
                return []
            longest = max((trial.seconds for trial in counted), default=0) or left
            wanted = wanted[: max(min(jobs, int(left // longest)), 1)]
            cap = min(cap or math.inf, left / max(len(wanted), 1))
        if wanted and numbers not in self._rounds:
            scored = [(t.settings, t.validation_error) for t in counted[: numbers.start]]
            self._rounds[numbers] = self.space.proposals(scored, len(numbers))
        return [Proposal(n, self._rounds[numbers][n - numbers.start], cap) for n in wanted]

    def entry(self, proposal: Proposal) -> Entry:
        return replace(
            self.defaults,
            method=self.space.method_with(proposal.settings),
            chosen=(*self.defaults.chosen, *proposal.settings),
            seed=FIRST_SEED + proposal.number,
            max_seconds=proposal.max_seconds,
        )

    def keep(self, number: int, trial: Trial) -> None:
        self.finished[number] = trial
        replace_file(self._file, TRIALS.dump_json(self.finished, indent=1), STATE)
        header = ["trial", "seed", "status", "validation_error", "seconds", "reason"]
        rows = [
            [n + 1, FIRST_SEED + n, done.status, done.validation_error, done.seconds, done.reason]
            + [_cell(done.settings[name]) for name in self.space.ranges]
            for n, done in sorted(self.finished.items())
        ]
        replace_file(
            self.sheet,
            csv_text([*header, *self.space.ranges], rows).encode(),
            run_folders.TRIALS_KIND,
        )

    def result(self) -> Tuned:
        """Of equally good trials the first wins, which may be the defaults."""
        trials = self.counted
        best = min(trials, key=lambda trial: trial.validation_error)
        seconds = round(sum(trial.seconds for trial in trials), 3)
        return Tuned(best.settings, best.validation_error, len(trials), seconds)

    def _stored(self) -> dict[int, Trial]:
        try:
            return TRIALS.validate_json(self._file.read_bytes()) if self._file.exists() else {}
        except (OSError, ValidationError):
            raise InputError(f"{self._file} is damaged; delete it to search anew.") from None


def _round_of(number: int) -> range:
    start, stop = 0, RANDOM_TRIALS
    while stop <= number:
        start, stop = stop, stop + max(SMALLEST_ROUND, int(ROUND_SHARE * stop))
    return range(start, stop)


def _cell(value: object) -> object:
    return value if type(value) in (int, float) else label({"": value})[1:]
