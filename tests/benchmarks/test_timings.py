import itertools
from functools import cache

import numpy as np
import pytest
import torch
from samples import quiet_monitor

from harness.runs.monitor import loss_history
from harness.tracks.registry import TRACKS
from methods.parts.descent import Descent
from methods.parts.learn.shooting import MultipleShooting
from methods.registry import all_methods, find_method
from problems.problem import catalog_names, load_problem
from problems.solvers.reference import checked_solution

problem_named = cache(load_problem)


def task_for(method, name):
    return TRACKS[method.track].stored_task(problem_named(name))


@pytest.mark.parametrize("case", ["rhs", "jacobian", "rhs of 128", "rhs of 128, torch"])
@pytest.mark.parametrize("name", ["rober", "pollu"])
def test_right_hand_side(timed, name, case):
    problem = problem_named(name)
    system, states = problem.model.system, problem.answer().states[:128]
    y = states if "128" in case else states[-1]
    y = torch.tensor(y) if "torch" in case else y
    function = system.jacobian if case == "jacobian" else system.rhs
    assert np.isfinite(
        np.asarray(timed(f"Kinetics of {name}", case, lambda: function(1.0, y)))
    ).all()


@pytest.mark.parametrize(
    "name",
    [n for n in catalog_names() if not n.endswith(("-noisy", "-stirred", "-flame", "-parcels"))],
)
def test_reference_solve(timed, name):
    problem = problem_named(name)
    group = "Reference solution with its check, uncached"
    states = timed(group, name, lambda: checked_solution(problem.model, problem.grid), rounds=1)
    assert np.isfinite(states).all()


def pinn_steps(method, name):
    monitor = quiet_monitor()
    trainer = method.trainer(method, method.build(task_for(method, name)), monitor)
    steps = itertools.islice(monitor.steps(method.steps, None), method.steps // 2, None)

    def hundred_steps():  # so that work done every so many steps is counted
        trainer.descent.resume(itertools.islice(steps, 100), trainer.loss_at)
        return loss_history(monitor)

    hundred_steps()
    return hundred_steps


@pytest.mark.parametrize("method", ["pinn", "adaptive-pinn", "stiff-pinn", "preconditioned-pinn"])
@pytest.mark.parametrize("name", ["rober", "pollu"])
def test_pinn_step(timed, name, method):
    steps = pinn_steps(find_method(method)(), name)
    assert np.isfinite(timed(f"100 training steps on {name}", method, steps, rounds=5)).all()


@pytest.mark.parametrize("name", ["rober", "pollu", "lotka-volterra"])
def test_hybrid_step(timed, name):
    method = find_method("hybrid-node")(steps=300)
    model = method.fit(task_for(method, name), quiet_monitor())
    shooting, descent = MultipleShooting(model), Descent(model.parameters(), 10**6, 1e-5)

    def hundred_steps():
        for _ in range(2):
            shooting.calibrate(progress=1.0)
            descent.resume(iter(range(50)), lambda step: shooting.loss())

    timed(f"100 training steps on {name}", method.name, hundred_steps, rounds=3)
    assert descent.skipped_in_a_row == 0


def one_backward_pass_per_species(network, x):
    x = x.detach().requires_grad_()
    value = network(x)
    slopes = [torch.autograd.grad(y.sum(), x, create_graph=True)[0] for y in value.unbind(dim=1)]
    return value, torch.cat(slopes, dim=1)


@pytest.mark.parametrize("way", ["carried forward (ours)", "one backward pass per species"])
def test_time_derivative(timed, monkeypatch, way):
    if "backward" in way:
        monkeypatch.setattr("methods.pinn.GeluCurve.with_slope", one_backward_pass_per_species)
    steps = pinn_steps(find_method("pinn")(), "pollu")
    group = "100 steps of pinn on pollu, by how the time derivative is taken"
    assert np.isfinite(timed(group, way, steps, rounds=3)).all()


@pytest.mark.parametrize("method", [name for name in all_methods() if name != "dopri5"])
def test_prediction(timed, method):
    kind = find_method(method)
    method, grid = kind(**kind.profiles.get("smoke", {})), problem_named("pollu").grid
    if method.track not in problem_named("pollu").tracks:
        pytest.skip("pollu has no such track")
    if reason := method.declines(task_for(method, "pollu")):
        pytest.skip(reason)
    surrogate = method.fit(task_for(method, "pollu"), quiet_monitor())
    group = "Prediction on the grid of pollu, after smoke training"
    assert timed(group, method.name, lambda: surrogate.predict(grid)).shape == (200, 20)
