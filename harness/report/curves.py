"""Figures of one contest's trajectories and histories. Each row is drawn from its median run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import NullLocator

from harness import store
from harness.report.leaderboard import Contest, Row
from harness.report.style import COLUMNS, REFERENCE, Style, literal
from problems.readers.toml import read_toml

PANELS_PER_PAGE = 24
#: A solver this accurate would only hide the reference line.
INVISIBLE_ERROR = 1e-3


@dataclass(frozen=True)
class TimeAxis:
    times: np.ndarray
    label: str
    is_log: bool


def curve_figures(title: str, contest: Contest) -> Iterator[tuple[str, bytes]]:
    rows = sorted((row for row in contest.rows if not row.is_skipped), key=lambda row: row.name)
    rows = [row for row in rows if not _is_accurate_solver(row)] or rows
    runs = {row.name: row.median_run(contest.ranked_by) for row in rows}
    style = Style(title, list(runs))

    def having(file: str) -> dict[str, Path]:
        return {
            name: run.folder / file for name, run in runs.items() if (run.folder / file).exists()
        }

    def histories(file: str) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        tables = {name: pd.read_csv(path).to_numpy(float) for name, path in having(file).items()}
        return {name: (table[:, 0], table[:, 1]) for name, table in tables.items()}

    if paths := having(store.PREDICTIONS):
        yield from _trajectory_figures(style, paths)
    if losses := histories(store.LOSS):
        yield "loss", style.log_plot(losses, ("step", "training loss"), log_x=False)
    if errors := {name: pair for name, pair in histories(store.ERRORS).items() if len(pair[0]) > 1}:
        for name, (seconds, _) in list(errors.items()):
            if floor := runs[name].record.scores.get("qss_floor"):
                errors[_floor_name(name)] = (seconds[[0, -1]], np.full(2, floor))
        yield "error", style.log_plot(errors, ("seconds of training", "nrmse_major"))


def _is_accurate_solver(row: Row) -> bool:
    return not row.record.parameter_count and row.spread("nrmse_all").median < INVISIBLE_ERROR


def _floor_name(name: str) -> str:
    return f"QSSA floor of {name}"


def _trajectory_figures(style: Style, paths: dict[str, Path]) -> Iterator[tuple[str, bytes]]:
    runs = {name: dict(np.load(path)) for name, path in paths.items()}
    first = next(iter(runs.values()))
    problem = read_toml(next(iter(paths.values())).with_name(store.PROBLEM))
    is_log = problem.t_first is not None
    origin = problem.t_start if is_log else 0
    unit = f" ({problem.time_unit})" if problem.time_unit else ""
    axis = TimeAxis(
        first["times"] - origin, f"time{' since the start' * bool(origin)}{unit}", is_log
    )

    species = [f"{name} ({problem.unit})" if problem.unit else name for name in problem.species]
    curves = {REFERENCE: first["reference"]}
    curves |= {_floor_name(name): a["reduced"] for name, a in runs.items() if "reduced" in a}
    curves |= {name: a["predicted"] for name, a in runs.items()}
    for page, start in enumerate(range(0, len(species), PANELS_PER_PAGE), 1):
        shown = slice(start, start + PANELS_PER_PAGE)
        part = {name: values[:, shown] for name, values in curves.items()}
        yield f"species{page if page > 1 else ''}", _panels(style, species[shown], part, axis)

    if learners := {name: a for name, a in runs.items() if "parameter_names" in a}:
        first = next(iter(learners.values()))
        curves = {REFERENCE: first["true_parameters"]}
        curves |= {name: a["learned_parameters"] for name, a in learners.items()}
        names = first["parameter_names"].tolist()
        yield "parameters", _panels(style, names, curves, axis, show_all=True)


def _panels(
    style: Style,
    titles: Sequence[str],
    curves: dict[str, np.ndarray],
    axis: TimeAxis,
    show_all: bool = False,
) -> bytes:
    figure, panels = style.page(len(titles), list(curves))
    for index, (title, axes) in enumerate(zip(titles, panels, strict=True)):
        values = {name: curve[:, index] for name, curve in curves.items()}
        for name, y in values.items():
            axes.plot(axis.times, y, **style.look(name))
        axes.set_title(literal(title), y=1)
        if axis.is_log:
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        if index >= len(titles) - COLUMNS:
            axes.set_xlabel(literal(axis.label))
        else:
            axes.tick_params(labelbottom=False)

        seen = np.concatenate(list(values.values())) if show_all else values[REFERENCE]
        low, high = seen[np.isfinite(seen)].min(), seen[np.isfinite(seen)].max()
        if show_all and 0 < 20 * low < high:
            axes.set_yscale("log")
        else:  # the reference sets the view, so that one wild row cannot flatten the others
            margin = 0.2 * (high - low) or 0.1 * abs(high) or 1
            axes.set_ylim(low - margin, high + margin)
            axes.ticklabel_format(axis="y", scilimits=(-3, 4), useOffset=False)
    return style.finish(figure, list(curves))
