"""What every method owes the harness."""

import re

import numpy as np
import pytest
import torch
from samples import DECAY, ENZYME, FAULTY, STIRRED, quiet_monitor, run_here

from harness.tracks.registry import TRACKS
from methods.dopri5 import Dopri5
from methods.registry import all_methods
from problems.problem import load_problem

every_method = pytest.mark.parametrize("kind", all_methods().values(), ids=all_methods())


def problem_for(kind):
    return {"emulate": DECAY, "step": STIRRED}.get(kind.track, ENZYME)


def smoke(kind):
    """An explicit solver is given the reduced system, where it can finish."""
    method = kind(qss="listed") if kind is Dopri5 else kind(**kind.profiles.get("smoke", {}))
    if reason := method.declines(TRACKS[kind.track].stored_task(load_problem(problem_for(kind)))):
        pytest.skip(reason)
    return method


@every_method
def test_a_built_in_method_keeps_the_contract(cli, kind):
    smoke(kind)
    problem = DECAY if kind.track == "solve" and kind.is_baseline else problem_for(kind)
    result = cli("check", "--method", kind.name, "--problem", problem)
    assert (result.code, result.out.count(" kept")) == (0, 4), result.out


@every_method
def test_a_prediction_starts_at_the_initial_values(kind):
    task = TRACKS[kind.track].stored_task(load_problem(problem_for(kind)))
    surrogate = smoke(kind).fit(task, quiet_monitor())
    np.testing.assert_allclose(surrogate.predict(np.zeros(1))[0], task.initial, atol=1e-7)


@pytest.mark.parametrize(
    ("method", "promise"),
    [
        ("transposed", "shapes"),
        ("diverges", "shapes"),
        ("unseeded", "same seed, same result"),
        ("forgetful", "save and load"),
        ("greedy", "budget respected"),
        ("raises", "runs"),
    ],
)
def test_the_check_names_the_broken_promise(cli, method, promise):
    result = cli("check", "--plugin", FAULTY, "--method", method)
    assert result.code == 1
    assert promise in next(line for line in result.out.splitlines() if "broken" in line)


def test_the_check_loads_a_surrogate_as_predict_does(cli):
    """Each of these has its state at hand for as long as its process and its task live."""
    problems = "--problem", DECAY, "--problem", STIRRED
    result = cli("check", "--plugin", FAULTY.with_name("unstored_methods.py"), *problems)
    broken = re.findall(r"(\S+) +\w+ +(\S.*?) +broken: (\w+)", result.out)
    names = ("nearest-example", "reads-peak", "nearest-cell", "remembers")
    assert (result.code, broken) == (1, [(name, "save and load", "loaded") for name in names])


@every_method
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu(kind):
    if kind.cpu_only:
        pytest.skip("it runs on the CPU only")
    cpu, cuda = (
        run_here(problem_for(kind), smoke(kind), device=device, profile="smoke").fields
        for device in ("cpu", "cuda")
    )
    assert cuda["status"] == "ok", cuda["reason"]
    assert cuda["scores"]["rmse"] == pytest.approx(cpu["scores"]["rmse"], rel=0.05, abs=1e-6)
