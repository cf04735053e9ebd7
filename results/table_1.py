"""Prints the Stiff-PINN paper's Table 1 beside ours, from folders of runs."""

import sys
from pathlib import Path

import pandas as pd

from harness.text import markdown_table

#: RMSE of A and of C, from Table 1 of Ji, Qiu, Shi, Pan and Deng (2021).
PAPER = {
    "64x4": (4.7954e-3, 7.1774e-3),
    "64x5": (1.4469e-3, 5.0369e-3),
    "128x2": (1.4805e-2, 2.4651e-2),
    "128x3": (1.3628e-3, 2.0699e-3),
    "256x1": (1.5961e-2, 4.5460e-2),
}
HEADER = ["neurons x layers", "A, paper", "A, ours", "C, paper", "C, ours", "CPU seconds, ours"]


def spread(errors: pd.Series) -> str:
    errors = errors.fillna(float("inf"))
    extremes = f" ({errors.min():.1e} to {errors.max():.1e})" * (len(errors) > 1)
    return f"{errors.median():.1e}{extremes}"


def row(name: str, own: pd.DataFrame, paper: list[str]) -> list[str]:
    a, c = spread(own.rmse_A), spread(own.rmse_C)
    return [name, paper[0], a, paper[1], c, f"{own.cpu_seconds.median():.0f}"]


runs = pd.concat([pd.read_csv(Path(name) / "runs.csv") for name in sys.argv[1:]], ignore_index=True)
recipe, standard = runs[runs.profile == "paper"], runs[runs.profile == "standard"]
rows = [
    row(size, standard[standard.settings == f"hidden={size}"], [f"{rmse:.1e}" for rmse in paper])
    for size, paper in PAPER.items()
]
ranges = [f"{min(own):.1e} to {max(own):.1e}" for own in zip(*PAPER.values(), strict=True)]
rows.append(row("120x4, the authors' recipe", recipe, ranges))

print("# RMSE of Stiff-PINN on ROBER, by network size\n")
print(markdown_table(HEADER, rows))
print(
    "The paper's figures are from Table 1 of Ji et al. (2021). Ours are the median and range of\n"
    f"{standard.seed.nunique()} seeds at the standard profile, on {runs.hardware[0]}. The last row "
    "is one run of\n[the authors' scripts' recipe](../../docs/sources.md#the-paper-profile), whose "
    "size the paper's table lacks, beside the\nrange of that table. They are "
    "[not strictly comparable](../../docs/sources.md#where-the-figures-do-not-compare)."
)
