"""The figure of where surrogates begin to pay: their speed-ups against the mechanism's size."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from harness.grouping import grouped
from harness.report.cells import explained, marks_of
from harness.report.leaderboard import USABLE, Table
from harness.report.style import DOTS_PER_INCH, Style, literal
from harness.text import typeset
from harness.tracks.registry import track_order

TITLE = "Speed-up over the fastest solver at the surrogate's own error"
ACCURATE = 1e-3
#: By the largest error that gets it: what a marker's look says, and that look.
GRADES: dict[float, tuple[str, dict[str, Any]]] = {
    ACCURATE: (f"error up to {ACCURATE:g}", {}),
    USABLE: (f"error up to {USABLE:g}", {"mfc": "white", "mew": 1.3}),
    float("inf"): (
        f"error over {USABLE:g}: of no use at any speed",
        {"marker": "x", "color": "0.65", "markersize": 5, "zorder": 1.9},
    ),
}
#: In a panel's legend, which has room for the fastest.
MOST_NAMES = 12
WIDTH, PANEL_HEIGHT = 10.0, 3.5
#: A problem's points stand side by side, over this share of the way to the next problem.
SPREAD = 0.7


class Point(NamedTuple):
    name: str
    #: Of its problem, among those of the panel.
    place: int
    speedup: float
    error: float
    #: Those of a speed-up that is not at equal error.
    marks: str


def against_size(tables: Sequence[Table]) -> bytes:
    """A panel per track, and a point per ranked row that has a speed-up."""
    by_track = grouped(sorted(tables, key=lambda t: track_order(t.track)), lambda t: t.track)
    height = 1 + PANEL_HEIGHT * len(by_track)
    figure = Figure(figsize=(WIDTH, height), dpi=DOTS_PER_INCH)
    figure.subplots_adjust(0.1, 1.1 / height, 0.76, 1 - 1.05 / height, hspace=0.5)
    panels = figure.subplots(len(by_track), squeeze=False)[:, 0]
    for axes, (track, track_tables) in zip(panels, by_track.items(), strict=True):
        ordered = sorted(track_tables, key=lambda table: (table.species, table.problem))
        axes.set(yscale="log", xlim=(-0.5, len(ordered) - 0.5))
        axes.set(title=f"track {track}", ylabel="speed-up")
        _panel(axes, [p for place, table in enumerate(ordered) for p in _points(table, place)])
        names = [literal(f"{table.problem:.18} ({table.species})") for table in ordered]
        axes.set_xticks(
            range(len(names)), names, rotation=25, ha="right", rotation_mode="anchor", size=8
        )
        axes.set_xticks([place - 0.5 for place in range(1, len(names))], minor=True)
        axes.grid(False, axis="x")
        axes.grid(axis="x", which="minor")
    panels[-1].set_xlabel("problems, by their number of species (a temperature counts as one)")
    plain: dict[str, Any] = {"marker": "o", "color": "0.3", "linestyle": ""}
    key = [Line2D([], [], label=text, **plain | look) for text, look in GRADES.values()]
    place = (0.5, 1 - 0.35 / height)
    figure.legend(handles=key, loc="upper center", bbox_to_anchor=place, ncols=3, frameon=False)
    marks = "".join(point.marks for table in tables for point in _points(table))
    figure.text(0.995, 0.03 / height, "\n".join(explained(marks)), ha="right", va="bottom", size=7)
    return Style(TITLE, []).finish(figure, [])


def _points(table: Table, place: int = 0) -> list[Point]:
    return [
        Point(
            row.name,
            place,
            speedup,
            row.spread(contest.ranked_by).median,
            marks_of(row, "speedup"),
        )
        for contest in table.contests
        for row in contest.rows
        if row.rank and (speedup := row.median("speedup"))
    ]


def _panel(axes: Axes, points: Sequence[Point]) -> None:
    usable = sorted((p for p in points if p.error <= USABLE), key=lambda p: -p.speedup)
    by_name = grouped(usable, lambda point: point.name)
    style = Style(TITLE, list(by_name), with_markers=True)
    columns = ["", *by_name] if len(usable) < len(points) else [*by_name]
    fastest = [own[0] for own in grouped(usable, lambda point: point.place).values()]
    beside: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "size": 8}
    for point in sorted(points, key=lambda point: point.speedup):
        name = point.name if point.error <= USABLE else ""
        shift = SPREAD * ((columns.index(name) + 0.5) / len(columns) - 0.5)
        place = (point.place + shift, point.speedup)
        grade = next(look for most, (_, look) in GRADES.items() if not point.error > most)
        axes.plot(*place, linestyle="", **(style.look(name) if name else {}) | grade)
        if point.marks and name:
            axes.annotate(point.marks, place, (0, -13), **beside)
        if point in fastest and point.speedup > 1:
            axes.annotate("error " + typeset(f"{point.error:.0e}"), place, (0, 6), **beside)

    speedups = [1, *(point.speedup for point in points)]
    margin = max(max(speedups) / min(speedups), 30) ** 0.14
    axes.set_ylim(min(speedups) / margin, max(speedups) * margin)
    axes.axhspan(1, max(speedups) * margin, color="#eaf5ea", zorder=0)
    handles = [axes.axhline(1, color="0.1", linewidth=1, label="as fast as the solver")]
    for name in list(by_name)[:MOST_NAMES]:
        text = literal(textwrap.fill(name, 32, max_lines=2))
        handles.append(Line2D([], [], linestyle="", label=text, **style.look(name)))
    axes.legend(
        handles=handles, loc="upper left", bbox_to_anchor=(1, 1.04), frameon=False, fontsize=8
    )
