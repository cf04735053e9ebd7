"""No command writes over an input, or over a file of another kind."""

import os
import shutil

import numpy as np
import pytest
from samples import CHAIN, DATA, STIRRED

import stiffbench

RUN = "decay_deeponet_s0_914f3c0e"
READS = """
from methods.constant import Constant

class Reads(Constant):
    name = "reads"
    data_files = ["runs.csv"]
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """With a problem, its readings, and a results folder of one run."""
    monkeypatch.chdir(tmp_path)
    text = CHAIN.read_text().replace("unseen = { A = 0.5, B = 0.2 }", 'data = "runs.csv"')
    (tmp_path / "k.toml").write_text(text)
    (tmp_path / "runs.csv").write_text("t,C\n1,0.2\n2,0.4\n3,0.6\n")
    shutil.copytree(DATA / "format-2" / "runs" / RUN, tmp_path / "results" / "runs" / RUN)
    return tmp_path


@pytest.fixture
def refused(cli, here):
    """The message of a call that must leave every file as it was, and add none."""

    def contents():
        return {path: path.read_bytes() for path in here.rglob("*") if path.is_file()}

    def call(line):
        before, message = contents(), cli(*line.split()).refusal()
        assert contents() == before
        return message

    return call


@pytest.mark.parametrize(
    "name", ["k.toml", "runs.csv", "soft", "hard", "new/../k.toml", "mine.npz", "pipe", "results"]
)
def test_data_replaces_no_other_file(refused, here, name):
    (here / "soft").symlink_to("k.toml")
    (here / "hard").hardlink_to(here / "k.toml")
    os.mkfifo(here / "pipe")
    np.savez("mine.npz", about=np.ones(3))
    assert f"{name} is " in refused(f"data k.toml --track learn --out {name}")


def test_data_replaces_its_own_file_until_that_has_predictions(cli, refused, here):
    call = "data k.toml --track learn --out data.npz"
    (here / "data.npz").touch()
    assert [cli(*call.split()).code for _ in range(2)] == [0, 0]
    np.savez("data.npz", **dict(np.load("data.npz")), predicted=np.ones(3))
    assert "not a data file" in refused(call)


def test_a_data_file_that_the_problem_names_is_an_input(cli, refused, here):
    cli("data", "k.toml", "--track", "learn", "--out", "cells.npz")
    np.savez("cells.npz", about=np.load("cells.npz")["about"][:], states=np.ones((200, 4)))
    mechanism = STIRRED.read_text().partition("[step]")[0]
    (here / "flow.toml").write_text(f'{mechanism}[step]\ndt = 0.05\nstates = "cells.npz"')
    assert "is an input" in refused("data flow.toml --track step --out results/../cells.npz")


@pytest.mark.parametrize(
    "call",
    [
        "run --problem k.toml --method initial-guess",
        "tune --problem k.toml --method crnn --trials 2",
        "score k.toml --track learn --name mine --predictions k.toml",
        "leaderboard results",
        "pack results",
    ],
    ids=lambda call: call.split()[0],
)
def test_a_table_does_not_replace_readings(refused, call):
    assert "runs.csv is not a table of runs" in refused(f"{call} --out .")


def test_the_python_api_refuses_too(here):
    with pytest.raises(stiffbench.InputError, match="not a table of runs"):
        stiffbench.run("k.toml", "initial-guess", out=here)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("leaderboard", "leaderboard.md"),
        ("leaderboard", "leaderboard.csv"),
        ("report", "report.html"),
        ("pack", "runs.jsonl"),
    ],
)
def test_a_users_file_with_one_of_our_names_stays(refused, here, command, name):
    (here / "paper").mkdir()
    (here / "paper" / name).write_text("# Leaderboard\n\nMy notes.\n")
    assert name in refused(f"{command} results --out paper")


def test_a_table_that_a_method_reads_is_an_input(cli, refused, here):
    assert cli("leaderboard", "results", "--no-figures").code == 0
    (here / "results" / "reads.py").write_text(READS)
    call = "run --problem k.toml --plugin results/reads.py --method reads --out results"
    assert "runs.csv is an input" in refused(call)


def test_a_users_figure_is_neither_removed_nor_packed(cli, here):
    (mine := here / "results" / "figures" / "speedup.png").parent.mkdir()
    mine.write_bytes(b"\x89PNG of my own")
    assert cli("leaderboard", "results").code == cli("pack", "results", "--out", "small").code == 0
    assert mine.read_bytes() == b"\x89PNG of my own"
    assert not (here / "small" / "figures" / mine.name).exists()


def test_a_pack_is_not_written_through_a_link_into_its_source(cli, refused, here):
    cli("pack", "results", "--out", "small")
    (here / "other").mkdir()
    (here / "other" / "runs.jsonl").symlink_to(here / "small" / "runs.jsonl")
    assert "is an input" in refused("pack small --out other")


def test_export_replaces_only_an_export(cli, refused, here):
    onnx = pytest.importorskip("onnx")
    run, helper = f"results/runs/{RUN}", onnx.helper
    onnx.save(model := helper.make_model(helper.make_graph([], "mine", [], [])), "mine.onnx")
    helper.set_model_props(model, dict.fromkeys(["method", "scores", "problem"], "1"))
    for name in ("earlier.onnx", f"{run}/submitted.onnx"):
        onnx.save(model, name)
    for name in ("k.toml", "mine.onnx", f"{run}/weights.safetensors", f"{run}/submitted.onnx"):
        assert "not an exported model" in refused(f"export {run} --onnx {name}")
    assert cli("export", run, "--onnx", "earlier.onnx").code == 0
    assert onnx.load("earlier.onnx").graph.node
    assert "Name a folder under runs/" in refused("export nowhere --onnx earlier.onnx")
