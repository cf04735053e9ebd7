"""Names every figure of a leaderboard, and draws those whose runs have changed."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from operator import call
from pathlib import Path
from typing import NamedTuple

from harness.outputs import Kind, remove_file, replace_file, require_replaceable, starts_with
from harness.processes import in_parallel, usable_cores
from harness.report.leaderboard import Row, Table
from harness.store import run_folders
from harness.store.record import FORMAT_VERSION
from harness.tracks.registry import TRACKS

SPEEDUP = "speedup"
#: A smoke run only shows that things are wired, for which the first page of each is enough.
NOT_AT_SMOKE = re.compile(r"error.*|states|worst_.*|(species|observables)(\d.*|-(?!1$).*)")

#: By name. None stands for a figure that has nothing to show.
Images = dict[str, bytes | None]


def _is_figure(path: Path) -> bool:
    """The others have names that nobody else would choose."""
    is_named_by_us = path.stem != SPEEDUP or path.with_name(f".{path.name}.json").exists()
    return is_named_by_us and starts_with(rb"\x89PNG|%PDF")(path)


FIGURE = Kind("a figure", _is_figure)
INDEX = Kind("an index of figures", starts_with(rb"{"))


class Batch(NamedTuple):
    """Figures that are drawn together, from the same tables."""

    stem: str
    tables: Sequence[Table]
    draw: Callable[[str], Images]


def write_figures(
    tables: Sequence[Table], folder: Path, suffix: str, across: Sequence[Table] = ()
) -> None:
    """Those of each of `tables`, and the one of the speed-ups `across` several."""
    # The largest first, so that all cores end together.
    batches = [_batch(table) for table in sorted(tables, key=lambda table: -table.species)]
    if timed := timed_tables(across):
        batches.append(Batch(SPEEDUP, timed, partial(speedup_figure, timed)))
    elif across:
        remove_file(folder / f"{SPEEDUP}.{suffix}", FIGURE)
    due = [batch for batch in batches if _drawn(batch, folder, suffix) is None]
    drawn = in_parallel(call, [(batch.draw, suffix) for batch in due], usable_cores())
    for batch, attempted in zip(due, drawn, strict=True):
        index, images = _index(batch, folder, suffix), {n: i for n, i in attempted.items() if i}
        for name in images:
            require_replaceable(folder / name, FIGURE)
        before = _read(index)
        earlier = [Path(name).name for name in before.get("files", [])]
        # A pack lacks the predictions, so what was drawn from them must stay.
        is_same = before.get("runs") in set(_earlier_digests(batch))
        kept = [n for n in earlier if is_same and n not in attempted and (folder / n).exists()]
        for name in set(earlier) - {*images, *kept}:
            remove_file(folder / name, FIGURE)
        listing = {"files": [*images, *kept]}
        replace_file(index, json.dumps(listing).encode(), INDEX)  # ours from here on, if unfinished
        for name, image in images.items():
            replace_file(folder / name, image, FIGURE)
        replace_file(index, json.dumps({"runs": _digest(batch)} | listing).encode(), INDEX)


def drawn_figures(table: Table, folder: Path, suffix: str) -> list[Path]:
    return _drawn(_batch(table), folder, suffix) or []


def table_figures(table: Table, suffix: str) -> Images:
    # Here, as matplotlib takes a second to import.
    from harness.report.comparisons import COMPARISONS, against_data, against_stiffness
    from harness.report.curves import curve_figures

    images: Images = {}
    stem, title = _stem(table), f"{table.problem}, track {table.track}"
    with _theme(suffix):
        images[f"{stem}_stiffness"] = against_stiffness(title, table)
        images[f"{stem}_data"] = against_data(title, table)
        for contest in table.contests:
            contest_stem, contest_title = stem, title
            if contest.variant:
                mark = contest.rows[0].record.problem_hash[:6]
                contest_stem += f"_{run_folders.slug(contest.variant)}_{mark}"
                contest_title += f", {contest.variant}"
            for kind in TRACKS[table.track].comparisons:
                images[f"{contest_stem}_{kind}"] = COMPARISONS[kind](contest_title, contest)
            is_smoke = all(row.is_smoke for row in contest.rows)
            for kind, draw in curve_figures(contest_title, contest):
                if not (is_smoke and NOT_AT_SMOKE.fullmatch(kind)):
                    images[f"{contest_stem}_{kind}"] = draw()
    return {f"{name}.{suffix}": image for name, image in images.items()}


def timed_tables(tables: Sequence[Table]) -> list[Table]:
    """Those in which a surrogate raced the yardstick, if they are of several problems."""
    timed = [t for t in tables if any(row.rank and row.median(SPEEDUP) for row in t.rows)]
    return timed if len({table.problem for table in timed}) > 1 else []


def speedup_figure(timed: Sequence[Table], suffix: str) -> Images:
    from harness.report.overview.speedups import against_size

    with _theme(suffix):
        return {f"{SPEEDUP}.{suffix}": against_size(timed)}


@contextmanager
def _theme(suffix: str) -> Iterator[None]:
    import matplotlib as mpl
    import seaborn as sns

    saving = mpl.rc_context({"savefig.format": suffix, "pdf.fonttype": 42})
    with saving, sns.axes_style("whitegrid"), sns.plotting_context("notebook", font_scale=0.85):
        yield


def _batch(table: Table) -> Batch:
    return Batch(_stem(table), [table], partial(table_figures, table))


def _drawn(batch: Batch, folder: Path, suffix: str) -> list[Path] | None:
    """None unless they are all there, and of these very runs."""
    index = _read(_index(batch, folder, suffix))
    paths = [folder / Path(name).name for name in index.get("files", [])]
    return paths if index.get("runs") == _digest(batch) and all(map(Path.exists, paths)) else None


def _stem(table: Table) -> str:
    stem = f"{run_folders.slug(table.problem)}_{run_folders.slug(table.track)}"
    if run_folders.slug(table.problem) == table.problem:
        return stem
    return f"{stem}_{hashlib.sha256(table.problem.encode()).hexdigest()[:6]}"  # slugs can coincide


def _index(batch: Batch, folder: Path, suffix: str) -> Path:
    return folder / f".{batch.stem}.{suffix}.json"


def _digest(batch: Batch) -> str:
    return _digest_of(_rows(batch), FORMAT_VERSION)


def _earlier_digests(batch: Batch) -> Iterator[str]:
    """Under any release; and in a pack, also before its newest rows were added."""
    rows = sorted(_rows(batch), key=lambda row: row.record.created)
    is_packed = all(run.packed for row in rows for run in row.runs)
    for count in range(len(rows), 0 if is_packed else len(rows) - 1, -1):
        yield from (_digest_of(rows[:count], version + 1) for version in range(FORMAT_VERSION))


def _digest_of(rows: Sequence[Row], version: int) -> str:
    """With the format, as a migration may give a run's scores another meaning than was drawn."""
    names = sorted(run.folder.name for row in rows for run in row.runs)
    return hashlib.sha256(f"{version} {' '.join(names)}".encode()).hexdigest()[:16]


def _rows(batch: Batch) -> list[Row]:
    return [row for table in batch.tables for row in table.rows]


def _read(index: Path) -> dict:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(index.read_bytes()))
    return {}
