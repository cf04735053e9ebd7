"""Draws the best surrogate's speed-up against the step, and prints the runs behind it.

It takes a folder of runs of the problems in results/map, and the figure's path.
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from harness.report.cells import MARKS
from harness.report.style import COLOURS
from harness.text import markdown_table

FUELS = {"hydrogen": 10, "methane": 53, "dodecane": 100}
SHAPES = {"step-net": "o", "isat": "s"}
#: Of `nrmse_flow`. A surrogate that is further off wins only if all are.
LARGE_ERROR = 1e-2
#: The fuels stand apart by this factor in dt, so that their bars do not hide each other.
APART = 1.1


def read(folder: Path) -> pd.DataFrame:
    runs = pd.read_csv(folder / "runs.csv").copy()  # in one block, or pandas warns
    runs["dt"] = runs.parameters.str.extract(r"step\.dt=([-+.\de]+)", expand=False).astype(float)
    runs["mark"] = runs.solver_accuracy.map(MARKS).fillna("")
    runs["is_far_off"] = ~(runs.nrmse_flow <= LARGE_ERROR)
    return runs.sort_values(["problem", "dt", "method"])


def winners(runs: pd.DataFrame) -> pd.DataFrame:
    raced = runs[(runs.status == "ok") & runs.speedup.notna()]
    best_first = raced.sort_values(["dt", "is_far_off", "speedup"], ascending=[True, True, False])
    return best_first.drop_duplicates(["problem", "dt"])


def draw_fuel(axes: Axes, best: pd.DataFrame, colour: tuple[float, ...], shift: float) -> None:
    axes.plot(shift * best.dt, best.speedup, color=colour)
    axes.vlines(shift * best.dt, best.speedup_low, best.speedup_high, color=colour, zorder=3)
    for run in best.itertuples():
        place, face = (shift * run.dt, run.speedup), "white" if run.is_far_off else colour
        axes.plot(*place, SHAPES[run.method], color=colour, mfc=face, markersize=7)
        axes.annotate(run.mark, place, (6, 4), textcoords="offset points", color=colour)


def figure_of(best: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 5), dpi=100, layout="constrained")
    axes, keys = figure.add_subplot(xscale="log", yscale="log"), {}
    for place, ((fuel, species), colour) in enumerate(zip(FUELS.items(), COLOURS, strict=False)):
        draw_fuel(axes, best[best.problem == fuel], colour, APART ** (place - 1))
        keys[f"{fuel}, {species} species"] = Line2D([], [], color=colour)

    def key(marker: str, **look: object) -> Line2D:
        return Line2D([], [], linestyle="", marker=marker, color="0.2", **look)

    keys |= {f"{method} is the best": key(shape) for method, shape in SHAPES.items()}
    keys["10th to 90th percentile"] = key("|", markersize=12)
    keys[f"nrmse_flow over {LARGE_ERROR:g}"] = key("o", mfc="white")
    keys |= {f"{mark} the solver is {how}": key("") for how, mark in MARKS.items()}
    figure.legend(keys.values(), keys, loc="outside right center", frameon=False)
    axes.axhline(1, color="0.2", linewidth=0.8)
    bottom = min(best.speedup_low.min() / 1.5, 0.5)
    axes.axhspan(bottom, 1, color="0.93", zorder=0)
    axes.text(0.98, 0.02, "the solver wins", ha="right", color="0.3", transform=axes.transAxes)
    axes.set_yticks([m * 10.0**e for e in range(-3, 4) for m in (1, 2, 5)], minor=True)
    axes.set_ylim(bottom, max(1.5 * best.speedup_high.max(), 2))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:g}")
    axes.set(xlabel="dt (s)", ylabel="speed-up over the fastest solver at equal error")
    axes.set_title("The best surrogate in a stirred reactor, on one CPU thread")
    return figure


def table_of(runs: pd.DataFrame) -> str:
    def race(run: pd.Series) -> list[str]:
        if run.status != "ok" or pd.isna(run.speedup):
            return ["no race" if run.status == "ok" else run.status, "", "", ""]
        speedup = f"{run.speedup:.2g}{run.mark} ({run.speedup_low:.2g} to {run.speedup_high:.2g})"
        return [speedup, run.solver_scheme, f"{run.nrmse_flow:.1e}", f"{run.fallback_share:.1%}"]

    rows = [[run.problem, f"{run['dt']:.0e}", run.method, *race(run)] for _, run in runs.iterrows()]
    headings = ["fuel", "dt", "method", "speedup", "solver_scheme", "nrmse_flow", "fallback_share"]
    return markdown_table(headings, rows)


if __name__ == "__main__":
    study, picture = read(Path(sys.argv[1])), Path(sys.argv[2])
    figure_of(winners(study)).savefig(picture)
    print(f"# The map\n\n![The best surrogate's speed-up against dt]({picture.name})\n")
    print(table_of(study))
    print(f"On {study.hardware.iloc[0]}. See [the study](../../docs/step.md#the-map), and")
    print("[the marks](../../docs/yardstick.md#scores).")
