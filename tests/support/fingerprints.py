"""What holds a suite still. Run this file to print the fingerprints of a new one."""

import hashlib
import json
from unittest import mock

import numpy as np

from harness.race import yardstick
from harness.runs.run import Run, execute
from harness.suite import CHECKSUMS
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.initial_guess import InitialGuess
from methods.rodas import Rodas, RodasBatch
from methods.rodas_step import RodasStep
from problems.data.examples import ExampleSets
from problems.data.flows import FlowSets
from problems.data.observations import observe
from problems.flows.cells import Cells
from problems.problem import load_problem

TESTS = [f"{track} {name}" for track, names in CHECKSUMS.items() for name in names]
#: Methane's take minutes, and are scored by the same code as hydrogen's.
SCORED = [test for test in TESTS if "ch4" not in test]
#: The stand-ins are solvers with a slow clock and a leak, so their errors are the same anywhere.
PACE, LEAK = 0.9, 1 - 1e-5
#: In a flow, the solver's own error in the traces decides these.
NOISY = {"step": ("log10_error", "most_negative")}


class SlowSolve(Rodas):
    def solve(self, model, times, atol):
        return LEAK * super().solve(model, PACE * times, atol)


class SlowEmulate(RodasBatch):
    def build(self, task):
        predict_many = (emulator := super().build(task)).predict_many
        emulator.predict_many = lambda times, values: LEAK * predict_many(PACE * times, values)
        return emulator


class SlowStep(RodasStep):
    def build(self, task):
        step = (stepper := super().build(task)).step
        stepper.step = lambda cells: step(Cells(LEAK * cells.states, PACE * cells.dt, cells.values))
        return stepper


STAND_INS = {
    "solve": SlowSolve(rtol=1e-10),
    "learn": InitialGuess(),
    "emulate": SlowEmulate(rtol=1e-8),
    "step": SlowStep(rtol=1e-5),
}


def conditions_of(test):
    """A checksum of all that is asked, and of the rates, which for a gas are in Cantera's file."""
    track, name = test.split()
    problem = load_problem(name)
    model = problem.model
    rates = model.system.rhs(0.0, 4 * model.initial[None] + 1e-2)
    arrays = [problem.grid, model.initial, rates, *ASKED[track](problem)]
    text = " ".join(f"{value:.4e}" for array in arrays for value in np.ravel(array))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _of_learning(problem):
    observations = observe(problem)
    yield observations.task.times
    for answer in filter(None, [observations.answer, observations.unseen]):
        yield answer.times
        yield [value for conditions in answer.conditions for value in conditions.values()]


def _of_flows(problem):
    sets = FlowSets(problem)
    yield [*sets.table.dt, sets.table.train]
    for flow in filter(None, [sets.test_flow, sets.off_design_flow]):
        yield [flow.reactors, flow.particles, *flow.kept[flow.scored]]
        yield flow.reactor._conditions(events := flow.events(), flow.reactors, False)
        yield events.random(3)


ASKED = {
    "solve": lambda problem: [],
    "learn": _of_learning,
    "emulate": lambda problem: ExampleSets(problem).values.values(),
    "step": _of_flows,
}


def scores_of(test):
    """A stand-in's, without those that are times."""
    track, name = test.split()
    case = TRACKS[track].case(CaseRequest(load_problem(name)))
    with mock.patch.object(yardstick, "SOLVERS", ()):
        fields = execute(Run(case, STAND_INS[track], "smoke", 0, "cpu")).fields
    assert fields["status"] == "ok", fields["reason"]
    errors, left_out = fields["scores"].items(), ("latency", *NOISY.get(track, ()))
    return {n: float(f"{v:.5g}") for n, v in errors if "seconds" not in n and n not in left_out}


if __name__ == "__main__":
    found = {"problems": CHECKSUMS, "conditions": {test: conditions_of(test) for test in TESTS}}
    print(json.dumps(found | {"scores": {test: scores_of(test) for test in SCORED}}, indent=1))
