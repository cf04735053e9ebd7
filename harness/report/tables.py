"""The leaderboard for the terminal, and as Markdown, LaTeX and CSV."""

import math
from collections.abc import Sequence
from pathlib import Path

from harness.report.cells import (
    COLUMNS,
    CONSTANTS,
    MEDIANS,
    NEEDS,
    RANGED,
    advice,
    caption,
    cells,
    constants,
    notes,
    spread,
    title,
)
from harness.report.leaderboard import Contest, Table
from harness.scores import SCORES, Score
from harness.store.record import Record, label
from harness.store.run_folders import StoredRun
from harness.text import latex_table, markdown_table, markdown_text, plain_table

COSTS = ("seconds", "train_seconds", "predict_seconds", "cpu_seconds", "threads", "parameter_count")
SETUP = (
    "peak_memory_mb",
    "stiffness",
    "uses_hints",
    "device",
    "hardware",
    "profile",
    "problem_hash",
    "code_hash",
    "tuning_trials",
    "tuning_seconds",
    "is_outside",
    "suite",
    "yardstick",
)
#: The columns to leave out, in this order, where a terminal is too narrow.
LEAST_NEEDED = sorted((name for name in NEEDS if NEEDS[name] < math.inf), key=NEEDS.__getitem__)
#: What fits across a page.
LATEX_COLUMNS = [*(name for name in COLUMNS if name not in (*LEAST_NEEDED, "notes")), "finished"]
PREAMBLE = (
    "Scores are medians over seeds, with the range in brackets; a run that did not finish counts "
    "as\ninfinitely wrong. A row's rank is 1 plus the number of rows whose whole range is better "
    "than its\nmedian. Ordinary solvers are baselines, and have no rank. `seconds` is the median "
    "wall-clock for\ntraining plus prediction. `speedup` is against the yardstick: the fastest "
    "solver at the row's own error.\n"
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
                plain_table(
                    heading,
                    *cells(part, shown),
                    [*remarks, caption(part), advice(part)],
                    width,
                    spare,
                )
            )
            if (fitted := constants(contest))[1]:
                texts.append(plain_table(CONSTANTS, *fitted))
    return "".join(texts)


def markdown(tables: Sequence[Table], columns: Sequence[str] = ()) -> str:
    sections = [
        f"## {markdown_text(title(table))}\n\n{markdown_table(*cells(table, columns or COLUMNS))}\n"
        f"**{markdown_text(advice(table))}** {markdown_text(caption(table))}\n"
        + "".join(map(_constants_in_markdown, table.contests))
        for table in tables
    ]
    return "\n".join(["# Leaderboard\n", PREAMBLE, *sections])


def _constants_in_markdown(contest: Contest) -> str:
    header, rows = constants(contest)
    heading = markdown_text(", ".join(filter(None, [CONSTANTS, contest.variant])))
    return f"\n{heading}:\n\n{markdown_table(header, rows)}" if rows else ""


def latex(tables: Sequence[Table], columns: Sequence[str] = ()) -> str:
    parts = [
        latex_table(
            f"{title(table)}. {caption(table)} {advice(table)}",
            *cells(table, columns or LATEX_COLUMNS),
        )
        for table in tables
    ]
    return "\n".join(["% Needs \\usepackage{booktabs}.", *parts])


def leaderboard_rows(tables: Sequence[Table], columns: Sequence[str] = ()) -> Sheet:
    header = ["problem", "track", "parameters", "rank", "method", "settings", "ranked_by"]
    header += [f"{score.name}{end}" for score in RANGED for end in ("", "_min", "_max")]
    header += [score.name for score in MEDIANS]
    header += ["seconds", "finished", "runs", "device", "hardware", "notes", "tuning_trials"]
    header += ["solver_accuracy", "suite"]
    kept = [i for i, name in enumerate(header) if not columns or i < 2 or name in columns]
    lines = []
    for table in tables:
        for contest in table.contests:
            for row in contest.rows:
                record = row.record
                line: list[object] = [table.problem, table.track, contest.variant, row.rank]
                line += [record.method, row.settings, contest.ranked_by]
                for score in RANGED:
                    line += spread(contest, row, score) or [None] * 3
                line += [_exact(score, row.median(score.name)) for score in MEDIANS]
                line += [row.seconds, len(row.finished), len(row.runs)]
                line += [record.device, record.hardware, notes(row), record.tuning_trials]
                line += [" or ".join(row.mismatches("speedup")), record.suite]
                lines.append([line[index] for index in kept])
    return [header[index] for index in kept], lines


def run_rows(runs: Sequence[StoredRun], relative_to: Path | None) -> Sheet:
    by_species = [_by_species(run.record) for run in runs]
    columns = list(dict.fromkeys(name for errors in by_species for name in errors))
    header = ["run", "problem", "parameters", "track", "method", "settings", "seed", "status"]
    header += ["reason", "notes", *SCORES, "solver_scheme", "solver_accuracy", *COSTS, *SETUP]
    lines: list[list[object]] = [
        [
            _folder(run.folder, relative_to),
            *_fields(run.record),
            *map(errors.get, columns),
        ]
        for run, errors in zip(runs, by_species, strict=True)
    ]
    return [*header, *columns], lines


def _by_species(record: Record) -> dict[str, float]:
    kinds = {"rmse": record.species_rmse, "flow_error": record.species_flow_error}
    return {f"{kind}_{name}": x for kind, errors in kinds.items() for name, x in errors.items()}


def _folder(folder: Path, results: Path | None) -> str:
    if results is None:
        return folder.as_posix()
    return f"runs/{folder.name}" if folder.parent.parent == results else folder.resolve().as_posix()


def _fields(record: Record) -> list[object]:
    return [
        *(record.problem, label(record.changes), record.track, record.method),
        *(record.settings_label, record.seed, record.status, record.reason),
        "; ".join(f"{name}: {text}" for name, text in record.notes.items()),
        *(_exact(score, record.scores.get(name)) for name, score in SCORES.items()),
        *(record.race.scheme, record.race.mismatches.get("speedup", "")),
        *(getattr(record, name) for name in COSTS + SETUP),
    ]


def _exact(score: Score, value: float | None) -> object:
    return None if value is None else score.exact(value)
