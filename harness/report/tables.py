"""The leaderboard for the terminal, as Markdown and as CSV."""

import math
from collections.abc import Sequence
from pathlib import Path

from harness.record import label
from harness.report.leaderboard import Contest, Row, Spread, Table
from harness.report.text import markdown_table, markdown_text, print_table
from harness.store import StoredRun

SCORES = ("nrmse_unseen", "nrmse_major", "nrmse_all", "rmse")
MORE_SCORES = (
    "relative_l2",
    "log10_error",
    "conservation_error",
    "most_negative",
    "qss_floor",
    "sum_of_squares",
)
COSTS = ("seconds", "train_seconds", "predict_seconds", "cpu_seconds", "threads", "parameter_count")
SETUP = (
    "peak_memory_mb",
    "stiffness",
    "device",
    "hardware",
    "profile",
    "problem_hash",
    "code_hash",
)
#: The columns to leave out, in this order, where a terminal is too narrow.
LEAST_NEEDED = ("device", "rmse", "nrmse_all", "qss_floor", "finished")
SMOKE_WARNING = "Rows with profile=smoke only show that things are wired; they rank nothing."
PREAMBLE = """# Leaderboard

Scores are medians over seeds, with the range in brackets; a run that did not finish counts as
infinitely wrong. A row's rank is 1 plus the number of rows whose whole range is better.
`seconds` is the median wall-clock for training plus prediction.
"""


def print_tables(tables: Sequence[Table]) -> None:
    """For a narrow terminal: a table per variant, with the notes below it."""
    for table in tables:
        for contest in table.contests:
            part = Table(table.problem, table.track, [contest])
            header, cells = _cells(part, leave_out=("parameters", "notes"))
            title = ", ".join(filter(None, [_title(table), contest.variant]))
            notes = [f"{row.name}: {_notes(row)}" for row in contest.rows if _notes(row)]
            caption = "\n".join([*notes, _caption(part)])
            print_table(title, header, cells, caption, spare=LEAST_NEEDED)


def markdown(tables: Sequence[Table]) -> str:
    sections = [
        f"## {markdown_text(_title(table))}\n\n{markdown_table(*_cells(table))}\n"
        f"{markdown_text(_caption(table))}\n"
        for table in tables
    ]
    return "\n".join([PREAMBLE, *sections])


def leaderboard_rows(tables: Sequence[Table]) -> tuple[list[str], list[list[object]]]:
    header = ["problem", "track", "parameters", "rank", "method", "settings", "ranked_by"]
    header += [f"{score}{end}" for score in SCORES for end in ("", "_min", "_max")]
    header += ["qss_floor", "seconds", "finished", "runs", "device", "hardware", "notes"]
    lines = []
    for table in tables:
        for contest in table.contests:
            for row in contest.rows:
                record = row.record
                line: list[object] = [table.problem, table.track, contest.variant, row.rank]
                line += [record.method, row.settings, contest.ranked_by]
                for score in SCORES:
                    line += row.spread(score) if _has(contest, row, score) else [None] * 3
                line += [_floor(row), row.seconds, len(row.finished), len(row.runs)]
                lines.append([*line, record.device, record.hardware, _notes(row)])
    return header, lines


def run_rows(
    runs: Sequence[StoredRun], relative_to: Path | None
) -> tuple[list[str], list[list[object]]]:
    species = list(dict.fromkeys(name for run in runs for name in run.record.species_rmse))
    header = ["run", "problem", "parameters", "track", "method", "settings", "seed", "status"]
    header += ["reason", "notes", *SCORES, *MORE_SCORES, *COSTS, *SETUP]
    lines: list[list[object]] = []
    for run in runs:
        record, folder = run.record, run.folder
        if relative_to:
            inside = folder.is_relative_to(relative_to)
            folder = folder.relative_to(relative_to) if inside else folder.resolve()
        lines.append(
            [
                *(folder.as_posix(), record.problem, label(record.changes), record.track),
                *(record.method, record.settings_label, record.seed, record.status, record.reason),
                "; ".join(f"{name}: {text}" for name, text in record.notes.items()),
                *(record.scores.get(score) for score in SCORES + MORE_SCORES),
                *(getattr(record, name) for name in COSTS + SETUP),
                *(record.species_rmse.get(name) for name in species),
            ]
        )
    return [*header, *(f"rmse_{name}" for name in species)], lines


def _title(table: Table) -> str:
    return f"{table.problem}, track {table.track}"


def _caption(table: Table) -> str:
    scores = " or ".join(dict.fromkeys(contest.ranked_by for contest in table.contests))
    machines = " / ".join(dict.fromkeys(row.record.hardware for row in table.rows))
    if any(row.record.in_sample for row in table.rows):
        scores += ", in-sample: nothing was kept from the methods for scoring"
    caption = f"Ranked by {scores}. Hardware: {machines}."
    is_smoke = any(row.record.profile == "smoke" for row in table.rows)
    return f"{caption} {SMOKE_WARNING}" if is_smoke else caption


def _cells(table: Table, leave_out: Sequence[str] = ()) -> tuple[list[str], list[list[str]]]:
    """Without the columns that are empty in every row."""
    rows = [_row_cells(contest, row) for contest in table.contests for row in contest.rows]
    header = [name for name in rows[0] if name not in leave_out and any(row[name] for row in rows)]
    return header, [[row[name] for name in header] for row in rows]


def _row_cells(contest: Contest, row: Row) -> dict[str, str]:
    scores = {
        score: _figure(row.spread(score), with_range=score == contest.ranked_by)
        if _has(contest, row, score)
        else ""
        for score in SCORES
    }
    return {
        "parameters": contest.variant,
        "rank": str(row.rank or ""),
        "method": row.record.method,
        "settings": row.settings,
        **scores,
        "qss_floor": "" if (floor := _floor(row)) is None else f"{floor:.1e}",
        "seconds": "" if row.seconds is None else _seconds(row.seconds),
        "finished": "skipped" if row.is_skipped else f"{len(row.finished)}/{len(row.runs)}",
        "device": "" if row.is_skipped else row.record.device,
        "notes": _notes(row),
    }


def _floor(row: Row) -> float | None:
    return next(
        (r.record.scores["qss_floor"] for r in row.runs if "qss_floor" in r.record.scores), None
    )


def _has(contest: Contest, row: Row, score: str) -> bool:
    return not row.is_skipped and score in (contest.ranked_by, *SCORES[1:])


def _figure(spread: Spread, with_range: bool) -> str:
    median, low, high = (f"{value:.1e}" for value in spread)
    return f"{median} ({low} to {high})" if with_range and low != high else median


def _seconds(value: float) -> str:
    return f"{value:.{min(max(1 - math.floor(math.log10(value or 1)), 0), 4)}f}"


def _notes(row: Row) -> str:
    notes = []
    for run in row.runs:
        record = run.record
        status = "" if record.status == "ok" else f"{record.status}: "
        notes += [f"{status}{record.reason:.200}"] if record.reason else []
        notes += [f"{name}: {text}" for name, text in record.notes.items()]
    return "; ".join(dict.fromkeys(notes))
