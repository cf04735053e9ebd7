"""elm-pinn against scipy-radau, with Radau at its cheapest setting that is as accurate."""

import timeit
from functools import cache

import numpy as np
import pytest
from samples import quiet_monitor

from methods.classical import ScipyRadau
from methods.elm_pinn import ElmPinn
from problems.data.hints import solve_task
from problems.problem import load_problem


@cache
def setting(name):
    problem = load_problem(name)
    return solve_task(problem), problem.answer()


def solve(method, name):
    task, answer = setting(name)
    return method.fit(task, quiet_monitor()).predict(answer.times)


@cache
def error(method, name):
    answer = setting(name)[1]
    return answer.worst_nrmse(solve(method, name), answer.changing)


def matching_radau(name, target):
    tolerances = 10 ** -np.arange(1, 12, 0.25)
    loosest = [
        next(m for rtol in tolerances if error(m := ScipyRadau(rtol=rtol, floor=f), name) <= target)
        for f in (1, 1e-2, 1e-4)
    ]
    return min(
        loosest, key=lambda m: min(timeit.repeat(lambda: solve(m, name), number=1, repeat=3))
    )


@pytest.mark.parametrize("side", ["elm-pinn", "scipy-radau"])
@pytest.mark.parametrize("rtol", [1e-3, 1e-5, ElmPinn().rtol])
@pytest.mark.parametrize("name", ["rober", "pollu"])
def test_equal_error(timed, name, rtol, side):
    elm = ElmPinn(rtol=rtol)
    method = elm if side == elm.name else matching_radau(name, error(elm, name))
    note = f"rtol {method.rtol:.1e}, floor {method.floor:g}: nrmse_all {error(method, name):.1e}"
    group = f"Equal error on {name}, with elm-pinn at rtol {rtol:g}"
    assert np.isfinite(timed(group, side, lambda: solve(method, name), note)).all()
