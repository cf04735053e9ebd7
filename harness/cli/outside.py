"""The commands for models that are made elsewhere."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from harness.cli.arguments import DEFAULT_FOLDER, Changes, End, Figures, Out, ProblemName, with_end

if TYPE_CHECKING:
    from harness.commands.handing_out import Challenge

PUBLISHED = Path("results/published")

TrackName = Annotated[
    str | None, Option(metavar="T", help="The track.", show_default="the problem's only one")
]
Profile = Annotated[str, Option(metavar="smoke|standard|paper", help="smoke has few examples.")]


def data(
    problem: ProblemName,
    out: Annotated[Path, Option(metavar="FILE.npz", help="The file to write.")],
    track: TrackName = None,
    profile: Profile = "standard",
    changes: Changes = None,
    t_end: End = None,
) -> None:
    """Write what a method is given, and the inputs of the test, for a model made elsewhere."""
    from harness.commands.handing_out import write_data

    write_data(_challenge(problem, with_end(changes, t_end), track, profile), out)


def score(
    problem: ProblemName,
    predictions: Annotated[
        Path, Option(metavar="FILE", help="A .npz file; for a chemistry step, an ONNX model.")
    ],
    name: Annotated[str, Option("--name", metavar="NAME", help="What the row is called.")],
    track: TrackName = None,
    seed: Annotated[
        int, Option(min=0, max=10**9, metavar="S", help="Files with other seeds share the row.")
    ] = 0,
    profile: Profile = "standard",
    changes: Changes = None,
    t_end: End = None,
    out: Out = DEFAULT_FOLDER,
    figures: Figures = True,
) -> None:
    """Score predictions that were made elsewhere, and add their row to the leaderboard."""
    from harness.commands.ranking import written
    from harness.commands.scoring import score_and_publish

    challenge = _challenge(problem, with_end(changes, t_end), track, profile)
    _, tables = score_and_publish(challenge, predictions, name, seed, out, figures)
    sys.stdout.write(written(tables))


def submit(
    folder: Annotated[
        Path,
        Argument(metavar="DIR", help="A folder with submission.toml, named as its row will be."),
    ],
    may_run: Annotated[
        bool, Option("--run", help="Run its plug-in, which may do anything that you can.")
    ] = False,
    seeds: Annotated[
        int, Option(min=1, max=100, metavar="N", help="How many seeds a plug-in runs with.")
    ] = 3,
    out: Annotated[Path, Option(metavar="DIR", help="The results that it joins.")] = PUBLISHED,
) -> None:
    """Check a submission, score it, and add it to the published tables and report."""
    from harness.commands import ranking, submitting

    sys.stdout.write(ranking.written(submitting.submit(folder, may_run, seeds, out)))


def _challenge(problem: str, changes: list[str], track: str | None, profile: str) -> "Challenge":
    from harness.commands.handing_out import Challenge
    from harness.runs.options import single_conditions

    return Challenge.named(problem, single_conditions(changes), track, profile)
