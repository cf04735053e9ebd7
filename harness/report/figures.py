"""The figures of one contest. Each row is drawn from its median run."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from harness import store
from harness.report.leaderboard import Contest, Table
from problems.readers.toml import read_toml

PANELS_PER_PAGE = 24
REFERENCE = "reference"
DASHES = [(4, 2), (1.5, 1.5), (6, 2, 1.5, 2), (2.5, 2.5)]


@dataclass(frozen=True)
class Style:
    """The look of each row's line, the same in all of a contest's figures."""

    title: str
    colours: dict[str, Any]
    dashes: dict[str, Any]

    def lines(self, axes: Axes, curves: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
        for name, (x, y) in curves.items():
            # One call per line: with `hue`, seaborn spends four times as long on each panel.
            sns.lineplot(x=x, y=y, estimator=None, sort=False, ax=axes, **self.look(name))

    def look(self, name: str) -> dict[str, Any]:
        if name == REFERENCE:
            return {"color": "0.75", "linewidth": 4}
        return {"color": self.colours[name], "dashes": self.dashes[name], "linewidth": 1.6}

    def finish(self, figure: Figure, names: Sequence[str]) -> bytes:
        handles = [Line2D([], [], **self.look(name)) for name in names]
        columns = max(1, int(figure.get_figwidth() / (0.8 + 0.085 * max(map(len, names)))))
        labels = [literal(name) for name in names]
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
        figure.suptitle(literal(self.title))
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=90)
        return buffer.getvalue()


def literal(text: str) -> str:
    return text.replace("$", r"\$")


def write_figures(tables: Sequence[Table], folder: Path) -> None:
    with sns.axes_style("whitegrid"), sns.plotting_context("notebook", font_scale=0.85):
        for table in tables:
            for contest in table.contests:
                parts = [table.problem, contest.variant] if contest.variant else [table.problem]
                stem = "_".join(map(store.slug, [*parts, table.track]))
                if contest.variant or store.slug(table.problem) != table.problem:
                    stem += f"_{contest.rows[0].record.problem_hash[:6]}"  # slugs can coincide
                for kind, image in _contest_figures(" ".join(parts), table.track, contest):
                    store.replace_file(folder / f"{stem}_{kind}.png", image)


def _contest_figures(problem: str, track: str, contest: Contest) -> Iterator[tuple[str, bytes]]:
    rows = sorted((row for row in contest.rows if not row.is_skipped), key=lambda row: row.name)
    folders = {row.name: row.median_run(contest.ranked_by).folder for row in rows}
    palette = sns.color_palette("colorblind" if len(rows) <= 10 else "husl", len(rows))
    style = Style(
        f"{problem}, track {track}",
        dict(zip(folders, palette, strict=True)),
        {name: DASHES[index % len(DASHES)] for index, name in enumerate(folders)},
    )

    def having(file: str) -> dict[str, Path]:
        return {name: folder / file for name, folder in folders.items() if (folder / file).exists()}

    if paths := having(store.PREDICTIONS):
        yield from _trajectory_figures(style, paths)
    if paths := having(store.LOSS):
        yield "loss", _history(style, paths, ("step", "training loss"), log_x=False)
    if paths := having(store.ERRORS):
        yield "error", _history(style, paths, ("seconds of training", "nrmse_major"), log_x=True)


def _trajectory_figures(style: Style, paths: dict[str, Path]) -> Iterator[tuple[str, bytes]]:
    runs = {name: dict(np.load(path)) for name, path in paths.items()}
    first = next(iter(runs.values()))
    problem = read_toml(next(iter(paths.values())).with_name(store.PROBLEM))
    unit = f" ({problem.time_unit})" if problem.time_unit else ""
    is_log = problem.t_first is not None
    times = first["times"] - (problem.t_start if is_log else 0)
    axis = (times, f"time{' since the start' if is_log and problem.t_start else ''}{unit}", is_log)

    species = [f"{name} ({problem.unit})" if problem.unit else name for name in problem.species]
    curves = {REFERENCE: first["reference"]} | {name: a["predicted"] for name, a in runs.items()}
    for page, start in enumerate(range(0, len(species), PANELS_PER_PAGE), 1):
        shown = slice(start, start + PANELS_PER_PAGE)
        part = {name: values[:, shown] for name, values in curves.items()}
        yield f"species{page if page > 1 else ''}", _panels(style, species[shown], part, *axis)

    if learners := {name: a for name, a in runs.items() if "parameter_names" in a}:
        first = next(iter(learners.values()))
        curves = {REFERENCE: first["true_parameters"]}
        curves |= {name: a["learned_parameters"] for name, a in learners.items()}
        names = first["parameter_names"].tolist()
        yield "parameters", _panels(style, names, curves, *axis, fit_all=True)


def _panels(
    style: Style,
    titles: Sequence[str],
    curves: dict[str, np.ndarray],
    times: np.ndarray,
    time_label: str,
    log_x: bool,
    fit_all: bool = False,
) -> bytes:
    columns = min(len(titles), 4)
    rows = math.ceil(len(titles) / columns)
    size = (max(3.2 * columns, 8), 2.3 * rows + 1.3)
    figure = Figure(figsize=size, layout="constrained")
    for index, title in enumerate(titles):
        axes = figure.add_subplot(rows, columns, index + 1)
        values = {name: curve[:, index] for name, curve in curves.items()}
        style.lines(axes, {name: (times, y) for name, y in values.items()})
        axes.set(title=literal(title), xscale="log" if log_x else "linear")
        axes.set_xlabel(literal(time_label) if index >= len(titles) - columns else "")
        low, high = values[REFERENCE].min(), values[REFERENCE].max()
        if fit_all:
            shown = np.concatenate(list(values.values()))
            is_wide = 0 < 20 * np.nanmin(shown) < np.nanmax(shown)
            axes.set_yscale("log" if is_wide else "linear")
        else:  # the reference sets the view, so that one wild row cannot flatten the others
            margin = 0.2 * (high - low) or 0.1 * abs(high) or 1
            axes.set_ylim(low - margin, high + margin)
            axes.ticklabel_format(axis="y", scilimits=(-3, 4), useOffset=False)
        if log_x:
            axes.set_xticks([], minor=True)
    return style.finish(figure, list(curves))


def _history(style: Style, paths: dict[str, Path], labels: tuple[str, str], log_x: bool) -> bytes:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.add_subplot()
    for name, path in paths.items():
        x, y = pd.read_csv(path).to_numpy(float).T
        shown = np.isfinite(y) & (y > 0)
        style.lines(axes, {name: (x[shown], y[shown])})
        axes.plot(x[shown][-1:], y[shown][-1:], "o", color=style.colours[name])
    axes.set(xlabel=labels[0], ylabel=labels[1])
    if any(len(np.asarray(line.get_xdata())) for line in axes.lines):
        axes.set(xscale="log" if log_x else "linear", yscale="log")
    return style.finish(figure, list(paths))
