import math
import pickle
import re
from dataclasses import replace
from typing import ClassVar
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from commands import PATIENCE
from samples import CHAIN, DECAY, ROOT, STIRRED, chain_solution, holds, one_reaction

from harness.runs.plan import make_plan
from harness.runs.request import Request
from harness.runs.run import Run, execute
from harness.runs.tuning.search import Search, SearchBudget, Trial
from harness.runs.tuning.space import Space
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.constant import Constant
from methods.contract import Between
from methods.plugins import Plugin
from methods.registry import find_method
from problems.data.variant import variant_of
from problems.errors import InputError
from problems.problem import Problem, load_problem

TUNABLE = ROOT / "tests" / "support" / "tunable_methods.py"
QUICK = ("--plugin", TUNABLE, "--problem", CHAIN, "--seeds", 1, "--no-figures", "--jobs", 2)


def trials_in(folder):
    (sheet,) = folder.glob("tuning/*.csv")
    return pd.read_csv(sheet)


def test_a_search_resumes_and_ends_with_a_tuned_row_beside_the_defaults(cli, tmp_path):
    call = ("tune", *QUICK, "--method", "guesses", "--set", "unused=None", "--out", tmp_path)
    assert cli(*call, "--trials", 2).code == 0
    before = trials_in(tmp_path)
    result = cli(*call, "--trials", 4)
    assert re.findall(r"\[trial (\d)/4\]", result.err) in (["3", "4"], ["4", "3"])
    trials = trials_in(tmp_path)
    assert trials[:2].equals(before)
    assert (list(trials.seed), trials.value[0]) == ([100, 101, 102, 103], 5)
    assert "unused" not in trials

    runs = pd.read_csv(tmp_path / "runs.csv").set_index("tuning_trials")
    assert (sorted(runs.index), set(runs.seed)) == ([0, 2, 4], {0})
    best = trials.loc[trials.validation_error.idxmin()]
    assert runs.settings[4] == f"unused=None value={best.value:g}"
    assert runs.validation_error[4] == best.validation_error
    assert runs.nrmse_unseen[4] < runs.nrmse_unseen[0]
    assert "tuned (4 trials)" in result.out

    tuned = tmp_path / runs.run[4]
    assert "reproduces exactly" in cli("verify", tuned, "--plugin", TUNABLE).out
    predicted = cli("predict", tuned, "--plugin", TUNABLE, "--times", 2).csv()
    assert predicted.B[0] == pytest.approx(chain_solution(2.0, k2=best.value)[0, 1], rel=1e-4)


def test_broken_trials_count_and_equal_settings_keep_rows_of_their_own(cli, tmp_path):
    assert cli("tune", *QUICK, "--method", "fragile", "--trials", 4, "--out", tmp_path).code == 0
    trials = trials_in(tmp_path).set_index("fate")
    ends = {"lives": "ok", "raises": "failed", "exits": "failed", "diverges": "diverged"}
    assert dict(trials.status) == ends
    assert np.isinf(trials.validation_error).sum() == 3
    assert "KeyError" in next(tmp_path.glob("tuning/*.txt")).read_text()
    rows = pd.read_csv(tmp_path / "leaderboard.csv")
    assert (len(rows), rows.nrmse_unseen.nunique()) == (2, 1)


def test_the_seconds_end_a_long_trial(cli, tmp_path):
    call = ("tune", *QUICK, "--method", "guesses", "--set", "pause=0.3", "--out", tmp_path)
    call += ("--hang-seconds", PATIENCE)
    assert "add a short --max-seconds" in cli(*call, "--seconds", 0.1).err
    assert list(trials_in(tmp_path).reason) == ["its budget of 0.1 s ended the training"]


def searched(folder, budget, jobs=1, seconds=1.0, most=math.inf):
    """With made-up trials, whose error is least at 0.5. Of several, the last ends first."""
    request = Request([str(CHAIN)], ["guesses"], device="cpu", plugins=[Plugin.read(TUNABLE)])
    search = Search(make_plan(request).entries[0], budget, folder)
    while wanted := search.next_trials(jobs):
        for own in reversed(wanted):
            if len(search.finished) == most:
                return search
            error = abs(math.log(own.settings["value"] / 0.5))
            spent = min(seconds, own.max_seconds or seconds)
            trial = Trial(
                settings=own.settings,
                status="ok",
                validation_error=error if error < 2.5 else math.inf,
                seconds=spent,
            )
            search.keep(own.number, trial)
    return search


def test_the_search_closes_in_and_is_the_same_however_it_is_interrupted(tmp_path):
    whole = searched(tmp_path / "whole", SearchBudget(24)).counted
    errors = [trial.validation_error for trial in whole]
    assert np.sum(np.less(errors[8:], min(errors[:8]))) >= 3  # chance would give one
    searched(tmp_path, SearchBudget(10))
    searched(tmp_path, SearchBudget(24), jobs=4, most=14)
    assert searched(tmp_path, SearchBudget(24), jobs=4).counted == whole
    assert searched(tmp_path, SearchBudget(5)).result().trials == 5


@pytest.mark.parametrize("jobs", [1, 8])
def test_seconds_are_those_of_its_own_trials(tmp_path, jobs):
    result = searched(tmp_path, SearchBudget(seconds=25), jobs, seconds=2.0).result()
    assert (result.trials, result.seconds) == (13, 25)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"rat": [1]}, "Did you mean 'rate'"),
        ({"rate": Between(2.0, 1.0)}, "rate: the range from 2 to 1 is empty"),
        ({"rate": Between(0.0, 1.0)}, "log=False"),
        ({"rate": Between(1.0, math.inf)}, "finite"),
        ({"rate": []}, "at least one value"),
        ({"rate": "fast"}, "or a list"),
        ({"rate": [1.0, "fast"]}, "not 'fast'"),
        ({"width": Between(1.0, 8.0)}, "integer"),
    ],
)
def test_a_wrong_space_is_refused(space, message):
    class Wrong(Constant):
        search_space: ClassVar = space
        rate: float = 1.0
        width: int = 2

    with pytest.raises(InputError, match=f"search_space: .*{message}"):
        Space(Wrong())


def test_every_declared_space_is_sound_and_so_is_that_of_the_manual(cli, tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/tuning.md").read_text(), re.DOTALL)[1]
    (tmp_path / "mine.py").write_text(code)
    spaces = cli("list", "--plugin", tmp_path / "mine.py").out.partition("Search spaces")[2]
    assert "learning_rate=0.0001..0.1 batch=32..512" in spaces
    assert "wrong:" not in spaces


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method guesses", "--trials N or --seconds S"),
        ("--method guesses --trials 2 --seconds 2", "--trials N or --seconds S"),
        ("--method guesses --trials 2 --first-seed 100", "belong to the trials"),
        ("--method initial-guess --trials 2", "declares no search_space"),
        ("--method fragile --trials 2 --set fate=lives", "fixes all"),
    ],
)
def test_a_mistake_is_refused_before_any_trial(cli, tmp_path, options, message):
    assert message in cli("tune", *QUICK, *options.split(), "--out", tmp_path).refusal()
    assert not list(tmp_path.iterdir())


def validation_case(track, problem):
    return TRACKS[track].validation_case(CaseRequest(problem, is_smoke=True))


def trial_error(case, name):
    outcome = execute(Run(case, find_method(name)(), "smoke", 100, "cpu", is_trial=True))
    assert list(outcome.fields["scores"]) == ["validation_error"]
    return outcome.fields["scores"]["validation_error"]


def measured(problem_from, readings):
    table = f"t = {list(range(1, len(readings) + 1))}, A = {list(readings)}"
    rest = f"[learn]\nunknown = {{ k = 0.1 }}\ndata = {{ {table} }}"
    return problem_from(one_reaction('equation = "A -> B", k = "k"', top="t_end = 10", rest=rest))


def test_a_trial_on_learn_has_neither_the_test_readings_nor_its_own_in_its_task(problem_from):
    readings = np.exp(-0.3 * np.arange(1, 11)).tolist()
    clean = measured(problem_from, readings)
    held = TRACKS["learn"].case(CaseRequest(clean)).unseen.times.astype(int)
    poisoned = [123.456 if t in held else y for t, y in enumerate(readings, 1)]
    case = validation_case("learn", measured(problem_from, poisoned))
    assert len(held) == 2
    assert not holds(case, 123.456)
    assert sorted([*case.task.times, *case.answer.times, *held]) == list(range(1, 11))
    assert not any(holds(case.task, y) for y in case.answer.states[:, 0])
    misses = np.exp(-0.1 * case.answer.times) - np.exp(-0.3 * case.answer.times)
    true = np.sqrt(np.mean(misses**2)) / readings[0]
    assert trial_error(case, "initial-guess") == pytest.approx(true, rel=1e-3)


def test_too_few_readings_are_refused(problem_from):
    with pytest.raises(InputError, match=r"at 3 time\(s\).*needs 4"):
        validation_case("learn", measured(problem_from, [0.8, 0.6, 0.5, 0.4]))


def test_a_trial_on_solve_has_other_constants_and_never_solves_the_scored_problem(problem_from):
    problem, solve = problem_from(one_reaction('equation = "A -> B", k = 1.0')), Problem.reference

    def poisoned(own, *arguments):
        assert own.definition.reactions != problem.definition.reactions
        return solve(own, *arguments)

    with mock.patch.object(Problem, "reference", poisoned):
        case = validation_case("solve", problem)
    k = -case.task.system.rhs(0.0, case.task.initial)[0]
    assert 1.2 < max(k, 1 / k) < 1.5
    assert case.answer.states[:, 0] == pytest.approx(np.exp(-k * case.grid), rel=1e-6)


def test_a_variant_of_an_equilibrium_has_other_amounts(problem_from):
    """Its rate is zero at an end that no constant moves."""
    reaction, top = 'equation = "A -> B", rate = "30 * (A - B)"', "t_end = 1.0\nt_first = 0.5"
    variant = variant_of(problem_from(one_reaction(reaction, top=top)))
    assert abs(variant.answer().states[-1, 1] - 0.5) > 0.05


def test_a_variant_keeps_the_character_of_a_delicate_balance(problem_from):
    growth = 'equation = "A -> 2 A", k = 10.0 }, { equation = "A ->", k = 10.0'
    text = one_reaction(f'{growth} }}, {{ equation = "A -> B", k = 0.1', top="t_end = 10")
    assert variant_of(problem_from(text)).answer().peak == pytest.approx([1, 0.7], rel=0.3)


@pytest.mark.parametrize(("track", "path"), [("emulate", DECAY), ("step", STIRRED)])
def test_a_trial_does_not_hold_the_test_states(track, path):
    problem = load_problem(path)
    scored = TRACKS[track].case(CaseRequest(problem, is_smoke=True))

    def share_held(case):
        content = pickle.dumps(case)
        return np.mean([y.tobytes() in content for y in np.unique(scored.answer.states[:, -1])])

    assert share_held(scored) == 1
    # Particles that have not mixed yet are the same in every flow.
    assert share_held(validation_case(track, problem)) <= 0.5 * (track == "step")


def test_a_step_is_validated_in_a_flow_or_else_on_cells():
    case = validation_case("step", load_problem(STIRRED))
    in_flow, on_cells = (trial_error(c, "rodas-step") for c in (case, replace(case, truth=None)))
    assert 0 < in_flow < 1e-2
    assert 0 < on_cells < 1e-2
    assert in_flow != on_cells


def test_an_ordinary_emulator_run_has_the_validation_error_of_a_trial():
    problem, method = load_problem(DECAY), find_method("interpolation")()
    case = TRACKS["emulate"].case(CaseRequest(problem, is_smoke=True))
    with mock.patch("harness.race.yardstick.SOLVERS", {}):
        scores = execute(Run(case, method, "smoke", 100, "cpu")).fields["scores"]
    assert scores["validation_error"] != scores["nrmse_major"]
    trial = validation_case("emulate", problem)
    assert scores["validation_error"] == trial_error(trial, "interpolation")
