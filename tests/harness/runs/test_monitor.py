import numpy as np
import pytest
import torch

from harness.runs import monitor
from methods.parts.descent import Descent


def test_scoring_is_off_the_clock_and_leaves_the_random_numbers_alone(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(monitor.time, "perf_counter", lambda: now[0])

    def slow_score(surrogate):
        now[0] += 1000
        return torch.rand(1).item()

    watcher = monitor.RunMonitor(0, torch.device("cpu"), slow_score, lambda share: None)
    random_state = torch.get_rng_state()
    for step in watcher.steps(1001, torch.nn.Module()):
        now[0] += 1
        watcher.log(step)

    assert monitor.elapsed(watcher)[0] == 1001
    assert [seconds for seconds, _ in monitor.error_history(watcher)][:3] == [30, 100, 200]
    assert torch.equal(torch.get_rng_state(), random_state)
    losses = monitor.loss_history(watcher)
    assert (losses[0], losses[-1]) == ((6, 2.5), (1001, 998))


class Timed:
    """A monitor with a budget, on a clock that moves only when it is told to."""

    def __init__(self, monkeypatch, max_seconds):
        self.now = 0.0
        monkeypatch.setattr(monitor.time, "perf_counter", lambda: self.now)
        device = torch.device("cpu")
        self.monitor = monitor.RunMonitor(0, device, lambda s: 0.0, lambda share: None, max_seconds)

    def rates(self, steps, count, seconds=lambda step: 1.0):
        """The learning rates of a descent whose steps take these seconds."""
        weight = torch.nn.Parameter(torch.zeros(1, dtype=torch.float64))
        path = []

        def loss_at(step):
            self.now += seconds(step)
            path.append(weight.item())
            return -weight.sum()  # under a constant gradient, Adam moves by its rate

        Descent([weight], count, 1.0).train(steps, loss_at, self.monitor)
        return np.diff([*path, weight.item()])


def test_a_budget_that_does_not_bind_changes_nothing_even_after_a_slow_start(monkeypatch):
    def rates(max_seconds):
        timed = Timed(monkeypatch, max_seconds)
        steps = timed.monitor.steps(100, None)
        found = timed.rates(steps, 100, lambda step: {0: 500, 1: 5}.get(step, 1))
        assert monitor.remarks(timed.monitor)["reason"] == ""
        return found.tolist()

    assert rates(610) == rates(None)


def test_schedule_and_checkpoints_are_fitted_to_a_budget_that_binds(monkeypatch):
    timed = Timed(monkeypatch, 200)
    rates = timed.rates(timed.monitor.steps(10**6, torch.nn.Module()), 10**6)
    assert len(rates) == 200
    assert rates[20] > 0.98
    assert rates[105] == pytest.approx(0.5, abs=0.02)
    assert rates[-1] < 1e-3
    seconds = [at for at, _ in monitor.error_history(timed.monitor)]
    np.testing.assert_allclose(seconds, np.arange(30, 190, 19), atol=1)
    assert "budget of 200 s" in monitor.remarks(timed.monitor)["reason"]


def test_the_stages_of_one_loop_share_its_time_as_they_share_its_steps(monkeypatch):
    timed = Timed(monkeypatch, 200)
    steps = timed.monitor.steps(4000, None)
    first, second = timed.rates(steps, 1000), timed.rates(steps, 3000)
    assert (len(first), len(second)) == pytest.approx((59, 141), abs=1)
    assert max(first[-1], second[-1]) < 1e-2 < 0.9 < min(first.max(), second.max())


def test_a_loop_may_leave_time_for_the_next(monkeypatch):
    timed = Timed(monkeypatch, 200)
    timed.now = 100
    assert len(timed.rates(timed.monitor.steps(1000, None, share=0.3), 1000)) == 30
    assert len(timed.rates(timed.monitor.steps(1000, None), 1000)) == 70


def test_a_run_that_caught_up_with_the_clock_still_says_that_it_was_hurried(monkeypatch):
    timed = Timed(monkeypatch, 200)
    steps = timed.monitor.steps(100, None)
    assert len(timed.rates(steps, 100, lambda step: 50 if step == 5 else 1)) == 100
    assert monitor.remarks(timed.monitor)["reason"] == "its budget of 200 s set the pace"
