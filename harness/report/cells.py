"""What a table shows, as text, whatever its format."""

import math
from collections import defaultdict
from collections.abc import Sequence

from harness.report.leaderboard import Contest, Row, Spread, Table
from harness.report.verdict import verdict
from harness.scores import Score, Shown, shown_as

SMOKE_WARNING = "Rows with profile=smoke only show that things are wired; they rank nothing."
#: Under a table of several variants.
MOST_VERDICTS = 10
#: Side by side, under a table.
MOST_FITS = 3
CONSTANTS = "Fitted constants, with their standard errors"
#: After a speed-up that is not at equal error.
MARKS = {"more accurate": "\N{DOUBLE DAGGER}", "less accurate": "\N{SECTION SIGN}"}

RANGED, MEDIANS = shown_as(Shown.WITH_RANGE), shown_as(Shown.AS_MEDIAN)
LABELS = ("parameters", "rank", "method", "settings")
COLUMNS = (*LABELS, *(s.name for s in RANGED + MEDIANS), "seconds", "finished", "device", "notes")
#: On the scale of `Score.need`.
NEEDS = {score.name: score.need for score in RANGED + MEDIANS} | {"device": 0, "finished": 10}


def title(table: Table) -> str:
    return f"{table.problem}, track {table.track}"


def caption(table: Table) -> str:
    rows = table.rows
    scores = " or ".join(dict.fromkeys(contest.ranked_by for contest in table.contests))
    if any(row.record.in_sample for row in rows):
        scores += ", in-sample: nothing was kept from the methods for scoring"
    machines = " / ".join(dict.fromkeys(row.record.hardware for row in rows))
    marks = "".join(marks_of(row, score.name) for row in rows for score in MEDIANS)
    ranking = f"Ranked by {scores}."
    return " ".join([*shared_suite(rows), ranking, *explained(marks), f"Hardware: {machines}."])


def shared_suite(rows: Sequence[Row]) -> list[str]:
    """A sentence, if all of them are of one suite."""
    suites = {row.record.suite for row in rows}
    return [f"Suite {suite}." for suite in suites if suite and len(suites) == 1]


def marks_of(row: Row, score: str) -> str:
    return "".join(MARKS[mismatch] for mismatch in row.mismatches(score))


def explained(marks: str) -> list[str]:
    return [
        f"{mark}: not at equal error, as the solver that it ran against is {mismatch}."
        for mismatch, mark in MARKS.items()
        if mark in marks
    ]


def advice(table: Table) -> str:
    if any(row.is_smoke for row in table.rows):
        return SMOKE_WARNING
    return " ".join(
        f"With {c.variant}: {verdict(c).sentence}"
        if table.contests[1:] and c.variant
        else verdict(c).sentence
        for c in table.contests[:MOST_VERDICTS]
    )


def cells(table: Table, columns: Sequence[str] = COLUMNS) -> tuple[list[str], list[list[str]]]:
    """Without the columns that are empty in every row."""
    rows = [_row_cells(contest, row) for contest in table.contests for row in contest.rows]
    header = [name for name in columns if any(row[name] for row in rows)]
    return header, [[row[name] for name in header] for row in rows]


def constants(contest: Contest) -> tuple[list[str], list[list[str]]]:
    """A line per fitted constant, and a column for the median run of each of the first rows."""
    fits = {row.name: row.median_run(contest.ranked_by).constants() for row in contest.rows}
    # Those with errors say most.
    ordered = sorted(fits, key=lambda name: all(math.isnan(e) for _, e in fits[name].values()))
    shown = [name for name in ordered if fits[name]][:MOST_FITS]
    names = list(dict.fromkeys(constant for name in shown for constant in fits[name]))
    return ["name", *shown], [
        [
            unknown,
            *(_estimate(*fits[name][unknown]) if unknown in fits[name] else "" for name in shown),
        ]
        for unknown in names
    ]


def _estimate(value: float, error: float) -> str:
    return f"{value:.5g}" if math.isnan(error) else f"{value:.5g} +/- {error:.2g}"


def spread(contest: Contest, row: Row, score: Score) -> Spread | None:
    """None where the table has no such score, or the row finished without it."""
    is_scored = not row.finished or row.median(score.name) is not None
    if row.is_skipped or score.name not in contest.scores:
        return None
    return row.spread(score.name) if is_scored or score.name == contest.ranked_by else None


def notes(row: Row) -> str:
    found = [f"from an earlier version of the {what}" for what in row.outdated]
    said: dict[str, dict[str, None]] = defaultdict(dict)
    for record in (run.record for run in row.runs):
        status = "" if record.status == "ok" else f"{record.status}: "
        found += [f"{status}{record.reason:.200}"] if record.reason else []
        for name, text in record.notes.items():
            said[name][text] = None
    found += [f"{name}: {' or '.join(texts)}" for name, texts in said.items()]
    return "; ".join(dict.fromkeys(found))


def _row_cells(contest: Contest, row: Row) -> dict[str, str]:
    found = dict.fromkeys(COLUMNS, "")
    for score in RANGED:
        if spread_of_row := spread(contest, row, score):
            median, low, high = map(score.written, spread_of_row)
            has_range = score.name == contest.ranked_by and low != high
            found[score.name] = f"{median} ({low} to {high})" if has_range else str(median)
    for score in MEDIANS:
        if (value := row.median(score.name)) is not None:
            found[score.name] = f"{score.written(value)}{marks_of(row, score.name)}"
    seconds = row.seconds
    return found | {
        "parameters": contest.variant,
        "rank": "baseline" if row.record.is_baseline else str(row.rank or ""),
        "method": row.record.method,
        "settings": row.settings,
        "seconds": "" if seconds is None else written_seconds(seconds),
        "finished": "skipped" if row.is_skipped else f"{len(row.finished)}/{len(row.runs)}",
        "device": "" if row.is_skipped else row.record.device,
        "notes": notes(row),
    }


def written_seconds(value: float) -> str:
    return f"{value:.{min(max(1 - math.floor(math.log10(value or 1)), 0), 4)}f}"
