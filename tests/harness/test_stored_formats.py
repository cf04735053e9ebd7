"""Runs that users stored must open in every later release. Never regenerate these folders."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from samples import CHAIN, DATA

RACED = ["speedup", "step_speedup", "break_even", "solver_seconds", "solver_rtol"]
#: By format: the ending that its scores against an earlier yardstick get.
RETIRED = {"1": "_cvode", "2": "_format_2"}
FOLDERS = sorted(DATA.glob("format-*"))
#: What `predict` printed, for runs whose stored predictions are of other conditions.
PRINTED = sorted(DATA.glob("format-*/printed/*.csv"))
RUNS = [
    path.parent
    for path in sorted(DATA.glob("format-*/runs/*/predictions.npz"))
    if path.parent.name not in {printed.stem for printed in PRINTED}
]


def as_migrated(runs, ending):
    renamed = runs.rename(columns={name: name + ending for name in RACED})
    return renamed.dropna(axis="columns", how="all")


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_the_leaderboard_has_every_stored_run_with_its_scores(cli, tmp_path, folder):
    shutil.copytree(folder / "runs", tmp_path / "runs")
    assert cli("leaderboard", tmp_path).code == 0
    then, now = (pd.read_csv(f / "runs.csv").set_index("run") for f in (folder, tmp_path))
    version = folder.name.split("-")[1]
    assert set(now.yardstick) == {int(version)} and now.suite.isna().all()
    if ending := RETIRED.get(version):
        assert now[RACED].isna().all(axis=None)
        then = as_migrated(then, ending)
    if folder.name == "format-1":
        then.loc[then.method.isin(["pinn", "stiff-pinn"]), "settings"] += " optimiser=adam"
    pd.testing.assert_frame_equal(now[then.columns], then, check_like=True)


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_stored_weights_repeat_their_prediction(cli, run):
    stored = np.load(run / "predictions.npz")
    conditions = json.loads(str(stored.get("conditions", "{}")))
    changes = [f"--param={name}={value}" for name, value in conditions.items()]
    table = cli("predict", run, "--times", ",".join(map(str, stored["times"])), *changes).csv()
    peak = np.abs(stored["predicted"]).max(axis=0).clip(min=1e-300)
    np.testing.assert_allclose(table.iloc[:, 1:] / peak, stored["predicted"] / peak, atol=1e-4)


@pytest.mark.parametrize("printed", PRINTED, ids=lambda printed: printed.stem)
def test_stored_runs_repeat_what_they_printed(cli, printed):
    run, then = printed.parent.parent / "runs" / printed.stem, pd.read_csv(printed)
    table = cli("predict", run, "--times", ",".join(map(str, then.t))).csv()
    pd.testing.assert_frame_equal(table, then, atol=1e-4)


def test_the_solvers_of_format_1_are_baselines(cli):
    folders = (DATA / "format-1", DATA / "format-1-other-tracks")
    rows = cli("leaderboard", *folders, "--format", "csv").csv()
    assert set(rows.method[rows["rank"].isna()]) == {"cvode", "dopri5", "scipy-lsoda"}


def store_without(cli, folder, method, setting, value):
    """A run with that value, as a release that had no such setting stored it."""
    call = ("run", "--problem", CHAIN, "--method", method, "--profile", "smoke")
    cli(*call, "--set", f"{setting}={value}", "--no-figures", "--out", folder)
    (path,) = folder.glob("runs/*/record.json")
    record = json.loads(path.read_text())
    del record["settings"][setting]
    path.write_text(json.dumps(record | {"chosen": []}))


def test_an_adaptive_pinn_from_before_its_rule_was_a_setting_repeats(cli, tmp_path):
    store_without(cli, tmp_path, "adaptive-pinn", "rule", "equal-norms")
    assert "reproduces exactly" in cli("verify", tmp_path).out


def test_a_pinn_from_before_its_optimiser_was_a_setting_counts_as_adams(cli, tmp_path):
    store_without(cli, tmp_path, "pinn", "optimiser", "adam")
    assert "reproduces exactly" in cli("verify", tmp_path).out
    rows = cli("leaderboard", tmp_path, "--no-figures", "--format", "csv").csv()
    assert list(rows.settings) == ["profile=smoke optimiser=adam"]


def test_a_stored_pack_has_the_runs_that_it_was_made_from(cli, tmp_path):
    shutil.copytree(DATA / "packed", tmp_path, dirs_exist_ok=True)
    assert cli("leaderboard", tmp_path, "--no-figures").code == 0
    then, now = (
        pd.read_csv(f / "runs.csv").set_index("run") for f in (DATA / "format-2", tmp_path)
    )
    then = as_migrated(then[then.problem == "decay"], "_format_2")
    pd.testing.assert_frame_equal(now[then.columns], then, check_like=True)
