"""While a surrogate trains, it is asked nothing of the test."""

import io
import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from samples import CHAIN, DATA, DECAY, STIRRED

from harness.race import yardstick
from harness.report.curves import curve_figures
from harness.report.leaderboard import make_tables
from harness.runs.run import Run, execute
from harness.store import run_folders
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.registry import find_method
from problems.problem import load_problem


def watched(problem, name, asks):
    """The case, the arguments of each call of `asks` during the fit, and the outcome."""
    calls, kind = [], find_method(name)

    class Watched(kind):
        def fit(self, task, monitor):
            surrogate = self.build(task)
            with mock.patch.object(surrogate, asks, wraps=getattr(surrogate, asks)) as spy:
                list(monitor.steps(40, surrogate))
            calls.extend(call.args for call in spy.call_args_list)
            return surrogate

    case = TRACKS[kind.track].case(CaseRequest(load_problem(problem), is_smoke=True))
    with mock.patch.object(yardstick, "SOLVERS", {}):
        outcome = execute(Run(case, Watched(), "smoke", 0, "cpu"))
    assert calls and outcome.fields["status"] == "ok", outcome.fields
    return case, calls, outcome


def history(outcome):
    return pd.read_csv(io.BytesIO(outcome.files[run_folders.ERRORS]))


def test_a_solution_is_asked_between_the_scored_times():
    case, calls, outcome = watched(CHAIN, "constant", "predict")
    assert not any(np.isin(times, case.grid).any() for times, _ in calls)
    last, fields = history(outcome).iloc[-1], outcome.fields
    assert last.seconds == pytest.approx(fields["train_seconds"], rel=1e-5)
    assert last.validation_nrmse == pytest.approx(fields["scores"]["nrmse_major"], rel=0.02)


def test_an_emulator_is_asked_for_its_validation_examples():
    case, calls, outcome = watched(DECAY, "rodas-batch", "predict_many")
    assert all(np.array_equal(values, case.task.validation.values) for _, values in calls)
    score = outcome.fields["scores"]["validation_error"]
    np.testing.assert_allclose(history(outcome).validation_nrmse, score, rtol=1e-5)


def test_a_stepper_is_asked_for_its_validation_cells():
    case, calls, outcome = watched(STIRRED, "rodas-step", "step")
    assert all(np.array_equal(own.states, case.task.validation.cells.states) for (own,) in calls)
    assert history(outcome).validation_nrmse.max() < 1e-3


def test_a_fit_is_asked_for_its_own_readings():
    case, calls, outcome = watched(CHAIN, "initial-guess", "predict")
    assert all(np.array_equal(times, case.task.times) and not own for times, own in calls)
    assert list(history(outcome)) == ["seconds", "training_nrmse"]


def test_curves_of_other_scores_are_drawn_apart_under_their_own_names(tmp_path):
    for name in ("decay_deeponet_s0_914f3c0e", "decay_flow-map_s0_3c0cb428"):
        shutil.copytree(DATA / "format-2" / "runs" / name, newer := tmp_path / "runs" / name)
    (newer / run_folders.ERRORS).write_text("seconds,validation_nrmse\n1,0.5\n2,0.1\n")
    (table,) = make_tables(run_folders.load_runs(tmp_path)[0])
    drawn = {
        kind: (draw.args[1][1], [name.split()[0] for name in draw.args[0]])
        for kind, draw in curve_figures("", table.contests[0])
        if kind.startswith("error")
    }
    assert drawn == {
        "error": ("validation_nrmse", ["flow-map"]),
        "error-2": ("nrmse_major", ["deeponet"]),
    }
