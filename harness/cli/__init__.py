"""The command line. Each command imports its work when called, so that --help is instant."""

import gc
import sys

import typer

from harness.cli import models, outside, results, training

app = typer.Typer(
    help="Benchmark neural surrogates of stiff chemical kinetics.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _before_any_command() -> None:
    # Before torch: in a conda environment, NumPy must be the one to load the C++ library.
    import numpy  # noqa: F401


app.command("list")(models.list_command)
for command in (
    models.inspect,
    training.run,
    training.tune,
    results.leaderboard,
    results.report,
    results.pack,
    models.reference,
    models.predict,
    models.export,
    outside.data,
    outside.score,
    outside.submit,
    training.check,
    training.verify,
):
    app.command()(command)


def main() -> None:
    from problems.errors import InputError

    gc.set_threshold(20_000)  # collections would take a quarter of the imports' time
    try:
        app(prog_name="stiffbench")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
