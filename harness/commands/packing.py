"""The `pack` command."""

from pathlib import Path

from harness.commands.ranking import publish, require_room_for_tables, runs_in
from harness.outputs import replace_file, require_replaceable
from harness.report.figures import FIGURE, INDEX
from harness.store import run_folders
from problems.errors import InputError

COPIED = {
    "figures/.*.json": INDEX,
    "figures/*.png": FIGURE,
    "figures/*.pdf": FIGURE,
    "tuning/*.csv": run_folders.TRIALS_KIND,
}


def pack_results(folder: Path, out: Path) -> None:
    """A copy to publish. Its figures come along, as it lacks the predictions to draw them from."""
    if out.resolve() == folder.resolve():
        raise InputError("--out: name another folder, as a pack is a copy.")
    runs = runs_in([folder])
    copies = [
        (path, out / path.relative_to(folder), kind)
        for pattern, kind in COPIED.items()
        for path in folder.glob(pattern)
        if kind.recognises(path)
    ]
    require_room_for_tables(out)
    require_replaceable(out / run_folders.PACK, run_folders.PACK_KIND, [folder / run_folders.PACK])
    for path, copy, kind in copies:
        require_replaceable(copy, kind, [path])
    run_folders.pack(runs, out)
    for path, copy, kind in copies:
        replace_file(copy, path.read_bytes(), kind)
    publish(runs_in([out]), out)
