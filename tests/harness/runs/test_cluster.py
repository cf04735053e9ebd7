"""A real Dask scheduler and two workers, on loopback."""

import json
import os
import shutil
from contextlib import suppress
from subprocess import DEVNULL

import pandas as pd
import psutil
import pytest
from commands import PATIENCE, is_alive, start, until
from samples import CHAIN, TROUBLED

pytest.importorskip("distributed")

ON_A_WORKER = """
import os

from methods.constant import Constant


class OnAWorker(Constant):
    name = "on-a-worker"
    search_space = {"unused": [1, 2, 3]}
    unused: int = 1

    def fit(self, task, monitor):
        assert "WORKER" in os.environ
        return super().fit(task, monitor)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The address, and the workers. One of them may have been killed."""
    home = tmp_path_factory.mktemp("elsewhere")
    options = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    options += ("--scheduler-file", file := home / "scheduler.json")
    # On a busy machine Dask logs much, and would stop at a full pipe that nobody reads.
    dask = {"module": "dask", "cwd": home, "stdout": DEVNULL, "stderr": DEVNULL}
    started = [start("scheduler", "--port", 0, *options, **dask)]
    try:
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"), *started)
        for number in (1, 2):
            environment = os.environ | {"WORKER": str(number), "STIFFBENCH_CACHE": str(home)}
            started.append(start("worker", "--nthreads", 1, *options, env=environment, **dask))
        yield json.loads(file.read_text())["address"], started[1:]
    finally:
        for process in started:
            kill_with_children(process)


def kill_with_children(process, only_dask=False):
    if process.poll() is None:
        children = psutil.Process(process.pid).children(recursive=not only_dask)
        process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):  # it may have followed its parent
                child.kill()
    process.wait()


def test_scores_equal_a_local_runs_though_a_worker_is_killed(cli, cluster, tmp_path):
    address, workers = cluster
    (gate := tmp_path / "gate").touch()
    (mine := tmp_path / "mine").mkdir()
    files = shutil.copy(CHAIN, mine), shutil.copy(TROUBLED, mine)
    call = ("run", "--method", "pinn", "--method", "waits", "--seeds", 2, "--no-figures")
    call += ("--profile", "smoke", "--device", "cpu", "--set", f"gate={gate}")
    remote = ("--scheduler", address, "--out", tmp_path / "remote")
    command = start(*call, "--problem", files[0], "--plugin", files[1], *remote)

    _, run, _, worker = until(lambda: list(tmp_path.glob("gate-*")), command)[0].name.split("-")
    shutil.rmtree(mine)  # so the run that is repeated can use nothing but what it was sent
    kill_with_children(workers[int(worker) - 1], only_dask=True)
    until(lambda: not is_alive(int(run)))
    gate.unlink()
    message = command.communicate(timeout=PATIENCE)[1]
    assert command.returncode == 0, message

    cli(*call, "--problem", CHAIN, "--plugin", TROUBLED, "--out", tmp_path / "local")
    theirs, ours = (pd.read_csv(tmp_path / name / "runs.csv") for name in ("remote", "local"))
    assert list(theirs.status) == ["ok"] * 4
    assert list(theirs.rmse) == list(ours.rmse)


def test_a_search_gives_its_trials_to_the_workers(cli, cluster, tmp_path):
    (plugin := tmp_path / "on_a_worker.py").write_text(ON_A_WORKER)
    call = ("tune", "--problem", CHAIN, "--plugin", plugin, "--method", "on-a-worker")
    call += ("--trials", 3, "--seeds", 1, "--no-figures", "--out", (out := tmp_path / "out"))
    assert cli(*call, "--scheduler", cluster[0]).code == 0
    trials, runs = pd.read_csv(next(out.glob("tuning/*.csv"))), pd.read_csv(out / "runs.csv")
    assert [*trials.status, *runs.status] == ["ok"] * 5
    assert sorted(runs.tuning_trials) == [0, 3]
    assert trials.seconds.min() > 0


def test_a_malformed_address_is_refused(cli, tmp_path):
    call = ("run", "--problem", CHAIN, "--method", "constant", "--out", tmp_path)
    assert "Check the address" in cli(*call, "--scheduler", "nonsense://127.0.0.1:1").refusal()
