"""Prints what each cause adds to a PINN, from a folder of runs of marching-pinn's switches."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from harness.text import markdown_table

#: By heading: the setting as runs.csv shows it when the switch is off, and when it is on.
SWITCHES = {
    "windows": ("windows=false", "windows=true"),
    "LM": ("optimiser=adam", "optimiser=lm"),
    "preconditioned": ("precondition=false", "precondition=true"),
    "QSSA": ("qss=none", "qss=listed"),
    "hints": ("hints=false", "hints=true"),
}
#: Those that are on by default.
USUAL = ("windows", "LM", "preconditioned")
#: The switches that the shared PINN's methods have on, besides the hints.
OTHERS = {"pinn": (), "stiff-pinn": ("QSSA",), "preconditioned-pinn": ("preconditioned",)}


def switches_of(run: pd.Series) -> tuple[bool, ...]:
    if run.method in OTHERS:
        on = [*OTHERS[run.method], *(["hints"] if run.uses_hints else [])]
        return tuple(name in on for name in SWITCHES)
    given = run.settings.split()
    return tuple(
        on in given or (name in USUAL and off not in given) for name, (off, on) in SWITCHES.items()
    )


def cell(runs: pd.DataFrame) -> str:
    if runs.empty or (runs.status == "skipped").all():
        return "n/a"
    errors = runs.nrmse_major.where(runs.status == "ok", np.inf)
    mark = "†" if np.mean(["held:" in notes for notes in runs.notes]) > 0.5 else ""
    if not np.isfinite(errors.median()):
        return "fails"
    return f"{errors.median():.0e}{mark} ({errors.min():.0e} to {errors.max():.0e})"


runs = pd.read_csv(Path(sys.argv[1]) / "runs.csv", dtype={"settings": str, "notes": str})
runs = runs.fillna({"settings": "", "notes": ""})
runs["switches"] = runs.apply(switches_of, axis=1)
problems = [
    name for name in ("rober", "lotka-volterra", "h2-ignition") if name in set(runs.problem)
]
arms = sorted(runs.groupby(["method", "switches"]), key=lambda arm: arm[0][1], reverse=True)
rows = [
    [method, *("yes" if on else "" for on in switches)]
    + [cell(own[own.problem == problem]) for problem in problems]
    for (method, switches), own in sorted(arms, key=lambda arm: arm[0][0] in OTHERS)
]

print("# What makes a PINN work\n")
print(markdown_table(["method", *SWITCHES, *problems], rows))
print(
    f"`nrmse_major`: the median and range of {runs.seed.nunique()} seeds, with the same budget of "
    f"time for each run,\non {runs.hardware[0]}. Without LM (Levenberg-Marquardt) the optimiser is "
    "Adam.\n† did not reach the end, and holds its last state. n/a: no species is quasi-steady.\n"
    "[The arms](../../docs/windows.md#the-switches) are described with the method."
)
