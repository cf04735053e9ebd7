import numpy as np
import pytest
from samples import CHAIN

from harness.tracks import metrics
from problems.answer import Answer
from problems.problem import load_problem

MODEL = load_problem(CHAIN).model  # starts at (1, 0, 0) and conserves the sum
STATES = np.array([[1.0, 0.0, 0.0], [0.5, 0.001, 0.499]])
ANSWER = Answer(MODEL, np.array([0.0, 1.0]), STATES)


def test_scores_worked_by_hand():
    scores = metrics.scores(ANSWER, STATES + np.array([[0.03, -0.001, 0], [0.04, 0.001, 0]]))
    assert scores["nrmse_major"] == pytest.approx(0.05 / 2**0.5)  # B is minor
    assert scores["nrmse_all"] == pytest.approx(1)
    assert scores["rmse"] == pytest.approx(((0.05**2 + 2e-6) / 6) ** 0.5)
    assert scores["relative_l2"] == pytest.approx((0.05**2 + 2e-6) ** 0.5 / np.linalg.norm(STATES))
    assert scores["log10_error"] == pytest.approx(
        np.linalg.norm(np.log10([1.03, 1.08, 2])) / 6**0.5
    )
    assert scores["conservation_error"] == pytest.approx(0.041)
    assert scores["most_negative"] == -0.001


def test_a_file_may_list_its_own_major_species():
    answer = Answer(MODEL, ANSWER.times, STATES, ["B"])
    assert answer.nrmse_major(STATES + 0.001) == pytest.approx(1)


def test_a_species_used_up_before_the_grid_is_not_scored_against_noise():
    states = np.array([[1e-20, 0.9, 0.1], [-1e-21, 0.5, 0.5]])
    answer = Answer(MODEL, np.array([1.0, 2.0]), states)
    assert metrics.scores(answer, states * [0, 1, 1])["nrmse_all"] == 0


def test_a_wild_prediction_has_a_finite_score_and_nan_an_infinite_one():
    assert metrics.scores(ANSWER, STATES + 1e200)["rmse"] == pytest.approx(1e200)
    assert ANSWER.nrmse_major(STATES * [1, np.nan, 1]) == np.inf
