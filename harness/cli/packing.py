"""The command that makes a results folder small."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def pack(
    folder: Annotated[Path, Argument(metavar="DIR", help="A results folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the copy goes.")],
) -> None:
    """Copy a results folder into a few small files, without weights and predictions."""
    from harness.commands.packing import pack_results

    pack_results(folder, out)
