"""What tables, verdicts and figures make of a race's record."""

from functools import partial

import pandas as pd
import pytest
from records import add_runs
from samples import DATA

from harness.report.comparisons import against_curve
from harness.report.leaderboard import make_tables
from harness.report.style import Style
from harness.store.run_folders import load_runs


@pytest.fixture
def add(tmp_path):
    return partial(add_runs, tmp_path, track="emulate")


@pytest.mark.parametrize(
    ("low", "words"),
    [(2.1, "Use net"), (1.5, "Use a solver"), (0.9, "no faster within the noise")],
)
def test_a_gain_is_claimed_only_if_the_low_end_shows_it(add, cli, tmp_path, low, words):
    add("net", [1e-3], {"speedup": 2.7, "speedup_low": low, "speedup_high": 3})
    assert words in " ".join(cli("leaderboard", tmp_path, "--no-figures").out.split())


@pytest.mark.parametrize(("mismatch", "mark"), [("more accurate", "‡"), ("less accurate", "§")])
def test_a_speedup_at_unequal_error_is_marked_everywhere(add, cli, tmp_path, mismatch, mark):
    race = {"scheme": "euler", "mismatches": {"speedup": mismatch}}
    add("net", [1e-2], {"speedup": 61, "speedup_low": 55}, race=race)
    board = partial(cli, "leaderboard", tmp_path, "--no-figures", "--format")
    for form in ("markdown", "latex"):
        text = board(form).out
        assert f"61{mark}" in text and f"that solver is {mismatch}" in text
        paper = board(form, "--paper", "--column", "speedup").out
        assert paper.count(mark) == 2 and f"{mark}: not at equal error" in paper
    assert board("csv").csv().solver_accuracy.tolist() == [mismatch]
    run = pd.read_csv(tmp_path / "runs.csv").iloc[0]
    assert (run.solver_scheme, run.solver_accuracy) == ("euler", mismatch)
    assert cli("report", tmp_path).code == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f'data-number="61">61{mark}' in page and f"that solver is {mismatch}" in page


@pytest.mark.parametrize(
    ("gain", "words"),
    [
        (
            5,
            "Use net: it is 5 times as fast as the fastest solver at an error of 1.0e-03, where "
            "table would be 4 times as fast; table error=0.0001 is the most accurate",
        ),
        (3, "Use table error=0.01: it is 16 times"),
    ],
)
def test_a_verdict_compares_with_a_curve_at_equal_error(add, cli, tmp_path, gain, words):
    for error, speedup in (1e-4, 1), (1e-2, 16):
        add("table", [error], {"speedup": speedup}, settings={"error": error}, chosen=["error"])
    add("net", [1e-3], {"speedup": gain})
    assert words in " ".join(cli("leaderboard", tmp_path, "--no-figures").out.split())


def test_speedups_of_format_2_are_in_no_table_or_verdict(cli):
    call = "leaderboard", DATA / "format-2", DATA / "packed", "--no-figures", "--format", "csv"
    rows = cli(*call).csv()
    assert rows.speedup.isna().all() and rows.speedup_cvode.notna().any()


def test_a_pack_is_enough_to_draw_the_curve(add, cli, tmp_path, monkeypatch):
    solvers = [("ros3", 1.0, 1e-2), ("ros3", 3.0, 1e-4), ("euler", 0.5, 0.1)]
    add("net", [1e-3], track="step", race={"curve": [("", 0.2, 1e-3), *solvers]})
    add("table", [1e-2], track="step", race={"curve": [("", 0.1, 1e-2), ("ros3", 2.0, 5e-2)]})
    looser = {"settings": {"error": 0.1}, "chosen": ["error"]}
    add("table", [0.1], track="step", race={"curve": [("", 0.05, 0.1)]}, **looser)
    assert cli("pack", tmp_path, "--out", tmp_path / "packed").code == 0
    monkeypatch.setattr(Style, "log_plot", lambda style, lines, labels: lines)
    (table,) = make_tables(load_runs(tmp_path / "packed")[0])
    assert against_curve("", table.contests[0]) == {
        "euler": ([0.5], [0.1]),
        "ros3": ([1, 3], [1e-2, 1e-4]),
        "net": ([0.2], [1e-3]),
        "table": ([0.1, 0.05], [1e-2, 0.1]),
    }
