"""Methods by problems, a grid per track, for a paper and for the report's overview."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.grouping import grouped
from harness.report.cells import SMOKE_WARNING, explained, marks_of, shared_suite, written_seconds
from harness.report.leaderboard import USABLE, Contest, Row, Table
from harness.scores import SCORES, Shown
from harness.tracks.registry import track_order

SECONDS = "seconds"
_ERROR = "the worst major species' RMSE over its peak"
#: In words that need no manual. A score that is not here goes by its meaning.
HEADINGS = {
    "nrmse_major": f"error ({_ERROR})",
    "nrmse_unseen": f"error on unseen data ({_ERROR})",
    "nrmse_flow": f"error in the flow ({_ERROR})",
    "nrmse_change": "error of one step (its RMSE over the true change)",
    "nrmse_between": f"error between the examples' times ({_ERROR})",
    "nrmse_outside": f"error just outside the range of training ({_ERROR})",
    "negative_log_likelihood": "negative log-likelihood of the fitted readings",
    "qss_floor": f"error of the reduced system, solved accurately ({_ERROR})",
    "temperature_rmse": "RMSE of the temperature in the flow, in K",
    "fallback_share": "share of the cells handed to the solver",
    "seconds_per_cell": "seconds per cell, in a large batch",
    "seconds_per_trajectory": "seconds per trajectory, in a large batch",
    "speedup": "speed-up over the fastest solver at equal error",
    "speedup_cvode": "speed-up over CVODE at equal error",
    "step_speedup": "speed-up of one step, over a solver that restarts",
    "break_even": "trajectories or cells until the training has paid off",
    SECONDS: "seconds for training and prediction",
}
LARGER_IS_BETTER = {name for name in SCORES if "speedup" in name}
#: These are no merit in a row that is far off.
SPEEDS = {SECONDS, "seconds_per_cell", "seconds_per_trajectory", "latency", "break_even"}
SPEEDS |= LARGER_IS_BETTER
FAR_OFF, APART, UNMEASURED = "\N{DAGGER}", "*", "n/a"


@dataclass
class Cell:
    #: A number as Python writes it, or a word where there is no `value`.
    text: str
    value: float | None = None
    #: How many finished, of how many, where that is not as usual.
    seeds: str = ""
    is_far_off: bool = False
    is_best: bool = False
    #: Those of a speed-up that is not at equal error.
    marks: str = ""

    @property
    def remark(self) -> str:
        return self.marks + FAR_OFF * self.is_far_off + self.seeds


class Column(NamedTuple):
    table: Table
    contest: Contest
    heading: str


#: By a row's name, with None where it was not run.
Lines = dict[str, list[Cell | None]]


@dataclass
class Grid:
    track: str
    columns: list[Column]
    ranked: Lines
    baselines: Lines
    #: What the cells are, and how to read them.
    subject: str
    legend: str


def make_grids(tables: Sequence[Table], score: str | None = None) -> list[Grid]:
    """Of the score that each contest ranks by, or else of `score` on the tracks that have it."""
    by_track = grouped(sorted(tables, key=lambda t: track_order(t.track)), lambda t: t.track)
    return [
        _grid(track, track_tables, score)
        for track, track_tables in by_track.items()
        if score in (None, SECONDS)
        or any(score in c.scores for t in track_tables for c in t.contests)
    ]


def _grid(track: str, tables: Sequence[Table], score: str | None) -> Grid:
    contests = [(table, contest) for table in tables for contest in table.contests]
    subjects = [_subject(contest, score) for _, contest in contests]
    subject = statistics.mode(subjects)
    rows = [row for table in tables for row in table.rows if not row.is_skipped]
    seeds = statistics.mode([len(row.runs) for row in rows] or [1])
    grid = Grid(track, [], {}, {}, subject, "")
    exceptions: dict[str, list[str]] = {}
    for index, ((table, contest), measure) in enumerate(zip(contests, subjects, strict=True)):
        heading = f"{table.problem} {contest.variant}".strip()
        if measure != subject:
            exceptions.setdefault(measure, []).append(heading)
        grid.columns.append(Column(table, contest, heading + APART * (measure != subject)))
        for row, cell in _cells(contest, score or contest.ranked_by, seeds):
            lines = grid.baselines if row.record.is_baseline else grid.ranked
            lines.setdefault(row.name, [None] * len(contests))[index] = cell
    grid.ranked, grid.baselines = (dict(sorted(s.items())) for s in (grid.ranked, grid.baselines))
    apart = [f"{APART}For {', '.join(names)}: {measure}." for measure, names in exceptions.items()]
    grid.legend = " ".join([*_legend(grid, rows, score, seeds), *apart])
    return grid


def _subject(contest: Contest, score: str | None) -> str:
    name = score or contest.ranked_by
    is_in_sample = name not in SPEEDS and any(row.record.in_sample for row in contest.rows)
    return (HEADINGS.get(name) or SCORES[name].meaning) + ", in-sample" * is_in_sample


def _cells(contest: Contest, score: str, usual_seeds: int) -> list[tuple[Row, Cell]]:
    cells, contenders = [], []
    for row in contest.rows:
        cells.append((row, cell := _cell(row, score)))
        if not (row.is_skipped or cell.text == UNMEASURED):
            cell.seeds = _seeds(row, usual_seeds)
        if cell.value is None:
            continue
        error, cell.marks = row.spread(contest.ranked_by).median, marks_of(row, score)
        cell.is_far_off = score in SPEEDS and not error <= USABLE
        if row.rank and math.isfinite(error) and not cell.is_far_off:
            contenders.append((-cell.value if score in LARGER_IS_BETTER else cell.value, cell))
    for _, cell in contenders:  # those that read the same are level
        cell.is_best = cell.text == min(contenders, key=lambda pair: pair[0])[1].text
    return cells


def _cell(row: Row, score: str) -> Cell:
    unfinished = [run.record.status for run in row.runs if run.record.status != "ok"]
    if not row.finished:
        return Cell(statistics.mode(unfinished))
    if (value := row.seconds if score == SECONDS else row.median(score)) is None:
        return Cell(UNMEASURED)
    if score == SECONDS:
        return Cell(written_seconds(value), value)
    if SCORES[score].shown is Shown.WITH_RANGE:
        value = row.spread(score).median
        if value == math.inf and unfinished:
            return Cell(statistics.mode(unfinished))
    return Cell(str(SCORES[score].written(value)), value if math.isfinite(value) else None)


def _seeds(row: Row, usual: int) -> str:
    finished, runs = len(row.finished), len(row.runs)
    return "" if runs == usual and finished in (0, runs) else f"({finished}/{runs})"


def _legend(grid: Grid, rows: Sequence[Row], score: str | None, seeds: int) -> Iterator[str]:
    """Explains only what the grid holds."""
    cells = [cell for line in (*grid.ranked.values(), *grid.baselines.values()) for cell in line]
    remarks = "".join(cell.remark for cell in cells if cell)
    yield from shared_suite(rows)
    yield f"{'Larger' if score in LARGER_IS_BETTER else 'Smaller'} is better."
    usual = f"Medians of {seeds} seeds" if seeds > 1 else "One seed"
    yield f"{usual}, unless marked." if "/" in remarks else f"{usual}."
    if "/" in remarks:
        is_error = score is None or (score != SECONDS and SCORES[score].shown is Shown.WITH_RANGE)
        rest = "count as infinitely wrong" if is_error else "are left out"
        yield f"(m/n): median of n seeds, of which m finished; the others {rest}."
    if FAR_OFF in remarks:
        yield f"{FAR_OFF}: its error is over {USABLE:g}, so its speed is no merit."
    yield from explained(remarks)
    if None in cells:
        yield "A dash: not run."
    if any(cell and cell.text == UNMEASURED for cell in cells):
        yield f"{UNMEASURED}: not measured."
    if trials := sorted({row.record.tuning_trials for row in rows} - {0}):
        count = f"{trials[0]} to {trials[-1]}" if trials[1:] else trials[0]
        yield f"Tuned: settings chosen for each problem, from {count} trials."
    if any(row.record.is_outside for row in rows):
        yield "Outside: predictions made by another program."
    if hinted := sorted({row.name for row in rows if row.rank and row.record.uses_hints}):
        yield f"These take scales from a classical solve: {', '.join(hinted)}."
    if any(row.outdated for row in rows):
        yield "Some runs are from an earlier version of the code or of the problem file."
    if score in SPEEDS:
        yield f"Hardware: {' / '.join(dict.fromkeys(row.record.hardware for row in rows))}."
    if any(row.is_smoke for row in rows):
        yield SMOKE_WARNING
