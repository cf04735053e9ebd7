import json
import shutil
import subprocess
import sys
import zipfile
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from samples import CHAIN, ENZYME, FAULTY, ROOT, SMALL_PROBLEMS

from methods.registry import all_methods
from problems.problem import catalog_names, load_problem

SMOKE = ("--profile", "smoke", "--device", "cpu")
#: These two go through no code that the others do not.
SAMPLE = [name for name in SMALL_PROBLEMS if name not in ("e5", "hires")]


def runs(folder):
    return pd.read_csv(folder / "runs.csv")


def record(folder, run):
    return json.loads((folder / run / "record.json").read_text())


def run_all(cli, out):
    with mock.patch("harness.runs.catalog.catalog_names", lambda: SAMPLE):
        return cli("run", "--all", *SMOKE, "--out", out)


@pytest.fixture(scope="module")
def everything(cli, tmp_path_factory):
    out = tmp_path_factory.mktemp("all")
    return run_all(cli, out), out


@pytest.mark.xdist_group("everything")
class TestRunAll:
    def test_every_method_runs_on_every_problem(self, everything):
        result, out = everything
        assert result.code == 0, result.err
        table = runs(out)
        assert len(table) == sum(
            kind.track in load_problem(name).tracks
            for name in SAMPLE
            for kind in all_methods().values()
        )
        unfinished = table[(table.status != "ok") & ~table.method.str.startswith("assimulo")]
        expected = {("stiff-pinn", "skipped"), ("crnn", "skipped"), ("dopri5", "timeout")}
        assert set(zip(unfinished.method, unfinished.status, strict=True)) == expected
        assert table.query("track == 'learn' and status == 'ok'").nrmse_unseen.notna().all()
        assert table.query("problem == 'rober' and status == 'ok'").rmse_B.notna().all()

    def test_tables_are_printed_and_written_and_say_smoke(self, everything):
        result, out = everything
        for text in (result.out, (out / "leaderboard.md").read_text()):
            assert text.count("only show that things are wired") == sum(
                len(load_problem(name).tracks) for name in SAMPLE
            )
            assert "qss_floor" in text
            assert "pollu, track learn" in text
            assert "integrator: rosenbrock" in text

    def test_figures_are_drawn(self, everything):
        drawn = {path.stem for path in everything[1].glob("figures/*.png")}
        assert drawn >= {"pollu_solve_species", "rober_solve_loss", "rober_learn_parameters"}
        assert drawn >= {"orego_solve_work-precision", "pollu_emulate_speed"}

    def test_a_run_stores_what_repeats_it(self, everything):
        out = everything[1]
        run = runs(out).query("problem == 'rober' and method == 'stiff-pinn'").run.item()
        stored = record(out, run)
        assert stored["format_version"] == 3
        assert stored["versions"]["torch"] == torch.__version__
        assert stored["command"].startswith("stiffbench run --all")
        assert len(pd.read_csv(out / run / "loss.csv")) == stored["settings"]["steps"]

    def test_predict_and_reference_give_back_the_recorded_scores(self, cli, everything):
        out = everything[1]
        times = ",".join(map(str, np.logspace(-2, 5, 200)))
        true = cli("reference", "rober", "--times", times).csv()
        for row in (
            runs(out)
            .query("problem == 'rober' and status == 'ok' and track != 'emulate'")
            .itertuples()
        ):
            error = cli("predict", out / row.run, "--times", times).csv() - true
            rmse = (error**2).mean() ** 0.5
            assert pytest.approx([row.rmse_A, row.rmse_C], rel=1e-4, abs=1e-9) == [rmse.A, rmse.C]

    def test_predict_says_what_it_cannot_do(self, cli, everything):
        out = everything[1]
        folder = {(r.problem, r.method): out / r.run for r in runs(out).itertuples()}
        pinn, hybrid = folder["rober", "pinn"], folder["rober", "hybrid-node"]
        assert "--extrapolate" in cli("predict", pinn, "--times", "1e6").refusal()
        assert len(cli("predict", pinn, "--times", "1e6", "--extrapolate").csv()) == 1
        assert "one trajectory" in cli("predict", pinn, "--times=1", "--param=A=2").refusal()
        assert "is learned" in cli("predict", hybrid, "--times=1", "--param=k3=2").refusal()
        assert cli("predict", hybrid, "--times=0", "--param=A=2").csv().A[0] == 2
        skipped = folder["lotka-volterra", "stiff-pinn"]
        assert "skipped" in cli("predict", skipped, "--times", "1").refusal()

    def test_the_same_command_again_runs_nothing(self, cli, everything):
        result, out = everything
        before = {
            path: path.stat().st_mtime_ns for path in [*out.glob("runs/*"), *out.glob("figures/*")]
        }
        assert run_all(cli, out).out == result.out
        assert {
            path: path.stat().st_mtime_ns for path in [*out.glob("runs/*"), *out.glob("figures/*")]
        } == before
        assert "So far:" in result.err
        assert " left]" in result.err


def test_list_names_every_problem_and_method(cli):
    assert set(cli("list").out.split()) >= {*catalog_names(), *all_methods()}


def test_a_seed_fixes_the_numbers_and_a_later_command_only_adds(cli, tmp_path):
    call = ("run", "--problem", ENZYME, "--method", "stiff-pinn", "--method", "hybrid-node", *SMOKE)
    cli(*call, "--seeds", 2, "--jobs", 2, "--out", tmp_path, "--no-figures")
    first = runs(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("runs/*/*")}
    cli(
        *call,
        "--first-seed",
        1,
        "--seeds",
        2,
        "--force",
        "--jobs",
        1,
        "--out",
        tmp_path,
        "--no-figures",
    )
    second = runs(tmp_path)

    assert list(second.seed) == [0, 1, 2] * 2
    assert second.rmse.is_unique
    assert list(first.rmse) == list(second.query("seed < 2").rmse)
    assert set(first.query("seed == 1").run).isdisjoint(second.run)
    assert all(path.read_bytes() == content for path, content in before.items())


def test_lists_are_crossed_and_each_value_gets_a_labelled_row(cli, tmp_path):
    call = ("run", "--problem", CHAIN, "--method", "pinn", "--method", "constant", *SMOKE)
    lists = ("--set", "hidden=4x1,8x2", "--set", "pinn.steps=3", "--param", "k1=2,3")
    result = cli(*call, *lists, "--out", tmp_path)
    assert (tmp_path / "figures" / "chain_solve_stiffness.png").exists()
    table = runs(tmp_path)
    assert len(table) == 6
    pinns = table.query("method == 'pinn'")
    assert list(pinns.parameters + " " + pinns.settings) == [
        f"k1={k} hidden={size} steps=3" for k in (2, 3) for size in ("4x1", "8x2")
    ]
    assert list(pinns.parameter_count) == [23, 115] * 2
    assert table.query("method == 'constant'").rmse.is_unique
    assert "chain, track solve, k1=3" in result.out
    assert (tmp_path / "leaderboard.md").read_text().count("| k1=3 |") == 3


def test_the_paper_profile_runs_the_sources_recipes(cli, tmp_path):
    call = ("run", "--profile", "paper", "--set", "steps=2", "--out", tmp_path, "--no-figures")
    cli(*call, "--problem", "rober", "--problem", "pollu", "--method", "stiff-pinn")
    cli(*call, "--problem", "lotka-volterra", "--method", "hybrid-node")
    table = runs(tmp_path)
    assert list(table.status) == ["ok"] * 3
    tutorial, pollu, rober = (record(tmp_path, run)["settings"] for run in table.run)
    assert (tutorial["formulation"], tutorial["learning_rate"]) == ("tutorial", 1e-3)
    assert (rober["hidden"], rober["batch"], rober["learning_rate"]) == ("120x4", 2500, 4e-5)
    assert (pollu["hidden"], pollu["species_weights"]["SO4"]) == ("120x8", 100)
    assert table.parameter_count[0] == (1 * 16 + 16) + (16 * 32 + 32) + (32 * 4 + 4)


def test_runs_that_go_wrong_do_not_stop_the_others(cli, tmp_path):
    call = ("run", "--plugin", FAULTY, "--problem", CHAIN, "--out", tmp_path, "--method")
    assert cli(*call, "diverges").code == 0
    assert cli(*call, "raises", "--method", "dies", "--method", "constant").code == 1
    table = runs(tmp_path).set_index("method")
    assert table.status.to_dict() == {
        "constant": "ok",
        "dies": "failed",
        "diverges": "diverged",
        "raises": "failed",
    }
    assert "Killed" in table.reason["dies"]
    assert "a bug in the method" in (tmp_path / table.run["raises"] / "traceback.txt").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "say what to run"),
        ("--problem robber", "Did you mean 'rober'"),
        ("--problem none.toml", "no problem file"),
        ("--method stif-pinn", "Did you mean 'stiff-pinn'"),
        ("--track lern", "Did you mean 'learn'"),
        ("--all --profile smok", "Did you mean 'smoke'"),
        ("--all --device cdua", "Did you mean 'cuda'"),
        ("--all --set step=5", "Did you mean 'steps'"),
        ("--all --set steps", "NAME=VALUE"),
        ("--all --set steps=0", "steps: input should be greater than 0"),
        ("--all --set hidden=wide", "write 128x3"),
        ("--method constant --set steps=5", "unknown setting 'steps'"),
        ("--method constant --set pinn.steps=5", "pinn is not selected"),
        ("--problem rober --method pinn --set species_weights=b:2", "Did you mean 'B'"),
        ("--problem rober --method stiff-pinn --set qss=atuo", "Did you mean 'auto'"),
        ("--method elm-pinn --set points=5", "at least units + 2"),
        ("--method pinn --track learn", "on the solve track"),
        ("--problem rober --param K1=1", "Did you mean 'k1'"),
        ("--problem rober --param k1=fast", "not a finite number"),
        ("--problem rober --param A=-1", "-1 is negative"),
        ("--problem rober --param A=0", "no species changes"),
        ("--all --seeds 0", "--seeds"),
    ],
)
def test_a_mistake_gets_one_message_before_any_training(cli, tmp_path, arguments, cause):
    assert cause in cli("run", *arguments.split(), "--out", tmp_path / "out").refusal()
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_cuda_without_a_device_is_refused(cli):
    assert "--device cpu" in cli("run", "--all", "--device", "cuda").refusal()


def test_folders_that_cannot_serve_are_refused(cli, tmp_path):
    assert "no readable run" in cli("leaderboard", tmp_path).refusal()
    assert "under runs/" in cli("predict", tmp_path, "--times", "1").refusal()
    (tmp_path / "file").touch()
    assert "cannot write" in cli("run", "--problem", CHAIN, "--out", tmp_path / "file").refusal()


def test_the_built_wheel_runs_in_any_folder(tmp_path, monkeypatch):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    work = tmp_path / "work"
    work.mkdir()
    shutil.copy(CHAIN, work)
    (work / "methods.py").write_text("raise SystemExit('the user file was imported')")

    call = ["run", "--problem", "rober", "--problem", "chain.toml", "--method", "constant"]
    done = subprocess.run([sys.executable, "-m", "harness", *call], cwd=work, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert list(runs(work / "results" / "local").status) == ["ok", "ok"]


def test_every_track_that_is_named_is_run(cli, tmp_path):
    methods = ("--method", "constant", "--method", "initial-guess", "--no-figures")
    call = ("run", "--problem", CHAIN, *methods, "--out", tmp_path, "--track", "Solve")
    assert "initial-guess is on the learn track" in cli(*call).refusal()
    assert cli(*call, "--track", "learn").code == 0
    assert set(pd.read_csv(tmp_path / "runs.csv").track) == {"solve", "learn"}
