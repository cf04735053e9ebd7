"""Fits that an event, a trigger or a trace makes hard, against closed forms."""

import numpy as np
import pandas as pd
import pytest

from methods.parts.learn.constants_fit import ConstantsFit
from problems.data.observations import learn_task
from problems.solvers.event_walk import EventWalk


@pytest.fixture
def fit(cli, problem_file, tmp_path):
    def call(text):
        options = "--method", "least-squares", "--no-figures", "--out", tmp_path / "out"
        return cli("run", "--problem", problem_file(text), *options)

    return call


@pytest.fixture
def fitted(fit, tmp_path):
    def values(text):
        assert (result := fit(text)).code == 0, result.err
        return pd.read_csv(next(tmp_path.glob("out/runs/*/parameters.csv"))).value.tolist()

    return values


def dosed(times, is_before, keys="", target="C"):
    """Doses of 10 at 0, 0.1 * 120 and 24, which are cleared at the rate 0.1."""
    since = np.array(times, float)[:, None] - [0, 12, 24]
    level = (10 * np.exp(-0.1 * since) * (since > 0 if is_before else since >= 0)).sum(axis=1)
    return f"""
        t_end = 36
        reactions = [{{ equation = "C ->", k = "k" }}, {{ equation = "Depot -> C", k = 1 }}]
        species = {{ C = 0, Depot = 0 }}
        events = [{{ at = [0, "0.1 * 120", 24], set = {{ {target} = "{target} + 10" }} }}]
        [learn]
        unknown = {{ k = 0.3 }}
        data = {{ t = {times}, C = {level.tolist()} }}
        {keys}
        """


@pytest.mark.parametrize("side", ["before", "after"])
def test_readings_at_a_dose_are_on_the_side_that_the_file_says(fitted, side):
    text = dosed([0, 1, 4, 12, 13, 18, 24, 25, 30], side == "before", f'at_events = "{side}"')
    assert fitted(text) == pytest.approx([0.1], rel=1e-6)


def test_a_reading_at_a_dose_is_asked_about(fit, problem_from):
    message = fit(text := dosed([1, 12, 13], True)).refusal()
    assert "C is read at t = 12" in message and 'at_events = "before"' in message
    assert len(learn_task(problem_from(text)).times), "a stored run still gets its task"


def test_a_reading_that_the_dose_leaves_as_it_is_needs_no_answer(fitted):
    assert len(fitted(dosed([1, 12, 13, 24, 30], True, target="Depot"))) == 1


@pytest.mark.parametrize(
    "seeding",
    [
        "species = { A = 1, X = 1e-16 }",
        "species = { A = 1, X = 0 }\nevents = [{ at = 0, set.X = 1e-16 }]",
    ],
)
def test_the_rate_of_growth_from_a_trace(fitted, seeding):
    times = np.linspace(27, 48, 15)
    text = f"""
        t_end = 48
        reactions = [{{ equation = "A + X -> 2 X", k = "r" }}]
        {seeding}
        [learn]
        unknown = {{ r = 0.5 }}
        data = {{ t = {times.tolist()}, X = {(1 / (1 + 1e16 * np.exp(-times))).tolist()} }}
        """
    assert fitted(text) == pytest.approx([1], rel=1e-6)


def test_the_threshold_of_a_trigger_takes_few_stops(problem_from, monkeypatch):
    times = np.array([0.5, 1, 2, 3, 4, 6, 8, 11, 13, 14, 16, 20, 23, 25, 26, 30, 36, 48])
    level = np.exp(-0.15 * (times % (-np.log(0.3) / 0.15)))
    task = learn_task(
        problem_from(f"""
        t_end = 48
        reactions = [{{ equation = "A ->", k = "k" }}]
        species = {{ A = 1 }}
        events = [{{ when = "low - A", set = {{ A = 1 }} }}]
        [learn]
        unknown = {{ k = 0.1, low = 0.5 }}
        data = {{ t = {times.tolist()}, A = {level.tolist()} }}
        """)
    )
    stops, leave = iter(range(15_000)), EventWalk.leave
    monkeypatch.setattr(EventWalk, "leave", lambda walk: (next(stops), leave(walk))[1])
    search = ConstantsFit(task, iter(range(1500)))
    search.search()
    assert task.values_at(search.best) == pytest.approx([0.15, 0.3], rel=1e-6)
