"""The generated solver against CVODE and pydiffsol, each at its cheapest setting for one error."""

import itertools
import timeit
from contextlib import suppress
from functools import cache

import numpy as np
import pytest

from harness.race.curve import RTOLS
from harness.race.trajectories import FLOORS
from harness.race.yardstick import silenced
from problems.box import Box
from problems.data.examples import ExampleSets
from problems.data.sampling import at_random
from problems.formulas.equations import parse_equation
from problems.problem import load_problem
from problems.solvers.batches import TrajectorySolver, generate_solver
from problems.solvers.rosenbrock import machine_code
from problems.solvers.settings import CVODE, SolverSettings
from problems.solvers.work import SolverError
from problems.tasks import typical_sizes

#: The error, and the trajectories in a batch.
CASES = {
    "rober": (1e-4, 500),
    "pollu": (1e-4, 500),
    "h2-ignition": (1e-4, 128),
    "ch4-ignition": (1e-2, 64),
}


@cache
def setting(name):
    problem = load_problem(name)
    box, sets = Box.of(problem.emulate.vary), ExampleSets(problem)
    values = at_random(box, np.random.default_rng(0), CASES[name][1])
    answer = sets.answer(values, problem.grid, sets.solve(sets.times, values)[0])
    return problem, answer, problem.model.starts(box.names, values)


@cache
def in_diffsl(name):
    """Mass action, with each species in units of `s`, as pydiffsol takes one absolute tolerance."""
    pydiffsol, definition = pytest.importorskip("pydiffsol"), setting(name)[0].definition
    species, terms = list(definition.species), dict.fromkeys(definition.species, "0")
    inputs = [*(f"{n}x0" for n in species), *definition.parameters, *(f"{n}xs" for n in species)]
    rates = []
    for index, reaction in enumerate(definition.reactions):
        equation = parse_equation(reaction.equation, species)
        factors = [f"{n} * {n}xs" for n, k in equation.reactants.items() for _ in range(int(k))]
        rates.append(f"r{index} {{ {' * '.join([reaction.k, *factors])} }}")
        for n in species:
            if change := equation.products.get(n, 0) - equation.reactants.get(n, 0):
                terms[n] += f" + ({change}) * r{index}"
    code = f"""in_i {{ {", ".join(f"{n} = 1" for n in inputs)} }}
        u_i {{ {", ".join(f"{n} = {n}x0 / {n}xs" for n in species)} }}
        {" ".join(rates)}
        F_i {{ {", ".join(f"({terms[n]}) / {n}xs" for n in species)} }}"""
    schemes = (pydiffsol.bdf, pydiffsol.esdirk34, pydiffsol.tr_bdf2)
    return [pydiffsol.Ode(code, ode_solver=scheme) for scheme in schemes]


def through_pydiffsol(ode):
    def make(model, times, rtol, atol):
        scale = atol / rtol

        def solve(initial, parameters):
            ode.rtol = ode.atol = rtol
            rows = np.hstack([initial, parameters, np.tile(scale, (len(initial), 1))])
            try:
                return np.array([ode.solve_dense(row, times).ys.T for row in rows]) * scale
            except (RuntimeError, ValueError) as error:
                raise SolverError(str(error)) from None

        return solve

    return make


def by_scheme(scheme):
    return lambda model, times, *tolerances: TrajectorySolver(
        model, times, SolverSettings(*tolerances, scheme)
    )


def matches(name, kinds):
    problem, answer, starts = setting(name)
    sizes = typical_sizes(problem.model, answer.peak)
    for kind, floor in itertools.product(kinds, FLOORS):
        for rtol in RTOLS:
            solve = kind(problem.model, problem.grid, rtol, rtol * floor * sizes)
            with suppress(SolverError), silenced():
                error = answer.nrmse_major(solve(*starts).reshape(answer.states.shape))
                if error <= CASES[name][0]:
                    note = f"rtol {rtol:.1e}, floor {floor:g}: nrmse_major {error:.1e}"
                    yield (lambda solve=solve: solve(*starts)), note
                    break


@pytest.mark.parametrize(
    ("name", "side"),
    [
        (name, side)
        for name in CASES
        for side in ("generated", "CVODE", "pydiffsol")
        if side != "pydiffsol" or name in ("rober", "pollu")
    ],
)
def test_equal_error(timed, name, side):
    schemes = {"generated": ["rodas", "ros3"], "CVODE": [CVODE]}.get(side, [])
    found = matches(name, list(map(by_scheme, schemes)) or map(through_pydiffsol, in_diffsl(name)))
    solve, note = min(found, key=lambda pair: min(timeit.repeat(pair[0], number=1, repeat=2)))
    group = "{}: {} trajectories at an error of {:.0e}".format(
        setting(name)[0].name, *CASES[name][::-1]
    )
    assert np.isfinite(timed(group, side, solve, note)).all()


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_generating_the_code(timed, name, is_cached, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("STIFFBENCH_CACHE", str(tmp_path_factory.getbasetemp() / "code"))
    problem = load_problem(name)

    def generate():
        machine_code._machine_code.cache_clear()
        machine_code._KNOWN.clear()
        return generate_solver(problem.model, 1e-6, np.ones(len(problem.model.species)))

    if is_cached:
        generate()
    assert timed("Generating the solver", problem.name, generate, "from the cache" * is_cached, 1)
