"""Figures that compare rows by their medians: error against cost, speed, stiffness and data."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from harness.grouping import grouped
from harness.report.leaderboard import Contest, Row, Table
from harness.report.problem_files import stored_problem
from harness.report.style import Style
from harness.store.record import CurvePoint, label
from harness.tracks.registry import TRACKS

MATCHED = {
    "the yardstick at the same error": "solver_seconds",
    "CVODE at the same error": "solver_seconds_cvode",
}
#: The key, in a track's table of a problem file, of how many examples there are to train on.
AMOUNT = "train"
#: Values closer than this ratio are one: a stiffness differs by rounding from run to run.
DISTINCT = 1.01


def work_precision(title: str, contest: Contest) -> bytes | None:
    """A line for each method, through its rows that differ only in numbers."""
    rows = sorted((row for row in contest.rows if row.seconds), key=lambda row: row.name)
    lines = {}
    for name, family in _families(rows).items():
        family.sort(key=lambda row: list(row.numbers.values()))
        lines[name] = (
            [r.seconds for r in family],
            [r.spread(contest.ranked_by).median for r in family],
        )
    if len(rows) < 2:
        return None
    labels = ("seconds, training and prediction", contest.ranked_by)
    return Style(title, list(lines), with_markers=True).log_plot(lines, labels)


def against_speed(title: str, contest: Contest) -> bytes | None:
    """Each row, and the yardstick at the tolerances that match them."""
    unit, error = TRACKS[contest.rows[0].record.track].unit[0], contest.ranked_by
    seconds = f"seconds_per_{unit}"
    rows = sorted((row for row in contest.rows if row.median(seconds)), key=lambda row: row.name)
    if not rows:
        return None

    def points(family: list[Row], cost: str) -> tuple[list[float | None], list[float | None]]:
        family = sorted(family, key=lambda row: row.median(error) or 0)
        return [row.median(cost) for row in family], [row.median(error) for row in family]

    lines = {name: points(family, seconds) for name, family in _families(rows).items()}
    style = Style(title, list(lines), with_markers=True, guides=list(MATCHED))
    for guide, score in MATCHED.items():
        if raced := [row for row in rows if row.median(score)]:
            lines[guide] = points(raced, score)
    return style.log_plot(lines, (f"seconds per {unit}", error))


def against_curve(title: str, contest: Contest) -> bytes | None:
    """Each scheme's curve of error against work, and each family's median runs as points."""
    found = [
        (row.family, point)
        for row in contest.rows
        for point in row.median_run(contest.ranked_by).record.race.curve
    ]
    ours = grouped(sorted(pair for pair in found if not pair[1].scheme), lambda pair: pair[0])
    if not ours:
        return None
    points = {name: sorted((p for _, p in ours[name]), key=lambda p: p.error) for name in ours}
    solvers = sorted({point for _, point in found if point.scheme})
    by_scheme = {
        s: _front(of_scheme) for s, of_scheme in grouped(solvers, lambda p: p.scheme).items()
    }
    lines = {
        name: ([point.seconds for point in line], [point.error for point in line])
        for name, line in (by_scheme | points).items()
    }
    style = Style(title, list(points), with_markers=True, guides=list(by_scheme))
    unit = TRACKS[contest.rows[0].record.track].unit[0]
    return style.log_plot(lines, (f"CPU seconds per {unit}", "error in the race"))


def _front(by_seconds: Sequence[CurvePoint]) -> list[CurvePoint]:
    """Those that are more accurate than every faster one."""
    least = np.minimum.accumulate([np.inf, *(point.error for point in by_seconds)])
    return [point for point, error in zip(by_seconds, least, strict=False) if point.error < error]


#: Those that a track may list.
COMPARISONS = {"work-precision": work_precision, "speed": against_speed, "curve": against_curve}


def against_stiffness(title: str, table: Table) -> bytes | None:
    """Variants with another amount of data get lines of their own."""
    key = _data_key(table)
    points = [
        Point(stiffness, contest, label({n: v for n, v in _changes(contest).items() if n == key}))
        for contest in table.contests
        if (stiffness := max(row.record.stiffness or 0 for row in contest.rows))
    ]
    return _through_variants(title, points, "stiffness: the span times the fastest rate")


def against_data(title: str, table: Table) -> bytes | None:
    """Variants that differ in more than their amount of data get lines of their own."""
    key, points = _data_key(table), []
    if not any(key in _changes(contest) for contest in table.contests):
        return None
    for contest in table.contests:
        others = dict(_changes(contest))
        rows = [row for row in contest.rows if not row.record.is_baseline]  # they use no data
        if amount := others.pop(key, None) or _amount_in_file(contest):
            points.append(Point(amount, replace(contest, rows=rows), label(others)))
    return _through_variants(title, points, f"{TRACKS[table.track].unit[1]} to train on")


class Point(NamedTuple):
    x: float
    contest: Contest
    #: What sets its line apart, beside the row's name.
    series: str


def _through_variants(title: str, points: Sequence[Point], x_label: str) -> bytes | None:
    """A line for each row, with a band for its range over seeds. None unless x varies."""
    series = grouped(sorted(points, key=lambda point: point.x), lambda point: point.series)
    if not any(line_points[-1].x > DISTINCT * line_points[0].x for line_points in series.values()):
        return None
    score, lines = points[0].contest.ranked_by, defaultdict(list)
    for x, contest, mark in chain(*series.values()):
        for row in (row for row in contest.rows if not row.is_skipped):
            lines[f"{row.name} {mark}".strip()].append((x, *row.spread(score)))
    columns = {name: np.transpose(lines[name]).tolist() for name in sorted(lines)}
    style = Style(title, list(columns), with_markers=True)
    return style.log_plot(columns, (x_label, score)) if columns else None


def _data_key(table: Table) -> str:
    return f"{table.track}.{AMOUNT}"


def _changes(contest: Contest) -> dict[str, float]:
    return contest.rows[0].record.changes


def _amount_in_file(contest: Contest) -> int | None:
    run = contest.rows[0].runs[0]
    return getattr(getattr(stored_problem(run), run.record.track, None), AMOUNT, None)


def _families(rows: Sequence[Row]) -> dict[str, list[Row]]:
    return grouped(rows, lambda row: row.family)
