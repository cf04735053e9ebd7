"""The suite stands still. If one of its fingerprints fails, undo the change or make a new suite."""

import json

import pandas as pd
import pytest
from fingerprints import SCORED, TESTS, conditions_of, scores_of
from records import add_runs
from samples import CHAIN, DATA, ROOT

from harness.suite import CHECKSUMS, SUITE
from problems.problem import catalog_names, load_problem

FROZEN = json.loads((DATA / f"suite-{SUITE}.json").read_text())
QUICK = ("--no-figures", "--jobs", "1")


def test_it_is_the_catalog():
    found = {track: {} for track in CHECKSUMS}
    for problem in map(load_problem, catalog_names()):
        for track in problem.tracks:
            found[track][problem.name] = problem.definition.hash_on(track)
    assert found == CHECKSUMS == FROZEN["problems"]


@pytest.mark.parametrize("test", TESTS)
def test_its_conditions_are_as_frozen(test):
    assert conditions_of(test) == FROZEN["conditions"][test]


@pytest.mark.parametrize("test", SCORED)
def test_its_scores_are_as_frozen(test):
    """A score may be added. The absolute tolerance is for those that are only rounding."""
    frozen, found = FROZEN["scores"][test], scores_of(test)
    assert {name: found.get(name) for name in frozen} == pytest.approx(frozen, rel=5e-3, abs=1e-7)


def suites_in(folder):
    runs = pd.read_csv(folder / "runs.csv", dtype={"parameters": str}).fillna(
        {"suite": 0, "parameters": ""}
    )
    return dict(zip(runs.problem + " " + runs.parameters, runs.suite, strict=True))


def test_a_record_names_its_suite_unless_the_problem_is_changed(cli, tmp_path):
    edited = tmp_path / "edited.toml"
    text = (ROOT / "problems/catalog/hires.toml").read_text()
    edited.write_text(f"points = 77\n{text}".replace('name = "hires"', ""))
    problems = [f"--problem={problem}" for problem in ("rober", edited, CHAIN)]
    call = ("run", "--method", "constant", *QUICK, "--out", tmp_path / "out")
    assert "Suite 1." in cli(*call, *problems).out
    assert "Suite" not in cli(*call, "--problem", "rober", "--param", "k1=0.05").out.split("k1=")[1]
    assert suites_in(tmp_path / "out") == {
        "rober ": 1,
        "rober k1=0.05": 0,
        "edited ": 0,
        "chain ": 0,
    }


@pytest.mark.parametrize(("problem", "method"), [("rober", "cvode"), ("h2-stirred", "rodas-step")])
def test_a_test_that_smoke_cuts_down_is_not_the_suites(cli, tmp_path, problem, method):
    cli(
        "run",
        "--problem",
        problem,
        "--method",
        method,
        "--profile=smoke",
        *QUICK,
        "--out",
        tmp_path,
    )
    assert suites_in(tmp_path) == {f"{problem} ": 0}


@pytest.mark.parametrize(
    ("other", "names"),
    [
        ({"suite": 2}, ["suite=1", "suite=2"]),
        ({"suite": None}, ["suite=1", "suite=none"]),
        ({"suite": 1, "yardstick": 2}, ["yardstick=3", "yardstick=2"]),
    ],
)
def test_rows_of_other_suites_or_yardsticks_are_ranked_apart(cli, tmp_path, other, names):
    add_runs(tmp_path, "one", [1e-3], suite=1)
    add_runs(tmp_path, "one", [1e-6], **other)
    add_runs(tmp_path, "two", [1e-1], suite=1)
    rows = cli("leaderboard", tmp_path, "--no-figures", "--format", "csv").csv()
    found = set(zip(rows.parameters, rows.method, rows["rank"], rows.runs, strict=True))
    assert found == {(names[0], "one", 1, 1), (names[0], "two", 2, 1), (names[1], "one", 1, 1)}


def test_where_nothing_is_raced_the_yardstick_parts_no_rows(cli, tmp_path):
    add_runs(tmp_path, "one", [1e-3], track="learn", yardstick=2)
    add_runs(tmp_path, "two", [1e-1], track="learn")
    assert list(cli("leaderboard", tmp_path, "--no-figures", "--format", "csv").csv()["rank"]) == [
        1,
        2,
    ]
