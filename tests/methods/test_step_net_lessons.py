"""What step-net learns from, which keeps it from drifting over days."""

import numpy as np
import pytest
import torch
from samples import DATA

from harness.runs.monitor import RunMonitor, loss_history
from methods.parts.step.cell_examples import Teacher
from methods.step_net import StepNet
from problems.data.flows import FlowSets
from problems.problem import load_problem


@pytest.fixture(scope="module")
def teacher():
    task = FlowSets(load_problem(DATA / "parcels.toml"), is_smoke=True).task()
    return Teacher(StepNet().build(task), np.random.default_rng(0))


def test_slow_ozone_counts_for_more_than_it_moves(teacher):
    model, ozone = teacher.model, teacher.task.species.index("O3")
    _, weights = model.formulas.lesson(model.rate_check, teacher.task.train)
    moves = model.formulas.scales.usual_move
    per_move = weights.numpy().max(axis=0) / moves
    assert moves[ozone] < 0.002 and per_move[ozone] > 10 * per_move[moves.argmax()]


def test_a_training_that_lags_behind_its_budget_and_catches_up_takes_all_its_steps(teacher):
    class Lagging(RunMonitor):
        def _paced(self, count, share):
            return ((step, 0.7 * count * (5 < step < 15)) for step in range(count))

    monitor = Lagging(0, torch.device("cpu"), lambda surrogate: 0.0, lambda share: None)
    StepNet(steps=100, labels=500, hidden="16x2").fit(teacher.task, monitor)
    assert len(loss_history(monitor)) >= 75


def test_copies_have_parameters_of_their_own_within_the_range(teacher):
    given = teacher.task.train.cells.values
    near = teacher.near(teacher.task.train, 500).values
    assert np.isin(near[:, 0], given[:, 0]).mean() < 0.2
    assert (given.min(axis=0) <= near).all() and (near <= given.max(axis=0)).all()
