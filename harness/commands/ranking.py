"""The `leaderboard` command, which `run` ends with too."""

from collections.abc import Collection, Sequence
from pathlib import Path

from harness import store
from harness.report import tables as formats
from harness.report.leaderboard import current_runs, make_tables
from harness.report.text import message
from problems.errors import InputError


def publish(
    folders: Sequence[Path],
    out: Path | None,
    figures: bool,
    jobs: int = 1,
    only: Collection[tuple[str, str]] | None = None,
) -> None:
    """`only` limits what is printed and drawn to those problems and tracks."""
    runs = current_runs(run for folder in folders for run in _readable_runs(folder))
    tables = make_tables(runs)
    shown = [table for table in tables if only is None or (table.problem, table.track) in only]
    formats.print_tables(shown)
    if out is None:
        return
    store.replace_file(out / "runs.csv", formats.runs_csv(runs, out).encode())
    store.replace_file(out / "leaderboard.csv", formats.leaderboard_csv(tables).encode())
    store.replace_file(out / "leaderboard.md", formats.markdown(tables).encode())
    if figures:
        from harness.report.figures import write_figures  # seaborn takes a second to import

        write_figures(shown, out / "figures", jobs)
    message(f"Results are in {out}.")


def _readable_runs(folder: Path) -> list[store.StoredRun]:
    runs, faults = store.load_runs(folder)
    if not runs:
        hint = faults[0] if faults else "Name a folder that `run --out` wrote."
        raise InputError(f"{folder} holds no readable run. {hint}")
    for fault in faults:
        message(f"Left out {fault}")
    return runs
