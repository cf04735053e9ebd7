"""The methods of examples/plugins keep the contract, and learn something."""

import numpy as np
import pytest
import torch
from samples import CHAIN, DECAY, ROOT, STIRRED, run_here

from harness.tracks.registry import TRACKS
from harness.tracks.track import CaseRequest
from methods.plugins import Plugin
from methods.registry import plugin_methods
from problems.problem import load_problem

EXAMPLES = {"learn": "random_search.py", "emulate": "field_net.py", "step": "nearest_cell.py"}


def plugin_for(track):
    return ROOT / "examples" / "plugins" / EXAMPLES[track]


@pytest.mark.parametrize(
    ("track", "problem", "settings", "bounds"),
    [
        ("learn", CHAIN, {"steps": 40}, {"nrmse_unseen": 0.01}),
        ("emulate", DECAY, {"steps": 300}, {"nrmse_major": 0.06}),
        ("step", STIRRED, {"radius": 0.05}, {"nrmse_flow": 0.05, "fallback_share": 0.9}),
    ],
    ids=["learn", "emulate", "step"],
)
def test_the_example_works(cli, track, problem, settings, bounds):
    path = plugin_for(track)
    assert cli("check", "--plugin", path, "--problem", problem).out.count(" kept") == 4
    (kind,) = plugin_methods(Plugin.read(path))
    scores = run_here(problem, kind(**settings), profile="smoke").fields["scores"]
    assert {name: scores[name] for name in bounds if scores[name] > bounds[name]} == {}


def test_the_emulators_export_is_its_prediction():
    (kind,) = plugin_methods(Plugin.read(plugin_for("emulate")))
    emulator = kind().build(TRACKS["emulate"].case(CaseRequest(load_problem(DECAY), True)).task)
    export = emulator.exported()
    values, times = (example for example, _ in export.inputs.values())
    states, in_range = export.module(torch.vstack([values, 10 * values]), times)
    assert np.allclose(states[:3].detach(), emulator.predict_many(times.numpy(), values.numpy()))
    assert in_range.tolist() == [True] * 3 + [False] * 3
