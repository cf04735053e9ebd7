import numpy as np
import pandas as pd
import pytest
from exported_c import compiled
from samples import quiet_monitor

import stiffbench
from harness.store.run_folders import load_run
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.parts.step.drgep import importances
from methods.skeletal import Skeletal
from problems.exports.skeleton import skeleton_file
from problems.problem import load_problem

#: A turns into C through B. X is a side product, and Y is made from it; Z only slows B down.
SIDE_BRANCH = """
reactions = [
  { equation = "A -> B", k = 3.0, heat = 10 },
  { equation = "B -> C", k = "4000 / (1 + Z)" },
  { equation = "A -> X", k = 3e-4, heat = 10 },
  { equation = "X -> Y", k = 1.0 },
  { equation = "Z -> ", k = 1e-3 },
]
temperature = "T"
species = { T = 300.0, A = 1.0, B = 0.0, C = 0.0, X = 0.0, Y = 0.0, Z = 1e-6 }
[step]
dt = 0.1
train = 2000
stirred = { particles = 10, residence = 1, mixing = 0.3, pairing = 0.3 }
"""
FEW = {"validation_cells": 1000, "surveyed": 50}


def fitted(problem, **settings):
    task = TRACKS["step"].case(CaseRequest(problem)).task
    return Skeletal(**FEW | settings).fit(task, quiet_monitor())


def test_shares_multiply_along_the_strongest_path(problem_from):
    model = problem_from(
        "t_end = 1\nspecies = { A = 1, B = 1, C = 1, D = 1, E = 1 }\nreactions = ["
        '{ equation = "A -> ", k = 3 }, { equation = "A -> B", k = 1 },'
        '{ equation = "D -> E", k = 9 },'
        '{ equation = "B -> C", k = 0.5 }, { equation = "B -> ", k = 2 }]'
    ).model
    system, reactions = model.system.with_multipliers()
    cell = model.initial[None], system.parameter_values[None]
    found = importances(system, reactions, *cell, targets=np.arange(5) == 0)
    # A quarter of A's consumption makes B, and a fifth of B's makes C.
    np.testing.assert_allclose(found, [1, 1 / 4, 1 / 4 / 5, 0, 0], rtol=1e-9)


def test_it_drops_as_much_as_its_error_allows(problem_from):
    problem = problem_from(SIDE_BRANCH)
    assert fitted(problem).kept_species() == ["T", "A", "B", "C"]
    assert fitted(problem, error=2e-5).kept_species() == ["T", "A", "B", "C", "X"]
    assert fitted(problem, keep="Y; Z").kept_species() == [*"TABCXYZ"], "Y is made from X"


def test_a_run_gives_its_mechanism_as_a_file_and_as_c(cli, tmp_path):
    (path := tmp_path / "side.toml").write_text(SIDE_BRANCH)
    settings = [f"--set={name}={value}" for name, value in FEW.items()]
    call = "run", "--problem", path, "--method", "skeletal", "--no-figures", "--out", tmp_path
    assert cli(*call, *settings).code == 0
    (run,) = (tmp_path / "runs").iterdir()
    errors = load_run(run).record.species_flow_error
    assert errors["X"] > 0.1 and errors["C"] < 1e-2, "a dropped species is wrong, not absent"
    assert pd.read_csv(tmp_path / "runs.csv").nrmse_flow[0] < 1e-2

    state = np.array([300, 1, 0, 0, 0.25, 0.5, 1.0])
    left = np.exp(-0.3)
    exact = np.array([300 + 10 * (1 - left), left, 3 * left / 1997, 1 - left - 3 * left / 1997])
    stepped = stiffbench.load(run).step(state, 0.1)
    np.testing.assert_allclose(stepped, [*exact, 0.25, 0.5, 1.0], rtol=0.02)

    solver = stiffbench.solver(run / "skeleton.toml", rtol=1e-8)
    assert solver.species == ["T", "A", "B", "C", "Z"], "a rate still reads Z"
    assert cli("export", run, "--c", tmp_path / "c").code == 0
    in_c = compiled(tmp_path / "c")
    assert in_c.species == solver.species
    start = state[None, [0, 1, 2, 3, 6]]
    for found in solver.step(start, 0.1), in_c.step(start, 0.1, rtol=1e-8):
        np.testing.assert_allclose(found[0], [*exact, 1.0], rtol=1e-6)

    assert "unknown species 'W'" in cli(*call, "--set", "keep=W").err.replace("Unknown", "unknown")


@pytest.mark.parametrize(
    ("mechanism", "dropped"),
    [
        ("gri30.yaml", {"AR", "C3H8", "CH2(S)", "NO", "H2O2"}),
        ("example_data/ammonia-CO-H2-Alzueta-2023.yaml", {"AR", "HE", "CO2", "NH3"}),
    ],
)
def test_cantera_reads_a_gas_with_the_other_species_switched_off(
    problem_from, tmp_path, mechanism, dropped
):
    cantera = pytest.importorskip("cantera")
    problem = problem_from(
        f't_end = 1\n[cantera]\nmechanism = "{mechanism}"\ntemperature = 1500\npressure = 1e5\n'
        'mole_fractions = "H2:2, O2:1"'
    )
    whole = cantera.Solution(mechanism)
    kept = [name for name in whole.species_names if name not in dropped]
    name, text = skeleton_file(problem.definition, ["T", *kept])
    (tmp_path / name).write_text(text)
    reduced = cantera.Solution(tmp_path / name)
    assert reduced.species_names == kept and reduced.transport_model == "mixture-averaged"

    fractions = np.random.default_rng(0).dirichlet(np.ones(len(kept)))
    for gas in whole, reduced:
        gas.TPY = 1500, 1e5, dict(zip(kept, fractions, strict=True))
    for index, reaction in enumerate(whole.reactions()):
        whole.set_multiplier(
            float(dropped.isdisjoint(reaction.reactants | reaction.products)), index
        )
    expected = whole[kept].net_production_rates
    np.testing.assert_allclose(reduced.net_production_rates, expected, rtol=1e-9)

    ours = problem.model.skeleton(["T", *kept]).system.rhs(0.0, np.append(1500, fractions))
    np.testing.assert_allclose(ours[1:], expected * reduced.molecular_weights / whole.density, 1e-8)


def test_a_skeleton_keeps_the_numbers_of_the_multipliers():
    pytest.importorskip("cantera")
    model = load_problem("h2-ignition", {"multiplier_11": 2.0}).model
    is_kept = ~np.isin(model.species, ["AR", "H2O2"])
    system, reactions = model.system.with_multipliers()
    off = {name: 0.0 for name, needed in reactions.items() if needed & {"AR", "H2O2"}}
    state = np.append(1500, np.random.default_rng(0).dirichlet(np.ones(10))) * is_kept
    reduced = model.skeleton(np.array(model.species)[is_kept].tolist()).system
    expected = system.with_parameters(off).rhs(0.0, state)
    np.testing.assert_allclose(reduced.rhs(0.0, state[is_kept]), expected[is_kept], 1e-9)
