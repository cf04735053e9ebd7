import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest
from samples import DATA, ROOT

EXAMPLE = ROOT / "results" / "submissions" / "polynomial"
HEAD = 'description = "A test"\nauthors = "<b>A & B</b>"\n'
ROBER = '[[predictions]]\nproblem = "rober"\ntrack = "emulate"\nfile = "rober.npz"\n'
PLUGIN = """
from pathlib import Path
from methods.constant import Constant

Path(__file__).with_name("imported").touch()

class Mine(Constant):
    name = "mine"
"""


@pytest.fixture
def submit(cli, tmp_path):
    shutil.copytree(EXAMPLE, folder := tmp_path / "mine")
    (folder / "method.py").write_text(PLUGIN)

    def submit(text, *options):
        (folder / "submission.toml").write_text(HEAD + text)
        return cli("submit", folder, "--out", tmp_path / "out", *options)

    return submit


def test_the_example_is_scored_and_says_what_was_not_checked(cli, tmp_path):
    assert cli("submit", EXAMPLE, "--out", tmp_path).code == 0
    (run,) = pd.read_csv(tmp_path / "runs.csv").itertuples()
    assert run.method == "polynomial" and 1e-6 < run.nrmse_major < 1e-4
    assert "timed by: nobody; repeated: no" in (tmp_path / "report.html").read_text("utf-8")


def test_a_claimed_time_is_only_quoted_and_a_new_submission_replaces_the_old(submit, tmp_path):
    assert submit(ROBER).code == 0
    assert submit(f'hardware = "an abacus"\n{ROBER}seconds = 0.5').code == 0
    (run,) = pd.read_csv(tmp_path / "out" / "runs.csv").itertuples()
    assert "its authors, at 0.5 s on an abacus" in run.notes and np.isnan(run.seconds)
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "&lt;b&gt;A &amp; B" in page and "<b>A" not in page


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "either plugin or"),
        (ROBER + "nrmse_major = 1e-9", "unknown key 'nrmse_major'"),
        (ROBER + "seconds = 1", "without hardware"),
        (ROBER + ROBER, "other seeds"),
        (ROBER.replace('"rober"', f"'{DATA / 'decay.toml'}'"), "unknown problem"),
        (ROBER.replace('"rober.npz"', f"'{EXAMPLE / 'rober.npz'}'"), "inside its folder"),
        (ROBER + ROBER.replace("rober.npz", "method.py") + "seed = 1", "no .npz file"),
    ],
)
def test_a_faulty_submission_adds_nothing(submit, tmp_path, text, words):
    assert words in submit(text).refusal()
    assert not (tmp_path / "out").exists()


def test_a_plugin_runs_only_when_asked_and_is_then_timed_and_repeated(submit, tmp_path):
    text = 'plugin = "method.py"\nproblems = ["lotka-volterra"]'
    assert "--run" in submit(text).refusal() and not (tmp_path / "mine" / "imported").exists()
    assert submit(text, "--run", "--seeds", 2).code == 0
    runs = pd.read_csv(tmp_path / "out" / "runs.csv")
    assert runs.seed.tolist() == [0, 1] and runs.seconds.notna().all()
    assert runs.notes.str.endswith(
        "timed by: stiffbench; repeated: yes, with the same scores"
    ).all()


def test_a_pack_keeps_the_figures_that_it_cannot_draw_again(cli, tmp_path):
    pack, figure = tmp_path / "pack", tmp_path / "pack" / "figures" / "rober_emulate_species.png"
    file = "--track", "emulate", "--predictions", EXAMPLE / "rober.npz"
    assert cli("score", "rober", *file, "--name", "first", "--out", tmp_path).code == 0
    assert cli("pack", tmp_path, "--out", pack).code == 0 and figure.exists()
    assert cli("submit", EXAMPLE, "--out", pack).code == 0
    assert figure.exists() and len(pd.read_csv(pack / "leaderboard.csv")) == 2


def test_the_citation_is_of_this_release():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
