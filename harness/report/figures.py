"""Names every figure of a leaderboard, and draws those whose runs have changed."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness import store
from harness.execution.processes import in_parallel, usable_cores
from harness.report.leaderboard import Table
from harness.tracks.registry import TRACKS


def write_figures(tables: Sequence[Table], folder: Path, suffix: str) -> None:
    due = [table for table in tables if drawn_figures(table, folder, suffix) is None]
    calls = [(table, suffix) for table in due]
    for table, images in zip(due, in_parallel(table_figures, calls, usable_cores()), strict=True):
        index = _index(table, folder, suffix)
        for name in set(_read(index).get("files", [])) - images.keys():  # of superseded runs
            (folder / Path(name).name).unlink(missing_ok=True)
        for name, image in images.items():
            store.replace_file(folder / name, image)
        store.replace_file(
            index, json.dumps({"runs": _digest(table), "files": list(images)}).encode()
        )


def drawn_figures(table: Table, folder: Path, suffix: str) -> list[Path] | None:
    """None unless they are all there, and of these very runs."""
    index = _read(_index(table, folder, suffix))
    paths = [folder / Path(name).name for name in index.get("files", [])]
    return paths if index.get("runs") == _digest(table) and all(map(Path.exists, paths)) else None


def table_figures(table: Table, suffix: str) -> dict[str, bytes]:
    import matplotlib as mpl  # here, as these take a second to import
    import seaborn as sns

    from harness.report.comparisons import COMPARISONS, against_stiffness
    from harness.report.curves import curve_figures

    images: dict[str, bytes | None] = {}
    stem, title = _stem(table), f"{table.problem}, track {table.track}"
    saving = mpl.rc_context({"savefig.format": suffix, "pdf.fonttype": 42})
    with saving, sns.axes_style("whitegrid"), sns.plotting_context("notebook", font_scale=0.85):
        images[f"{stem}_stiffness"] = against_stiffness(title, table)
        for contest in table.contests:
            own_stem, own_title = stem, title
            if contest.variant:
                mark = contest.rows[0].record.problem_hash[:6]
                own_stem += f"_{store.slug(contest.variant)}_{mark}"
                own_title += f", {contest.variant}"
            for kind in TRACKS[table.track].comparisons:
                images[f"{own_stem}_{kind}"] = COMPARISONS[kind](own_title, contest)
            for kind, image in curve_figures(own_title, contest):
                images[f"{own_stem}_{kind}"] = image
    return {f"{name}.{suffix}": image for name, image in images.items() if image}


def _stem(table: Table) -> str:
    stem = f"{store.slug(table.problem)}_{store.slug(table.track)}"
    if store.slug(table.problem) == table.problem:
        return stem
    return f"{stem}_{hashlib.sha256(table.problem.encode()).hexdigest()[:6]}"  # slugs can coincide


def _index(table: Table, folder: Path, suffix: str) -> Path:
    return folder / f".{_stem(table)}.{suffix}.json"


def _digest(table: Table) -> str:
    names = sorted(run.folder.name for row in table.rows for run in row.runs)
    return hashlib.sha256(" ".join(names).encode()).hexdigest()[:16]


def _read(index: Path) -> dict:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(index.read_bytes()))
    return {}
