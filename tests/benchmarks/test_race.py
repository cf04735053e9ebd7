"""Whether the race repeats, and whether the yardstick is the fastest solver."""

import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

from harness.race.curve import WorkCurve
from harness.runs.run import Run, execute
from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.contract import Method
from methods.parts.emulator import Emulator
from methods.parts.flow.cell_stepper import CellStepper, Reacted
from methods.registry import all_methods
from problems.problem import load_problem

PROBLEMS = {"solve": "rober", "emulate": "rober", "step": "h2-stirred"}
#: Spins until its parent is gone, and for ten minutes at most.
BUSY = "import os, time\nup, end = os.getppid(), time.time() + 600\n"
BUSY += "while os.getppid() == up and time.time() < end: pass"


def case_on(track):
    return TRACKS[track].case(CaseRequest(load_problem(PROBLEMS[track])))


def speedup(case, method):
    fields = execute(Run(case, method, "standard", 0, "cpu")).fields
    assert fields["status"] in ("ok", "skipped", "timeout"), fields["reason"]
    return fields.get("scores", {}).get("speedup", np.nan)


@pytest.fixture
def _two_busy_processes():
    busy = [subprocess.Popen([sys.executable, "-c", BUSY]) for _ in range(2)]
    yield
    for process in busy:
        process.kill()
        process.wait()


def yardstick_as_method(case, baseline):
    """The solver that is the fastest at the baseline's error."""
    found, matches = [], WorkCurve.matches

    def noted(curve):
        found.extend(curve.solver(match.setting) for match in matches(curve))
        return matches(curve)

    with mock.patch.object(WorkCurve, "matches", noted):
        speedup(case, baseline)
    solve = found[0]

    class Steps(CellStepper):
        def step(self, cells):
            return Reacted(solve(cells), np.zeros(len(cells), bool))

    class Emulates(Emulator):
        def predict_many(self, times, values):
            if np.array_equal(times, case.grid):
                return solve(values)
            return np.ones((len(values), len(times), len(case.task.species)))  # not raced

    class Itself(Method):
        track, is_baseline = case.track.name, True

        def build(self, task):
            return {"step": Steps, "emulate": Emulates}[self.track](task)

    return Itself()


@pytest.mark.usefixtures("_two_busy_processes")
@pytest.mark.parametrize(("track", "name"), [("emulate", "rodas-batch"), ("step", "rodas-step")])
def test_a_solver_is_level_with_itself(track, name):
    case = case_on(track)
    itself = yardstick_as_method(case, all_methods()[name](rtol=1e-3))
    ratios = np.sort([speedup(case, itself) for _ in range(10)])
    print(f"measured {ratios.round(2)}, target nine within 0.85 to 1.18")
    assert ((ratios >= 0.85) & (ratios <= 1.18)).sum() >= 9


@pytest.mark.parametrize("track", PROBLEMS)
def test_no_baseline_beats_the_yardstick(track):
    case, kinds = case_on(track), all_methods().values()
    found = {k.name: speedup(case, k()) for k in kinds if k.is_baseline and k.track == track}
    print(f"measured {found}, target at most 1.2")
    assert np.nanmax(list(found.values())) <= 1.2


@pytest.mark.parametrize(
    ("track", "name"), [("solve", "elm-pinn"), ("emulate", "interpolation"), ("step", "isat")]
)
def test_a_surrogates_speedup_repeats(track, name):
    case = case_on(track)
    ratios = np.array([speedup(case, all_methods()[name]()) for _ in range(3)])
    print(f"measured {ratios}, target within 25%")
    assert ratios.max() <= 1.25 * ratios.min()
