"""The command that searches for settings."""

from typing import Annotated

from typer import Option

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
    Out,
    Plugins,
    Problems,
    Profile,
    TrackName,
    read_plugins,
    with_end,
)
from harness.cli.training import show_results


def tune(
    problem: Problems = None,
    method: Methods = None,
    trials: Annotated[int | None, Option(metavar="N", help="Trials for each method.")] = None,
    seconds: Annotated[
        float | None, Option(metavar="S", help="Or the time of each method's trials together.")
    ] = None,
    max_seconds: Annotated[
        float | None, Option(min=1e-3, metavar="S", help="The budget of each trial and final run.")
    ] = None,
    plugins: Plugins = None,
    track: TrackName = None,
    seeds: Annotated[int, Option(min=1, max=100, metavar="N", help="For the final runs.")] = 3,
    first_seed: Annotated[int, Option(min=0, metavar="S")] = 0,
    profile: Profile = "standard",
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="[METHOD.]KEY=V[,V...]", help="Fix a setting; it is not searched."),
    ] = None,
    changes: Changes = None,
    t_end: End = None,
    no_hints: NoHints = False,
    device: Device = "auto",
    jobs: Jobs = None,
    out: Out = DEFAULT_FOLDER,
    figures: Figures = True,
    hang_seconds: HangSeconds = None,
    max_memory: MaxMemory = None,
) -> None:
    """Search each method's settings on an equal budget, and run the best beside the defaults."""
    from harness import processes

    processes.context()  # the workers' imports now overlap with ours

    from harness.commands.running import RunOptions
    from harness.commands.tuning import tune_and_publish
    from harness.runs import options
    from harness.runs.plan import Request
    from harness.runs.tuning.search import Budget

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
    run_options = RunOptions(jobs, hang_seconds=hang_seconds, max_memory=max_memory)
    budget = Budget(trials, seconds)
    show_results(
        lambda command: tune_and_publish(request, budget, out, run_options, command, figures)
    )
