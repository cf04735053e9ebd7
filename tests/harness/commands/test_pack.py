import shutil
from unittest import mock

import pytest
from samples import CHAIN, DATA

from harness.report import figures
from harness.store import run_folders

RUN = ("run", "--problem", CHAIN, "--method", "least-squares", "--profile", "smoke", "--no-figures")

pytestmark = pytest.mark.xdist_group("pack")


@pytest.fixture(scope="module")
def original(cli, tmp_path_factory):
    out = tmp_path_factory.mktemp("original")
    assert cli(*RUN, "--seeds", 2, "--out", out).code == 0
    (out / "figures").mkdir()
    (out / "figures" / "drawn.png").write_bytes(b"\x89PNG")
    return out


@pytest.fixture
def packed(cli, original, tmp_path):
    assert cli("pack", original, "--out", tmp_path).code == 0
    return tmp_path


def test_a_pack_has_the_same_tables_and_each_problem_file_once(original, packed):
    for name in ("runs.csv", "leaderboard.md", "leaderboard.csv", "figures/drawn.png"):
        assert (packed / name).read_bytes() == (original / name).read_bytes()
    assert len(list(packed.glob("problems/*"))) == 1
    assert not (packed / "runs").exists()
    then, now = (run_folders.load_runs(folder)[0] for folder in (original, packed))
    assert [run.constants() for run in now] == [run.constants() for run in then] != [{}, {}]


def test_a_packed_run_is_verified_and_reused_but_cannot_predict(cli, original, packed):
    run = packed / "runs" / next(original.glob("runs/*")).name
    assert "1 reproduce" in cli("verify", run).out
    assert "without weights" in cli("predict", run).refusal()
    assert "2 run(s) are done already" in cli(*RUN, "--seeds", 2, "--out", packed).err


def test_packing_again_adds_and_a_damaged_line_costs_only_itself(cli, original, packed):
    with (packed / "runs.jsonl").open("a") as file:
        file.write('{"run": "cut of')
    before = (packed / "runs.jsonl").read_text()
    assert "runs.jsonl, line 3" in cli("pack", original, "--out", packed).err
    assert (packed / "runs.jsonl").read_text() == before + "\n"
    assert "another folder" in cli("pack", packed, "--out", packed).refusal()


def test_a_pack_of_an_older_format_is_migrated_as_its_folder_is(cli, tmp_path):
    shutil.copytree(DATA / "format-1-other-tracks" / "runs", tmp_path / "old" / "runs")
    assert cli("pack", tmp_path / "old", "--out", tmp_path / "new").code == 0
    then, now = (cli("leaderboard", tmp_path / f, "--no-figures").out for f in ("old", "new"))
    assert then == now


def test_a_new_format_keeps_the_figures_that_a_pack_cannot_draw_again(cli, tmp_path):
    folder, pack = tmp_path / "old", tmp_path / "pack"
    run = next(DATA.glob("format-2/runs/decay_rodas_*"))
    shutil.copytree(run, folder / "runs" / run.name)
    with mock.patch.object(figures, "FORMAT_VERSION", 2):
        assert cli("leaderboard", folder).code == cli("pack", folder, "--out", pack).code == 0
    species = pack / "figures" / "decay_solve_species.png"
    before = species.read_bytes()
    assert cli("leaderboard", pack).code == 0
    assert species.read_bytes() == before
