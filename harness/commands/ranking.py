"""The `leaderboard` command, which `run` ends with too."""

from collections.abc import Collection, Sequence
from pathlib import Path

from harness import store
from harness.processes import usable_cores
from harness.report import tables as formats
from harness.report.leaderboard import Table, current_runs, make_tables
from harness.report.text import csv_text, message
from problems.errors import InputError


def publish(
    folders: Sequence[Path],
    out: Path | None,
    figures: bool,
    only: Collection[store.StoredRun] | None = None,
) -> list[Table]:
    """Writes the files, and returns the tables to show: with `only`, those that hold its runs."""
    runs = runs_in(folders)
    tables = shown = make_tables(runs)
    if only is not None:
        wanted = {(run.record.problem, run.record.track) for run in only}
        shown = [table for table in tables if (table.problem, table.track) in wanted]
    if out is None:
        return shown
    store.replace_file(out / "runs.csv", csv_text(*formats.run_rows(runs, out)).encode())
    store.replace_file(
        out / "leaderboard.csv", csv_text(*formats.leaderboard_rows(tables)).encode()
    )
    store.replace_file(out / "leaderboard.md", formats.markdown(tables).encode())
    if figures:
        from harness.report.figures import write_figures  # seaborn takes a second to import

        write_figures(shown, out / "figures", usable_cores())
    message(f"Results are in {out}.")
    return shown


def runs_in(folders: Sequence[Path]) -> list[store.StoredRun]:
    return current_runs(run for folder in folders for run in _readable_runs(folder))


def _readable_runs(folder: Path) -> list[store.StoredRun]:
    runs, faults = store.load_runs(folder)
    if not runs:
        hint = faults[0] if faults else "Name a folder that `run --out` wrote."
        raise InputError(f"{folder} holds no readable run. {hint}")
    for fault in faults:
        message(f"Left out {fault}")
    return runs
