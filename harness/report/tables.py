"""The leaderboard for the terminal, and as Markdown, LaTeX and CSV."""

from collections.abc import Sequence
from pathlib import Path

from harness.record import Record, label
from harness.report.cells import (
    COLUMNS,
    EXTRAS,
    SCORES,
    break_even,
    caption,
    cells,
    has_score,
    notes,
    title,
)
from harness.report.leaderboard import Table
from harness.report.text import latex_table, markdown_table, markdown_text, plain_table
from harness.store import StoredRun

MORE_SCORES = (
    *("relative_l2", "log10_error", "conservation_error", "most_negative", "sum_of_squares"),
    *EXTRAS,
    *("delay_error_worst", "seconds_per_step", "solver_seconds", "solver_rtol", "data_seconds"),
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
LEAST_NEEDED = (
    *("device", "rmse", "nrmse_all", "latency", "step_speedup", "nrmse_p99", "delay_error"),
    *("seconds_per_trajectory", "nrmse_outside", "qss_floor", "finished", "nrmse_worst"),
)
#: What fits across a page.
LATEX_COLUMNS = (
    *("parameters", "rank", "method", "settings", "nrmse_unseen", "nrmse_major"),
    *("speedup", "break_even", "seconds", "finished"),
)
PREAMBLE = (
    "Scores are medians over seeds, with the range in brackets; a run that did not finish counts "
    "as\ninfinitely wrong. A row's rank is 1 plus the number of rows whose whole range is better.\n"
    "`seconds` is the median wall-clock for training plus prediction.\n"
)

Sheet = tuple[list[str], list[list[object]]]


def terminal_text(tables: Sequence[Table], width: int | None, columns: Sequence[str] = ()) -> str:
    """A table per variant, with the notes below it."""
    texts = []
    shown = [name for name in columns or COLUMNS if name not in ("parameters", "notes")]
    for table in tables:
        for contest in table.contests:
            part = Table(table.problem, table.track, [contest])
            heading = ", ".join(filter(None, [title(table), contest.variant]))
            remarks = [f"{row.name}: {text}" for row in contest.rows if (text := notes(row))]
            spare = () if columns else LEAST_NEEDED
            texts.append(
                plain_table(heading, *cells(part, shown), [*remarks, caption(part)], width, spare)
            )
    return "".join(texts)


def markdown(tables: Sequence[Table], columns: Sequence[str] = ()) -> str:
    sections = [
        f"## {markdown_text(title(table))}\n\n{markdown_table(*cells(table, columns or COLUMNS))}\n"
        f"{markdown_text(caption(table))}\n"
        for table in tables
    ]
    return "\n".join(["# Leaderboard\n", PREAMBLE, *sections])


def latex(tables: Sequence[Table], columns: Sequence[str] = ()) -> str:
    parts = [
        latex_table(f"{title(table)}. {caption(table)}", *cells(table, columns or LATEX_COLUMNS))
        for table in tables
    ]
    return "\n".join(["% Needs \\usepackage{booktabs}.", *parts])


def leaderboard_rows(tables: Sequence[Table], columns: Sequence[str] = ()) -> Sheet:
    header = ["problem", "track", "parameters", "rank", "method", "settings", "ranked_by"]
    header += [f"{score}{end}" for score in SCORES for end in ("", "_min", "_max")]
    header += [*EXTRAS, "seconds", "finished", "runs", "device", "hardware", "notes"]
    kept = [i for i, name in enumerate(header) if not columns or i < 2 or name in columns]
    lines = []
    for table in tables:
        for contest in table.contests:
            for row in contest.rows:
                record = row.record
                line: list[object] = [table.problem, table.track, contest.variant, row.rank]
                line += [record.method, row.settings, contest.ranked_by]
                for score in SCORES:
                    line += row.spread(score) if has_score(contest, row, score) else [None] * 3
                line += [_exact(score, row.median(score)) for score in EXTRAS]
                line += [row.seconds, len(row.finished), len(row.runs)]
                line += [record.device, record.hardware, notes(row)]
                lines.append([line[index] for index in kept])
    return [header[index] for index in kept], lines


def run_rows(runs: Sequence[StoredRun], relative_to: Path | None) -> Sheet:
    species = list(dict.fromkeys(name for run in runs for name in run.record.species_rmse))
    header = ["run", "problem", "parameters", "track", "method", "settings", "seed", "status"]
    header += ["reason", "notes", *SCORES, *MORE_SCORES, *COSTS, *SETUP]
    lines: list[list[object]] = [
        [
            _folder(run.folder, relative_to),
            *_fields(run.record),
            *map(run.record.species_rmse.get, species),
        ]
        for run in runs
    ]
    return [*header, *(f"rmse_{name}" for name in species)], lines


def _folder(folder: Path, results: Path | None) -> str:
    if results is None:
        return folder.as_posix()
    return f"runs/{folder.name}" if folder.parent.parent == results else folder.resolve().as_posix()


def _fields(record: Record) -> list[object]:
    return [
        *(record.problem, label(record.changes), record.track, record.method),
        *(record.settings_label, record.seed, record.status, record.reason),
        "; ".join(f"{name}: {text}" for name, text in record.notes.items()),
        *(_exact(score, record.scores.get(score)) for score in SCORES + MORE_SCORES),
        *(getattr(record, name) for name in COSTS + SETUP),
    ]


def _exact(score: str, value: float | None) -> object:
    return break_even(value) if score == "break_even" and value is not None else value
