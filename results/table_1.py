"""Prints the Stiff-PINN paper's Table 1 beside ours, from a folder of runs."""

import sys
from pathlib import Path

import pandas as pd

from harness.report.text import markdown_table

#: RMSE of A and of C, from Table 1 of Ji, Qiu, Shi, Pan and Deng (2021).
PAPER = {
    "64x4": (4.7954e-3, 7.1774e-3),
    "64x5": (1.4469e-3, 5.0369e-3),
    "128x2": (1.4805e-2, 2.4651e-2),
    "128x3": (1.3628e-3, 2.0699e-3),
    "256x1": (1.5961e-2, 4.5460e-2),
}
HEADER = ["neurons x layers", "A, paper", "A, ours", "C, paper", "C, ours", "seconds, ours"]

runs = pd.read_csv(Path(sys.argv[1]) / "runs.csv")
rows = []
for size, paper in PAPER.items():
    own = runs[runs.settings == f"hidden={size}"].fillna(
        {"rmse_A": float("inf"), "rmse_C": float("inf")}
    )
    row = [size]
    for theirs, ours in zip(paper, (own.rmse_A, own.rmse_C), strict=True):
        row += [f"{theirs:.1e}", f"{ours.median():.1e} ({ours.min():.1e} to {ours.max():.1e})"]
    rows.append([*row, f"{own.seconds.median():.0f}"])

print("# RMSE of Stiff-PINN on ROBER, by network size\n")
print(markdown_table(HEADER, rows))
print(
    "The paper's figures are from Table 1 of Ji et al. (2021). Ours are the median and range of\n"
    f"{runs.seed.nunique()} seeds at the standard profile, on {runs.hardware[0]}.\n"
    "They are [not strictly comparable](../../docs/sources.md#where-the-figures-do-not-compare)."
)
