"""Whole commands, in real processes."""

import json

import pytest
from commands import start
from samples import DATA


@pytest.fixture
def command(timed, tmp_path, monkeypatch):
    monkeypatch.setenv("STIFFBENCH_CACHE", str(tmp_path / "cache"))

    def measure(group, case, arguments):
        def run():
            process = start(*arguments.split(), cwd=tmp_path)
            process.communicate()
            return process.returncode

        assert timed(group, case, run, rounds=1) == 0

    return measure


@pytest.mark.parametrize(
    "arguments",
    [
        "--help",
        "run --problem rober --problem pollu --problem lotka-volterra --profile smoke",
        "run --all --profile smoke",
    ],
)
def test_command(command, arguments):
    command("Commands, on all cores, with an empty cache", arguments, arguments)


@pytest.mark.parametrize("jobs", [1, 2])
def test_jobs(command, jobs):
    runs = "run --problem rober --method pinn --set steps=5000 --seeds 6 --device cpu --no-figures"
    command("Six runs of pinn on rober, of 5,000 steps", f"--jobs {jobs}", f"{runs} --jobs {jobs}")


@pytest.mark.parametrize("count", [1000, 10_000])
def test_leaderboard(command, tmp_path, count):
    record = json.loads(next(DATA.glob("format-1/runs/enzyme_pinn*/record.json")).read_text())
    for index in range(count):
        own = {"problem": f"p{index % 10}", "seed": index // 10 % 2, "chosen": ["steps"]}
        own["settings"] = record["settings"] | {"steps": index // 20}
        (folder := tmp_path / "runs" / str(index)).mkdir(parents=True)
        (folder / "record.json").write_text(json.dumps(record | own))
    command(
        "leaderboard --no-figures, with two seeds to a row",
        f"{count:,} records",
        "leaderboard . --no-figures",
    )
