"""The race, with solvers and a clock whose errors and costs we know."""

import math
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter
from itertools import count, cycle, repeat
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from samples import CHAIN, DECAY, STIRRED, chain_solution

from harness.race import curve, stopwatch, yardstick
from harness.race.stopwatch import Stopwatch, Workload
from harness.race.trajectories import Judge
from harness.runs.run import Run, execute
from harness.tracks.emulate import speed as emulate_speed
from harness.tracks.registry import TRACKS
from harness.tracks.solve import track as solve_track
from harness.tracks.step import speed as step_speed
from harness.tracks.track import CaseRequest
from methods.constant import Constant, InitialValues
from methods.contract import Method
from methods.parts.emulator import Stepper
from methods.parts.flow.cell_stepper import CellStepper, Reacted
from methods.rodas_step import RodasStep
from problems.problem import load_problem
from problems.solvers.work import SolverError

#: Of the surrogate: its error, and its seconds per call and per trajectory or step.
ERROR, OVERHEAD, COST = 2e-4, 1e-4, 1e-6
TRAINING = 7.0


class Clock:
    now = 0.0


@pytest.fixture(autouse=True)
def _fake_clock(monkeypatch):
    """And a cache for this test alone, as its solvers are not the real ones."""
    version = uuid.uuid4().hex
    monkeypatch.setattr(curve, "_code_version", lambda: version)
    monkeypatch.setattr(stopwatch, "read_clocks", lambda: (Clock.now, Clock.now, 0))
    monkeypatch.setattr(time, "perf_counter", lambda: Clock.now)
    monkeypatch.setattr(time, "process_time", lambda: Clock.now)
    monkeypatch.setattr("harness.runs.run.seconds_in_queue", lambda pid: 0.0)
    monkeypatch.setattr(stopwatch, "MOST_CALLS", 2)
    monkeypatch.setattr(stopwatch, "MOST_ROUNDS", 3)
    Clock.now = 0.0


def exact(times, initial, k1, k2):
    """Of A -> B -> C, from any state."""
    a, b, c = initial
    left = b * np.exp(-k2 * times)
    return a * chain_solution(times, k1, k2) + np.column_stack([0 * left, left, b + c - left])


def solver(cost, k2=0.25, fails=lambda rows: False, error=lambda settings: settings.rtol):
    """Its error is a share of each value's size, and its time goes with the digits of that."""

    def make(model, times, settings):
        def solve(initial, parameters):
            if fails(len(initial)):
                raise SolverError("it gave up")
            Clock.now += len(initial) * cost * max(-math.log10(error(settings)), 1)
            if len(initial) > 40:  # it is only being timed
                return np.empty((len(initial), 1, 3))
            starts = zip(initial, parameters[:, 0], strict=True)
            return np.array([exact(times, y, k1, k2) for y, k1 in starts]) * (1 + error(settings))

        return solve

    return make


class Known(Stepper):
    def __init__(self, task):
        super().__init__(task)
        self.seen = []

    def predict_many(self, times, values):
        self.seen += values[:, 0].tolist()
        Clock.now += OVERHEAD + COST * len(values)
        if len(values) > 40:
            return np.empty((len(values), 1, 3))
        return np.array([a * chain_solution(times, k1, 0.25) for a, k1 in values]) * (1 + ERROR)

    def step_many(self, states, parameters, dt):
        Clock.now += COST * len(dt)
        if len(dt) != 40 * 5:
            return states
        steps = zip(states, parameters[:, 0], dt, strict=True)
        return np.concatenate([exact(h[None], y, k1, 0.25) for y, k1, h in steps]) * (1 + ERROR)


class Emulates(Method):
    name, track = "known", "emulate"

    def build(self, task):
        Clock.now += TRAINING
        Emulates.built = Known(task)
        return Emulates.built


@pytest.fixture(scope="module")
def case():
    return TRACKS["emulate"].case(CaseRequest(load_problem(DECAY)))


def scores_against(monkeypatch, case, method, **solvers):
    def make(model, times, settings):
        return solvers[settings.scheme](model, times, settings)

    monkeypatch.setattr(yardstick, "SOLVERS", tuple(solvers))
    for module in (emulate_speed, solve_track):
        monkeypatch.setattr(module, "TrajectorySolver", make)
    return scores_of(case, method)


def scores_of(case, method, profile="standard"):
    fields = execute(Run(case, method, profile, 0, "cpu")).fields
    assert fields["status"] == "ok", fields["reason"]
    return SimpleNamespace(**fields["scores"], **dict(fields["race"]))


@pytest.mark.parametrize(("rodas", "cvode"), [(1e-5, 1e-3), (1e-3, 1e-5)])
def test_the_fastest_solver_at_equal_error_sets_the_figures(monkeypatch, case, rodas, cvode):
    scores = scores_against(monkeypatch, case, Emulates(), rodas=solver(rodas), cvode=solver(cvode))
    ours, theirs = COST + OVERHEAD / 10_000, 3.75 * 1e-5
    assert (scores.scheme, scores.mismatches) == ("rodas" if rodas < cvode else "cvode", {})
    data = case.task.train.seconds + case.task.validation.seconds
    assert scores.solver_rtol == pytest.approx(10**-3.75)  # the loosest below 2e-4
    assert (scores.seconds_per_trajectory, scores.solver_seconds) == pytest.approx((ours, theirs))
    assert scores.latency == pytest.approx(OVERHEAD + COST)
    assert scores.speedup == pytest.approx(theirs / ours)
    assert scores.speedup_cvode == pytest.approx(3.75 * cvode / ours)
    assert scores.data_seconds == data > 0
    assert scores.break_even == pytest.approx((data + TRAINING) / (theirs - ours), abs=1)
    assert (scores.seconds_per_step, scores.step_speedup) == pytest.approx((COST, theirs / COST))


def test_a_slower_surrogate_never_pays_and_is_timed_on_new_conditions(monkeypatch, case):
    scores = scores_against(monkeypatch, case, Emulates(), rodas=solver(1e-7))
    assert (scores.speedup < 1, scores.break_even) == (True, math.inf)
    timed = Emulates.built.seen[-50_000:]
    assert len(set(timed)) == len(timed) == 50_000


def test_a_solver_that_fails_does_not_fail_the_run(monkeypatch, case):
    monkeypatch.setattr(curve, "RTOLS", curve.RTOLS[3:20:4])
    when_timed, always = solver(1e-7, fails=lambda rows: rows == 10), solver(1, fails=bool)
    scores = scores_against(monkeypatch, case, Emulates(), rodas=when_timed, cvode=solver(1e-3))
    assert scores.speedup == scores.speedup_cvode
    scores = scores_against(monkeypatch, case, Emulates(), rodas=always, cvode=always)
    assert scores.nrmse_major < ERROR
    assert not hasattr(scores, "speedup")


@pytest.mark.parametrize("is_faster", [False, True])
def test_another_absolute_tolerance_is_judged_only_if_it_is_faster(monkeypatch, case, is_faster):
    shares, judged = [], set()

    def make(model, times, settings):
        shares.append(share := float(f"{settings.atol[0] / settings.rtol:.3g}"))
        cost = 1e-5 if share == shares[0] else 1e-6 if is_faster else 1e-4
        solve = solver(cost)(model, times, settings)

        def watched(initial, parameters):
            if len(initial) == 4 and len(times) > 1:  # the first rows of the sample
                judged.add(share)
            return solve(initial, parameters)

        return watched

    scores = scores_against(monkeypatch, case, Emulates(), rodas=make)
    assert scores.solver_seconds == pytest.approx(3.75 * (1e-6 if is_faster else 1e-5))
    assert (len(judged) > 1) == is_faster


def test_fixed_steps_win_with_the_fewest_that_are_as_accurate(monkeypatch, case):
    euler = solver(1e-6, error=lambda settings: 1e-3 / settings.steps)
    scores = scores_against(monkeypatch, case, Emulates(), rodas=solver(1e-5), euler=euler)
    assert (scores.scheme, scores.solver_steps, scores.mismatches) == ("euler", 6, {})
    assert not hasattr(scores, "solver_rtol")


@pytest.mark.parametrize(
    ("error", "rtol", "mismatch"),
    [
        (lambda rtol: rtol * ERROR / 2, 1, None),
        (lambda rtol: rtol * ERROR / 20, 10, "more accurate"),
        (lambda rtol: 5 if rtol > 0.5 else rtol * ERROR, 0.3, "more accurate"),
        (lambda rtol: rtol + 100 * ERROR, None, "less accurate"),
    ],
)
def test_the_search_goes_to_the_loosest_that_works_and_marks_unequal_errors(
    monkeypatch, case, error, rtol, mismatch
):
    rodas = solver(1e-5, error=lambda settings: error(settings.rtol))
    scores = scores_against(monkeypatch, case, Emulates(), rodas=rodas)
    assert scores.mismatches.get("speedup") == scores.mismatches.get("step_speedup") == mismatch
    assert scores.solver_rtol == rtol if rtol else scores.solver_rtol < 1e-10


def test_a_second_run_takes_the_curve_from_the_cache(monkeypatch, case):
    made = Counter()

    def counted(model, times, settings):
        made[len(times) > 1] += 1
        return solver(1e-5)(model, times, settings)

    first = scores_against(monkeypatch, case, Emulates(), rodas=counted)
    assert made.pop(True) > 20
    second = scores_against(monkeypatch, case, Emulates(), rodas=counted)
    assert made[True] == yardstick.FINALISTS
    assert (second.solver_rtol, second.speedup) == pytest.approx((first.solver_rtol, first.speedup))


def job_at(case, target, seconds, error=lambda rtol: rtol):
    """`seconds` gives each call's. An error above the limit is given as just above it."""

    def make(settings):
        def solve(rows):
            Clock.now += seconds()
            return error(settings.rtol)

        return solve

    return curve.Job(
        key="",
        model=case.answer.model,
        solver=make,
        load=Workload(lambda random, count: None, 1),
        error_of=lambda solve, limit: min(solve(None), 1.01 * limit),
        target=target,
        sizes=np.ones(3),
        variants=[(1.0, None)],
    )


def test_an_error_that_was_cut_short_is_not_taken_for_a_match(case):
    watch = Stopwatch(False, lambda: None)
    for target in (2e-6, 2e-2):
        (match,) = curve.WorkCurve(job_at(case, target, lambda: 1), ["rodas"], watch).matches()
        assert match.setting.rtol == pytest.approx(target / 2 * 10**0.25)


def test_the_ratio_is_taken_round_by_round(monkeypatch, case):
    """The machine's pace changes from round to round, and the surrogate's own a little."""
    monkeypatch.setattr(yardstick, "SOLVERS", ("rodas",))
    rounds, pace = cycle([(1, 1 / 4), (9, 1 / 3), (3, 1 / 5)]), [1]

    def lap():
        pace[0], share = next(rounds)
        return pace[0] * share

    result = yardstick.race(
        Stopwatch(False, lambda: None), lap, job_at(case, 1e-3, lambda: pace[0])
    )
    assert result.rivals[""].ratios == pytest.approx([3.2, 4, 4.8])


def test_in_a_flow_the_real_solvers_match_a_baseline_at_its_own_setting(monkeypatch):
    monkeypatch.setattr(yardstick, "SOLVERS", ("rodas", "cvode"))
    monkeypatch.setattr(
        stopwatch, "read_clocks", zip(count(), count(), repeat(0), strict=False).__next__
    )
    case = TRACKS["step"].case(CaseRequest(load_problem(STIRRED), is_smoke=True))
    scores = scores_of(case, RodasStep(rtol=1e-3, floor=1, first_step=1), "smoke")
    assert (scores.solver_rtol, scores.mismatches) == (pytest.approx(1e-3), {})
    assert scores.solver_rtol_cvode < 1e-2


def test_a_busy_moment_does_not_bend_the_curve(case):
    pace = [1]
    made = curve.WorkCurve(
        job_at(case, 1, lambda: pace[0]), ["rodas"], Stopwatch(False, lambda: None)
    )
    at_ease, pace[0] = made.seconds(curve.Setting("rodas", 0.1, 1)), 2
    assert made.seconds(curve.Setting("rodas", 0.01, 1)) == at_ease == 1


def burn():
    start = time.thread_time()
    while time.thread_time() < start + 0.05:
        pass


def in_a_thread(_):
    (thread := threading.Thread(target=burn)).start()
    thread.join()


def in_a_process(_):
    subprocess.run([sys.executable, "-Sc", "import time; time.sleep(0.05)"], check=True)


@pytest.mark.parametrize("call", [in_a_thread, in_a_process, lambda _: time.sleep(0.05)])
def test_work_that_is_done_elsewhere_is_not_free(monkeypatch, call):
    monkeypatch.undo()
    assert Stopwatch(False, lambda: None).once(call, None) >= 0.05


def test_time_that_other_programs_take_does_not_count(monkeypatch):
    monkeypatch.setattr(stopwatch, "read_clocks", iter([(0, 0, 5), (1, 3, 5)]).__next__)
    assert Stopwatch(False, lambda: None).once(str, None) == 1


@pytest.mark.parametrize("first_call", [0, 1], ids=["network", "table"])
def test_a_stepper_is_timed_per_cell_against_a_solver_as_accurate(monkeypatch, first_call):
    """A table pays for `first_call` in each pass, when its cells are new to it."""
    case = TRACKS["step"].case(CaseRequest(load_problem(STIRRED), is_smoke=True))
    true, size = case.task.solver(1e-7, 1e-9 * case.task.typical_size), case.truth.flow.size

    def reacted(cells, error):
        return (true(cells) if len(cells) <= size else cells.states) * (1 + error)

    def make(model, varied, settings):
        def solve(cells):
            Clock.now += len(cells) * 1e-5 * max(-math.log10(settings.rtol), 1)
            return reacted(cells, min(settings.rtol, 0.1))

        return solve

    class Steps(CellStepper):
        def __init__(self, task):
            super().__init__(task)
            self.register_buffer("calls", torch.tensor(0))

        def step(self, cells):
            self.calls += first_call
            Clock.now += COST * len(cells) + 1e-3 * (int(self.calls) == 2)
            return Reacted(reacted(cells, ERROR), np.zeros(len(cells), bool))

    class Known(Method):
        track = "step"

        def build(self, task):
            return Steps(task)

    monkeypatch.setattr(yardstick, "SOLVERS", ("ros3",))
    monkeypatch.setattr(step_speed, "CellSolver", make)
    monkeypatch.setattr(step_speed, "ENOUGH_CELLS", 10)
    scores = scores_of(case, Known())
    ours = COST + first_call * 1e-3 / (size * case.truth.flow.steps)
    assert (scores.scheme, scores.solver_rtol) == ("ros3", pytest.approx(10**-3.75))
    assert (scores.seconds_per_cell, scores.speedup) == pytest.approx((ours, 3.75e-5 / ours))
    own_point, *points = scores.curve
    assert (own_point.scheme, own_point.seconds) == ("", pytest.approx(ours))
    assert sorted(points) == sorted(points, key=lambda point: -point.error) and len(points) > 2


def test_a_solver_that_is_far_off_is_judged_by_its_hardest_rows_alone(case):
    true, asked = case.answer.states.reshape(40, -1, 3), []
    judge = Judge(case.answer, np.arange(40), true)

    def off_in_one_row(rows, by):
        asked.append(len(rows))
        return true[rows] * (1 + by * (rows == 33))[:, None, None]

    error = judge.error_of(lambda rows: off_in_one_row(rows, ERROR), ERROR)
    whole = off_in_one_row(np.arange(40), ERROR).reshape(-1, 3)
    assert error == pytest.approx(case.answer.nrmse_major(whole))
    asked.clear()
    assert judge.error_of(lambda rows: off_in_one_row(rows, 20 * ERROR), ERROR) > ERROR
    assert asked == [4]


def test_a_slow_call_gets_larger_batches_only_if_they_share_its_cost():
    watch, load = Stopwatch(False, lambda: None), Workload(lambda _, count: count, 10_000)

    def best(latency, cost):
        def call(rows):
            Clock.now += latency + cost * rows

        return watch.best_batch(call, load)

    assert best(0.1, 2e-4) == pytest.approx((2.1e-4, 10_000))
    assert best(0, 0.01) == pytest.approx((0.01, 10))


@pytest.mark.parametrize("is_solver", [False, True])
def test_on_solve_the_training_counts_unless_it_is_a_baseline(monkeypatch, is_solver):
    class Close(InitialValues):
        def predict(self, times, conditions=None):
            Clock.now += 0.01
            return chain_solution(times) * (1 + ERROR)

    class Solves(Constant):
        is_baseline = is_solver

        def build(self, task):
            Clock.now += TRAINING
            return Close(task)

    case = TRACKS["solve"].case(CaseRequest(load_problem(CHAIN)))
    scores = scores_against(monkeypatch, case, Solves(), rodas=solver(1e-3, k2=0.5))
    assert scores.speedup == pytest.approx(3.75e-3 / (0.01 if is_solver else TRAINING + 0.01))
