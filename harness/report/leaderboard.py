"""Groups runs into rows and rows into tables, and ranks the rows."""

import bisect
import json
import math
import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from harness.record import Record, label
from harness.report.problem_files import ProblemFiles
from harness.store import StoredRun
from harness.tracks.registry import TRACKS, track_order

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


class Spread(NamedTuple):
    median: float
    low: float
    high: float


@dataclass
class Row:
    """One method with one set of settings, over its seeds."""

    runs: list[StoredRun]
    settings: str = ""
    rank: int | None = None
    #: What has changed since: the code, or the problem file.
    outdated: list[str] = field(default_factory=list)

    @property
    def record(self) -> Record:
        """For what all of its runs have in common."""
        return self.runs[0].record

    @property
    def name(self) -> str:
        return f"{self.record.method} {self.settings}".strip()

    @property
    def finished(self) -> list[StoredRun]:
        return [run for run in self.runs if run.record.status == "ok"]

    @property
    def is_skipped(self) -> bool:
        return all(run.record.status == "skipped" for run in self.runs)

    def spread(self, score: str) -> Spread:
        values = [score_of(run.record, score) for run in self.runs]
        return Spread(statistics.median(values), min(values), max(values))

    @property
    def seconds(self) -> float | None:
        """The median cost of the finished runs."""
        costs = [run.record.seconds or 0 for run in self.finished]
        return statistics.median(costs) if costs else None

    def median(self, score: str) -> float | None:
        """Over the finished runs that have the score, for one that does not rank."""
        values = [run.record.scores[score] for run in self.finished if score in run.record.scores]
        return statistics.median(values) if values else None

    def median_run(self, score: str) -> StoredRun:
        return sorted(self.runs, key=lambda run: score_of(run.record, score))[len(self.runs) // 2]


@dataclass
class Contest:
    """The rows that solved the very same problem, and so can be ranked."""

    variant: str
    ranked_by: str
    #: The names of all that its runs have.
    scores: set[str]
    rows: list[Row]


@dataclass
class Table:
    problem: str
    track: str
    contests: list[Contest]

    @property
    def rows(self) -> list[Row]:
        return [row for contest in self.contests for row in contest.rows]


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
        codes[folder, r.problem, r.method] = r.code_hash
    loaded = {run.record.problem for run in ordered if run.record.problem_hash}
    for run, folder in zip(ordered, folders, strict=True):
        r = run.record
        if not r.problem_hash:  # it lacked its library, and any real run replaces those rows
            is_current = r.problem not in loaded
        else:
            is_current = (
                definitions[folder, _origin(r)] == r.problem_hash
                and codes[folder, r.problem, r.method] == r.code_hash
            )
        if is_current:
            latest[r.problem, r.problem_hash, _setup(r), r.code_hash, r.seed] = run
    return sorted(latest.values(), key=lambda run: _reading_order(run.record))


def make_tables(
    runs: Sequence[StoredRun], code_now: Mapping[str, str] | None = None
) -> list[Table]:
    """`code_now` has the hashes of the methods that are at hand."""
    tables = []
    by_table = grouped(runs, lambda run: (run.record.problem, run.record.track))
    for (problem, track), own in by_table.items():
        variants = grouped(own, lambda run: run.record.problem_hash)
        labels = {key: label(found[0].record.changes) for key, found in variants.items()}
        uses, contests = Counter(labels.values()), []
        for key, found in variants.items():
            is_ambiguous = uses[labels[key]] > 1
            variant = f"{labels[key]} definition={key[:6]}".strip() if is_ambiguous else labels[key]
            contests.append(_contest(variant, found))
        tables.append(Table(problem, track, contests))
    records = sorted((run.record for run in runs), key=lambda record: record.created)
    newest = {r.method: r.code_hash for r in records if r.code_hash} | dict(code_now or {})
    files = ProblemFiles(runs)
    for row in (row for table in tables for row in table.rows if not row.is_skipped):
        if row.record.code_hash != newest.get(row.record.method):
            row.outdated.append("code")
        if not files.still_define(row.runs[0]):
            row.outdated.append("problem file")
    return tables


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _setup(record: Record) -> tuple[str, ...]:
    settings = json.dumps(record.settings, sort_keys=True)
    budget = str(record.max_seconds)
    return record.method, record.profile, settings, budget, record.device, record.hardware


def _origin(record: Record) -> tuple[object, ...]:
    """How the user named the problem."""
    source = os.path.normpath(record.source)
    return record.problem, source, record.track, *sorted(record.changes.items())


def _reading_order(record: Record) -> tuple[object, ...]:
    changes = sorted(record.changes.items())
    return record.problem, track_order(record.track), changes, _setup(record), record.seed


def _contest(variant: str, runs: list[StoredRun]) -> Contest:
    *preferred, usual = TRACKS[runs[0].record.track].ranking
    scores = {usual, *(name for run in runs for name in run.record.scores)}
    score = next((name for name in preferred if name in scores), usual)
    by_row = grouped(runs, lambda run: (_setup(run.record), run.record.code_hash))
    rows = [Row(own) for own in by_row.values()]
    _label(rows)
    rows.sort(key=lambda row: (row.is_skipped, row.spread(score).median))
    ranked = [row for row in rows if not (row.is_skipped or row.record.is_baseline)]
    highs = sorted(row.spread(score).high for row in ranked)
    for row in ranked:
        row.rank = 1 + bisect.bisect_left(highs, row.spread(score).median)
    return Contest(variant, score, scores, rows)


def _label(rows: list[Row]) -> None:
    for row in rows:
        profile = "" if row.record.profile == "standard" else f"profile={row.record.profile}"
        chosen = max((run.record.settings_label for run in row.runs), key=len)
        budget = label({"max-seconds": row.record.max_seconds}) if row.record.max_seconds else ""
        row.settings = " ".join(filter(None, [profile, budget, chosen]))
    # Rows that would look alike say what sets them apart.
    for twins in grouped(rows, lambda row: row.name).values():
        for name, width in (("device", None), ("hardware", None), ("code_hash", 6)):
            if len({getattr(row.record, name) for row in twins}) > 1:
                for row in twins:
                    value = getattr(row.record, name)[:width]
                    row.settings = f"{row.settings} {name}={value}".strip()
