"""Groups runs into rows and rows into tables, and ranks the rows."""

import bisect
import json
import math
import os
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.grouping import grouped
from harness.report.problem_files import ProblemFiles
from harness.store.record import Mismatch, Record, label
from harness.store.run_folders import StoredRun
from harness.tracks.registry import TRACKS, track_order

#: With a larger error a method has failed, and its speed is no merit.
USABLE = 0.1


class Spread(NamedTuple):
    median: float
    low: float
    high: float


class _Terms(NamedTuple):
    """What runs must share to be ranked together."""

    definition: str
    suite: int | None
    yardstick: int | None


@dataclass
class Row:
    """One method with one set of settings, over its seeds."""

    runs: list[StoredRun]
    #: All that sets it apart from the method's defaults.
    settings: str = ""
    #: The same on every problem, and its own within a contest.
    name: str = ""
    rank: int | None = None
    #: What has changed since: the code, or the problem file.
    outdated: list[str] = field(default_factory=list)

    @property
    def record(self) -> Record:
        """For what all of its runs have in common."""
        return self.runs[0].record

    @property
    def finished(self) -> list[StoredRun]:
        return [run for run in self.runs if run.record.status == "ok"]

    @property
    def is_skipped(self) -> bool:
        return all(run.record.status == "skipped" for run in self.runs)

    @property
    def is_smoke(self) -> bool:
        return self.record.profile == "smoke"

    @property
    def numbers(self) -> dict[str, float]:
        """Its settings that are numbers."""
        return {n: v for n, v in self.record.settings.items() if type(v) in (int, float)}

    @property
    def family(self) -> str:
        """The name of a curve, whose rows differ only in numbers."""
        return " ".join(w for w in self.name.split() if w.partition("=")[0] not in self.numbers)

    def spread(self, score: str) -> Spread:
        values = [score_of(run.record, score) for run in self.runs]
        return Spread(statistics.median(values), min(values), max(values))

    @property
    def seconds(self) -> float | None:
        """The median cost of the finished runs."""
        costs = [run.record.seconds for run in self.finished if run.record.seconds is not None]
        return statistics.median(costs) if costs else None

    def median(self, score: str) -> float | None:
        """Over the finished runs that have the score, for one that does not rank."""
        values = [run.record.scores[score] for run in self.finished if score in run.record.scores]
        return statistics.median(values) if values else None

    def mismatches(self, score: str) -> list[Mismatch]:
        """How the solver differed in accuracy, in any run whose speed-up is not at equal error."""
        found = (run.record.race.mismatches.get(score) for run in self.finished)
        return sorted({mismatch for mismatch in found if mismatch})

    def median_run(self, score: str) -> StoredRun:
        return sorted(self.runs, key=lambda run: score_of(run.record, score))[len(self.runs) // 2]


@dataclass
class Contest:
    """The rows that took the very same test, and so can be ranked."""

    variant: str
    ranked_by: str
    #: The names of all that its runs have.
    scores: set[str]
    rows: list[Row]

    @property
    def has_smoke(self) -> bool:
        return any(row.is_smoke for row in self.rows)


@dataclass
class Table:
    problem: str
    track: str
    contests: list[Contest]

    @property
    def rows(self) -> list[Row]:
        return [row for contest in self.contests for row in contest.rows]

    @property
    def species(self) -> int:
        """How many its runs were scored on."""
        return max(len(run.record.species_rmse) for row in self.rows for run in row.runs)


def score_of(record: Record, score: str) -> float:
    """A run that did not finish is infinitely wrong."""
    return record.scores.get(score, math.inf) if record.status == "ok" else math.inf


def current_runs(runs: Iterable[StoredRun]) -> list[StoredRun]:
    """Without the superseded ones. A repeated run is not one more seed.

    Within a folder, the newest run also decides which definition of a problem counts, and which
    code of a method on that problem.
    """
    ordered = sorted(runs, key=lambda run: run.record.created)
    folders = [os.path.dirname(run.folder) for run in ordered]  # noqa: PTH120 (pathlib is slow)
    definitions, codes, latest = {}, {}, {}
    for run, folder in zip(ordered, folders, strict=True):
        r = run.record
        definitions[folder, _origin(r)] = r.problem_hash
        codes[folder, r.problem, r.method, r.is_outside] = r.code_hash
    loaded = {run.record.problem for run in ordered if run.record.problem_hash}
    for run, folder in zip(ordered, folders, strict=True):
        r = run.record
        if not r.problem_hash:  # it lacked its library, and any real run replaces those rows
            is_current = r.problem not in loaded
        else:
            is_current = (
                definitions[folder, _origin(r)] == r.problem_hash
                and codes[folder, r.problem, r.method, r.is_outside] == r.code_hash
            )
        if is_current:
            latest[r.problem, _terms(r), _setup(r), r.code_hash, r.seed] = run
    return sorted(latest.values(), key=lambda run: _reading_order(run.record))


def make_tables(
    runs: Sequence[StoredRun], code_now: Mapping[str, str] | None = None
) -> list[Table]:
    """`code_now` has the hashes of the methods that are at hand."""
    by_table = grouped(runs, lambda run: (run.record.problem, run.record.track))
    tables = [Table(*names, _contests(found)) for names, found in by_table.items()]
    records = sorted((run.record for run in runs), key=lambda record: record.created)
    newest = {r.method: r.code_hash for r in records if r.code_hash and not r.is_outside}
    newest |= code_now or {}
    files = ProblemFiles(runs)
    for row in (row for table in tables for row in table.rows if not row.is_skipped):
        if not row.record.is_outside and row.record.code_hash != newest.get(row.record.method):
            row.outdated.append("code")
        if not files.still_define(row.runs[0]):
            row.outdated.append("problem file")
    return tables


def _setup(record: Record) -> tuple[str, ...]:
    settings = json.dumps(record.settings, sort_keys=True)
    effort = f"{record.max_seconds} {record.tuning_trials} {record.is_outside}"
    return record.method, record.profile, settings, effort, record.device, record.hardware


def _origin(record: Record) -> tuple[object, ...]:
    """How the user named the problem."""
    source = os.path.normpath(record.source)
    return record.problem, source, record.track, *sorted(record.changes.items())


def _reading_order(record: Record) -> tuple[object, ...]:
    changes = sorted(record.changes.items())
    return record.problem, track_order(record.track), changes, _setup(record), record.seed


def _terms(record: Record) -> _Terms:
    yardstick = record.yardstick if TRACKS[record.track].has_yardstick else None
    return _Terms(record.problem_hash, record.suite, yardstick)


def _contests(runs: Sequence[StoredRun]) -> list[Contest]:
    """Those that `--param` does not tell apart name the terms in which they differ."""
    by_terms = grouped(runs, lambda run: _terms(run.record))
    labels = {terms: label(found[0].record.changes) for terms, found in by_terms.items()}
    contests = []
    for terms, found in by_terms.items():
        twins = [other for other in by_terms if labels[other] == labels[terms]]
        marks = (
            f"{name}={str(value).lower():.6}"
            for name, value in terms._asdict().items()
            if any(getattr(twin, name) != value for twin in twins)
        )
        contests.append(_contest(_joined(labels[terms], *marks), found))
    return contests


def _contest(variant: str, runs: list[StoredRun]) -> Contest:
    *preferred, usual = TRACKS[runs[0].record.track].ranking
    scores = {usual, *(name for run in runs for name in run.record.scores)}
    score = next((name for name in preferred if name in scores), usual)
    by_row = grouped(runs, lambda run: (_setup(run.record), run.record.code_hash))
    rows = [Row(row_runs) for row_runs in by_row.values()]
    _label(rows)
    rows.sort(key=lambda row: (row.is_skipped, row.spread(score).median))
    ranked = [row for row in rows if not (row.is_skipped or row.record.is_baseline)]
    highs = sorted(row.spread(score).high for row in ranked)
    for row in ranked:
        row.rank = 1 + bisect.bisect_left(highs, row.spread(score).median)
    return Contest(variant, score, scores, rows)


def _label(rows: list[Row]) -> None:
    for row in rows:
        record, trials = row.record, row.record.tuning_trials
        profile = "" if record.profile == "standard" else f"profile={record.profile}"
        chosen = max((run.record.settings_label for run in row.runs), key=len)
        budget = label({"max-seconds": record.max_seconds}) if record.max_seconds else ""
        origin = f"tuned ({trials} trials)" if trials else "outside" * record.is_outside
        row.settings = _joined(origin, profile, budget, chosen)
        if trials:  # its settings differ from problem to problem
            row.name = _joined(record.method, "(tuned)", profile, budget)
        else:
            row.name = _joined(record.method, origin and f"({origin})", profile, budget, chosen)
    # Rows that would look alike say what sets them apart.
    for twins in grouped(rows, lambda row: row.name).values():
        if len({row.settings for row in twins}) > 1:
            for row in twins:
                row.name = _joined(row.record.method, row.settings)
    for twins in grouped(rows, lambda row: row.name).values():
        for name, width in (("device", None), ("hardware", None), ("code_hash", 6)):
            if len({getattr(row.record, name) for row in twins}) > 1:
                for row in twins:
                    mark = f"{name}={getattr(row.record, name)[:width]}"
                    row.settings, row.name = _joined(row.settings, mark), _joined(row.name, mark)


def _joined(*words: str) -> str:
    return " ".join(filter(None, words))
