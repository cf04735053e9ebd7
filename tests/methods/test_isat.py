import numpy as np
import pytest
from samples import STIRRED, quiet_monitor, run_here
from scipy.linalg import expm

from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.isat import Isat
from methods.parts.flow.guarded_stepper import Reason
from methods.parts.step.table import IsatTable
from problems.flows.cells import Cells
from problems.problem import load_problem

LINEAR = """
reactions = [{ equation = "A -> B", k = 3.0 }, { equation = "B -> C", k = 40.0 }]
species = { A = 1.0, B = 0.0, C = 0.0 }
[step]
dt = 0.1
stirred = { residence = 1, mixing = 0.3, pairing = 0.3 }
"""


def task_of(problem):
    return TRACKS["step"].case(CaseRequest(problem, is_smoke=True)).task


def filled(points, tolerance, most_bytes=1e6, most_tried=8):
    """A table of x -> (sin 3x_0 * x_1, x_0^2)."""
    table = IsatTable(2, 2, most_bytes, most_tried)
    table.clear(tolerance)
    for part in np.array_split(points, 50):
        missed = part[table.retrieve(part)[1] < 0]

        def linearise(row, missed=missed):
            x, y = missed[row]
            slopes = [[3 * np.cos(3 * x) * y, np.sin(3 * x)], [2 * x, 0]]
            return curved(missed)[row], np.array(slopes)

        table.learn(missed, curved(missed), linearise, len(missed))
    return table


def curved(points):
    return np.column_stack([np.sin(3 * points[:, 0]) * points[:, 1], points[:, 0] ** 2])


POINTS, UNSEEN = np.random.default_rng(0).random((2, 5000, 2), np.float32)


def test_a_table_answers_most_unseen_points_to_about_its_tolerance():
    images, leaves = (table := filled(POINTS, 3e-3)).retrieve(UNSEEN)
    errors = np.linalg.norm(images - curved(UNSEEN), axis=1)[leaves >= 0]
    assert len(errors) > 0.8 * len(UNSEEN) and len(table) < 400
    assert np.median(errors) < 3e-3 and errors.max() < 10 * 3e-3

    table.most_tried = 1
    assert (table.retrieve(UNSEEN)[1] >= 0).sum() < len(errors), "the secondary search finds more"


def test_a_table_keeps_to_its_bound():
    table = filled(POINTS, 1e-4, most_bytes=2000)
    assert len(table) > 10 and sum(b.nbytes for b in table.buffers() if b.ndim) <= 2000


def test_a_check_shrinks_an_ellipsoid_that_grew_too_far():
    table, point = filled(POINTS, 1e-2), UNSEEN[:1]
    leaf = table.retrieve(point)[1]
    assert leaf[0] >= 0 and not table.correct(point, leaf, np.zeros((1, 2))).any()
    assert table.correct(point, leaf, np.ones((1, 2))).all()
    assert table.retrieve(point)[1] != leaf


def test_one_leaf_is_exact_for_a_linear_system(problem_from):
    task = task_of(problem_from(LINEAR))
    stepper = Isat(own_cells=2000, validation_cells=1).fit(task, quiet_monitor())
    cells = task.validation.cells
    states, fell_back = stepper.step(cells)
    exact = cells.states @ expm(0.1 * np.array([[-3.0, 0, 0], [3, -40, 0], [0, 40, 0]])).T
    assert len(stepper.table) == 1 and fell_back.mean() < 0.05
    np.testing.assert_allclose(states, exact, atol=5e-4)


def test_it_learns_in_use_but_every_test_starts_from_the_fit():
    task = task_of(load_problem(STIRRED))
    stepper = Isat(**Isat.profiles["smoke"]).fit(task, quiet_monitor())
    far = Cells(
        3 + np.random.default_rng(0).random((200, 4)), np.full(200, 0.05), np.empty((200, 0))
    )
    with stepper.on_trial():
        shares = [np.mean(stepper.judged(far)[1] == Reason.NOT_IN_TABLE) for _ in range(3)]
    assert shares[0] == 1 and shares[-1] < 0.8
    assert (stepper.judged(far)[1] == Reason.NOT_IN_TABLE).all()


def test_an_undershoot_counts_as_zero():
    task = task_of(load_problem(STIRRED))
    stepper, cells = Isat(**Isat.profiles["smoke"]).fit(task, quiet_monitor()), task.train.cells
    found = []
    for value in (0, -1e-4):
        cells.states[:, 2] = value
        with stepper.on_trial():
            found.append(np.column_stack(stepper.step(cells)))
    np.testing.assert_array_equal(*found)


def test_it_follows_a_flame_and_keeps_what_is_conserved():
    pytest.importorskip("cantera")
    method = Isat(error=5e-3, own_cells=6000, validation_cells=3000)
    scores = run_here("h2-stirred", method, profile="smoke").fields["scores"]
    assert scores["temperature_rmse"] < 10 and scores["fallback_share"] < 0.2
    assert scores["element_drift"] < 1e-12 and scores["enthalpy_drift"] < 0.01
    assert scores["most_negative"] > -1e-12
