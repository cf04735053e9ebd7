"""The `submit` command."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness.commands import ranking
from harness.commands.checking import check_methods
from harness.commands.handing_out import Challenge
from harness.commands.running import run_missing
from harness.commands.scoring import require_free, stored_score
from harness.commands.verifying import verify
from harness.outputs import require_replaceable
from harness.report.leaderboard import Table
from harness.runs.plan import make_plan
from harness.runs.request import Request
from harness.store import run_folders
from harness.store.submission import DESCRIPTION, Predictions, Submission
from harness.text import message
from methods.registry import plugin_methods
from problems.errors import InputError, located

#: Of a plug-in's second run.
REPEAT_RTOL = 1e-6
BY_US = "stiffbench"

#: A run, and what its row says of how far it was checked.
Marked = tuple[run_folders.StoredRun, dict[str, str]]


def submit(folder: Path, may_run: bool, seeds: int, out: Path) -> list[Table]:
    """The tables that hold its rows. `out` gets all of its runs, or none."""
    submission, name = Submission.read(folder), folder.resolve().name
    with located(f"the folder's name {name!r:.60}"):
        require_free(name)
    if submission.plugin and not may_run:
        raise InputError(
            f"{folder} holds a plug-in, which may do anything that you can. Read it, and then "
            "add --run."
        )
    ranking.require_room_for_tables(out)
    require_replaceable(out / ranking.REPORT_FILE, ranking.REPORT)
    require_replaceable(out / run_folders.PACK, run_folders.PACK_KIND)
    with tempfile.TemporaryDirectory() as scratch:
        if submission.plugin:
            marked = _of_plugin(submission, folder, name, seeds, Path(scratch))
        else:
            marked = _of_predictions(submission, folder, name, Path(scratch))
        by = {"submitted by": submission.authors}
        runs = [run_folders.with_notes(run, by | notes) for run, notes in marked]
        run_folders.pack(runs, out)
    tables = ranking.publish(ranking.runs_in([out]), out, only=runs)
    message(f"Wrote {ranking.write_report([out], ranking.Selection(), out)}.")
    return tables


def _of_predictions(
    submission: Submission, folder: Path, name: str, scratch: Path
) -> Iterator[Marked]:
    def timed_by(entry: Predictions, run: run_folders.StoredRun) -> str:
        ours = [f"{BY_US}, in use"] * ("speedup" in run.record.scores)
        theirs = [f"its authors, at {entry.seconds} s on {submission.hardware}"] * bool(
            entry.seconds
        )
        return " and ".join(ours + theirs) or "nobody"

    with located(folder / DESCRIPTION):
        challenges = {
            (entry.problem, entry.track): Challenge.named(
                entry.problem, {}, entry.track, "standard"
            )
            for entry in submission.predictions
        }
        wanted = [(challenges[e.problem, e.track], e) for e in submission.predictions]
        if len({(e.problem, challenge.track, e.seed) for challenge, e in wanted}) < len(wanted):
            raise InputError(
                "two files are for one problem, track and seed; give them other seeds."
            )
    for challenge, entry in wanted:
        run = stored_score(challenge, folder / entry.file, name, entry.seed, scratch)
        yield run, {"timed by": timed_by(entry, run), "repeated": "no, only scored"}


def _of_plugin(
    submission: Submission, folder: Path, name: str, seeds: int, scratch: Path
) -> Iterator[Marked]:
    plugin, problems = folder / submission.plugin, submission.problems
    request = Request.of(problems, name, seeds, plugins=plugin, out=scratch, device="cpu")
    if name not in (kind.name for kind in plugin_methods(request.plugins[0])):
        raise InputError(f'{plugin}: no method is called as its folder is; set name = "{name}".')
    if not check_methods([name], problems, None, request.plugins):
        raise InputError(f"{name} breaks the contract; mend what the table names.")
    runs = run_missing(request, make_plan(request), request.command("run"))
    for run in (run for run in runs if run.record.status == "failed"):
        raise InputError(f"{name} failed on {run.record.problem}: {run.record.reason}")
    first = [run for run in runs if run.record.seed == request.seeds[0]]
    repeats = verify(first, request, REPEAT_RTOL, "cpu")
    repeated = "yes, with the same scores" if repeats else "yes, but with other scores"
    return ((run, {"timed by": BY_US, "repeated": repeated}) for run in runs)
