"""Prints the speeds of our flames with the solver, beside those of Cantera's FreeFlame."""

from pathlib import Path
from tempfile import TemporaryDirectory

import cantera

from harness.text import markdown_table
from harness.tracks.step.loop import Loop, TrueFlow
from problems.data.flows import FlowSets
from problems.problem import load_problem

#: Each has its mechanism, fuel, phi, pressure in atm, and dt.
FLAMES = [
    *(("h2o2.yaml", "H2:1", phi, 1, 1e-6) for phi in (0.4, 0.5, 0.7, 1, 1.3)),
    ("h2o2.yaml", "H2:1", 1, 5, 1e-7),
    *(("gri30.yaml", "CH4:1", phi, 1, 1e-6) for phi in (0.7, 1, 1.3)),
    ("gri30.yaml", "CH4:1", 1, 5, 1e-6),
    *(("gri30.yaml", fuel, 1, 1, 1e-6) for fuel in ("C2H6:1", "C3H8:1", "CO:1, H2:1")),
]
#: The share of a profile's range between FreeFlame's points. It has upwind differences, and at
#: 0.03 is still 8% too slow in lean hydrogen.
SLOPES = {"h2o2.yaml": 0.003, "gri30.yaml": 0.03}
AIR = "O2:1, N2:3.76"


def our_speed(mechanism: str, fuel: str, phi: float, atm: float, dt: float) -> float:
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "flame.toml").write_text(
            f'[cantera]\nmechanism = "{mechanism}"\nfuel = "{fuel}"\nphi = {phi}\n'
            f'oxidizer = "{AIR}"\ntemperature = 300\npressure = {atm * cantera.one_atm}\n'
            f"[step]\ndt = {dt}\nflame = {{}}"
        )
        sets = FlowSets(load_problem(path))
    task, true = sets.stored_task(), sets.true_flow()
    solver = task.solver(1e-4, 1e-4 * true.peak.clip(min=1e-12), first_step=0.3)
    loop = Loop(TrueFlow.of(task, sets.test_flow, true, "s"), solver, lambda: None)
    return loop.scores()["flame_speed"]


def canteras_speed(mechanism: str, fuel: str, phi: float, atm: float) -> float:
    gas = cantera.Solution(mechanism)
    gas.TP = 300, atm * cantera.one_atm
    gas.set_equivalence_ratio(phi, fuel, AIR)
    flame = cantera.FreeFlame(gas, width=0.03)
    flame.set_refine_criteria(ratio=3, slope=SLOPES[mechanism], curve=2 * SLOPES[mechanism])
    flame.max_grid_points = 5000
    flame.solve(loglevel=0, auto=True)
    return flame.velocity[0]


def row(mechanism: str, fuel: str, phi: float, atm: float, dt: float) -> list[str]:
    ours, theirs = (
        our_speed(mechanism, fuel, phi, atm, dt),
        canteras_speed(mechanism, fuel, phi, atm),
    )
    conditions = [fuel.replace(":1", ""), f"{phi:g}", f"{atm:g}", f"{dt:g}"]
    return [*conditions, f"{ours:#.3g}", f"{theirs:#.3g}", f"{ours / theirs - 1:+.1%}"]


if __name__ == "__main__":
    headings = ["fuel", "phi", "atm", "dt", "ours, m/s", "FreeFlame, m/s", "difference"]
    print("# Flame speeds\n\nWith air at 300 K, and mixture-averaged diffusion.\n")
    print(markdown_table(headings, [row(*flame) for flame in FLAMES]))
