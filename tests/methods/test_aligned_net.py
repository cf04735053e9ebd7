"""aligned-net on an autocatalytic front, which has a closed form and no temperature."""

import numpy as np
import pytest
import torch
from samples import quiet_monitor

from harness.runs.run import seed_everything
from methods.aligned_net import AlignedNet
from methods.parts.emulate.alignment import AlignedClock, main_transition, read_at
from problems.data.examples import ExampleSets

#: The front comes at t = 34.5 / k, and takes about a tenth of that.
FRONT = """reactions = [{ equation = "A + B -> 2 B", k = "k" }]
species = { A = 1, B = 1e-15 }
parameters = { k = 1 }
emulate = { vary = { k = { range = [1, 10], scale = "log" } }, train = 100, validation = 20 }
t_start = 5
points = 40
"""


def front(since, k):
    return 1 / (1 + 1e15 * np.exp(-k * since))


@pytest.mark.parametrize(
    ("grid", "limit"),
    [("t_end = 55", 1e-3), ("t_end = 1005\nt_first = 6", 1e-3), ("t_end = 25", 5e-3)],
    ids=["linear", "logarithmic", "some fronts come too late"],
)
def test_a_few_modes_follow_a_moving_front_at_any_time(problem_from, grid, limit):
    task = ExampleSets(problem_from(FRONT + grid)).task()
    seed_everything(100)
    model = AlignedNet(steps=300, modes=8).fit(task, quiet_monitor())
    since, k = np.linspace(0, min(task.span, 50), 500), np.geomspace(1.02, 9.7, 30)[:, None]
    errors = model.predict_many(5 + since, k)[..., 1] - front(since, k)
    assert np.sqrt(np.mean(errors**2)) < limit


def test_the_main_transition_is_the_sharpest_and_not_the_largest():
    x = np.linspace(0, 10, 5000)
    states = np.column_stack([np.tanh(x - 3), 0.3 * np.tanh((x - 7) / 0.02)])
    centre, width, _ = main_transition(x, states)
    assert centre == pytest.approx(7, abs=0.01)
    assert width < 0.3
    assert np.isfinite(main_transition(x, np.ones_like(states))).all()


def test_a_table_is_read_back_though_the_clock_changes_its_pace():
    centres = torch.tensor([[0.3], [4.0], [9.0]]).double()
    clock = AlignedClock(centres, torch.full_like(centres, 0.1), torch.tensor(5.0).double())
    knots = clock.log_times(torch.linspace(-1, 1, 81).double())
    np.testing.assert_allclose(knots[:, [0, 40, 80]], [[0, c, 5] for c in (0.3, 4, 5)], atol=1e-6)
    x = torch.linspace(0, 5, 1000).double()
    found = read_at(knots.sin()[..., None], clock.reading(x))
    np.testing.assert_allclose(found[..., 0], x.sin().expand(3, -1), atol=5e-3)
