import json
import re
import subprocess
import sys

import pandas as pd
import pytest
from samples import ROOT

from harness.scores import SCORES
from problems.schema.definition import TRACKS
from scripts.manual_reference import expanded, tables

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def example(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert not [link for link in links if not (page.parent / link).exists()]


def test_every_score_is_defined():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    defined = " ".join(re.findall(r"^\| (`.*?`) \|", text, re.MULTILINE))
    assert [name for name in SCORES if f"`{name}`" not in defined] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_all_that_the_reference_names_has_a_description(page):
    assert not re.search("^<!--", expanded(page.read_text(encoding="utf-8")), re.MULTILINE)


def test_the_reference_has_every_track_and_every_table_of_a_problem_file():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert "<!-- commands -->" in text
    assert tuple(re.findall(r"<!-- methods (\w+)", text)) == TRACKS
    shown = {base for name in re.findall(r"<!-- keys (\w+)", text) for base in tables()[name].mro()}
    # No file holds an `Unknown`: methods get it in place of the file's entry.
    assert [name for name, table in tables().items() if table not in shown] == ["Unknown"]


def test_ci_runs_the_test_command_of_the_readme():
    command = example("README.md", "sh").splitlines()[-1]
    assert "tox" in command
    assert command in (ROOT / ".ci" / "run").read_text()


def test_the_example_problem_file_works(cli, problem_file):
    result = cli("inspect", problem_file(example("docs/problem-files.md", "toml")), "--json")
    assert json.loads(result.out)["listed_qss_floor"] < 1e-2


def test_the_example_method_is_short_and_runs_as_a_plugin(cli, tmp_path):
    code, plugin = example("docs/extending.md", "python"), tmp_path / "my_method.py"
    assert len(code.splitlines()) < 40
    plugin.write_text(code)
    assert cli("check", "--plugin", plugin).out.count(" kept") == 4
    call = ("run", "--plugin", plugin, "--problem", "rober", "--method", "causal-pinn")
    options = ("--profile", "smoke", "--set", "patience=0.1,100", "--jobs", 2, "--no-figures")
    assert cli(*call, *options, "--out", tmp_path).code == 0
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert runs.rmse.nunique() == 2
    predict = ("predict", tmp_path / runs.run[0], "--times", "1")
    assert "--plugin" in cli(*predict).refusal()
    assert len(cli(*predict, "--plugin", plugin).csv()) == 1


def test_the_example_script_runs_without_a_main_guard(tmp_path):
    (tmp_path / "study.py").write_text(example("docs/python.md", "python"))
    done = subprocess.run(
        [sys.executable, "study.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("nrmse_major") == 1
    assert len(list(tmp_path.glob("results/local/runs/*"))) == 4


def test_the_example_with_measurements_is_fitted(cli, tmp_path):
    (tmp_path / "decay.toml").write_text(example("docs/learning.md", "toml"))
    (tmp_path / "measured.csv").write_text(example("docs/learning.md", "csv"))
    call = ("run", "--problem", tmp_path / "decay.toml", "--method", "least-squares")
    assert cli(*call, "--out", tmp_path).code == 0
    fitted = pd.read_csv(next(tmp_path.glob("runs/*/parameters.csv")))
    assert list(fitted.value) == pytest.approx([0.3, 0.1], rel=0.1)
