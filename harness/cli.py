"""The command line. Each command imports its work when called, so that --help is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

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
Figures = Annotated[bool, Option(help="Draw the figures.")]


@app.command("list")
def list_command() -> None:
    """Show the problems, and the methods with their settings."""
    from harness.commands.listing import show_catalog

    show_catalog()


@app.command()
def run(
    everything: Annotated[bool, Option("--all", help="Every method on every problem.")] = False,
    problem: Annotated[
        list[str] | None, Option(metavar="P", help="A catalog name or a file; may be repeated.")
    ] = None,
    method: Annotated[list[str] | None, Option(metavar="M", help="May be repeated.")] = None,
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

    from harness.commands.running import run_benchmark
    from harness.plan import Request

    request = Request(
        problems=problem or [],
        methods=method or [],
        track=track,
        seeds=range(first_seed, first_seed + seeds),
        profile=profile,
        settings=settings or [],
        changes=changes or [],
        device=device,
    )
    records = run_benchmark(request, out, jobs, figures)
    if any(record.status == "failed" for record in records):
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

    folders = folders or [DEFAULT_FOLDER]
    publish(folders, out or (folders[0] if len(folders) == 1 else None), figures)


@app.command()
def reference(problem: ProblemName, times: Times, changes: Changes = None) -> None:
    """Print a problem's reference solution as CSV."""
    from harness.commands.solutions import print_reference

    print_reference(problem, times, changes or [])


@app.command()
def predict(
    run_folder: Annotated[Path, Argument(help="A folder under runs/.")],
    times: Times,
    changes: Changes = None,
    extrapolate: Annotated[
        bool, Option("--extrapolate", help="Allow times after the problem's end.")
    ] = False,
) -> None:
    """Print a stored surrogate's prediction as CSV."""
    from harness.commands.solutions import print_prediction

    print_prediction(run_folder, times, changes or [], extrapolate)


@app.command()
def inspect(
    problem: ProblemName,
    changes: Changes = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of tables.")] = False,
) -> None:
    """Describe a mechanism: stiffness, lifetimes, conservation laws and QSS species."""
    from harness.commands.inspecting import print_inspection

    print_inspection(problem, changes or [], as_json)


def main() -> None:
    from problems.errors import InputError

    try:
        app(prog_name="stiffbench")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
