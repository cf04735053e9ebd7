"""The `leaderboard` and `report` commands. `run` ends with the first."""

import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.outputs import Kind, replace_file, require_replaceable, starts_with
from harness.report import tables as formats
from harness.report.cells import COLUMNS, LABELS
from harness.report.figures import write_figures
from harness.report.leaderboard import Table, current_runs, make_tables
from harness.report.overview import paper
from harness.report.overview.grid import SECONDS, make_grids
from harness.scores import SCORES
from harness.store import run_folders
from harness.text import csv_text, message, terminal_width
from problems.errors import InputError, located, require_known

FORMATS = ("text", "markdown", "latex", "csv")
PAPER_FORMATS = {"text": paper.plain, "markdown": paper.markdown, "latex": paper.latex}
#: The tables of a results folder. A spreadsheet may have saved one again, with other separators.
TABLE_FILES = {
    "runs.csv": Kind("a table of runs", starts_with(rb"\W?run\W+problem\W+parameters\W+track\W")),
    "leaderboard.csv": Kind(
        "a leaderboard", starts_with(rb"\W?problem\W+track\W+parameters\W+rank\W")
    ),
    "leaderboard.md": Kind("a leaderboard", starts_with(rb"# Leaderboard\s+Scores are medians")),
}
REPORT_FILE = "report.html"
REPORT = Kind("a report", starts_with(rb"<!doctype html>.*<title>stiffbench report</title>"))


@dataclass(frozen=True)
class Selection:
    """Nothing means all."""

    problems: Sequence[str] = ()
    methods: Sequence[str] = ()
    tracks: Sequence[str] = ()

    def of(self, runs: Sequence[run_folders.StoredRun]) -> list[run_folders.StoredRun]:
        kept = list(runs)
        for field, names in (
            ("problem", self.problems),
            ("method", self.methods),
            ("track", self.tracks),
        ):
            if wanted := {name.lower() for name in names}:
                require_known(
                    field, wanted, sorted({getattr(r.record, field).lower() for r in runs})
                )
                kept = [run for run in kept if getattr(run.record, field).lower() in wanted]
        if not kept:
            raise InputError("no stored run matches all of --problem, --method and --track.")
        return kept


def require_room_for_tables(out: Path, inputs: Collection[Path] = ()) -> None:
    for name, kind in TABLE_FILES.items():
        require_replaceable(out / name, kind, inputs)


def publish(
    runs: Sequence[run_folders.StoredRun],
    out: Path | None,
    figure_formats: Sequence[str] = (),
    only: Collection[run_folders.StoredRun] | None = None,
    code_now: Mapping[str, str] | None = None,
) -> list[Table]:
    """Writes the files, and returns the tables to show: with `only`, those that hold its runs."""
    tables = shown = make_tables(runs, code_now)
    if only is not None:
        wanted = {(run.record.problem, run.record.track) for run in only}
        shown = [table for table in tables if (table.problem, table.track) in wanted]
    if out is not None:
        require_room_for_tables(out)
        rows = csv_text(*formats.run_rows(runs, out))
        texts = rows, written(tables, "csv"), written(tables, "markdown")
        for (name, kind), text in zip(TABLE_FILES.items(), texts, strict=True):
            replace_file(out / name, text.encode(), kind)
        for suffix in figure_formats:
            write_figures(shown, out / "figures", suffix, across=tables)
        message(f"Results are in {out}.")
    return shown


def write_report(folders: Sequence[Path], selection: Selection, out: Path | None) -> Path:
    from harness.report.page import html_page

    if out is None and len(folders) > 1:
        raise InputError("say where the report of several folders goes, with --out DIR.")
    tables, path = make_tables(selection.of(runs_in(folders))), (out or folders[0]) / REPORT_FILE
    require_replaceable(path, REPORT)
    with tempfile.TemporaryDirectory() as scratch:
        is_whole = (
            len(folders) == 1 and not selection.methods and run_folders.is_writable(folders[0])
        )
        figures = folders[0] / "figures" if is_whole else Path(scratch)
        write_figures(tables, figures, "png")
        replace_file(path, html_page(tables, figures).encode(), REPORT)
    return path


def chosen_columns(texts: Sequence[str]) -> list[str]:
    """The columns that name a row always stay."""
    names = [name.strip().lower() for text in texts for name in text.split(",")]
    with located("--column"):
        require_known("column", names, COLUMNS)
    return list(dict.fromkeys([*LABELS, *names])) if names else []


def written(tables: Sequence[Table], form: str = "text", columns: Sequence[str] = ()) -> str:
    match form:
        case "markdown":
            return formats.markdown(tables, columns)
        case "latex":
            return formats.latex(tables, columns)
        case "csv":
            return csv_text(*formats.leaderboard_rows(tables, columns))
    return formats.terminal_text(tables, terminal_width(), columns)


def for_a_paper(tables: Sequence[Table], form: str, columns: Sequence[str] = ()) -> str:
    """Methods by problems: a table per track, and per column if any are chosen."""
    scores = [name for name in columns if name not in LABELS]
    grids = [] if columns else make_grids(tables)
    with located("--column, with --paper"):
        if columns and (not scores or set(scores) - {*SCORES, SECONDS}):
            raise InputError("name a score or seconds, as each cell holds one number.")
        for score in scores:
            if not (of_score := make_grids(tables, score)):
                raise InputError(f"none of these runs has {score}.")
            grids += of_score
    return PAPER_FORMATS[form](grids)


def runs_in(folders: Sequence[Path]) -> list[run_folders.StoredRun]:
    """The current ones."""
    stored = [run for folder in folders for run in _readable_runs(folder)]
    runs = current_runs(stored)
    if superseded := len(stored) - len(runs):
        message(f"Left out {superseded} superseded run(s), which stay on disk.")
    return runs


def _readable_runs(folder: Path) -> list[run_folders.StoredRun]:
    runs, faults = run_folders.load_runs(folder)
    if not runs:
        hint = faults[0] if faults else "Name a folder that `run --out` wrote."
        raise InputError(f"{folder} holds no readable run. {hint}")
    for fault in faults:
        message(f"Left out {fault}")
    return runs
