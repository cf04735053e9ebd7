"""`Method.prepare` is off the clock for every method alike, and hides no training."""

import time
from unittest import mock

import pytest
import torch
from samples import CHAIN, DATA, STIRRED, quiet_monitor, run_here

from harness.commands.contract_check import BreachError, ContractCheck
from harness.runs import monitor
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.constant import Constant
from methods.crnn import Crnn
from methods.hybrid_node import HybridNode
from methods.isat import Isat
from methods.least_squares import LeastSquares
from methods.pinn import Pinn
from methods.preconditioned_pinn import PreconditionedPinn
from methods.rodas import Rodas
from methods.rodas_step import RodasStep
from methods.step_net import StepNet
from methods.stiff_pinn import StiffPinn
from problems.compiler import kernel
from problems.data.hints import solve_task
from problems.problem import load_problem
from problems.solvers.rosenbrock import machine_code


def test_a_plug_ins_preparation_is_off_the_clock_and_shown():
    now = [0.0]

    class Slow(Constant):
        def prepare(self, task):
            now[0] += 40

    with mock.patch.object(monitor, "time", wraps=time, perf_counter=lambda: now[0]):
        fields = run_here(CHAIN, Slow()).fields
    assert (fields["train_seconds"], fields["notes"]) == (0, {"prepared off the clock": "40.0 s"})


def test_the_contract_check_finds_training_in_it():
    class Trains(Constant):
        def prepare(self, task):
            torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step()

    case = TRACKS["solve"].rehearsal(CaseRequest(load_problem(CHAIN)))
    with pytest.raises(BreachError, match="trains outside"):
        ContractCheck(Trains(), case, [])._budget()


@pytest.mark.parametrize(
    ("kind", "problem"),
    [
        (Rodas, CHAIN),
        (RodasStep, STIRRED),
        (Isat, STIRRED),
        (StepNet, STIRRED),
        (LeastSquares, DATA / "incomplete.toml"),
        (HybridNode, DATA / "incomplete.toml"),
        (Crnn, DATA / "incomplete.toml"),
    ],
)
def test_a_solver_is_generated_in_it_and_not_in_declines(kind, problem):
    task = TRACKS[kind.track].stored_task(load_problem(problem))
    with mock.patch.object(machine_code, "_machine_code", side_effect=InterruptedError):
        machine_code._KNOWN.clear()
        kind().declines(task)
        with pytest.raises(InterruptedError):
            kind().prepare(task)


@pytest.mark.parametrize("kind", [Pinn, StiffPinn, PreconditionedPinn])
def test_a_prepared_pinn_compiles_nothing_on_the_clock(kind):
    method, task = kind(steps=200, hidden="8x1"), solve_task(load_problem("rober"))
    method.prepare(task)
    brief = quiet_monitor()
    brief.steps = lambda *_: iter(range(2))
    with mock.patch.object(kernel, "object_file", side_effect=AssertionError):
        method.fit(task, brief)
