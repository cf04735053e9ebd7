"""The `pack` command."""

from pathlib import Path

from harness import store
from harness.commands.ranking import publish, runs_in
from problems.errors import InputError


def pack_results(folder: Path, out: Path) -> None:
    """A copy to publish. Its figures come along, as it lacks the predictions to draw them from."""
    if out.resolve() == folder.resolve():
        raise InputError("--out: name another folder, as a pack is a copy.")
    runs = runs_in([folder])
    store.pack(runs, out)
    for path in [*folder.glob("figures/*.*"), *folder.glob("tuning/*.csv")]:
        store.replace_file(out / path.relative_to(folder), path.read_bytes())
    publish(runs_in([out]), out)
