import subprocess
import sys

import pandas as pd
import pytest
from samples import CHAIN

import stiffbench

MINE = """
from methods.constant import Constant

class Mine(Constant):
    name = "mine"
"""


def test_an_entry_point_adds_a_method_in_worker_processes(tmp_path, monkeypatch):
    (tmp_path / "my_package.py").write_text(MINE)
    info = tmp_path / "my_package-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-package\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[stiffbench.methods]\nmine = my_package:Mine\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    call = ["run", "--problem", CHAIN, "--method", "mine", "--no-figures", "--out", tmp_path]
    subprocess.run([sys.executable, "-m", "harness", *call], check=True, capture_output=True)
    assert list(pd.read_csv(tmp_path / "runs.csv").status) == ["ok"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("x = 1", "defines no method"),
        ("x = 1\nimport no_such_library", "line 2: ModuleNotFoundError"),
        ("def f(:", "SyntaxError"),
        (MINE.replace('"mine"', '"PINN"'), "another method is named 'PINN'"),
        (MINE + "    track = 'solv'", "Did you mean 'solve'"),
        (
            MINE.replace("constant", "contract").replace("Constant", "Method")
            + "    track = 'solve'",
            "no build()",
        ),
    ],
)
def test_a_faulty_plugin_gets_one_message(cli, tmp_path, code, cause):
    (tmp_path / "mine.py").write_text(code)
    message = cli("list", "--plugin", tmp_path / "mine.py").refusal()
    assert "mine.py" in message
    assert cause in message


def test_the_python_api_does_what_the_commands_do(cli, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    table = stiffbench.run(
        CHAIN,
        ["mine", "scipy-radau"],
        plugins=tmp_path / "mine.py",
        settings={"rtol": [1e-3, 1e-9]},
        params={"k1": 2},
        out=tmp_path,
        figures=False,
    )
    stored = pd.read_csv(tmp_path / "runs.csv")
    assert list(table.columns) == list(stored.columns)
    assert sorted(table.rmse) == pytest.approx(sorted(stored.rmse), rel=1e-12)
    assert len(stiffbench.runs(tmp_path)) == 3
    assert list(stiffbench.leaderboard(tmp_path).settings) == ["rtol=1e-9", "rtol=0.001", ""]

    true = stiffbench.reference(CHAIN, [2, 1], {"k1": 2})
    pd.testing.assert_frame_equal(
        true, cli("reference", CHAIN, "--times=2,1", "--param=k1=2").csv()
    )
    best = table.sort_values("rmse").run.iloc[0]
    pd.testing.assert_frame_equal(stiffbench.predict(best, [2, 1]), true, atol=1e-8)
    assert stiffbench.inspect("rober")["qss"] == ["B"]
    with pytest.raises(stiffbench.InputError, match="Did you mean 'rober'"):
        stiffbench.run("robber")


@pytest.mark.parametrize("file", ["methods.py", "harness.py", "problems/__init__.py"])
def test_a_file_that_hides_one_of_our_packages_is_named(tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).touch()
    call = [sys.executable, "-c", "import stiffbench"]
    message = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True).stderr
    assert f"{tmp_path / file.partition('/')[0]} hides stiffbench's own package" in message
    assert "Rename it" in message
