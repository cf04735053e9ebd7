"""Under a budget of time, every stage of a learn or step method still gets its turn."""

from itertools import count

import numpy as np
import pytest
import torch
from samples import CHAIN, STIRRED, chain_solution

from harness.runs.monitor import Clock, RunMonitor
from methods.hybrid_node import HybridNode
from methods.step_net import StepNet
from problems.data.flows import FlowSets
from problems.data.observations import learn_task
from problems.problem import load_problem


@pytest.fixture
def with_time_for(monkeypatch):
    """A monitor whose clock gains a second at each look, which is about once a step."""
    ticks = count()
    monkeypatch.setattr(Clock, "_now", lambda _: np.full(2, float(next(ticks))))
    torch.manual_seed(100)
    return lambda steps: RunMonitor(0, torch.device("cpu"), lambda _: 0.0, lambda _: None, steps)


def test_hybrid_node_lowers_its_rate_in_time(with_time_for):
    task, times = learn_task(load_problem(CHAIN)), np.array([1.0, 4.0])
    model = HybridNode(steps=600, learning_rate=0.2).fit(task, with_time_for(200))
    np.testing.assert_allclose(model.predict(times), chain_solution(times), atol=1e-4)


def test_step_net_keeps_time_for_its_guard(with_time_for):
    task = FlowSets(load_problem(STIRRED)).task()
    model = StepNet(steps=5000, labels=2000, hidden="32x2", batch=128).fit(task, with_time_for(700))
    assert model.step(task.validation.cells).fell_back.mean() < 0.5
