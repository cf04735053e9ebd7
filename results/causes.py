"""Prints what each cause adds to a PINN, from a folder of runs of marching-pinn's switches."""

import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd

from harness.store.record import Record
from harness.store.run_folders import LOSS, StoredRun, load_runs
from harness.text import markdown_table

PROBLEMS = ("rober", "lotka-volterra", "h2-ignition")
#: By heading: the values, in the order of the rows.
COLUMNS = {
    "windows": ("yes", ""),
    "rtol": ("1e-05", "1e-02", ""),
    "method": ("marching-pinn", "marching-pinn, frozen", "collocation", "preconditioned-pinn"),
    "LM": ("yes", ""),
    "preconditioned": ("yes", ""),
    "QSSA": ("", "yes"),
    "hints": ("", "yes"),
}


def arm_of(record: Record) -> tuple[str, ...]:
    settings = record.settings
    has_windows = settings.get("windows", False)
    switches = (
        settings.get("optimiser") == "lm",
        settings["precondition"],
        settings.get("qss", "none") != "none",
        settings.get("hints", record.uses_hints),
    )
    return (
        "yes" * has_windows,
        f"{settings['rtol']:.0e}" if has_windows else "",
        record.method + ", frozen" * settings.get("frozen", False),
        *("yes" * is_on for is_on in switches),
    )


def cell(runs: list[StoredRun]) -> str:
    records = [run.record for run in runs]
    if all(record.status == "skipped" for record in records):
        return "n/a" if records else "not run"
    errors = [r.scores["nrmse_major"] if r.status == "ok" else np.inf for r in records]
    if not np.isfinite(median := np.median(errors)):
        return "fails"
    mark = "†" if np.mean(["held" in record.notes for record in records]) > 0.5 else ""
    steps = np.median([pd.read_csv(BytesIO(run.read(LOSS))).step.max() for run in runs])
    return f"{median:.0e}{mark} ({min(errors):.0e} to {max(errors):.0e}), {steps:,.0f}"


runs = load_runs(Path(sys.argv[1]))[0]
arms = sorted(
    {arm_of(run.record) for run in runs},
    key=lambda arm: list(map(tuple.index, COLUMNS.values(), arm)),
)
rows = [
    [*arm]
    + [
        cell([r for r in runs if (arm_of(r.record), r.record.problem) == (arm, p)])
        for p in PROBLEMS
    ]
    for arm in arms
]

print("# What makes a PINN work\n")
print(markdown_table([*COLUMNS, *PROBLEMS], rows))
print(
    f"The median and range of `nrmse_major` over {len({run.record.seed for run in runs})} seeds, "
    "and the median number of steps taken.\n"
    "Without LM (Levenberg-Marquardt) the optimiser is Adam. "
    "A single network has no tolerance, and takes all of its steps.\n"
    "† did not reach the end, and holds its last state. fails: no window passed. "
    "n/a: no species is quasi-steady.\n"
    "[The arms](../../docs/windows.md#the-switches) are described with the method."
)
