"""The generated solver takes no step across a growing mode, however small it still is."""

import numpy as np
import pytest

from problems.solvers.batches import TrajectorySolver
from problems.solvers.rosenbrock import machine_code, step
from problems.solvers.schemes import SCHEMES
from problems.solvers.settings import SolverSettings


@pytest.fixture(params=SCHEMES)
def at_the_end(problem_from, request):
    """By the generated solver alone, whose first step tries the whole span."""

    def solve(end, reactions, species, rtol=1e-3):
        model = problem_from(
            f"t_end = {end}\nreactions = [{reactions}]\n[species]\n{species}"
        ).model
        solver = TrajectorySolver(
            model,
            np.array([end]),
            SolverSettings(rtol, np.full(len(model.initial), rtol), request.param, first_step=1),
        )
        solver._by_cvode = lambda *_: pytest.fail("it could not finish")
        states = solver(model.initial[None], model.system.parameter_values[None])
        return dict(zip(model.species, states[0, 0], strict=True))

    return solve


@pytest.mark.parametrize("most_unrolled", [step.MOST_UNROLLED, -1])
def test_a_trace_grows_to_its_logistic_value(at_the_end, monkeypatch, most_unrolled, request):
    monkeypatch.setattr(step, "MOST_UNROLLED", most_unrolled)
    monkeypatch.setattr(machine_code, "cached", lambda key, lanes, compute: compute())
    machine_code._machine_code.cache_clear()
    found = at_the_end(37, '{ equation = "A + X -> 2 X", k = 1 }', "A = 1\nX = 1e-16")
    allowed = 0.1 if "ros3" in request.node.name else 0.02
    assert found["X"] == pytest.approx(1 / (1 + 1e16 * np.exp(-37)), rel=allowed)


def test_two_traces_do_not_hide_each_other(at_the_end):
    reactions = '{ equation = "A + X -> 2 X", k = 1 }, { equation = "B + Y -> 2 Y", k = 2 }'
    found = at_the_end(100, reactions, "A = 1\nB = 1\nX = 1e-20\nY = 1e-20")
    assert [found["X"], found["Y"]] == pytest.approx([1, 1], abs=1e-3)


def test_it_leaves_an_unstable_rest(at_the_end):
    bistable = '{ equation = "-> X", rate = "-(X - 1) * (X - 2) * (X - 3)" }'
    assert at_the_end(100, bistable, "X = 2.000000001")["X"] == pytest.approx(3, abs=1e-2)


def test_what_cannot_grow_costs_no_steps(at_the_end):
    assert at_the_end(1e9, '{ equation = "A + X -> 2 X", k = 1 }', "A = 1\nX = 0")["A"] == 1
    brusselator = (
        '{ equation = "-> X", k = 1 }, { equation = "2 X + Y -> 3 X", k = 1 },'
        '{ equation = "X -> Y", k = 1.5 }, { equation = "X ->", k = 1 }'
    )
    assert at_the_end(1e9, brusselator, "X = 1\nY = 1") == pytest.approx({"X": 1, "Y": 1.5})
