"""The report: one HTML page that needs nothing else."""

import base64
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from harness.grouping import grouped
from harness.report.cells import (
    COLUMNS,
    CONSTANTS,
    SMOKE_WARNING,
    advice,
    caption,
    cells,
    constants,
    notes,
    title,
)
from harness.report.figures import drawn_figures, speedup_figure, timed_tables
from harness.report.leaderboard import Row, Table
from harness.report.overview import paper
from harness.report.overview.grid import APART, Grid, make_grids
from harness.report.tables import PREAMBLE
from harness.report.verdict import NONE, Verdict, verdict
from harness.scores import SCORES
from harness.store.record import label
from harness.text import typeset
from harness.tracks.registry import TRACKS

#: The overview's shades run between errors of these powers of ten.
BEST, WORST = -6, 0
NO_VERDICT = Verdict(f"{NONE} from smoke runs", SMOKE_WARNING)


def html_page(tables: Sequence[Table], figures: Path) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"number": _leading_number, "typeset": _with_scores_typeset}
    pages.filters |= {"shown": paper.shown, "shade": _shade, "caption": paper.caption}
    anchors = {id(table): f"table-{number}" for number, table in enumerate(tables, 1)}
    timed = timed_tables(tables)
    return pages.get_template("page.html").render(
        preamble=PREAMBLE.replace("`", ""),
        scores=SCORES,
        descriptions={name: track.description for name, track in TRACKS.items()},
        baselines=paper.BASELINES,
        tracks=[_track(grid, anchors) for grid in make_grids(tables)],
        speedups=_encoded(speedup_figure(timed, "png") if timed else {}),
        sections={anchors[id(table)]: _section(table, figures) for table in tables},
    )


def repeating_command(row: Row) -> str:
    """Seeds that do not follow one another take a command each."""
    record = row.record
    if record.is_outside:
        return "\n".join(dict.fromkeys(run.record.command for run in row.runs))
    words = ["stiffbench", "run", "--problem", record.source or record.problem]
    words += ["--method", record.method]
    for option, values in (
        ("--plugin", record.plugins),
        ("--set", [label({name: record.settings[name]}) for name in record.chosen]),
        ("--param", [label({name: value}) for name, value in record.changes.items()]),
        ("--profile", [record.profile] * (record.profile != "standard")),
        ("--max-seconds", [f"{record.max_seconds}"] * bool(record.max_seconds)),
        ("--device", [record.device]),
    ):
        words += [word for value in values for word in (option, value)]
    seeds = enumerate(sorted(run.record.seed for run in row.runs))
    return "\n".join(
        f"{shlex.join(words)} --first-seed {stretch[0][1]} --seeds {len(stretch)}"
        for stretch in grouped(seeds, lambda pair: pair[1] - pair[0]).values()
    )


def _section(table: Table, figures: Path) -> dict[str, Any]:
    header, rows = cells(table, [name for name in COLUMNS if name != "notes"])
    details = [
        {
            "settings": label(row.record.settings) or "none",
            "seeds": ", ".join(str(run.record.seed) for run in row.runs),
            "hardware": row.record.hardware,
            "versions": ", ".join(map(" ".join, row.record.versions.items())),
            "command": repeating_command(row),
        }
        | ({"search": row.record.command} if row.record.tuning_trials else {})
        for row in table.rows
    ]
    paths = drawn_figures(table, figures, "png")
    return {
        "title": title(table),
        "advice": advice(table),
        "caption": caption(table),
        "header": header,
        "rows": list(zip(rows, details, strict=True)),
        "notes": [
            (f"{row.name} {contest.variant}".strip(), text)
            for contest in table.contests
            for row in contest.rows
            if (text := notes(row))
        ],
        "constants": [
            (", ".join(filter(None, [CONSTANTS, contest.variant])), *constants(contest))
            for contest in table.contests
        ],
        "images": _encoded({path.name: path.read_bytes() for path in paths}),
    }


def _track(grid: Grid, anchors: Mapping[int, str]) -> dict[str, Any]:
    """Its verdicts, with the problems that share one together, and its overview."""
    verdicts = [
        {"heading": column.heading.removesuffix(APART), "anchor": anchors[id(column.table)]}
        | (NO_VERDICT if column.contest.has_smoke else verdict(column.contest))._asdict()
        for column in grid.columns
    ]
    tables = {anchors[id(column.table)]: column.table.problem for column in grid.columns}
    advised = grouped(verdicts, lambda entry: entry["advice"])
    return {"grid": grid, "verdicts": verdicts, "advised": advised, "tables": tables}


def _shade(error: float | None) -> float:
    if error is None:
        return 0
    return max((WORST - math.log10(max(error, 10.0**BEST))) / (WORST - BEST), 0)


def _encoded(images: Mapping[str, bytes | None]) -> dict[str, str]:
    return {Path(n).stem: base64.b64encode(image).decode() for n, image in images.items() if image}


def _with_scores_typeset(text: str) -> str:
    """A setting, as in `k=1.5e-12`, stays as it is typed."""
    return re.sub(r"(?<![^ (])-?\d(\.\d+)?e[-+]\d\d+\b", lambda match: typeset(match[0]), text)


def _leading_number(text: str) -> str:
    """What a cell is sorted by, if it starts with a number."""
    if text in ("inf", "never") or text.startswith("inf ("):
        return "Infinity"
    match = re.match(r"[0-9.]+(e[-+][0-9]+)?(?=$|[ /‡§])", text)
    return match[0] if match else ""
