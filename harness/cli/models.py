"""The commands that ask a problem or a stored surrogate."""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harness.cli.arguments import (
    Changes,
    ConditionsFile,
    Delays,
    End,
    Plugins,
    ProblemName,
    RunFolder,
    Times,
    read_plugins,
    with_end,
)


def list_command(plugins: Plugins = None) -> None:
    """Show the problems, and the methods with their settings."""
    from harness.commands.listing import show_catalog

    show_catalog(read_plugins(plugins))


def inspect(
    problem: ProblemName,
    changes: Changes = None,
    t_end: End = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of tables.")] = False,
) -> None:
    """Describe a mechanism: stiffness, lifetimes, conservation laws and QSS species."""
    from harness.commands.inspecting import print_inspection

    print_inspection(problem, with_end(changes, t_end), as_json)


Why = Annotated[bool, Option("--why", help="Add why the guard hands each cell to the solver.")]


def reference(
    problem: ProblemName,
    times: Times = None,
    changes: Changes = None,
    conditions: ConditionsFile = None,
    as_delays: Delays = False,
    t_end: End = None,
) -> None:
    """Print a problem's reference solution as CSV.

    The columns are t and each species, at full precision. Times may be in any order, and later than
    the problem's end.
    """
    from harness.commands.solutions import reference_sheet
    from harness.runs.options import listed_times, single_conditions
    from harness.text import csv_text

    wanted = None if times is None else listed_times(times)
    shared = single_conditions(with_end(changes, t_end))
    sheet = reference_sheet(problem, wanted, shared, conditions, as_delays)
    sys.stdout.write(csv_text(*sheet))


def predict(
    run_folder: RunFolder,
    times: Times = None,
    changes: Changes = None,
    conditions: ConditionsFile = None,
    cells: Annotated[
        Path | None, Option(metavar="FILE", help="A flow's cells, to take one chemistry step each.")
    ] = None,
    strictness: Annotated[
        float, Option(metavar="X", help="With --cells: divide the errors that the guard passes.")
    ] = 1.0,
    why: Why = False,
    as_delays: Delays = False,
    extrapolate: Annotated[
        bool, Option("--extrapolate", help="Allow times and conditions beyond those of training.")
    ] = False,
    plugins: Plugins = None,
) -> None:
    """Print a stored surrogate's prediction as CSV.

    The columns are those of reference. A PINN holds one trajectory, and refuses other conditions. A
    formula among the problem's columns takes the fitted parameters, and is NaN if it needs one that
    the method does not estimate.
    """
    from harness.commands.solutions import next_states_sheet, prediction_sheet
    from harness.runs.options import listed_times, single_conditions
    from harness.text import csv_text

    if not 1 <= strictness < math.inf:
        raise typer.BadParameter("give a number from 1 up.", param_hint="--strictness")
    if cells is None and (why or strictness > 1):
        raise typer.BadParameter("they need --cells.", param_hint="--why and --strictness")
    if cells is None:
        wanted = None if times is None else listed_times(times), single_conditions(changes or [])
        sheet = prediction_sheet(
            run_folder, *wanted, conditions, extrapolate, read_plugins(plugins), as_delays
        )
    elif times or changes or conditions or as_delays:
        raise typer.BadParameter("each cell has its own state and dt.", param_hint="--cells")
    else:
        sheet = next_states_sheet(run_folder, cells, read_plugins(plugins), strictness, why)
    sys.stdout.write(csv_text(*sheet))


def export(
    source: Annotated[
        str, Argument(help="A folder under runs/; for --c also a catalog name or a problem file.")
    ],
    c: Annotated[
        Path | None, Option("--c", metavar="DIR", help="Write a chemistry step as C.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        Option(metavar="NAME[,NAME...]", help="With --c: the parameters that each cell brings."),
    ] = None,
    changes: Changes = None,
    t_end: End = None,
    onnx: Annotated[Path | None, Option(metavar="FILE", help="Write a network as ONNX.")] = None,
    why: Why = False,
    plugins: Plugins = None,
) -> None:
    """Write a problem's solver or a stored surrogate for your own program, as C or ONNX."""
    from harness.runs.options import single_conditions
    from problems.problem import in_catalog

    is_stored = bool(onnx) or (Path(source).is_dir() and not in_catalog(source))
    names = [name.strip() for text in vary or [] for name in text.split(",")]
    if (c is None) == (onnx is None):
        raise typer.BadParameter("give one of them.", param_hint="--c or --onnx")
    if (names and onnx) or (why and c):
        raise typer.BadParameter("--vary belongs to --c, and --why to --onnx.")
    if is_stored and with_end(changes, t_end):
        raise typer.BadParameter("a run keeps its problem.", param_hint="--param and --t-end")
    if onnx:
        from harness.commands.exporting import export_onnx

        export_onnx(Path(source), onnx, read_plugins(plugins), why)
    elif c:
        from harness.commands.exporting_c import export_run, export_solver

        if is_stored:
            export_run(Path(source), read_plugins(plugins), names, c)
        else:
            export_solver(source, single_conditions(with_end(changes, t_end)), names, c)
