"""Emulators of a drug that is given in doses, and then decays."""

import numpy as np
import pytest
import safetensors.torch
from samples import run_here

from harness.store import run_folders
from harness.tracks.registry import TRACKS
from methods.interpolation import Interpolation
from methods.registry import all_methods
from problems.problem import load_problem

DRUG = """t_end = 10
points = 11
reactions = [{ equation = "A -> B", k = "k" }]
species = { A = 0, B = 0 }
parameters = { k = 1, t0 = 3.3 }
emulate = { vary = { k = [0.5, 1.5], %s }, train = 64, validation = 16, test = 8 }
events = [{ %s, set = { A = "A + 1" } }]
"""


@pytest.mark.parametrize(
    ("event", "doses"),
    [('at = [0, "t0", 5, 10]', [0, 3.3, 5, 10]), ('when = "t - t0"', [np.nextafter(3.3, 4)])],
)
def test_jumps_at_shared_times_are_followed_to_the_instant(problem_file, event, doses):
    path = problem_file(DRUG % ("B = [0, 1]", event))
    outcome = run_here(path, Interpolation())
    assert outcome.fields["scores"]["nrmse_between"] < 1e-4
    surrogate = Interpolation().build(TRACKS["emulate"].stored_task(load_problem(path)))
    surrogate.load(safetensors.torch.load(outcome.files[run_folders.WEIGHTS]))
    t = np.array([0, 0.1, 3.2999999, 3.3, 3.3000001, 3.4, 4.99, 5, 9.99, 10])
    expected = sum(np.exp(-0.8 * (t - dose)) * (t >= dose) for dose in doses)
    np.testing.assert_allclose(surrogate.predict(t, {"k": 0.8})[:, 0], expected, atol=3e-4)


@pytest.mark.parametrize(
    ("varied", "event", "followers"),
    [
        ("B = [0, 1]", 'at = ["t0"]', {"deeponet", "interpolation"}),
        ("t0 = [2, 4]", 'at = ["t0"]', set()),
        ("t0 = [2, 4]", 'when = "t - t0"', set()),
        ("A = [1, 2]", 'when = "0.5 - A"', set()),
    ],
)
def test_an_emulator_that_would_smear_a_jump_is_skipped(problem_from, varied, event, followers):
    track = TRACKS["emulate"]
    task = track.stored_task(problem_from(DRUG % (varied, event)))
    kinds = [kind for kind in all_methods().values() if kind.track == "emulate"]
    willing = {kind.name for kind in kinds if not track.declines(kind(), task)}
    assert willing == followers | {"cvode", "rodas-batch"}
