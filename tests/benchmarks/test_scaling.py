"""Cost against the size of a generated mass-action mechanism."""

from functools import partial

import numpy as np
import pytest
from samples import hub_mechanism

from problems.kinetics.symbolic import Linearised
from problems.problem import load_problem
from problems.solvers.reference import checked_solution
from problems.solvers.rosenbrock.sparse_lu import SparseLu


def generated(reactions):
    random, names = np.random.default_rng(0), [f"S{i}" for i in range(reactions // 5 + 2)]
    lines = [
        '{{ equation = "{} + {} -> {} + {}", k = "k{}" }},'.format(*random.choice(names, 4), i)
        for i in range(reactions)
    ]
    lines += ["]", "[species]", *(f"{name} = 1" for name in names), "[parameters]"]
    lines += [f"k{i} = {10 ** random.uniform(-3, 3)}" for i in range(reactions)]
    return "\n".join(["t_end = 1", "reactions = [", *lines])


@pytest.mark.parametrize("reactions", [20, 200, 2000])
@pytest.mark.parametrize("job", ["Loading", "Right-hand side", "Jacobian"])
def test_scaling(timed, problem_file, job, reactions):
    path = problem_file(generated(reactions))
    model = load_problem(path).model
    function = {
        "Loading": lambda: load_problem(path).model.initial,
        "Right-hand side": lambda: model.system.rhs(0, model.initial),
        "Jacobian": lambda: model.system.jacobian(0, model.initial),
    }[job]
    case, note = f"{reactions} reactions", f"{len(model.species)} species"
    rounds = 3 if job == "Loading" else None
    assert np.isfinite(timed(f"{job} of a generated mechanism", case, function, note, rounds)).all()


@pytest.mark.parametrize("species", [60, 200, 600])
def test_reference(timed, problem_from, species):
    problem = problem_from(hub_mechanism(species, species * 10 // 3))
    system = Linearised(problem.model.system)
    note = f"{SparseLu(system.size, system.pattern).operations:,} operations in its LU"
    solve = partial(checked_solution, problem.model, problem.grid)
    states = timed(
        "Checked reference of a mechanism with hubs", f"{species} species", solve, note, 1
    )
    np.testing.assert_allclose(states.sum(axis=1), problem.model.initial.sum(), rtol=1e-9)
