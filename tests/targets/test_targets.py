"""The accuracy targets, as medians of 3 seeds at the standard profile.

`tox -e targets` trains the runs and names their folder in STIFFBENCH_RESULTS. Without it, the
published runs are checked.
"""

import json
import os
from pathlib import Path

import pandas as pd
import pytest
from samples import ROOT

from harness.report.leaderboard import current_runs, score_of
from harness.store.run_folders import load_runs

PUBLISHED = ROOT / "results" / "published"
OWN = os.environ.get("STIFFBENCH_RESULTS")
FOLDERS = [Path(OWN)] if OWN else [PUBLISHED, PUBLISHED / "cases"]

TARGETS = [
    ("rober", "stiff-pinn", "", "A", 1e-4),
    ("rober", "stiff-pinn", "", "C", 1e-4),
    ("pollu", "stiff-pinn", "", "nrmse_major", 6e-2),
    ("chain", "pinn", "", "nrmse_all", 1e-3),
    ("chain", "adaptive-pinn", "", "nrmse_all", 1e-3),
    ("lotka-volterra", "hybrid-node", "", "rmse", 1e-2),
    ("rober", "hybrid-node", "", "nrmse_major", 2e-3),
    ("pollu", "hybrid-node", "", "nrmse_major", 2e-3),
    ("pollu", "stiff-pinn", "qss=auto precondition=true", "nrmse_major", 2e-3),
    ("rober", "preconditioned-pinn", "", "nrmse_major", 2e-3),
    ("pollu", "preconditioned-pinn", "", "nrmse_major", 2e-3),
    *((name, "elm-pinn", "", "nrmse_all", 1e-7) for name in ("rober", "pollu", "hires")),
    *((name, "elm-pinn", "", "nrmse_all", 1e-4) for name in ("orego", "e5", "lotka-volterra")),
    ("h2-ignition", "elm-pinn", "", "nrmse_major", 1e-4),
    ("rober-unobserved", "hybrid-node", "", "nrmse_major", 1e-2),
    ("intermediate", "stiff-pinn", "", "nrmse_major", 5e-3),
    ("logistic", "preconditioned-pinn", "", "nrmse_major", 1e-2),
    ("rober", "deeponet", "", "nrmse_major", 2e-4),
    ("pollu", "deeponet", "", "nrmse_major", 1e-3),
    ("h2-ignition", "deeponet", "", "nrmse_major", 1e-2),
    ("ch4-stirred", "skeletal", "", "temperature_rmse", 6),
    ("h2-flame", "box-cox-mlp", "", "flame_speed_error", 2e-2),
    *((name, "latent-ode", "", "nrmse_major", 1e-2) for name in ("rober", "pollu")),
    *(
        (name, method, "", "conservation_error", 1e-6)
        for name in ("rober", "pollu", "h2-ignition")
        for method in ("deeponet", "flow-map")
    ),
]


@pytest.fixture(scope="module")
def records():
    runs = current_runs(run for folder in FOLDERS for run in load_runs(folder)[0])
    return [run.record for run in runs if run.record.profile == "standard"]


@pytest.mark.parametrize(("problem", "method", "settings", "score", "target"), TARGETS)
def test_accuracy(records, problem, method, settings, score, target):
    """A score that names a species is that species' RMSE."""
    pair = [r for r in records if (r.problem, r.method) == (problem, method)]
    own = [record for record in pair if record.settings_label == settings]
    assert [record.seed for record in own] == [0, 1, 2]
    median = pd.Series([r.species_rmse.get(score, score_of(r, score)) for r in own]).median()
    print(f"measured {median:.1e}, target {target:.0e}")
    assert median <= target


def test_no_process_takes_2_gb(records):
    assert max(record.peak_memory_mb or 0 for record in records) < 2000


def test_automatic_qssa(cli):
    assert json.loads(cli("inspect", "rober", "--json").out)["qss"] == ["B"]
    assert json.loads(cli("inspect", "pollu", "--json").out)["qss_floor"] <= 1e-3
