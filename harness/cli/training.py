"""The commands that train methods."""

import sys
from collections.abc import Callable
from functools import partial
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from harness.cli.arguments import (
    DEFAULT_FOLDER,
    Changes,
    End,
    Figures,
    Only,
    Out,
    Plugins,
    read_plugins,
    with_end,
)

if TYPE_CHECKING:
    from harness.report.leaderboard import Table
    from harness.runs.request import Request
    from harness.store.run_folders import StoredRun

Problems = Annotated[
    list[str] | None,
    Option("--problem", metavar="P", help="A catalog name or a file; may be repeated."),
]
Methods = Annotated[
    list[str] | None, Option("--method", metavar="M", help="A method's name; may be repeated.")
]
Jobs = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Runs at a time.", show_default="one per core and per 1.5 GB"),
]


def _shared(
    problems: Problems = None,
    methods: Methods = None,
    plugins: Plugins = None,
    track: Annotated[
        list[str] | None, Option(metavar="T", help="Only this track; may be repeated.")
    ] = None,
    first_seed: Annotated[
        int, Option(min=0, max=10**9, metavar="S", help="Seeds count up from this one.")
    ] = 0,
    profile: Annotated[
        str,
        Option(
            metavar="smoke|standard|paper",
            help="smoke is a quick trial; paper takes the sources' own recipes.",
        ),
    ] = "standard",
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="[METHOD.]KEY=V[,V...]",
            help="Fix a setting, which tune then does not search; lists are crossed.",
        ),
    ] = None,
    changes: Changes = None,
    t_end: End = None,
    no_hints: Annotated[
        bool, Option("--no-hints", help="On solve, give nothing that a classical solve found.")
    ] = False,
    device: Annotated[
        str,
        Option(
            metavar="auto|cpu|cuda",
            help="auto is CUDA if there is one. Solvers always use the CPU.",
        ),
    ] = "auto",
    jobs: Jobs = None,
    out: Out = DEFAULT_FOLDER,
    figures: Figures = True,
    max_seconds: Annotated[
        float | None, Option(min=1e-3, metavar="S", help="The wall-clock budget of each training.")
    ] = None,
    hang_seconds: Annotated[
        float | None,
        Option(min=1, metavar="S", help="Kill a run that is silent so long.", show_default="1800"),
    ] = None,
    max_memory: Annotated[
        float | None,
        Option(
            min=0.1, metavar="GB", help="Kill a run that takes more.", show_default="80% of all"
        ),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Its parameters are the options that `run` and `tune` share."""


def _request(
    settings: list[str] | None, changes: Changes, t_end: End, no_hints: bool, **others: Any
) -> "Request":
    from harness import processes

    processes.context()  # the workers' imports now overlap with ours

    from harness.runs import options
    from harness.runs.request import Request

    given = {name: value for name, value in others.items() if value is not None}
    return Request.of(
        settings=options.assignments("--set", settings or []),
        params=options.parameter_lists(with_end(changes, t_end, no_hints)),
        **given,
    )


def _with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads options from the signature, so `**shared` is spelled out there."""
    parameters = [*signature(command).parameters.values(), *signature(_shared).parameters.values()]
    named = [parameter for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]
    command.__signature__ = Signature(named)  # type: ignore[attr-defined]
    return command


@_with_shared_options
def run(
    everything: Annotated[bool, Option("--all", help="Every method on every problem.")] = False,
    seeds: Annotated[int, Option(min=1, max=10_000, metavar="N", help="How many seeds.")] = 1,
    force: Annotated[bool, Option("--force", help="Run again what is done already.")] = False,
    **shared: Any,
) -> None:
    """Train methods on problems, store the runs and print the leaderboard.

    --problem alone runs every method on it, and --method alone runs it on the whole catalog. --set
    changes each method that has the setting, and METHOD.KEY wins over KEY. Lists of values are
    crossed, up to 10,000 combinations, and each gets a row.
    """
    from problems.errors import InputError

    if not (everything or shared["problems"] or shared["methods"] or shared["track"]):
        raise InputError("say what to run: --all, or --problem, --method or --track.")
    request = _request(seeds=seeds, force=force, **shared)

    from harness.commands.running import run_and_publish

    _show_results(partial(run_and_publish, request))


@_with_shared_options
def tune(
    trials: Annotated[int | None, Option(metavar="N", help="Trials for each method.")] = None,
    seconds: Annotated[
        float | None, Option(metavar="S", help="Or the time of each method's trials together.")
    ] = None,
    seeds: Annotated[int, Option(min=1, max=100, metavar="N", help="For the final runs.")] = 3,
    **shared: Any,
) -> None:
    """Search each method's settings on an equal budget, and run the best beside the defaults.

    Give --trials or --seconds. Without --method, it tunes all methods that have a search space.
    Each value of a list in --set gets a search of its own.
    """
    request = _request(seeds=seeds, **shared)

    from harness.commands.tuning import tune_and_publish
    from harness.runs.tuning.search import SearchBudget

    _show_results(partial(tune_and_publish, request, SearchBudget(trials, seconds)))


def _show_results(work: "Callable[[str], tuple[list[StoredRun], list[Table]]]") -> None:
    """`work` is given the command line, for its records."""
    from harness.commands.ranking import written
    from harness.text import command_line

    try:
        runs, tables = work(command_line(*sys.argv[1:]))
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
        str | None,
        Option(metavar="auto|cpu|cuda", help="Where to run them.", show_default="each run's own"),
    ] = None,
    jobs: Jobs = None,
    plugins: Plugins = None,
) -> None:
    """Run stored runs again, and say whether their scores reproduce.

    It takes each run's stored problem and settings, stores nothing, and compares the status and the
    NRMSE scores. It exits with 1 if a run differs or none could be checked.
    """
    from harness.commands import ranking, verifying
    from harness.runs.request import Request
    from harness.store import run_folders
    from problems.errors import require_known

    runs = (
        [run_folders.load_run(folder)] if run_folders.is_run(folder) else ranking.runs_in([folder])
    )
    runs = ranking.Selection(problem or (), method or (), track or ()).of(runs)
    require_known("seed", map(str, seed or []), [str(run.record.seed) for run in runs])
    runs = [run for run in runs if not seed or run.record.seed in seed]
    if not verifying.verify(runs, Request(plugins=read_plugins(plugins), jobs=jobs), rtol, device):
        raise typer.Exit(1)


def check(
    method: Methods = None, problem: Problems = None, t_end: End = None, plugins: Plugins = None
) -> None:
    """Check methods against the contract: by default those of the plug-ins, or else all."""
    from harness.commands.checking import check_methods

    if not check_methods(method or [], problem or [], t_end, read_plugins(plugins)):
        raise typer.Exit(1)
