"""Nothing lost, nothing stale."""

import json
import resource
import shutil
import signal
from pathlib import Path

import pandas as pd
import psutil
import pytest
from commands import PATIENCE, is_alive, start, until
from samples import CHAIN, TROUBLED

from harness.runs import environment

MINE = """
import numpy as np
from my_helper import LEVEL

from methods.constant import Constant, InitialValues

class Level(InitialValues):
    def predict(self, times, conditions=None):
        return np.full((len(times), 3), LEVEL + 0.0)

class Mine(Constant):
    name = "mine"

    def build(self, task):
        return Level(task)
"""


def folders(out):
    return set(out.glob("runs/[!.]*"))


def table(out):
    return pd.read_csv(out / "runs.csv")


def test_a_run_is_reused_only_while_nothing_has_changed(cli, tmp_path):
    problem, plugin, helper = (tmp_path / name for name in ("p.toml", "mine.py", "my_helper.py"))
    shutil.copy(CHAIN, problem)
    plugin.write_text(MINE)
    helper.write_text("LEVEL = 1")

    def new_runs(*more):
        before = folders(tmp_path)
        call = ("run", "--problem", problem, "--plugin", plugin, "--method", "mine", "--no-figures")
        assert "mine" in cli(*call, "--method", "constant", *more, "--out", tmp_path).out
        return sorted(folder.name.split("_")[1] for folder in folders(tmp_path) - before)

    def errors():
        return list(table(tmp_path).query("method == 'mine'").rmse)

    assert new_runs() == ["constant", "mine"]
    assert new_runs() == []
    assert new_runs("--seeds", 2) == new_runs("--force") == ["constant", "mine"]
    first = errors()[0]

    plugin.write_text(MINE.replace("0.0", "5.0"))
    assert new_runs() == ["mine"]
    (second,) = errors()  # seed 1 is of the old code, and so is gone
    helper.write_text("LEVEL = 100")
    assert new_runs() == ["mine"]
    assert errors()[0] > second > first
    plugin.write_text(MINE)
    helper.write_text("LEVEL = 1  ")
    new_runs()
    assert errors()[0] == first

    problem.write_text(CHAIN.read_text().replace("k1 = 1.0", "k1 = 3.0"))
    assert new_runs() == ["constant", "mine"]
    assert len(table(tmp_path)) == 2
    assert len(folders(tmp_path)) == 11


def test_edited_measurements_are_fitted_again(cli, tmp_path):
    learn = CHAIN.read_text().replace("unseen = { A = 0.5, B = 0.2 }", 'data = "d.csv"')
    (tmp_path / "p.toml").write_text(learn)
    errors = []
    for reading in (0.2, 0.3):
        (tmp_path / "d.csv").write_text(f"t,C\n1,{reading}\n2,0.4\n3,0.6")
        call = ("run", "--problem", tmp_path / "p.toml", "--method", "initial-guess")
        cli(*call, "--no-figures", "--out", tmp_path)
        errors.append(table(tmp_path).rmse.item())
    assert errors[0] != errors[1]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_command_keeps_its_runs_and_leaves_no_process(cli, tmp_path, stop):
    (gate := tmp_path / "gate").touch()
    call = ("run", "--problem", CHAIN, "--plugin", TROUBLED, "--method", "waits", "--seeds", 3)
    call += ("--set", f"gate={gate}", "--jobs", 2, "--no-figures", "--out", tmp_path)
    command = start(*call, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    until(lambda: len(list(tmp_path.glob("gate-*"))) == 2, command)
    family = [child.pid for child in psutil.Process(command.pid).children(recursive=True)]
    assert len(family) >= 4
    command.send_signal(stop)
    assert "Traceback" not in command.communicate(timeout=PATIENCE)[1]
    until(lambda: not any(map(is_alive, family)))

    (kept,) = folders(tmp_path)
    gate.unlink()
    assert "1 run(s) are done already" in cli(*call).err
    assert list(table(tmp_path).seed) == [0, 1, 2]
    assert f"runs/{kept.name}" in set(table(tmp_path).run)


def test_a_full_disk_leaves_whole_runs_only(cli, tmp_path):
    call = ("run", "--problem", CHAIN, "--method", "pinn", "--set", "hidden=8x1,128x3", "--jobs", 1)
    call += ("--profile", "smoke", "--no-figures", "--out", tmp_path)
    limit = (50_000, 50_000)  # the larger network's weights do not fit
    command = start(*call, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    message = command.communicate()[1]
    assert (command.returncode, "Traceback" in message) == (2, False)
    assert "cannot write" in message
    assert [path.name.split("_")[1] for path in (tmp_path / "runs").iterdir()] == ["pinn"]
    assert "1 run(s) are done already" in cli(*call).err


def test_two_commands_share_a_folder(cli, tmp_path):
    call = ("run", "--problem", CHAIN, "--method", "constant", "--seeds", 6, "--out", tmp_path)
    commands = [start(*call, "--first-seed", first) for first in (0, 3)]
    for command in commands:
        assert "Left out /" not in command.communicate()[1]
        assert command.returncode == 0
    cli("leaderboard", tmp_path)
    assert list(table(tmp_path).seed) == list(range(9))


def troubled(cli, out, methods, *options):
    """The exit status, and the rows by their methods."""
    call = ("run", "--problem", CHAIN, "--plugin", TROUBLED, "--no-figures", "--out", out)
    result = cli(*call, *(f"--method={name}" for name in methods), "--jobs", 2, *options)
    return result.code, table(out).set_index("method")


def test_methods_that_hang_hog_or_exit_become_rows(cli, tmp_path):
    """Each limit has a call of its own, so that neither races the other."""
    assert troubled(cli, tmp_path, ["hangs"], "--hang-seconds", 1)[0] == 0
    code, rows = troubled(cli, tmp_path, ["hogs", "exits", "constant"], "--max-memory", 1.1)
    ends = {"constant": "ok", "exits": "failed", "hangs": "timeout", "hogs": "failed"}
    assert (code, dict(rows.status)) == (1, ends)
    assert "memory" in rows.reason["hogs"] and "exited with 3" in rows.reason["exits"]


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="needs Linux")
def test_a_run_that_waits_for_a_core_does_not_hang(cli, tmp_path):
    rows = troubled(cli, tmp_path, ["starves"], "--hang-seconds", 2)[1]
    assert rows.reason["starves"] == "it got to its end"


def test_a_budget_ends_the_training_and_scores_what_there_is(cli, tmp_path):
    call = ("run", "--problem", CHAIN, "--method", "pinn", "--method", "hybrid-node")
    call += ("--hang-seconds", PATIENCE)
    result = cli(
        *call, "--set=steps=10000000", "--max-seconds=1", "--no-figures", "--out", tmp_path
    )
    assert "max-seconds=1" in result.out
    assert list(table(tmp_path).status) == ["ok", "ok"]
    assert table(tmp_path).reason.str.contains("budget of 1 s").all()
    assert "0 reproduce, 0 differ, 2 not checked" in cli("verify", tmp_path).out


def test_verify_tells_whether_scores_reproduce(cli, tmp_path):
    call = ("run", "--problem", CHAIN, "--method", "pinn", "--profile", "smoke", "--seeds", 2)
    cli(*call, "--param", "k1=2", "--device", "cpu", "--no-figures", "--out", tmp_path)
    result = cli("verify", tmp_path)
    assert (result.code, result.out.count("reproduces exactly")) == (0, 2)

    path = next(tmp_path.glob("runs/*_s1_*/record.json"))
    record = json.loads(path.read_text())
    record["scores"]["nrmse_major"] /= 2
    path.write_text(json.dumps(record))
    result = cli("verify", tmp_path, "--seed", 1)
    assert result.code == 1
    assert "0 reproduce, 1 differ" in result.out
    assert len(folders(tmp_path)) == 2


def test_a_run_from_a_gpu_is_verified_on_the_cpu_as_advised(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    cli("run", "--problem", CHAIN, "--method", "constant", "--no-figures", "--out", tmp_path)
    (path,) = tmp_path.glob("runs/*/record.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"device": "cuda"}))
    assert "use --device cpu" in " ".join(cli("verify", tmp_path).out.split())
    assert "1 reproduce" in cli("verify", tmp_path, "--device", "cpu").out


def test_the_default_jobs_fit_a_containers_limits(tmp_path, monkeypatch):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "limit").write_text("3200000000\n")
    monkeypatch.setattr(
        environment, "MEMORY_LIMITS", [tmp_path / n for n in ("none", "x", "limit")]
    )
    with monkeypatch.context() as large:
        large.setattr(environment, "usable_cores", lambda: 64)
        assert environment.default_jobs("cpu") == 2
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # as loky takes a quota
    assert environment.default_jobs("cpu") == 1
