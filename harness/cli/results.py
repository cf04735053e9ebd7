"""The commands that show stored runs."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli.arguments import DEFAULT_FOLDER, Figures, Folders, Only


def leaderboard(
    folders: Folders = None,
    problem: Only = None,
    method: Only = None,
    track: Only = None,
    column: Annotated[
        list[str] | None, Option(metavar="C[,C...]", help="Print only these columns.")
    ] = None,
    form: Annotated[
        str, Option("--format", metavar="text|markdown|latex|csv", help="The form of the tables.")
    ] = "text",
    paper: Annotated[
        bool, Option("--paper", help="Print methods by problems, a table per track.")
    ] = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where tables and figures go.", show_default="DIR, if one"),
    ] = None,
    figures: Figures = True,
    pdf: Annotated[bool, Option("--pdf", help="Draw the figures as PDF too.")] = False,
) -> None:
    """Print the leaderboard of stored runs, and write its tables and figures.

    Given one folder, it writes that folder's tables and figures again, unless it is read-only. With
    several folders, a filter or --paper, it writes only with --out. Ranks are among the rows shown.
    A narrow terminal leaves out the less important columns.
    """
    from harness.commands import ranking
    from harness.store import run_folders
    from problems.errors import InputError, require_known

    require_known("format", [form.lower()], ranking.PAPER_FORMATS if paper else ranking.FORMATS)
    folders, columns = folders or [DEFAULT_FOLDER], ranking.chosen_columns(column or [])
    is_whole = not (folders[1:] or problem or method or track or paper)
    if not out and is_whole and run_folders.is_writable(folders[0]):
        out = folders[0]
    runs = ranking.Selection(problem or (), method or (), track or ()).of(ranking.runs_in(folders))
    if pdf and not out:
        raise InputError("--pdf: say where the figures go, with --out DIR.")
    tables = ranking.publish(runs, out, ["png"] * figures + ["pdf"] * pdf)
    show = ranking.for_a_paper if paper else ranking.written
    sys.stdout.write(show(tables, form.lower(), columns))


def report(
    folders: Folders = None,
    problem: Only = None,
    method: Only = None,
    track: Only = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where report.html goes.", show_default="DIR")
    ] = None,
) -> None:
    """Write report.html: one page with all tables and figures, which works offline."""
    from harness.commands import ranking

    selection = ranking.Selection(problem or (), method or (), track or ())
    print(ranking.write_report(folders or [DEFAULT_FOLDER], selection, out))


def pack(
    folder: Annotated[Path, Argument(metavar="DIR", help="A results folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the copy goes.")],
) -> None:
    """Copy a results folder into a few small files, without weights and predictions."""
    from harness.commands.packing import pack_results

    pack_results(folder, out)
