"""The race, with solvers and a clock whose errors and costs we know."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from samples import CHAIN, DECAY, chain_solution

from harness.race import stopwatch, yardstick
from harness.runs.run import Run, execute
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.constant import Constant, InitialValues
from methods.contract import Method
from methods.parts.emulator import Stepper
from problems.problem import load_problem
from problems.solvers.work import SolverError

#: Of the surrogate: its error, and its seconds per call and per trajectory or step.
ERROR, OVERHEAD, COST = 2e-4, 1e-4, 1e-6
TRAINING = 7.0


class Clock:
    now = 0.0


@pytest.fixture(autouse=True)
def _fake_clock(monkeypatch):
    monkeypatch.setattr(stopwatch.time, "perf_counter", lambda: Clock.now)
    Clock.now = 0.0


def exact(times, initial, k1, k2):
    """Of A -> B -> C, from any state."""
    a, b, c = initial
    left = b * np.exp(-k2 * times)
    return a * chain_solution(times, k1, k2) + np.column_stack([0 * left, left, b + c - left])


def solver(cost, k2=0.25, fails=lambda rows: False):
    """Its error is `rtol` of each value's size, and its time goes with the digits of that."""

    def make(model, times, rtol, atol, is_single=False, first_step=None):
        def solve(initial, parameters):
            if fails(len(initial)):
                raise SolverError("it gave up")
            Clock.now += len(initial) * cost * -math.log10(rtol)
            if len(initial) > 40:  # it is only being timed
                return np.empty((len(initial), len(times), 3))
            starts = zip(initial, parameters[:, 0], strict=True)
            return np.array([exact(times, y, k1, k2) for y, k1 in starts]) * (1 + rtol)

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
    monkeypatch.setattr(yardstick, "SOLVERS", {f"_{name}": own for name, own in solvers.items()})
    fields = execute(Run(case, method, "standard", 0, "cpu")).fields
    assert fields["status"] == "ok", fields["reason"]
    return SimpleNamespace(**fields["scores"])


@pytest.mark.parametrize(("rodas", "cvode"), [(1e-5, 1e-3), (1e-3, 1e-5)])
def test_the_fastest_solver_at_equal_error_sets_the_figures(monkeypatch, case, rodas, cvode):
    scores = scores_against(monkeypatch, case, Emulates(), rodas=solver(rodas), cvode=solver(cvode))
    ours, theirs = COST + OVERHEAD / 10_000, 3.75 * 1e-5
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
    timed = Emulates.built.seen[-100_000:]
    assert len(set(timed)) == len(timed) == 100_000


def test_a_solver_that_fails_does_not_fail_the_run(monkeypatch, case):
    when_timed, always = solver(1e-7, fails=lambda rows: rows == 10), solver(1, fails=bool)
    scores = scores_against(monkeypatch, case, Emulates(), rodas=when_timed, cvode=solver(1e-3))
    assert scores.speedup == scores.speedup_cvode
    scores = scores_against(monkeypatch, case, Emulates(), rodas=always, cvode=always)
    assert scores.nrmse_major < ERROR
    assert not hasattr(scores, "speedup")


@pytest.mark.parametrize("is_faster", [False, True])
def test_a_tighter_absolute_tolerance_is_judged_only_if_it_is_faster(monkeypatch, case, is_faster):
    shares, judged = [], set()

    def make(model, times, rtol, atol, **options):
        shares.append(share := float(f"{atol[0] / rtol:.3g}"))
        is_first = share == shares[0]
        solve = solver(1e-5 if is_first else 1e-6 if is_faster else 1e-4)(model, times, rtol, atol)

        def watched(initial, parameters):
            if len(initial) == 12 and len(times) > 1:  # the last rows of the sample
                judged.add(share)
            return solve(initial, parameters)

        return watched

    scores = scores_against(monkeypatch, case, Emulates(), rodas=make)
    assert scores.solver_seconds == pytest.approx(3.75 * (1e-6 if is_faster else 1e-5))
    assert (len(judged) > 1) == is_faster


def test_a_solver_that_is_far_off_is_judged_by_its_hardest_rows_alone(case):
    true, asked = case.answer.states.reshape(40, -1, 3), []
    judge = yardstick.Judge(case.answer, np.arange(40), true, true * (1 + ERROR))

    def off_in_one_row(rows, by):
        asked.append(len(rows))
        return true[rows] * (1 + by * (rows == 33))[:, None, None]

    error = judge.error_of(lambda rows: off_in_one_row(rows, ERROR))
    whole = off_in_one_row(np.arange(40), ERROR).reshape(-1, 3)
    assert error == pytest.approx(case.answer.nrmse_major(whole))
    asked.clear()
    assert judge.error_of(lambda rows: off_in_one_row(rows, 20 * ERROR)) > judge.target
    assert asked == [4]


def test_a_slow_call_gets_larger_batches_only_if_they_share_its_cost():
    watch, sizes = stopwatch.Stopwatch(False, lambda: None), []

    def call(rows, latency, cost):
        sizes.append(len(rows))
        Clock.now += latency + cost * len(rows)

    seconds = watch.seconds_each(lambda rows: call(rows, 0.1, 2e-4), np.empty, 10_000, 0.1)
    assert seconds == pytest.approx(3e-4)
    sizes.clear()
    seconds = watch.seconds_each(lambda rows: call(rows, 0, 0.1), np.empty, 10_000, 0.1)
    assert (seconds, sizes) == (pytest.approx(0.1), [10])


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
