"""Draws and names every figure of a leaderboard."""

from collections.abc import Sequence
from pathlib import Path

import seaborn as sns

from harness import store
from harness.processes import in_parallel
from harness.report.comparisons import against_stiffness, work_precision
from harness.report.curves import curve_figures
from harness.report.leaderboard import Table


def write_figures(tables: Sequence[Table], folder: Path, jobs: int) -> None:
    for images in in_parallel(table_figures, [(table,) for table in tables], jobs):
        for name, image in images.items():
            store.replace_file(folder / f"{name}.png", image)


def table_figures(table: Table) -> dict[str, bytes]:
    images: dict[str, bytes | None] = {}
    stem = f"{store.slug(table.problem)}_{table.track}"
    if store.slug(table.problem) != table.problem:  # two names can have one slug
        stem += f"_{table.rows[0].record.problem_hash[:6]}"
    title = f"{table.problem}, track {table.track}"
    with sns.axes_style("whitegrid"), sns.plotting_context("notebook", font_scale=0.85):
        images[f"{stem}_stiffness"] = against_stiffness(title, table)
        for contest in table.contests:
            own_stem, own_title = stem, title
            if contest.variant:
                mark = contest.rows[0].record.problem_hash[:6]
                own_stem += f"_{store.slug(contest.variant)}_{mark}"
                own_title += f", {contest.variant}"
            images[f"{own_stem}_work-precision"] = work_precision(own_title, contest)
            for kind, image in curve_figures(own_title, contest):
                images[f"{own_stem}_{kind}"] = image
    return {name: image for name, image in images.items() if image}
