import json
from functools import partial

import pandas as pd
import pytest
from records import add_runs

from harness.store import run_folders


@pytest.fixture
def add(tmp_path):
    return partial(add_runs, tmp_path)


@pytest.fixture
def board(cli, tmp_path):
    def read():
        result = cli("leaderboard", tmp_path)
        assert result.code == 0, result.err
        return pd.read_csv(tmp_path / "leaderboard.csv", keep_default_na=False)

    return read


def test_a_rank_counts_the_rows_whose_whole_range_beats_its_median(add, board):
    add("best", [1, 2, 3])
    add("level", [1.5, 2.5, 9])
    add("overlapping", [2.5, 4, 5])
    add("unreliable", [0.1, None, None])
    add("solver", [0.01] * 3, is_baseline=True)
    rows = board().set_index("method")
    assert list(rows.index) == ["solver", "best", "level", "overlapping", "unreliable"]
    assert list(rows["rank"]) == ["", "1", "1", "2", "4"]
    assert list(rows["nrmse_major"]) == [0.01, 2, 2.5, 4, float("inf")]
    assert list(rows["finished"]) == [3, 3, 3, 3, 1]


@pytest.mark.parametrize(
    ("track", "rows", "verdict"),
    [
        (
            "solve",
            [(1e-5, 0.01), (0.9, 30)],
            "Use a solver: a is the most accurate surrogate, at 1.0e-05, but none beats the "
            "fastest solver at its own error, and it takes 100 times as long.",
        ),
        (
            "solve",
            [(0.5, 2), (0.9, 30)],
            "Use a solver: the most accurate row, a, is still off by 5.0e-01.",
        ),
        (
            "emulate",
            [(1e-5, 0.5), (1e-3, 3)],
            "Use b for over 120,000 trajectories, and a solver for fewer: it is 3 times as "
            "fast as the fastest solver at an error of 1.0e-03; a is "
            "the most accurate surrogate, at 1.0e-05.",
        ),
        (
            "emulate",
            [(1e-3, 26), (6e-2, 70)],
            "Use a for over 120,000 trajectories, and a solver for fewer: it is 26 times as "
            "fast as the fastest solver at an error of 1.0e-03; b is 70 times as fast, at 6.0e-02.",
        ),
        (
            "emulate",
            [(1e-5, 0.8), (1e-4, 1.1)],
            "but none clearly beats the fastest solver at its own error, and the nearest, b, is "
            "1.1 times as fast.",
        ),
        ("learn", [(1e-2, 0), (1e-3, 0)], "Use b: it is the most accurate, at 1.0e-03."),
    ],
)
def test_a_sentence_under_each_table_says_what_to_use(add, cli, tmp_path, track, rows, verdict):
    add("solver", [1e-9], track=track, is_baseline=True)
    for name, (error, speedup) in zip("ab", rows, strict=True):
        scores = {"nrmse_major": error, "speedup": speedup, "break_even": 123_456}
        add(name, [1], track=track, scores=scores)
    assert verdict in cli("leaderboard", tmp_path, "--no-figures").out


@pytest.mark.parametrize(
    ("ranked_by", "kelvins", "verdict"),
    [
        ("nrmse_flow", (9, 9), "Use a:"),
        ("nrmse_flow", (77, 9), "Use b:"),
        (
            "nrmse_flow",
            (77, 11),
            "Use a solver: a is the most accurate surrogate, at 1.0e-04; a is not safe",
        ),
        (
            "nrmse_change",
            (0, 0),
            "No verdict: a is the most accurate surrogate, at 1.0e-04, but single steps",
        ),
    ],
)
def test_no_stepper_is_advised_that_fails_off_design_or_met_no_flow(
    add, cli, tmp_path, ranked_by, kelvins, verdict
):
    for name, error, off in zip("ab", (1e-4, 1e-3), kelvins, strict=True):
        scores = {ranked_by: error, "speedup": 5, "temperature_worst_off_design": off}
        add(name, [1], track="step", scores=scores | {"nrmse_major": error})
    assert verdict in cli("leaderboard", tmp_path, "--no-figures").out


def test_learn_ranks_by_the_unseen_error(add, board):
    add("spline", [1], track="learn", scores={"nrmse_major": 1e-9, "nrmse_unseen": 1})
    add("model", [1], track="learn", scores={"nrmse_major": 1e-3, "nrmse_unseen": 1e-2})
    assert list(board()["method"]) == ["model", "spline"]


def test_a_repeated_run_replaces_its_predecessor_but_stays_on_disk(add, board, tmp_path):
    add("m", [5, 5])
    add("m", [1])
    assert board()[["runs", "nrmse_major_min", "nrmse_major_max"]].values.tolist() == [[2, 1, 5]]
    assert len(list((tmp_path / "runs").iterdir())) == 3


@pytest.mark.parametrize("field", ["hardware", "device", "profile", "problem_hash", "code_hash"])
def test_merged_runs_that_are_not_alike_are_never_pooled(add, cli, tmp_path, field):
    add("m", [1, 1])
    (other := tmp_path / "other").mkdir()
    (tmp_path / "runs").rename(other / "runs")
    add("m", [2], **{field: "changed"})
    rows = cli("leaderboard", tmp_path, other, "--format", "csv").csv()
    assert sorted(rows["runs"]) == [1, 2]
    assert len(rows[["parameters", "settings"]].drop_duplicates()) == 2


def test_a_row_from_before_an_edit_says_so(add, board):
    add("m", [1], problem="one")
    add("m", [2], problem="two", code_hash="edited")
    assert list(board()["notes"]) == ["from an earlier version of the code", ""]


def test_names_stay_text(add, cli, board, tmp_path):
    add("=1+1", [1], problem="[bold]a|b<i>")
    assert board()["method"][0] == "'=1+1"
    assert r"\[bold\]a\|b\<i\>" in (tmp_path / "leaderboard.md").read_text()
    assert "[bold]a|b<i>" in cli("leaderboard", tmp_path).out


def test_a_damaged_or_newer_record_is_named_and_the_rest_load(add, cli, tmp_path):
    add("m", [1, 2, 3])
    damaged, newer, _ = sorted(tmp_path.glob("runs/*/record.json"))
    damaged.write_text('{"format_ver')
    newer.write_text(json.dumps({"format_version": 99}))
    result = cli("leaderboard", tmp_path)
    assert "3.0e+00" in result.out
    assert f"{damaged}: damaged" in result.err
    assert "upgrade stiffbench" in result.err


def test_a_write_that_fails_leaves_no_run(add, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(run_folders.os, "fsync", full_disk)
    with pytest.raises(run_folders.InputError, match="No space left"):
        add("m", [1])
    assert run_folders.load_runs(tmp_path) == ([], [])


def test_a_folder_that_cannot_be_written_is_only_printed(add, cli, tmp_path, monkeypatch):
    def read_only(*arguments, **keys):
        raise OSError(30, "Read-only file system")

    add("m", [3])
    monkeypatch.setattr(run_folders.tempfile, "TemporaryFile", read_only)
    monkeypatch.setattr(run_folders.Path, "write_bytes", read_only)
    assert cli("leaderboard", tmp_path, "--format", "csv").csv().nrmse_major.item() == 3
    assert "Read-only" in cli("leaderboard", tmp_path, "--out", tmp_path).refusal()
