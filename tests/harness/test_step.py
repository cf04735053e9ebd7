"""The step track's scores, its race, and its commands."""

import numpy as np
import pandas as pd
import pytest
import torch
from samples import ROOT, STIRRED, run_here

from harness.tracks.registry import TRACKS
from harness.tracks.step.loop import Loop
from harness.tracks.track import CaseRequest
from methods.contract import Method
from methods.parts.flow.cell_stepper import CellStepper, Reacted
from problems.problem import load_problem


def scores_of(change, problem=STIRRED):
    """Of a tight solver whose results are changed. It says that every fifth cell fell back."""

    class Changed(CellStepper):
        def __init__(self, task):
            super().__init__(task)
            self.solve = self.solver(1e-7)
            self.register_buffer("calls", torch.tensor(0))

        def step(self, cells):
            self.calls += 1
            found = change(cells, self.solve(cells), int(self.calls))
            return Reacted(found, fell_back=np.arange(len(cells)) % 5 == 0)

    class Own(Method):
        track = "step"

        def build(self, task):
            return Changed(task)

    return run_here(problem, Own(), profile="smoke").fields


def test_the_solver_itself_scores_nothing_wrong():
    scores = scores_of(lambda cells, true, _: true)["scores"]
    assert scores["nrmse_flow"] < 1e-5 and scores["nrmse_change"] < 1e-4
    assert scores["element_drift"] < 1e-12 and scores["fallback_share"] == 0.2


def test_errors_add_up_in_the_loop():
    scores = scores_of(lambda cells, true, _: cells.states)["scores"]
    assert scores["nrmse_change"] == pytest.approx(1)
    assert scores["nrmse_flow"] > 2 * scores["nrmse_major"]


def test_a_leak_shows_as_drift_and_as_growth():
    scores = scores_of(lambda cells, true, calls: true + np.array([0, 0, 0, 1e-4 * calls]))[
        "scores"
    ]
    assert 0.005 < scores["element_drift"] < 0.1
    assert scores["error_growth"] > 2


@pytest.mark.parametrize(("factor", "reason"), [(np.nan, "not finite"), (1e3, "100 times")])
def test_a_flow_that_blows_up_is_diverged(factor, reason):
    def change(cells, true, calls):
        return true * factor if calls == 7 and len(cells) > 1 else true

    fields = scores_of(change)
    assert fields["status"] == "diverged"
    assert "step 7" in fields["reason"] and reason in fields["reason"]


def test_a_wrong_shape_is_named():
    assert "step gave the shapes" in scores_of(lambda cells, true, _: true[:, :2])["reason"]


def test_heat_from_nowhere_shows_in_kelvin():
    pytest.importorskip("cantera")

    def heated_at_the_end(cells, true, calls):
        return true + np.eye(true.shape[1])[0] * 2.0 * (calls == 20)

    scores = scores_of(heated_at_the_end, "h2-stirred")["scores"]
    assert scores["enthalpy_drift"] == pytest.approx(2, abs=0.02)
    assert scores["temperature_rmse"] == pytest.approx(2 / 20**0.5, abs=0.02)
    assert scores["mean_temperature_rmse"] == pytest.approx(2 / 20**0.5, abs=0.02)
    assert scores["element_drift"] < 1e-12


def test_a_solvers_flow_is_given_up_only_once_it_has_lost():
    case = TRACKS["step"].case(CaseRequest(load_problem(STIRRED), is_smoke=True))
    truth, solver = case.truth, case.task.solver(1e-2, 1e-2 * case.task.typical_size)
    steps, calls = truth.flow.raced, []
    whole = Loop(truth, solver, lambda: None).nrmse_until(steps)

    assert truth.error_of(solver, steps, 1.001 * whole, lambda: None) == pytest.approx(whole)
    assert whole / 100 < truth.error_of(solver, steps, whole / 100, lambda: calls.append(1)) < whole
    assert len(calls) < steps


def test_the_example_method_runs_on_the_users_cells(cli, tmp_path):
    """Its stored run then opens without their file."""
    plugin = ROOT / "examples" / "plugins" / "frozen.py"
    problem, cells = tmp_path / "my.toml", tmp_path / "cells.csv"
    states = np.random.default_rng(0).random((200, 4))
    states[:50, 1:3] = 0  # nothing reacts
    pd.DataFrame(states, columns=["A", "B", "AB", "C"]).to_csv(cells, index=False)
    mechanism = STIRRED.read_text().partition("[step]")[0]
    problem.write_text(f'{mechanism}[step]\ndt = 0.05\nstates = "cells.csv"')

    options = "--plugin", plugin, "--problem", problem, "--problem", STIRRED
    assert cli("check", *options).out.count(" kept") == 4
    more = (
        "--method",
        "frozen",
        "--profile",
        "smoke",
        "--jobs",
        1,
        "--no-figures",
        "--out",
        tmp_path,
    )
    result = cli("run", *options[:4], *more)
    assert "no flow was run" in result.out and "Ranked by nrmse_change" in result.out, result.err
    run = pd.read_csv(tmp_path / "runs.csv").iloc[0]
    assert np.isnan(run.nrmse_flow) and run.nrmse_change < 1e-2 and run.speedup > 0
    assert 0.6 < run.fallback_share < 0.9

    folder, moved = tmp_path / run.run, cells.rename(tmp_path / "moved.csv")
    assert (folder / "problem.toml").stat().st_size < 1000
    stepped = cli("predict", folder, "--plugin", plugin, "--cells", moved).csv()
    assert stepped.fell_back.tolist() == [0] * 50 + [1] * 150
    first = [f"--param={name}={y}" for name, y in zip(stepped, states[-1], strict=False)]
    true = cli("reference", folder / "problem.toml", "--times=.05,.12", *first)
    np.testing.assert_allclose(stepped.iloc[-1, :4], true.csv().iloc[0, 1:], atol=1e-3)
    followed = cli("predict", folder, "--plugin", plugin, "--times=.05,.12", *first).csv()
    np.testing.assert_allclose(followed, true.csv(), atol=1e-3)
    other = cli("predict", folder, "--plugin", plugin, "--param", "k1=3")
    assert "k1 did not vary" in other.refusal()
