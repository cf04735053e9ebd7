"""What outdates a run, and what does not."""

import shutil

import pandas as pd
import pytest
from samples import CHAIN, ROOT

from harness.runs import code_hash as hashing
from methods.registry import find_method

FILE_NOTE = "from an earlier version of the problem file"
LEVELS = """
from pathlib import Path

import numpy as np

from methods.constant import Constant, InitialValues

class Level(InitialValues):
    def predict(self, times, conditions=None):
        return np.full((len(times), 3), float(Path(__file__).with_name("level.txt").read_text()))

class Mine(Constant):
    name = "mine"
    data_files = ("level.txt",)

    def build(self, task):
        return Level(task)
"""


@pytest.fixture
def outdated_by(tmp_path, monkeypatch):
    """The methods whose hash changes with an edit to a copy of the source."""
    for package in hashing.PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(hashing, "ROOT", tmp_path)
    kinds = {name: find_method(name) for name in ("constant", "pinn", "hybrid-node", "deeponet")}

    def edit(file, addition):
        before = {name: hashing.code_hash(kind) for name, kind in kinds.items()}
        (tmp_path / file).write_text((tmp_path / file).read_text() + addition)
        return {name for name, kind in kinds.items() if hashing.code_hash(kind) != before[name]}

    return edit


def test_an_edit_outdates_the_methods_that_depend_on_it(outdated_by):
    everything, edit = {"constant", "pinn", "hybrid-node", "deeponet"}, "\nLIMIT = 1\n"
    assert outdated_by("problems/kinetics/mechanism.py", edit) == everything
    assert outdated_by("problems/solvers/reference.py", edit) == everything
    assert outdated_by("problems/readers/flow_cells/reading.py", edit) == everything
    assert outdated_by("harness/tracks/metrics.py", edit) == everything
    assert outdated_by("harness/runs/monitor.py", edit) == everything
    assert outdated_by("methods/parts/descent.py", edit) == everything - {"constant"}
    assert outdated_by("methods/parts/learn/recurrence.py", edit) == {"hybrid-node"}
    assert outdated_by("problems/data/observations.py", edit) == {"hybrid-node"}


def test_tidying_outdates_nothing(outdated_by):
    assert not outdated_by("problems/kinetics/mechanism.py", '\n\n# why\n"""And how."""\n')
    assert not outdated_by("harness/text.py", "\nLIMIT = 1\n")


@pytest.mark.parametrize("is_file_kept", [True, False])
def test_rows_of_an_edited_problem_file_say_so(cli, tmp_path, is_file_kept):
    path = tmp_path / "p.toml"
    path.write_text(CHAIN.read_text().replace("unseen = { A = 0.5, B = 0.2 }", 'data = "d.csv"'))
    (tmp_path / "d.csv").write_text("t,C\n1,0.2\n2,0.4\n3,0.6")

    def marked(*options):
        assert cli("run", "--problem", path, *options, "--no-figures", "--out", tmp_path).code == 0
        hidden = path if is_file_kept else path.rename(tmp_path / "elsewhere")
        rows = cli("leaderboard", tmp_path, "--no-figures", "--format=csv").csv()
        hidden.rename(path)
        rows = rows[["track", "parameters", "notes"]].astype(object).fillna("")
        stale = rows[rows.notes.str.contains(FILE_NOTE)]
        return set(zip(stale.track, stale.parameters, strict=True))

    both = ("--method=constant", "--method=initial-guess")
    assert marked(*both) == marked(*both, "--param=A=2") == set()
    (tmp_path / "d.csv").write_text("t,C\n1,0.3\n2,0.4\n3,0.6")
    assert marked("--method=initial-guess") == {("learn", "A=2")}
    path.write_text(path.read_text().replace("k2 = 0.5", "k2 = 0.7"))
    assert marked("--method=constant") == {("learn", ""), ("learn", "A=2"), ("solve", "A=2")}


def test_a_declared_data_file_counts_as_code(cli, tmp_path):
    (plugin := tmp_path / "mine.py").write_text(LEVELS)
    call = ("run", "--problem", CHAIN, "--plugin", plugin, "--method=mine", "--no-figures")
    assert "level.txt: cannot read" in cli(*call, "--out", tmp_path).refusal()
    errors = []
    for level in ("1", "1", "5"):
        (tmp_path / "level.txt").write_text(level)
        assert cli(*call, "--out", tmp_path).code == 0
        errors.append(pd.read_csv(tmp_path / "runs.csv").rmse.item())
    assert errors[0] == errors[1] < errors[2]
    assert len(list(tmp_path.glob("runs/*"))) == 2


def test_an_edited_plugin_must_repeat_a_stored_prediction(cli, tmp_path):
    (plugin := tmp_path / "mine.py").write_text(LEVELS)
    (tmp_path / "level.txt").write_text("1")
    options = ("--method=mine", "--no-figures", "--out", tmp_path)
    cli("run", "--problem", CHAIN, "--plugin", plugin, *options)
    call = ("predict", next(tmp_path.glob("runs/*")), "--times=1", "--plugin", plugin)
    plugin.write_text(f"# Tidied.\n{LEVELS}")
    assert cli(*call).err == ""
    plugin.write_text(f"{LEVELS}\nUNUSED = 1")
    result = cli(*call)
    assert result.csv().A.item() == 1
    assert "mine.py, or stiffbench, has changed" in result.err
    plugin.write_text(LEVELS.replace("return np.full", "return 2 * np.full"))
    assert "predicts otherwise" in cli(*call).refusal()
