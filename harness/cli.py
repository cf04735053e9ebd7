"""The command line. Each command imports its work when called, so that --help is instant."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from methods.plugins import Plugin

app = typer.Typer(
    help="Benchmark neural surrogates of stiff chemical kinetics.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

DEFAULT_FOLDER = Path("results/local")

ProblemName = Annotated[str, Argument(help="A catalog name or a problem file.")]
Times = Annotated[str, Option(metavar="T[,T...]", help="The times to print.")]
Changes = Annotated[
    list[str] | None,
    Option("--param", metavar="NAME=V[,V...]", help="Change a parameter or an initial value."),
]
Problems = Annotated[
    list[str] | None, Option(metavar="P", help="A catalog name or a file; may be repeated.")
]
Methods = Annotated[list[str] | None, Option(metavar="M", help="May be repeated.")]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="A Python file with methods; may be repeated."),
]
End = Annotated[
    float | None, Option("--t-end", metavar="T", help="The end of the span; SBML files need it.")
]
Figures = Annotated[bool, Option(help="Draw the figures.")]


@app.command("list")
def list_command(plugins: Plugins = None) -> None:
    """Show the problems, and the methods with their settings."""
    from harness.commands.listing import show_catalog

    show_catalog(_read(plugins))


@app.command()
def run(
    everything: Annotated[bool, Option("--all", help="Every method on every problem.")] = False,
    problem: Problems = None,
    method: Methods = None,
    plugins: Plugins = None,
    track: Annotated[str | None, Option(metavar="T", help="Only this track.")] = None,
    seeds: Annotated[int, Option(min=1, max=10_000, metavar="N", help="How many seeds.")] = 1,
    first_seed: Annotated[int, Option(min=0, max=10**9, metavar="S")] = 0,
    profile: Annotated[str, Option(metavar="smoke|standard|paper")] = "standard",
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="[METHOD.]KEY=V[,V...]", help="Change a setting; lists are crossed."
        ),
    ] = None,
    changes: Changes = None,
    t_end: End = None,
    device: Annotated[str, Option(metavar="auto|cpu|cuda")] = "auto",
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Runs at a time.", show_default="all cores")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The results folder.")] = DEFAULT_FOLDER,
    figures: Figures = True,
) -> None:
    """Train methods on problems, store the runs and print the leaderboard."""
    from problems.errors import InputError

    if not (everything or problem or method or track):
        raise InputError("say what to run: --all, or --problem, --method or --track.")

    from harness import processes

    processes.context()  # the workers' imports now overlap with ours

    from harness import options
    from harness.commands.ranking import publish
    from harness.commands.running import run_benchmark
    from harness.plan import Request
    from harness.report.tables import print_tables

    request = Request(
        problems=problem or [],
        methods=method or [],
        track=track,
        seeds=range(first_seed, first_seed + seeds),
        profile=profile,
        settings=options.assignments("--set", settings or []),
        changes=options.parameter_lists(_with_end(changes, t_end)),
        device=device,
        plugins=_read(plugins),
    )
    runs = run_benchmark(request, out, jobs, shlex.join(["stiffbench", *sys.argv[1:]]))
    print_tables(publish([out], out, figures, only=runs))
    if any(run.record.status == "failed" for run in runs):
        raise typer.Exit(1)


@app.command()
def leaderboard(
    folders: Annotated[list[Path] | None, Argument(metavar="[DIR]...")] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where tables and figures go.", show_default="DIR, if one"),
    ] = None,
    figures: Figures = True,
) -> None:
    """Print the leaderboard of stored runs, and write its tables and figures."""
    from harness.commands.ranking import publish
    from harness.report.tables import print_tables

    folders = folders or [DEFAULT_FOLDER]
    print_tables(publish(folders, out or (folders[0] if len(folders) == 1 else None), figures))


@app.command()
def reference(
    problem: ProblemName, times: Times, changes: Changes = None, t_end: End = None
) -> None:
    """Print a problem's reference solution as CSV."""
    from harness.commands.solutions import reference_sheet
    from harness.options import listed_times, single_conditions
    from harness.report.text import csv_text

    sheet = reference_sheet(
        problem, listed_times(times), single_conditions(_with_end(changes, t_end))
    )
    sys.stdout.write(csv_text(*sheet))


@app.command()
def predict(
    run_folder: Annotated[Path, Argument(help="A folder under runs/.")],
    times: Times,
    changes: Changes = None,
    extrapolate: Annotated[
        bool, Option("--extrapolate", help="Allow times after the problem's end.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Print a stored surrogate's prediction as CSV."""
    from harness.commands.solutions import prediction_sheet
    from harness.options import listed_times, single_conditions
    from harness.report.text import csv_text

    wanted = listed_times(times), single_conditions(changes or [])
    sys.stdout.write(csv_text(*prediction_sheet(run_folder, *wanted, extrapolate, _read(plugins))))


@app.command()
def check(
    method: Methods = None, problem: Problems = None, t_end: End = None, plugins: Plugins = None
) -> None:
    """Check methods against the contract: by default those of the plug-ins, or else all."""
    from harness.commands.checking import check_methods

    if not check_methods(method or [], problem or [], t_end, _read(plugins)):
        raise typer.Exit(1)


@app.command()
def inspect(
    problem: ProblemName,
    changes: Changes = None,
    t_end: End = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of tables.")] = False,
) -> None:
    """Describe a mechanism: stiffness, lifetimes, conservation laws and QSS species."""
    from harness.commands.inspecting import print_inspection

    print_inspection(problem, _with_end(changes, t_end), as_json)


def _with_end(changes: list[str] | None, t_end: float | None) -> list[str]:
    return [*(changes or []), *([] if t_end is None else [f"t_end={t_end!r}"])]


def _read(paths: list[Path] | None) -> "list[Plugin]":
    from methods.plugins import Plugin

    return [Plugin.read(path) for path in paths or []]


def main() -> None:
    from problems.errors import InputError

    try:
        app(prog_name="stiffbench")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
