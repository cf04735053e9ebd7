import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import AWKWARD, INTERMEDIATE, run_here

from methods.dopri5 import Dopri5
from methods.registry import find_method
from problems.data.examples import ExampleSets
from problems.problem import load_problem
from problems.solvers import reference
from problems.solvers.integrate import has_assimulo

needs_assimulo = pytest.mark.skipif(not has_assimulo(), reason="needs Assimulo")
ASSIMULO = ["assimulo-cvode", "assimulo-radau5"]
SOLVERS = ["rodas", "scipy-bdf", "scipy-radau", "scipy-lsoda"]
SOLVERS += [pytest.param(name, marks=needs_assimulo) for name in ASSIMULO]


def error(problem, method):
    fields = run_here(problem, method).fields
    assert fields["status"] == "ok", fields["reason"]
    return fields["scores"]["nrmse_all"]


@pytest.mark.parametrize("problem", ["rober", "lotka-volterra", "e5"])
@pytest.mark.parametrize("name", SOLVERS)
def test_a_solver_is_accurate_and_follows_its_tolerance(name, problem):
    loose, tight = (error(problem, find_method(name)(rtol=rtol)) for rtol in (1e-4, 1e-9))
    assert tight < min(1e-6, loose / 10)


@pytest.mark.parametrize("problem", ["saturated", "zero-order", "noon", "square-pulse"])
@pytest.mark.parametrize("name", [*SOLVERS, "elm-pinn"])
def test_a_solver_follows_awkward_kinetics(name, problem):
    fields = run_here(AWKWARD / f"{problem}.toml", find_method(name)()).fields
    assert fields["status"] == "ok", fields["reason"]
    assert fields["scores"]["nrmse_major"] < 1e-5


def test_dopri5_takes_every_dose():
    assert error(AWKWARD / "two-doses.toml", Dopri5()) < 1e-9


def test_every_example_takes_its_own_dose():
    states = ExampleSets(load_problem(AWKWARD / "dose.toml")).generate("test").states
    np.testing.assert_allclose(states[:, -1].sum(axis=1), np.ones(40), rtol=1e-7)


def test_dopri5_solves_a_non_stiff_problem_across_its_jump():
    assert error("lotka-volterra", Dopri5(rtol=1e-8)) < 1e-7


def test_dopri5_ends_at_its_work_cap_on_a_stiff_problem():
    fields = run_here("rober", Dopri5(max_evaluations=2000)).fields
    assert fields["status"] == "timeout"
    assert "work cap of 2,000" in fields["reason"]


@pytest.mark.parametrize("problem", ["rober", INTERMEDIATE])
def test_dopri5_reaches_the_floor_of_the_reduced_system(problem):
    fields = run_here(problem, Dopri5(qss="auto", max_evaluations=2000)).fields
    assert fields["scores"]["nrmse_major"] == pytest.approx(fields["scores"]["qss_floor"], rel=0.1)
    assert "classical solve" in fields["notes"]["qss"]


@pytest.mark.parametrize("name", ASSIMULO)
def test_without_assimulo_its_rows_are_skipped_with_the_install_command(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "assimulo", None)
    fields = run_here("rober", find_method(name)()).fields
    assert fields["status"] == "skipped"
    assert "install -c conda-forge assimulo" in fields["reason"]


@needs_assimulo
def test_assimulo_is_the_second_solver_and_runs_from_the_command_line(tmp_path):
    assert reference.second_solver() == "CVode"
    methods = [f"--method={name}" for name in ASSIMULO]
    options = ["--problem", "pollu", *methods, "--set", "rtol=1e-8", "--out", tmp_path]
    # In a new process, where the order of the imports decides which C++ library is loaded.
    subprocess.run([sys.executable, "-m", "harness", "run", *options], check=True)
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert list(runs.status) == ["ok", "ok"]
    assert runs.nrmse_all.max() < 1e-6
