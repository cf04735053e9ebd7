"""Figures of one contest's trajectories and histories. Each row is drawn from its median run."""

import io
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeVar
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from harness.grouping import grouped
from harness.report.flows import flow_figures
from harness.report.leaderboard import Contest, Row
from harness.report.problem_files import stored_problem
from harness.report.style import Drawing, Style
from harness.report.trajectories import trajectory_figures
from harness.store import run_folders
from harness.text import message
from harness.tracks.registry import TRACKS

#: A solver this accurate would only hide the reference line.
INVISIBLE_ERROR = 1e-3

Content = TypeVar("Content")


class History(NamedTuple):
    #: As its file's header names it.
    measure: str
    curve: tuple[np.ndarray, np.ndarray]


def curve_figures(title: str, contest: Contest) -> Iterator[Drawing]:
    rows = sorted((row for row in contest.rows if not row.is_skipped), key=lambda row: row.name)
    rows = [row for row in rows if not _is_accurate_solver(row)] or rows
    runs = {row.name: row.median_run(contest.ranked_by) for row in rows}
    # Rows that share a reduction share its floor.
    reduced = {tuple(run.record.qss): name for name, run in runs.items() if run.record.qss}
    floors = {
        f"QSSA floor, {len(qss)} species, as in {name}": name for qss, name in reduced.items()
    }
    style = Style(title, list(runs), guides=list(floors))

    arrays = _read_all(runs, run_folders.PREDICTIONS, lambda file: dict(np.load(file)))
    kinds = TRACKS[contest.rows[0].record.track].figures
    if "trajectories" in kinds:
        problem = next(filter(None, (stored_problem(runs[name]) for name in arrays)), None)
        yield from trajectory_figures(style, problem, arrays, floors) if problem else ()
    if "flow" in kinds:
        yield from flow_figures(style, arrays)
    if losses := _read_all(runs, run_folders.LOSS, _history):
        # A history of windows or of solves is on another scale than one of gradient steps.
        names = [name for name in losses if "steps" in runs[name].record.settings] or list(losses)
        curves = {name: losses[name].curve for name in names}
        yield "loss", partial(style.log_plot, curves, ("step", "training loss"), log_x=False)
    # Runs of earlier releases were scored on the test as they trained, which is another measure.
    histories = _read_all(runs, run_folders.ERRORS, _history)
    long = (name for name, history in histories.items() if len(history.curve[0]) > 1)
    by_score = grouped(long, lambda name: histories[name].measure)
    for page, (score, names) in enumerate(sorted(by_score.items(), reverse=True), 1):
        errors = {name: histories[name].curve for name in names}
        seconds = np.concatenate([pair[0] for pair in errors.values()])
        for floor, name in floors.items():
            level = runs[name].record.scores.get("qss_floor", np.nan)
            errors[floor] = (np.array([seconds.min(), seconds.max()]), np.full(2, level))
        kind = "error" if page == 1 else f"error-{page}"
        yield kind, partial(style.log_plot, errors, ("seconds of training", score))


def _read_all(
    runs: Mapping[str, run_folders.StoredRun], file: str, read: Callable[[io.BytesIO], Content]
) -> dict[str, Content]:
    """A damaged file is named, and costs only its own curve."""
    found = {}
    for name, run in runs.items():
        try:
            if (content := run.read(file)) is not None:
                found[name] = read(io.BytesIO(content))
        except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
            message(f"Left out of the figures: {run.folder}: {error}")
    return found


def _history(file: io.BytesIO) -> History:
    table = pd.read_csv(file)
    x, y = table.to_numpy(float).reshape(-1, 2).T
    return History(table.columns[-1], (x, y))


def _is_accurate_solver(row: Row) -> bool:
    record = row.record
    is_solver = not (
        record.parameter_count or record.is_outside or "flow" in TRACKS[record.track].figures
    )
    return is_solver and row.spread("nrmse_all").median < INVISIBLE_ERROR
