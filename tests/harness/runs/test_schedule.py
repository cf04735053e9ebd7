from samples import CHAIN

from harness.commands import running
from harness.runs import cases
from harness.runs.plan import make_plan
from harness.runs.request import Request
from harness.runs.schedule import in_order
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from problems.problem import load_problem

PROBLEMS = ["rober", "e5", "pollu", "orego", "hires"]


def ordered(problems=PROBLEMS, **options):
    plan = make_plan(Request(problems, ["constant", "pinn"], device="cpu", **options))
    return [[(e.seed, e.problem.name, e.method.name) for e in w] for w in in_order(plan.entries)]


def test_the_first_table_leads_and_then_the_longest_runs_seed_by_seed():
    first, rest = ordered(seeds=(0, 1))
    assert first == [(0, "rober", "pinn"), (0, "rober", "constant")]
    assert [name for _, name, _ in rest[:8:2]] == ["pollu", "hires", "e5", "orego"]
    assert rest[8:10] == [(1, "pollu", "pinn"), (1, "pollu", "constant")]


def test_no_case_waits_that_may_show_a_mistake_of_the_user():
    assert ordered(settings={"species_weights": ["Q:1"]})[1] == []
    assert ordered([*PROBLEMS, str(CHAIN)])[1] == []


def test_the_first_table_is_stored_before_the_other_cases_are_made(cli, tmp_path, monkeypatch):
    prepare, stored = running.prepare_runs, []

    def counting(entries, jobs):
        stored.append(len(list(tmp_path.glob("runs/*"))))
        return prepare(entries, jobs)

    monkeypatch.setattr(running, "prepare_runs", counting)
    monkeypatch.setattr("harness.runs.schedule.MANY_TABLES", 2)
    call = ("run", "--problem", "rober", "--problem", "lotka-volterra", "--method", "constant")
    assert cli(*call, "--profile", "smoke", "--no-figures", "--out", tmp_path).code == 0
    assert stored == [0, 1]
    (run,) = tmp_path.glob("runs/lotka*")
    assert 'name = "lotka-volterra"' in (run / "problem.toml").read_text()


def test_a_mechanisms_further_problems_come_last_and_a_problems_cases_stay_together():
    pollu, rober, noisy, e5 = map(load_problem, ("pollu", "rober", "rober-noisy", "e5"))
    pairs = [("solve", rober), ("learn", noisy), ("solve", e5), ("solve", pollu), ("learn", rober)]
    groups = cases._in_order([(TRACKS[track], CaseRequest(problem)) for track, problem in pairs])
    names = [[request.problem.name for _, request in group] for group in groups]
    assert names == [["pollu"], ["e5"], ["rober", "rober"], ["rober-noisy"]]
