"""The arguments and options that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from methods.plugins import Plugin

DEFAULT_FOLDER = Path("results/local")

ProblemName = Annotated[str, Argument(help="A catalog name or a problem file.")]
Times = Annotated[
    str | None, Option(metavar="T[,T...]", help="The times.", show_default="the scoring grid")
]
ConditionsFile = Annotated[
    Path | None, Option(metavar="FILE", help="A table with a row of conditions per trajectory.")
]
Delays = Annotated[
    bool, Option("--ignition-delay", help="Print each ignition delay in place of the states.")
]
Changes = Annotated[
    list[str] | None,
    Option(
        "--param",
        metavar="NAME=V[,V...]",
        help="Change a parameter or an initial value. A value replaces a whole expression.",
    ),
]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="A Python file with methods; may be repeated."),
]
End = Annotated[
    float | None, Option("--t-end", metavar="T", help="The end of the span; SBML files need it.")
]
Out = Annotated[Path, Option(metavar="DIR", help="The results folder.")]
RunFolder = Annotated[Path, Argument(help="A folder under runs/.")]
Folders = Annotated[
    list[Path] | None,
    Argument(metavar="[DIR]...", help="Results folders; by default results/local."),
]
Only = Annotated[list[str] | None, Option(metavar="NAME", help="Only these; may be repeated.")]
Figures = Annotated[bool, Option(help="Draw the figures.")]


def with_end(changes: list[str] | None, t_end: float | None, no_hints: bool = False) -> list[str]:
    """The options that stand for a --param, added to those."""
    end = [] if t_end is None else [f"t_end={t_end!r}"]
    return [*(changes or []), *["solve.hints=0"] * no_hints, *end]


def read_plugins(paths: list[Path] | None) -> "list[Plugin]":
    from methods.plugins import Plugin

    return [Plugin.read(path) for path in paths or []]
