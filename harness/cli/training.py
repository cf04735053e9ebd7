"""The commands that train methods."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from harness.cli.arguments import (
    DEFAULT_FOLDER,
    Changes,
    Device,
    End,
    Figures,
    HangSeconds,
    Jobs,
    MaxMemory,
    Methods,
    NoHints,
    Only,
    Out,
    Plugins,
    Problems,
    Profile,
    TrackName,
    read_plugins,
    with_end,
)

if TYPE_CHECKING:
    from harness.report.leaderboard import Table
    from harness.store.run_folders import StoredRun


def run(
    everything: Annotated[bool, Option("--all", help="Every method on every problem.")] = False,
    problem: Problems = None,
    method: Methods = None,
    plugins: Plugins = None,
    track: TrackName = None,
    seeds: Annotated[int, Option(min=1, max=10_000, metavar="N", help="How many seeds.")] = 1,
    first_seed: Annotated[int, Option(min=0, max=10**9, metavar="S")] = 0,
    profile: Profile = "standard",
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="[METHOD.]KEY=V[,V...]", help="Change a setting; lists are crossed."
        ),
    ] = None,
    changes: Changes = None,
    t_end: End = None,
    no_hints: NoHints = False,
    device: Device = "auto",
    jobs: Jobs = None,
    out: Out = DEFAULT_FOLDER,
    figures: Figures = True,
    force: Annotated[bool, Option("--force", help="Run again what is done already.")] = False,
    max_seconds: Annotated[
        float | None, Option(min=1e-3, metavar="S", help="Every method's wall-clock budget.")
    ] = None,
    hang_seconds: HangSeconds = None,
    max_memory: MaxMemory = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Train methods on problems, store the runs and print the leaderboard."""
    from problems.errors import InputError

    if not (everything or problem or method or track):
        raise InputError("say what to run: --all, or --problem, --method or --track.")

    from harness import processes

    processes.context()  # the workers' imports now overlap with ours

    from harness.commands.running import RunOptions, run_and_publish
    from harness.runs import options
    from harness.runs.plan import Request

    request = Request(
        problems=problem or [],
        methods=method or [],
        track=track,
        seeds=range(first_seed, first_seed + seeds),
        profile=profile,
        settings=options.assignments("--set", settings or []),
        changes=options.parameter_lists(with_end(changes, t_end, no_hints)),
        device=device,
        plugins=read_plugins(plugins),
        max_seconds=max_seconds,
    )
    run_options = RunOptions(jobs, scheduler, force, hang_seconds, max_memory)
    show_results(lambda command: run_and_publish(request, out, run_options, command, figures))


def show_results(work: "Callable[[str], tuple[list[StoredRun], list[Table]]]") -> None:
    """`work` is given the command line, for its records."""
    from harness.commands.ranking import written

    try:
        runs, tables = work(shlex.join(["stiffbench", *sys.argv[1:]]))
    except KeyboardInterrupt:
        print("\nStopped. Finished runs are kept; the same command does the rest.", file=sys.stderr)
        raise typer.Exit(130) from None
    sys.stdout.write(written(tables))
    if any(run.record.status == "failed" for run in runs):
        raise typer.Exit(1)


def verify(
    folder: Annotated[Path, Argument(metavar="DIR", help="A results folder, or one run.")],
    problem: Only = None,
    method: Only = None,
    track: Only = None,
    seed: Annotated[list[int] | None, Option(metavar="S", help="Only these.")] = None,
    rtol: Annotated[float, Option(min=0, help="How far a score may be off.")] = 0.01,
    device: Annotated[
        str | None, Option(metavar="auto|cpu|cuda", show_default="each run's own")
    ] = None,
    jobs: Jobs = None,
    plugins: Plugins = None,
) -> None:
    """Run stored runs again, and say whether their scores reproduce."""
    from harness.commands import ranking, verifying
    from harness.commands.running import RunOptions
    from harness.store import run_folders
    from problems.errors import require_known

    runs = (
        [run_folders.load_run(folder)] if run_folders.is_run(folder) else ranking.runs_in([folder])
    )
    runs = ranking.Selection(problem or (), method or (), track or ()).of(runs)
    require_known("seed", map(str, seed or []), [str(run.record.seed) for run in runs])
    runs = [run for run in runs if not seed or run.record.seed in seed]
    if not verifying.verify(runs, read_plugins(plugins), RunOptions(jobs), rtol, device):
        raise typer.Exit(1)


def check(
    method: Methods = None, problem: Problems = None, t_end: End = None, plugins: Plugins = None
) -> None:
    """Check methods against the contract: by default those of the plug-ins, or else all."""
    from harness.commands.checking import check_methods

    if not check_methods(method or [], problem or [], t_end, read_plugins(plugins)):
        raise typer.Exit(1)
