"""What parcels make of a chemistry that is right, biased, or only right where it was trained."""

import json

import numpy as np
import pandas as pd
import pytest
from samples import DATA

from harness.scores import SCORES
from harness.tracks.registry import TRACKS
from harness.tracks.step.loop import Loop
from harness.tracks.track import CaseRequest
from problems.problem import load_problem

PARCELS = DATA / "parcels.toml"
SMOKE = ("--profile", "smoke")


@pytest.fixture(scope="module")
def case():
    return TRACKS["step"].case(CaseRequest(load_problem(PARCELS)))


def loop_with(truth, change):
    solve = truth.task.solver(1e-6, 1e-8 * truth.task.typical_size)
    return Loop(truth, lambda cells: change(cells, solve(cells)), lambda: None)


def test_a_bias_adds_up_until_the_dilution_takes_it_away(case):
    """The chemistry passes hardly any of it on to NO2."""
    bias, kept = 1e-3, np.exp(-1800 / 43200)
    loop = loop_with(case.truth, lambda _, after: after + np.array([0, 0, bias]))
    drift = bias * (1 - kept ** np.arange(1, 97)) / (1 - kept)
    size = np.sqrt(np.mean(case.truth.states[..., 2] ** 2))
    shown = loop.profiles("test", [np.zeros(10)])
    assert list(shown["test_species"]) == ["O3", "NO2", "NO"]
    assert shown["test_days"][[0, -1]] == pytest.approx([1 / 48, 2])
    assert shown["test_errors"][:, 0] == pytest.approx(drift / size, rel=0.03)
    scores = loop.scores()
    assert scores["o3_error"] == pytest.approx(np.sqrt(np.mean(drift**2)) / size, rel=0.03)
    assert scores["o3_error"] == pytest.approx(loop.species_errors()["O3"])
    assert "oh_error" not in scores


@pytest.mark.parametrize(("column", "low", "high"), [(0, 0, 1e-4), (1, 280, np.inf)])
def test_off_design_catches_what_fails_with_more_emissions_or_in_colder_air(
    case, column, low, high
):
    def idle_outside(cells, after):
        values = cells.values[:, [column]]
        return np.where((low <= values) & (values <= high), after, cells.states)

    assert loop_with(case.truth, idle_outside).scores()["parcel_worst"] < 1e-3
    (name, worst), *_ = loop_with(case.off_design, idle_outside).scores_off_design().items()
    assert worst > SCORES[name].limit


def test_a_run_scores_each_species_and_its_stored_surrogate_follows_the_sun(cli, tmp_path):
    result = cli("run", "--problem", PARCELS, "--method", "rodas-step", *SMOKE, "--out", tmp_path)
    runs = pd.read_csv(tmp_path / "runs.csv").set_index("method")
    assert (runs.status == "ok").all(), result.err
    assert runs.flow_error_O3.tolist() == pytest.approx(runs.o3_error.tolist())
    assert runs.parcel_worst_off_design["rodas-step"] < 1e-3 and (runs.speedup > 0).all()
    assert (tmp_path / "figures" / "parcels_step_days.png").exists()

    run, asked = tmp_path / runs.run["rodas-step"], ("--times", "0,43200,44000,86400")
    asked += ("--param", "mean_temperature=281")
    true = cli("reference", PARCELS, *asked).csv()
    assert np.allclose(cli("predict", run, *asked).csv(), true, rtol=1e-2)
    assert len(cli("predict", run, "--times", "0").csv()) == 1

    cells = tmp_path / "cells.csv"
    cells.write_text("NO,NO2,O3,light\n0,1,40,0\n0,1,40,1\n")
    night, noon = cli("predict", run, "--cells", cells).csv().NO
    assert noon > 5 * night
    cells.write_text("NO,NO2,O3\n0,1,40\n")
    assert "no column for light" in cli("predict", run, "--cells", cells).refusal()


def test_a_model_from_outside_gets_the_held_parameters(cli, tmp_path):
    pytest.importorskip("onnx")
    cli("data", PARCELS, "--track", "step", *SMOKE, "--out", tmp_path / "data.npz")
    with np.load(tmp_path / "data.npz") as data:
        about, light = json.loads(bytes(data["about"])), data["train_parameters"][:, 2]
    assert about["varied"][2] == "light" and light.min() == 0 and light.max() > 0.99
    assert about["parcels"]["dilution"] == 43200

    options = *SMOKE, "--no-figures", "--out", tmp_path
    cli("run", "--problem", PARCELS, "--method", "step-net", *options)
    (run,) = (tmp_path / "runs").iterdir()
    cli("export", run, "--onnx", tmp_path / "net.onnx")
    result = cli(
        "score",
        PARCELS,
        "--track",
        "step",
        "--predictions",
        tmp_path / "net.onnx",
        "--name",
        "net",
        *options,
    )
    runs = pd.read_csv(tmp_path / "runs.csv").set_index("method")
    assert runs.status["net"] == "ok", result.err
    assert runs.fallback_share["net"] == pytest.approx(runs.fallback_share["step-net"], abs=0.02)
